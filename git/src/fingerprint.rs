//! Finds a mission's repository again, after it has been moved or its linked worktree has been removed.
//!
//! Nothing is written to the repository for this. It is known by the inode of its git folder, which a
//! move keeps, and which no clone, copy or new repository in the same place has.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use skep_core::repository::Fingerprint;
use skep_core::{Error, Result};

use crate::Source;

/// This many folders around the old place are looked at, the nearest first.
const MAX_SEARCHED: usize = 2000;
const MAX_SEARCH_DEPTH: usize = 3;

fn fingerprint_of(git_folder: PathBuf) -> Option<Fingerprint> {
    let meta = git_folder.metadata().ok()?;
    let described = git_folder.join("description").metadata().and_then(|it| it.modified()).ok();
    Some(Fingerprint { inode: meta.ino(), born: meta.created().ok(), described, git_folder })
}

fn is_same(known: &Fingerprint, other: &Fingerprint) -> bool {
    known.inode == other.inode && known.born == other.born && (known.born.is_some() || is_copy(known, other))
}

fn is_copy(known: &Fingerprint, other: &Fingerprint) -> bool {
    known.described.is_some() && known.described == other.described
}

/// Opens the repository, whose checkout was at `root` and had the commit `base`. The caller is in `here`.
fn find(known: &Fingerprint, root: &Path, base: &str, here: Option<&Path>) -> Result<Source> {
    let in_place =
        || [root, &known.git_folder].into_iter().filter_map(|path| Source::open_exactly(path).ok());
    let callers = || here.and_then(|here| Source::find(here).ok().flatten());
    let passes = |source: &Source, test: fn(&Fingerprint, &Fingerprint) -> bool| {
        source.fingerprint().is_some_and(|found| test(known, &found))
    };
    let has_base = |source: &Source| source.pin(Some(base)).is_ok();
    in_place()
        .find(|source| passes(source, is_same))
        .or_else(|| callers().filter(|source| passes(source, is_same)))
        .or_else(|| search(known))
        .or_else(|| callers().filter(|source| passes(source, is_copy) && has_base(source)))
        // It may have been restored from a backup, or cloned afresh in its own place.
        .or_else(|| in_place().find(has_base))
        .ok_or_else(|| {
            Error::failed(format!("the mission's repository is no longer at {}", root.display()))
                .hint("if it has moved, run the command inside it")
        })
}

fn search(known: &Fingerprint) -> Option<Source> {
    let top = if known.git_folder.ends_with(".git") { known.git_folder.parent()? } else { &known.git_folder };
    let mut level = vec![top.ancestors().skip(1).find(|folder| folder.is_dir())?.to_owned()];
    let mut room = MAX_SEARCHED;
    for _ in 0..MAX_SEARCH_DEPTH {
        let inside = level.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let folders = inside.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        level = folders.filter(|it| it.file_name() != ".git").map(|it| it.path()).take(room).collect();
        room -= level.len();
        let mut places = level.iter().flat_map(|folder| [folder.join(".git"), folder.clone()]);
        if let Some(place) =
            places.find(|it| fingerprint_of(it.clone()).is_some_and(|found| is_same(known, &found)))
        {
            return Source::open_exactly(&place).ok();
        }
    }
    None
}

impl Source {
    /// Opens the repository that has this fingerprint, wherever it is now.
    pub fn find_again(known: &Fingerprint, root: &Path, base: &str, here: Option<&Path>) -> Result<Self> {
        find(known, root, base, here)
    }

    pub fn fingerprint(&self) -> Option<Fingerprint> {
        fingerprint_of(self.repo.commondir().components().collect())
    }
}
