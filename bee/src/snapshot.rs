//! The files that `git add -A` would stage, and which of them changed between two moments.

mod content;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gix_glob::pattern::Case;
use gix_hash::ObjectId;
use gix_ignore::Search;
use rustix::fs::{CWD, FileType, Mode, OFlags, openat};
use rustix::time::{ClockId, clock_gettime};

use crate::walk::{Entry, Visitor, walk};

/// git's own limit for a file of patterns.
const MAX_IGNORE_BYTES: u64 = 100 * 1024 * 1024;

type Paths = BTreeSet<Vec<u8>>;

/// Any write changes the inode's change time, and no process of the jail can set that back.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Stamp {
    changed: (i64, i64),
    modified: (i64, i64),
    inode: u64,
    size: i64,
    mode: u32,
}

impl Stamp {
    /// All that git keeps of a mode.
    fn git_mode(&self) -> (FileType, bool) {
        (FileType::from_raw_mode(self.mode), self.mode & 0o100 != 0)
    }

    /// Whether an index describes this very file. The inode and its change time prove nothing, since
    /// the workspace changed owner after its index was written.
    fn matches(&self, indexed: &gix_index::entry::Stat) -> bool {
        let time = (i64::from(indexed.mtime.secs), i64::from(indexed.mtime.nsecs));
        self.size == i64::from(indexed.size) && (time == self.modified || time == (self.modified.0, 0))
    }
}

/// What a file held at the first moment.
#[derive(Clone, Copy)]
enum Held {
    /// As the index has it, which is before line ends are converted.
    Indexed(ObjectId),
    Hashed(ObjectId),
}

pub struct Snapshot {
    files: BTreeMap<Vec<u8>, Stamp>,
    contents: BTreeMap<Vec<u8>, Held>,
    index: Index,
}

#[derive(Default)]
struct Index {
    tracked: Paths,
    submodules: Paths,
}

pub struct Changes {
    pub deleted: Vec<Vec<u8>>,
    pub written: Vec<Vec<u8>>,
}

impl Snapshot {
    pub fn before(workspace: &Path, home: &Path) -> io::Result<Self> {
        let index = Index::read(workspace).unwrap_or_default();
        let files = list(workspace, home, &index.tracked, &index.submodules)?;
        let mut contents = indexed(workspace, &files);
        for (path, _) in files.iter().filter(|(path, _)| !index.submodules.contains(*path)) {
            if !contents.contains_key(path)
                && let Some(content) = content::of(&inside(workspace, path))
            {
                contents.insert(path.clone(), Held::Hashed(content.id));
            }
        }
        outwait(files.values().map(|stamp| stamp.changed).max().unwrap_or_default());
        Ok(Self { files, contents, index })
    }

    /// What differs now. If the program broke or removed `.git`, the earlier index stands in.
    pub fn changes(&self, workspace: &Path, home: &Path) -> io::Result<Changes> {
        let index = Index::read(workspace);
        let now =
            list(workspace, home, &index.as_ref().unwrap_or(&self.index).tracked, &self.index.submodules)?;
        let deleted: Vec<_> = self.files.keys().filter(|path| !now.contains_key(*path)).cloned().collect();
        let is_attributes = |path: &[u8]| Path::new(OsStr::from_bytes(path)).ends_with(".gitattributes");
        let new_attributes = deleted.iter().any(|path| is_attributes(path))
            || now
                .iter()
                .any(|(path, stamp)| is_attributes(path) && !self.is_same(workspace, path, stamp, false));
        let written =
            now.into_iter().filter(|(path, stamp)| !self.is_same(workspace, path, stamp, new_attributes));
        Ok(Changes { deleted, written: written.map(|(path, _)| path).collect() })
    }

    fn is_same(&self, workspace: &Path, path: &[u8], now: &Stamp, new_attributes: bool) -> bool {
        let Some(before) = self.files.get(path) else { return false };
        if before == now || (before.size, before.git_mode()) != (now.size, now.git_mode()) {
            return before == now;
        }
        let file = inside(workspace, path);
        match (self.contents.get(path), content::of(&file)) {
            (Some(Held::Hashed(id)), Some(content)) => *id == content.id,
            // Under other attributes, `git add` may store the same bytes with other line ends.
            (Some(Held::Indexed(id)), Some(content)) if content.has_returns => {
                !new_attributes && (*id == content.id || content::before_crlf(&file) == Some(*id))
            }
            (Some(Held::Indexed(id)), Some(content)) => *id == content.id,
            _ => false,
        }
    }
}

fn inside(workspace: &Path, path: &[u8]) -> PathBuf {
    workspace.join(OsStr::from_bytes(path))
}

/// The files that are as the workspace's index, or a submodule's, describes them.
fn indexed(workspace: &Path, files: &BTreeMap<Vec<u8>, Stamp>) -> BTreeMap<Vec<u8>, Held> {
    let (mut contents, mut folders) = (BTreeMap::new(), vec![Vec::new()]);
    while let Some(prefix) = folders.pop() {
        let has_files =
            files.range(prefix.clone()..).next().is_some_and(|(path, _)| path.starts_with(&prefix));
        let Some(index) = has_files.then(|| read_index(&inside(workspace, &prefix))).flatten() else {
            continue;
        };
        for entry in index.entries() {
            let path = [&prefix[..], entry.path(&index)].concat();
            if entry.mode.is_submodule() {
                folders.push([&path[..], b"/"].concat());
            } else if files.get(&path).is_some_and(|stamp| stamp.matches(&entry.stat)) {
                contents.insert(path, Held::Indexed(entry.id));
            }
        }
    }
    contents
}

fn read_index(checkout: &Path) -> Option<gix_index::File> {
    let path = Some(checkout.join(".git/index")).filter(|path| path.is_file())?;
    let read = || gix_index::File::at(&path, gix_hash::Kind::Sha1, false, Default::default());
    std::panic::catch_unwind(read).ok()?.ok()
}

/// File times move in ticks. A write in the tick of the snapshot would look like no write.
fn outwait(newest: (i64, i64)) {
    let whole_seconds = newest.1 == 0;
    let until = if whole_seconds { (newest.0 + 1, 0) } else { newest };
    for _ in 0..2000 {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        if (now.tv_sec, now.tv_nsec) > until {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Index {
    fn read(workspace: &Path) -> Option<Self> {
        let file = read_index(workspace)?;
        let mut index = Self::default();
        for entry in file.entries() {
            let set = if entry.mode.is_submodule() { &mut index.submodules } else { &mut index.tracked };
            set.insert(entry.path(&file).to_vec());
        }
        Some(index)
    }
}

struct Listing<'a> {
    tracked: &'a Paths,
    submodules: &'a Paths,
    ignores: Search,
    /// For each open folder: how many pattern lists there were outside it, and whether it is ignored.
    levels: Vec<(usize, bool)>,
    /// Whether the entry visited last is ignored.
    ignored: bool,
    files: BTreeMap<Vec<u8>, Stamp>,
}

fn list(
    workspace: &Path,
    home: &Path,
    tracked: &Paths,
    submodules: &Paths,
) -> io::Result<BTreeMap<Vec<u8>, Stamp>> {
    let (ignores, levels, files) = Default::default();
    let mut listing = Listing { tracked, submodules, ignores, levels, ignored: false, files };
    for file in [home.join(".config/git/ignore"), workspace.join(".git/info/exclude")] {
        listing.add_patterns(CWD, &file, b"")?;
    }
    if !walk(workspace, &mut listing)? {
        return Err(io::Error::other("the workspace moved while it was read"));
    }
    Ok(listing.files)
}

impl Listing<'_> {
    fn add_patterns(&mut self, parent: BorrowedFd<'_>, file: &Path, folder: &[u8]) -> io::Result<()> {
        // Like git, go on without a file that is absent, a link or unreadable.
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let Ok(file) = openat(parent, file, flags, Mode::empty()).map(File::from) else { return Ok(()) };
        if !file.metadata()?.is_file() {
            return Ok(());
        }
        let mut patterns = Vec::new();
        file.take(MAX_IGNORE_BYTES).read_to_end(&mut patterns)?;
        let source = Path::new("/").join(OsStr::from_bytes(folder)).join(".gitignore");
        self.ignores.add_patterns_buffer(&patterns, source, Some(Path::new("/")), Default::default())
    }

    fn tracks_inside(&self, folder: &[u8]) -> bool {
        let prefix = [folder, b"/"].concat();
        let has =
            |set: &Paths| set.range(prefix.clone()..).next().is_some_and(|path| path.starts_with(&prefix));
        has(self.tracked) || has(self.submodules)
    }
}

impl Visitor for Listing<'_> {
    fn enter(&mut self, folder: BorrowedFd<'_>, path: &[u8]) -> io::Result<()> {
        self.levels.push((self.ignores.patterns.len(), self.ignored));
        self.add_patterns(folder, Path::new(".gitignore"), path)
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
        if is_folder && self.submodules.contains(entry.path) {
            self.files.insert(entry.path.to_vec(), Stamp::default());
        } else if matches!(entry.kind(), FileType::RegularFile | FileType::Symlink)
            && (!self.ignored || self.tracked.contains(entry.path))
        {
            let stat = entry.stat;
            let changed = (stat.st_ctime, stat.st_ctime_nsec as i64);
            let modified = (stat.st_mtime, stat.st_mtime_nsec as i64);
            let stamp =
                Stamp { changed, modified, inode: stat.st_ino, size: stat.st_size, mode: stat.st_mode };
            self.files.insert(entry.path.to_vec(), stamp);
        }
        Ok(is_folder && (!self.ignored || self.tracks_inside(entry.path)))
    }

    fn leave(&mut self, _parent: BorrowedFd<'_>, _name: &CStr) -> io::Result<()> {
        if let Some((lists, _)) = self.levels.pop() {
            self.ignores.patterns.truncate(lists);
        }
        Ok(())
    }
}
