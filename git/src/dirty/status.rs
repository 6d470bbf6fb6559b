//! Compares a checkout's files with its index, as `git add -A` does.
//!
//! libgit2 can't do this: it reads no sparse or split index, and knows nothing of LFS or encodings.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{ObjectType, Oid, Repository};
use gix_index::entry::{Flags, Stat};
use skep_core::error::Context;
use skep_core::{Error, Result};

use super::{MAX_BYTES, READ, shown};
use crate::attributes::Attributes;
use crate::ignored::Ignores;
use crate::lfs::Pointer;
use crate::{FOLDER, LINK, SUBMODULE, Source, is_file, tree};

const PLAIN: i32 = 0o100_644;
const EXECUTABLE: i32 = 0o100_755;

#[derive(Clone, Copy)]
pub struct Entry {
    pub id: Oid,
    pub mode: i32,
}

/// The entries of an index by their paths. A folder outside a sparse checkout has a final slash.
pub type Entries = BTreeMap<Vec<u8>, Entry>;

/// A file or a link that the index lacks, or has otherwise.
pub struct Unstaged {
    pub path: PathBuf,
    pub mode: i32,
    pub size: u64,
    pub is_untracked: bool,
}

pub struct Status<'a> {
    source: &'a Source,
    top: &'a Path,
    pub attributes: Attributes<'a>,
    /// These are the index's, without those whose files have gone.
    pub entries: Entries,
    pub unstaged: Vec<Unstaged>,
    /// These are the repositories inside the checkout that are not its submodules.
    pub nested: Vec<PathBuf>,
    has_modes: bool,
    has_links: bool,
    /// Whether each folder is one, with no link on the way to it.
    real_folders: HashMap<PathBuf, bool>,
}

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn entry_of(indexed: &gix_index::Entry) -> Result<Entry> {
    let id = Oid::from_bytes(indexed.id.as_bytes()).context(READ)?;
    Ok(Entry { id, mode: indexed.mode.bits().cast_signed() })
}

impl Source {
    pub(crate) fn read_index(&self) -> Result<gix_index::File> {
        let path = self.repo.path().join("index");
        gix_index::File::at_or_default(path, gix_hash::Kind::Sha1, true, Default::default())
            .context("read the checkout's index")
            .map_err(|error| error.hint("see what `git status` says"))
    }
}

impl<'a> Status<'a> {
    /// It does not look into the folder `hidden`, which is given from the top.
    pub fn read(source: &'a Source, index: &'a gix_index::File, hidden: Option<&Path>) -> Result<Self> {
        let bare = || Error::usage("--dirty needs a checkout, and this repository is bare");
        let top = source.repo.workdir().ok_or_else(bare)?;
        if index.entries().iter().any(|entry| entry.stage_raw() != 0) {
            return Err(Error::usage("the checkout has unresolved conflicts")
                .hint("resolve them and `git add` the files, or abort the merge"));
        }
        let settings = source.settings()?;
        let config = source.config()?;
        let mut status = Self {
            source,
            top,
            attributes: Attributes::new(&settings, move |path| read_attributes(source, index, path))?,
            entries: Entries::new(),
            unstaged: Vec::new(),
            nested: Vec::new(),
            has_modes: config.flag("core.filemode").unwrap_or(true),
            has_links: config.flag("core.symlinks").unwrap_or(true),
            real_folders: HashMap::new(),
        };
        let written = index.timestamp();
        let written = (written.unix_seconds(), i64::from(written.nanoseconds()));
        for entry in index.entries() {
            let path = as_path(entry.path(index));
            if !hidden.is_some_and(|hidden| path.starts_with(hidden)) {
                status.compare(path, entry, written)?;
            }
        }
        status.find_untracked(Ignores::new(&settings, top), hidden, settings.ignore_case)?;
        Ok(status)
    }

    fn is_real_folder(&mut self, folder: &Path) -> bool {
        let Some(parent) = folder.parent() else { return true };
        if let Some(known) = self.real_folders.get(folder) {
            return *known;
        }
        let is_real = self.is_real_folder(parent)
            && self.top.join(folder).symlink_metadata().is_ok_and(|meta| meta.is_dir());
        self.real_folders.insert(folder.to_owned(), is_real);
        is_real
    }

    /// `written` is when the index was.
    fn compare(&mut self, path: &Path, indexed: &gix_index::Entry, written: (i64, i64)) -> Result<()> {
        let entry = entry_of(indexed)?;
        if entry.mode == FOLDER && self.is_real_folder(path) {
            // Files outside the sparse checkout may lie here, and must not pass for untracked ones.
            for leaf in tree::leaves(&self.source.repo, entry.id)? {
                let whole = [bytes(path), leaf.path.bytes()].concat();
                self.entries.insert(whole, Entry { id: leaf.id, mode: leaf.mode });
            }
            return Ok(());
        }
        if indexed.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID) {
            self.entries.insert(bytes(path).to_vec(), entry);
            return Ok(());
        }
        if !path.parent().is_some_and(|folder| self.is_real_folder(folder)) {
            return Ok(());
        }
        let meta = match self.top.join(path).symlink_metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
            meta => meta.context(format!("read {}", shown(path)))?,
        };
        if meta.is_dir() && entry.mode == SUBMODULE {
            let module = Repository::open(self.top.join(path));
            let id = module.and_then(|module| module.refname_to_id("HEAD")).unwrap_or(entry.id);
            self.entries.insert(bytes(path).to_vec(), Entry { id, ..entry });
        }
        let Some(mode) = self.mode_of(&meta, Some(entry.mode)) else { return Ok(()) };
        self.entries.insert(bytes(path).to_vec(), entry);
        let file = Unstaged { path: path.to_owned(), mode, size: meta.len(), is_untracked: false };
        if mode != entry.mode
            || indexed.flags.contains(Flags::INTENT_TO_ADD)
            || self.has_changed(&file, &meta, &indexed.stat, written)?
        {
            self.unstaged.push(file);
        }
        Ok(())
    }

    /// Gives `None` for what is neither a file nor a link.
    fn mode_of(&self, meta: &Metadata, indexed: Option<i32>) -> Option<i32> {
        match indexed {
            _ if meta.is_symlink() => Some(LINK),
            _ if !meta.is_file() => None,
            Some(LINK) if !self.has_links => Some(LINK),
            _ if !self.has_modes => Some(indexed.filter(|mode| is_file(*mode)).unwrap_or(PLAIN)),
            _ => Some(if meta.mode() & 0o100 == 0 { PLAIN } else { EXECUTABLE }),
        }
    }

    fn has_changed(
        &mut self,
        file: &Unstaged,
        meta: &Metadata,
        stat: &Stat,
        written: (i64, i64),
    ) -> Result<bool> {
        // An index keeps the low 32 bits of each number, and some builds of git keep no nanoseconds.
        let is_at = |time: gix_index::entry::stat::Time, seconds: i64, nanoseconds: i64| {
            time.secs == seconds as u32 && [0, nanoseconds].contains(&i64::from(time.nsecs))
        };
        let looks_same = stat.size == meta.len() as u32 && is_at(stat.mtime, meta.mtime(), meta.mtime_nsec());
        let is_settled = (meta.mtime(), meta.mtime_nsec()) < written;
        if looks_same && is_settled && is_at(stat.ctime, meta.ctime(), meta.ctime_nsec()) {
            return Ok(false);
        }
        let needs_program =
            is_file(file.mode) && self.attributes.conversion(&file.path)?.foreign_filter().is_some();
        if needs_program || file.size > MAX_BYTES {
            return Ok(!looks_same);
        }
        let Some(stored) = self.stored_form(file, |_, _| Ok(()))? else { return Ok(!looks_same) };
        let id = Oid::hash_object(ObjectType::Blob, &stored).context(READ)?;
        Ok(self.entries.get(bytes(&file.path)).is_none_or(|entry| entry.id != id))
    }

    /// Gives what `git add` would store, unless the file is not in its encoding. `keep` takes an LFS object.
    pub(crate) fn stored_form(
        &mut self,
        file: &Unstaged,
        keep: impl FnOnce(&Pointer, &[u8]) -> Result<()>,
    ) -> Result<Option<Vec<u8>>> {
        let whole = self.top.join(&file.path);
        let step = format!("read {}", shown(&file.path));
        if whole.is_symlink() {
            return Ok(Some(fs::read_link(whole).context(step)?.into_os_string().into_vec()));
        }
        let working = fs::read(whole).context(step)?;
        if file.mode == LINK {
            return Ok(Some(working));
        }
        let indexed = self.entries.get(bytes(&file.path));
        let previous = || Some(self.source.repo.find_blob(indexed?.id).ok()?.content().to_vec());
        Ok(self.attributes.conversion(&file.path)?.to_git(&working, keep, previous)?.map(Cow::into_owned))
    }

    fn find_untracked(
        &mut self,
        mut ignores: Ignores<'_>,
        hidden: Option<&Path>,
        any_case: bool,
    ) -> Result<()> {
        // A file system that ignores case may spell a tracked file otherwise than the index does.
        let folded: HashSet<Vec<u8>> = if any_case {
            self.entries.keys().map(|path| path.to_ascii_lowercase()).collect()
        } else {
            [].into()
        };
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            let step = format!("read the folder {}", shown(&folder));
            // Like git, it goes on without a folder that is shut.
            let Ok(listing) = self.top.join(&folder).read_dir() else { continue };
            for found in listing {
                let found = found.context(&step)?;
                let path = folder.join(found.file_name());
                let is_folder = found.file_type().context(&step)?.is_dir();
                let is_known = self.entries.contains_key(bytes(&path))
                    || folded.contains(&bytes(&path).to_ascii_lowercase());
                if is_known
                    || found.file_name() == ".git"
                    || hidden == Some(&path)
                    || ignores.cover(&path, is_folder)
                {
                    continue;
                }
                if !is_folder {
                    let meta = found.metadata().context(&step)?;
                    let untracked = |mode| Unstaged { path, mode, size: meta.len(), is_untracked: true };
                    self.unstaged.extend(self.mode_of(&meta, None).map(untracked));
                } else if found.path().join(".git").exists() && !self.tracks_inside(&path) {
                    self.nested.push(path);
                } else {
                    folders.push(path);
                }
            }
        }
        Ok(())
    }

    fn tracks_inside(&self, folder: &Path) -> bool {
        let start = [bytes(folder), b"/"].concat();
        self.entries.range(start.clone()..).next().is_some_and(|(path, _)| path.starts_with(&start))
    }
}

/// As in git, the index stands in for a file that the checkout lacks.
fn read_attributes(source: &Source, index: &gix_index::File, path: &Path) -> Result<Option<Vec<u8>>> {
    let whole = source.root().join(path);
    if whole.symlink_metadata().is_ok_and(|meta| meta.is_file()) {
        return fs::read(whole).map(Some).context(format!("read {}", shown(path)));
    }
    let Some(indexed) = index.entry_by_path(bytes(path).into()) else { return Ok(None) };
    Ok(source.repo.find_blob(entry_of(indexed)?.id).ok().map(|blob| blob.content().to_vec()))
}
