//! Git LFS, without its program: pointers, and the folders that hold the objects they name.

mod batch;
mod download;
mod mission;
mod upload;

use std::fmt;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use git2::{ObjectType, Oid, Repository};
use skep_core::Result;
use skep_core::chain::digest;
use skep_core::error::Context;
use tempfile::NamedTempFile;

use crate::{Source, history, oid};

/// A file of this size or more is never a pointer.
const MAX_POINTER_BYTES: usize = 1024;
/// The first is written, and the other is still read.
const VERSIONS: [&str; 2] = ["https://git-lfs.github.com/spec/v1", "https://hawser.github.com/spec/v1"];
const FIND: &str = "find the LFS files";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Pointer {
    /// The object's SHA-256, as 64 digits in lower case.
    oid: String,
    size: u64,
}

impl Pointer {
    pub fn of(content: &[u8]) -> Self {
        Self { oid: digest(content), size: content.len() as u64 }
    }

    pub fn parse(content: &[u8]) -> Option<Self> {
        if content.len() >= MAX_POINTER_BYTES {
            return None;
        }
        let mut lines = std::str::from_utf8(content).ok()?.trim().lines();
        let version = lines.next()?.strip_prefix("version ")?;
        let oid = lines.next()?.strip_prefix("oid sha256:")?;
        let size = lines.next()?.strip_prefix("size ")?.parse().ok()?;
        let is_digest = oid.len() == 64 && oid.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
        let is_valid = VERSIONS.contains(&version) && is_digest && lines.next().is_none();
        is_valid.then(|| Self { oid: oid.to_owned(), size })
    }

    /// Gives the pointer that an object is, if it is one. A large object is not read.
    pub(super) fn at(repo: &Repository, id: Oid) -> Result<Option<Self>> {
        let (size, kind) = repo.odb().and_then(|odb| odb.read_header(id)).context(FIND)?;
        if kind != ObjectType::Blob || size >= MAX_POINTER_BYTES {
            return Ok(None);
        }
        Ok(Self::parse(repo.find_blob(id).context(FIND)?.content()))
    }

    /// Gives those that the commits after `base`, up to `commit`, add.
    fn added(repo: &Repository, base: &str, commit: &str) -> Result<Vec<Self>> {
        let mut walk = repo.revwalk().context(FIND)?;
        walk.push(oid(commit)?).context(FIND)?;
        walk.hide(oid(base)?).context(FIND)?;
        let mut pointers = Vec::new();
        for (id, _) in history::additions(repo, walk).context(FIND)? {
            pointers.extend(Self::at(repo, id)?);
        }
        pointers.sort();
        pointers.dedup();
        Ok(pointers)
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "version {}\noid sha256:{}\nsize {}\n", VERSIONS[0], self.oid, self.size)
    }
}

/// A folder of objects, laid out as git-lfs lays out its own.
pub struct Objects(PathBuf);

impl Objects {
    fn folder(&self, pointer: &Pointer) -> PathBuf {
        self.0.join(&pointer.oid[..2]).join(&pointer.oid[2..4])
    }

    fn place(&self, pointer: &Pointer) -> PathBuf {
        self.folder(pointer).join(&pointer.oid)
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.0.exists()
    }

    /// Gives the object's file, if it is here and has the right size.
    pub fn file(&self, pointer: &Pointer) -> Option<PathBuf> {
        let place = self.place(pointer);
        let meta = place.symlink_metadata().ok()?;
        (meta.is_file() && meta.len() == pointer.size).then_some(place)
    }

    /// Adds an object, whole or not at all. One that is here already stays as it is.
    pub fn put(&self, pointer: &Pointer, mut content: impl Read) -> io::Result<()> {
        if self.file(pointer).is_some() {
            return Ok(());
        }
        let mut file = self.temporary_file(pointer)?;
        io::copy(&mut content, file.as_file_mut())?;
        self.finish(pointer, file)
    }

    /// Gives an empty file for [`Self::finish`].
    fn temporary_file(&self, pointer: &Pointer) -> io::Result<NamedTempFile> {
        let folder = self.folder(pointer);
        make_folder(&folder)?;
        tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)
    }

    fn finish(&self, pointer: &Pointer, file: NamedTempFile) -> io::Result<()> {
        file.as_file().sync_data()?;
        file.persist(self.place(pointer))?;
        File::open(self.folder(pointer))?.sync_all()
    }

    /// Adds an object that lies elsewhere. On the same file system, that takes no room.
    fn link(&self, pointer: &Pointer, file: &Path) -> io::Result<()> {
        make_folder(&self.folder(pointer))?;
        fs::hard_link(file, self.place(pointer)).or_else(|_| self.put(pointer, File::open(file)?))
    }
}

/// A new folder takes after its parent, so that a repository of another user's or a group's stays theirs.
fn make_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.exists()) else { return Ok(()) };
    make_folder(parent)?;
    fs::create_dir_all(folder)?;
    let above = parent.metadata()?;
    // Only root can give a folder away, and nobody else needs to.
    let _ = std::os::unix::fs::chown(folder, Some(above.uid()), Some(above.gid()));
    fs::set_permissions(folder, above.permissions())
}

impl Source {
    /// Gives the folder in which the user's git-lfs keeps this repository's objects.
    pub(super) fn lfs_objects(&self) -> Result<Objects> {
        let git = self.repo.commondir();
        let storage = self.config()?.path("lfs.storage", git).unwrap_or_else(|| git.join("lfs"));
        Ok(Objects(storage.join("objects")))
    }

    /// The object is named by its own digest, whatever its sender says of it.
    pub fn add_lfs_object(&self, content: &[u8]) -> Result<()> {
        self.lfs_objects()?.put(&Pointer::of(content), content).context("store an LFS object")
    }

    /// Gives the files of the objects that the commits after `base` add, as far as this repository has them.
    pub fn added_lfs_files(&self, base: &str, commit: &str) -> Result<Vec<PathBuf>> {
        let objects = self.lfs_objects()?;
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        Ok(Pointer::added(&self.repo, base, commit)?.iter().filter_map(|it| objects.file(it)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_pointer_with_a_plain_digest_names_an_object() {
        let pointer = Pointer::of(b"content");
        let text = pointer.to_string();
        for same in [text.clone(), text.replace('\n', "\r\n"), text.replace("git-lfs", "hawser")] {
            assert_eq!(Pointer::parse(same.as_bytes()), Some(pointer.clone()), "{same}");
        }
        let outside = format!("{}etc/passwd", "../".repeat(18));
        for other in [
            text.replace(&pointer.oid, &outside),
            text.replace(&pointer.oid, "ab"),
            text.replace("size 7", "size -7"),
            text.replace("v1", "v2"),
            format!("{text}more\n"),
        ] {
            assert_eq!(Pointer::parse(other.as_bytes()), None, "{other}");
        }
    }
}
