//! The files that `git add -A` would stage.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gix_glob::pattern::Case;
use gix_ignore::Search;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, openat, statat};
use rustix::time::{ClockId, clock_gettime};

use crate::walk::{Entry, Visitor, walk};

/// git's own limit for a file of patterns.
const MAX_IGNORE_BYTES: u64 = 100 * 1024 * 1024;

pub type Files = BTreeMap<Vec<u8>, Stamp>;

/// A write changes the inode's change time, and no process of the jail can set that back. Of many writes
/// through one mapping, only the first is sure to.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Stamp {
    /// Both times are in nanoseconds.
    #[prost(int64, tag = "1")]
    pub changed: i64,
    #[prost(int64, tag = "2")]
    modified: i64,
    #[prost(uint64, tag = "3")]
    inode: u64,
    #[prost(uint64, tag = "4")]
    pub size: u64,
    #[prost(uint32, tag = "5")]
    mode: u32,
}

pub const SECOND: i64 = 1_000_000_000;

fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.saturating_mul(SECOND).saturating_add(fraction)
}

/// The time that a file would get if it were written now.
pub fn file_time() -> i64 {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    nanoseconds(now.tv_sec, now.tv_nsec)
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        Self {
            changed: nanoseconds(stat.st_ctime, stat.st_ctime_nsec as i64),
            modified: nanoseconds(stat.st_mtime, stat.st_mtime_nsec as i64),
            inode: stat.st_ino,
            size: stat.st_size.unsigned_abs(),
            mode: stat.st_mode,
        }
    }

    /// The mode as git spells it.
    pub fn git_mode(&self) -> u32 {
        match FileType::from_raw_mode(self.mode) {
            FileType::Symlink => 0o120_000,
            FileType::RegularFile if self.mode & 0o100 == 0 => 0o100_644,
            FileType::RegularFile => 0o100_755,
            _ => 0o160_000,
        }
    }

    pub fn could_equal(&self, other: &Self) -> bool {
        (self.size, self.git_mode()) == (other.size, other.git_mode())
    }

    pub fn is_submodule(&self) -> bool {
        *self == Self::default()
    }

    /// File times move in ticks, so a write that follows in the same tick leaves the stamp as it is.
    /// This is the last time at which that can happen.
    pub fn end_of_tick(&self) -> i64 {
        if self.changed % SECOND == 0 { self.changed + SECOND } else { self.changed }
    }

    /// Whether an index describes this very file. The inode and its change time prove nothing, since
    /// the workspace changed owner after its index was written.
    pub fn matches(&self, indexed: &gix_index::entry::Stat) -> bool {
        let time = nanoseconds(indexed.mtime.secs.into(), indexed.mtime.nsecs.into());
        let whole_seconds = self.modified - self.modified % SECOND;
        self.size == u64::from(indexed.size) && (time == self.modified || time == whole_seconds)
    }
}

/// What a walk found.
#[derive(Default)]
pub struct Listed {
    pub files: Files,
    /// The files that are ignored, and are listed because the index has them.
    pub forced: BTreeSet<Vec<u8>>,
    /// The folders that are other checkouts of this repository. Their files are not listed.
    pub checkouts: Vec<Vec<u8>>,
    /// The ignored folders that were not entered.
    pub passed_over: Vec<Vec<u8>>,
}

/// What decides whether a file is listed, besides the `.gitignore` files on the way.
pub struct Rules<'a> {
    pub patterns: &'a [Vec<u8>],
    /// Whether the index has this file or, for a folder, anything inside it.
    pub tracks: &'a dyn Fn(&[u8], bool) -> bool,
    pub is_submodule: &'a dyn Fn(&[u8]) -> bool,
    /// Whether a folder with a `.git` of its own is a worktree or a clone of this repository.
    pub is_checkout: &'a dyn Fn(&[u8]) -> bool,
}

struct Listing<'a> {
    rules: Rules<'a>,
    skips: &'a mut dyn FnMut(&[u8]) -> bool,
    ignores: Search,
    /// For each open folder: how many pattern lists there were outside it, and whether it is ignored.
    levels: Vec<(usize, bool)>,
    /// Whether the entry visited last is ignored.
    ignored: bool,
    listed: Listed,
}

/// It leaves out each path that `skips`, with all that is under it.
pub fn list<'a>(
    root: &Path,
    rules: Rules<'a>,
    skips: &'a mut dyn FnMut(&[u8]) -> bool,
) -> io::Result<Listed> {
    let general = rules.patterns;
    let mut listing = Listing {
        rules,
        skips,
        ignores: Search::default(),
        levels: Vec::new(),
        ignored: false,
        listed: Listed::default(),
    };
    general.iter().try_for_each(|patterns| listing.add_patterns(patterns, b""))?;
    if !walk(root, &mut listing)? {
        return Err(io::Error::other("the workspace moved while it was read"));
    }
    Ok(listing.listed)
}

/// The user's patterns and the repository's own, which hold everywhere.
pub fn general_patterns(workspace: &Path, home: &Path) -> io::Result<Vec<Vec<u8>>> {
    let users = read_patterns(CWD, &home.join(".config/git/ignore"))?;
    Ok(vec![users, read_patterns(CWD, &workspace.join(".git/info/exclude"))?])
}

fn read_patterns(parent: BorrowedFd<'_>, file: &Path) -> io::Result<Vec<u8>> {
    // Like git, go on without a file that is absent, a link or unreadable.
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut patterns = Vec::new();
    if let Ok(file) = openat(parent, file, flags, Mode::empty()).map(File::from)
        && file.metadata()?.is_file()
    {
        file.take(MAX_IGNORE_BYTES).read_to_end(&mut patterns)?;
    }
    Ok(patterns)
}

fn has_git(folder: &Entry<'_>) -> bool {
    let git = Path::new(OsStr::from_bytes(folder.name.to_bytes())).join(".git");
    statat(folder.parent, git, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

impl Listing<'_> {
    fn add_patterns(&mut self, patterns: &[u8], folder: &[u8]) -> io::Result<()> {
        if patterns.is_empty() {
            return Ok(());
        }
        let source = Path::new("/").join(OsStr::from_bytes(folder)).join(".gitignore");
        self.ignores.add_patterns_buffer(patterns, source, Some(Path::new("/")), Default::default())
    }
}

impl Visitor for Listing<'_> {
    fn enter(&mut self, folder: BorrowedFd<'_>, path: &[u8]) -> io::Result<()> {
        self.levels.push((self.ignores.patterns.len(), self.ignored));
        self.add_patterns(&read_patterns(folder, Path::new(".gitignore"))?, path)
    }

    fn skips(&mut self, path: &[u8]) -> bool {
        (self.skips)(path)
    }

    fn visit(&mut self, entry: &Entry<'_>) -> io::Result<bool> {
        if entry.name == c".git" {
            return Ok(false);
        }
        let is_folder = entry.kind().is_dir();
        let rule =
            self.ignores.pattern_matching_relative_path(entry.path.into(), Some(is_folder), Case::Sensitive);
        self.ignored = self.levels.last().is_some_and(|level| level.1)
            || rule.is_some_and(|rule| !rule.pattern.is_negative());
        if is_folder && (self.rules.is_submodule)(entry.path) {
            self.listed.files.insert(entry.path.to_vec(), Stamp::default());
        } else if is_folder && has_git(entry) && (self.rules.is_checkout)(entry.path) {
            self.listed.checkouts.push(entry.path.to_vec());
            return Ok(false);
        } else if matches!(entry.kind(), FileType::RegularFile | FileType::Symlink)
            && (!self.ignored || (self.rules.tracks)(entry.path, false))
        {
            self.listed.files.insert(entry.path.to_vec(), Stamp::of(entry.stat));
            if self.ignored {
                self.listed.forced.insert(entry.path.to_vec());
            }
        }
        let enters = is_folder && (!self.ignored || (self.rules.tracks)(entry.path, true));
        if is_folder && !enters {
            self.listed.passed_over.push(entry.path.to_vec());
        }
        Ok(enters)
    }

    fn leave(&mut self, _parent: BorrowedFd<'_>, _name: &CStr) -> io::Result<()> {
        if let Some((lists, _)) = self.levels.pop() {
            self.ignores.patterns.truncate(lists);
        }
        Ok(())
    }
}
