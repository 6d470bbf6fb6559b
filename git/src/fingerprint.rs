//! Finds a mission's repository again, after it has been moved or its linked worktree has been removed.
//!
//! Nothing is written to the repository for this. It is known by the inode of its git folder, which a
//! move keeps, and which no clone, copy or new repository in the same place has.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use skep_core::{Error, Result};

use crate::Source;

/// This many folders around the old place are looked at, the nearest first.
const MAX_SEARCHED: usize = 2000;
const MAX_SEARCH_DEPTH: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// All of a repository's worktrees share this folder.
    git_folder: PathBuf,
    inode: u64,
    /// It tells the folder from a later one that got the same inode. Some file systems don't keep it.
    born: Option<SystemTime>,
    /// This is when git wrote `description`, which it does once. A move to another disk keeps that time.
    described: Option<SystemTime>,
}

impl Fingerprint {
    fn of(git_folder: PathBuf) -> Option<Self> {
        let meta = git_folder.metadata().ok()?;
        let described = git_folder.join("description").metadata().and_then(|it| it.modified()).ok();
        Some(Self { inode: meta.ino(), born: meta.created().ok(), described, git_folder })
    }

    fn is_same(&self, other: &Self) -> bool {
        self.inode == other.inode && self.born == other.born && (self.born.is_some() || self.is_copy(other))
    }

    fn is_copy(&self, other: &Self) -> bool {
        self.described.is_some() && self.described == other.described
    }

    /// Opens the repository, whose checkout was at `root` and had the commit `base`. The caller is in `here`.
    pub fn find(&self, root: &Path, base: &str, here: Option<&Path>) -> Result<Source> {
        let in_place =
            || [root, &self.git_folder].into_iter().filter_map(|path| Source::open_exactly(path).ok());
        let callers = || here.and_then(|here| Source::find(here).ok().flatten());
        let passes = |source: &Source, test: fn(&Self, &Self) -> bool| {
            source.fingerprint().is_some_and(|found| test(self, &found))
        };
        let has_base = |source: &Source| source.pin(Some(base)).is_ok();
        in_place()
            .find(|source| passes(source, Self::is_same))
            .or_else(|| callers().filter(|source| passes(source, Self::is_same)))
            .or_else(|| self.search())
            .or_else(|| callers().filter(|source| passes(source, Self::is_copy) && has_base(source)))
            // It may have been restored from a backup, or cloned afresh in its own place.
            .or_else(|| in_place().find(has_base))
            .ok_or_else(|| {
                Error::failed(format!("the mission's repository is no longer at {}", root.display()))
                    .hint("if it has moved, run the command inside it")
            })
    }

    fn search(&self) -> Option<Source> {
        let top =
            if self.git_folder.ends_with(".git") { self.git_folder.parent()? } else { &self.git_folder };
        let mut level = vec![top.ancestors().skip(1).find(|folder| folder.is_dir())?.to_owned()];
        let mut room = MAX_SEARCHED;
        for _ in 0..MAX_SEARCH_DEPTH {
            let inside = level.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
            let folders = inside.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
            level = folders.filter(|it| it.file_name() != ".git").map(|it| it.path()).take(room).collect();
            room -= level.len();
            let mut places = level.iter().flat_map(|folder| [folder.join(".git"), folder.clone()]);
            if let Some(place) =
                places.find(|it| Self::of(it.clone()).is_some_and(|found| self.is_same(&found)))
            {
                return Source::open_exactly(&place).ok();
            }
        }
        None
    }
}

impl Source {
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        Fingerprint::of(self.repo.commondir().components().collect())
    }
}
