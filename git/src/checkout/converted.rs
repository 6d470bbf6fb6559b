//! Rewrites the files of a fresh checkout that attributes convert. libgit2 has written them as stored.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use git2::{Index, IndexEntry, IndexTime, Oid};
use rustix::fs::OFlags;
use skep_core::Result;
use skep_core::error::Context;

use super::CHECK_OUT;
use crate::attributes::Attributes;
use crate::convert::Conversion;
use crate::lfs::Pointer;
use crate::{Store, is_file};

impl Store {
    /// `index` lists the files in `folder`, which belong to the tree `root`.
    pub(super) fn convert_checkout(&self, root: Oid, index: &Index, folder: &Path) -> Result<()> {
        let mut attributes = Attributes::of_tree(&self.settings()?, &self.repo, root)?;
        let mut rewritten = Vec::new();
        for mut entry in index.iter().filter(|entry| is_file(entry.mode.cast_signed())) {
            let path = Path::new(OsStr::from_bytes(&entry.path));
            let conversion = attributes.conversion(path)?;
            if conversion.alters_checkout()
                && let Some(file) = self.rewrite(&folder.join(path), entry.id, &conversion)?
            {
                describe(&mut entry, &file.metadata().context(CHECK_OUT)?);
                rewritten.push(entry);
            }
        }
        if rewritten.is_empty() {
            return Ok(());
        }
        // An index that belongs to no repository is written as it is. The other would mark each entry of
        // this second as changed.
        let mut index = Index::open(&folder.join(".git/index")).context(CHECK_OUT)?;
        rewritten.iter().try_for_each(|entry| index.add(entry)).context(CHECK_OUT)?;
        index.write().context(CHECK_OUT)
    }

    /// Gives `None` if the file is right as it is.
    fn rewrite(&self, path: &Path, id: Oid, conversion: &Conversion) -> Result<Option<File>> {
        let stored = self.repo.find_blob(id).context(CHECK_OUT)?;
        if let Some(pointer) = Pointer::parse(stored.content())
            && conversion.is_lfs()
        {
            let object = self.lfs_objects().file(&pointer);
            return object.map(|object| copy_object(&object, path)).transpose().context(CHECK_OUT);
        }
        let Cow::Owned(content) = conversion.to_worktree(stored.content())? else { return Ok(None) };
        let mut file = replace(path).context(CHECK_OUT)?;
        file.write_all(&content).context(CHECK_OUT)?;
        Ok(Some(file))
    }
}

/// ext4 writes a truncated file to disk at once, so this makes a new one with the same mode.
fn replace(path: &Path) -> io::Result<File> {
    let mode = path.symlink_metadata()?.mode();
    fs::remove_file(path)?;
    let no_link = OFlags::NOFOLLOW.bits().cast_signed();
    File::options().write(true).create_new(true).mode(mode & 0o777).custom_flags(no_link).open(path)
}

fn copy_object(object: &Path, path: &Path) -> io::Result<File> {
    let mut file = replace(path)?;
    io::copy(&mut File::open(object)?, &mut file)?;
    // git would hash a file again if it is from the same second as the index, and that takes git-lfs.
    file.set_modified(SystemTime::now() - Duration::from_secs(2))?;
    Ok(file)
}

/// An index keeps only the low 32 bits of each number.
fn describe(entry: &mut IndexEntry, meta: &fs::Metadata) {
    entry.mtime = IndexTime::new(meta.mtime() as i32, meta.mtime_nsec() as u32);
    entry.ctime = IndexTime::new(meta.ctime() as i32, meta.ctime_nsec() as u32);
    entry.ino = meta.ino() as u32;
    entry.file_size = meta.len() as u32;
}
