//! Which of the files that `git add -A` would stage have changed since a workspace's first runner began.

mod content;
mod copied;
mod index;
mod layered;
mod listing;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use prost::Message;

use self::copied::{Copied, Inventory};
use self::index::Index;
use self::layered::Layered;
use self::listing::{Files, Listed};
pub use self::listing::{Stamp, file_time, general_patterns};
use crate::overlay::Layers;
use crate::walk::{Entry, Visitor, walk};

type Paths = BTreeSet<Vec<u8>>;

/// What must be known of the first moment. The brain keeps it for the workspace's later bees.
#[derive(Message)]
struct Baseline {
    #[prost(bytes = "vec", repeated, tag = "1")]
    patterns: Vec<Vec<u8>>,
    /// The outermost folders that `setup` made.
    #[prost(bytes = "vec", repeated, tag = "2")]
    setup_folders: Vec<Vec<u8>>,
    /// An overlay needs none, because its lower layers stay as they were.
    #[prost(message, optional, tag = "3")]
    inventory: Option<Inventory>,
}

pub struct Snapshot {
    patterns: Vec<Vec<u8>>,
    setup_folders: Paths,
    kind: Kind,
}

enum Kind {
    Copied(Copied),
    Layered(Layered),
}

/// The workspace as it is now.
#[derive(Clone, Copy)]
pub struct Present<'a> {
    pub workspace: &'a Path,
    /// The patterns of ignored files that hold everywhere.
    pub patterns: &'a [Vec<u8>],
    /// Whether a folder with a `.git` of its own is a worktree or a clone of this repository.
    pub is_checkout: &'a dyn Fn(&[u8]) -> bool,
}

pub struct Changes {
    pub deleted: Vec<Vec<u8>>,
    pub written: Files,
    /// Other checkouts of this repository that lie in the workspace.
    pub checkouts: Vec<Vec<u8>>,
    /// The ignored folders that may have changed.
    pub passed_over: Vec<Vec<u8>>,
    /// For each folder that `setup` made, the files that have been written there.
    pub in_setups: BTreeMap<Vec<u8>, Files>,
    forced: Paths,
}

impl Snapshot {
    /// Describes a workspace that no runner has had. If it is an overlay, its upper layer must be empty.
    pub fn baseline(present: &Present<'_>, after_setup: bool) -> io::Result<Vec<u8>> {
        let workspace = present.workspace;
        let mut baseline = Baseline { patterns: present.patterns.to_vec(), ..Baseline::default() };
        if Layers::of(workspace).is_none() {
            baseline.inventory = Some(Inventory::take(present)?);
        }
        if let Some(index) = after_setup.then(|| Index::read(workspace)).flatten() {
            let mut untracked = UntrackedFolders { index, found: Vec::new() };
            walk(workspace, &mut untracked)?;
            baseline.setup_folders = untracked.found;
        }
        Ok(baseline.encode_to_vec())
    }

    pub fn of(workspace: &Path, baseline: &[u8]) -> io::Result<Self> {
        let Baseline { patterns, setup_folders, inventory } = Baseline::decode(baseline)?;
        let kind = match (Layers::of(workspace), inventory) {
            (Some(layers), _) => Kind::Layered(Layered::new(layers)),
            (None, Some(inventory)) => Kind::Copied(Copied::new(inventory)),
            (None, None) => return Err(io::Error::other("the workspace's baseline is damaged")),
        };
        Ok(Self { patterns, setup_folders: setup_folders.into_iter().collect(), kind })
    }

    pub fn changes(&self, present: &Present<'_>) -> io::Result<Changes> {
        let mut changes = match &self.kind {
            Kind::Copied(copied) => copied.changes(present)?,
            Kind::Layered(layered) => layered.changes(present, &self.patterns)?,
        };
        changes.leave_out(&self.setup_folders);
        Ok(changes)
    }
}

struct UntrackedFolders {
    index: Index,
    found: Vec<Vec<u8>>,
}

impl Visitor for UntrackedFolders {
    fn skips(&mut self, path: &[u8]) -> bool {
        path == b".git" || self.index.tracks(None, path, false) || self.index.is_submodule(path)
    }

    fn visit(&mut self, entry: &Entry<'_>) -> io::Result<bool> {
        let is_tracked = self.index.tracks(None, entry.path, true);
        if entry.kind().is_dir() && !is_tracked {
            self.found.push(entry.path.to_vec());
        }
        Ok(is_tracked)
    }
}

impl Changes {
    /// `is_same` judges a path that both have, and is told whether any `.gitattributes` has changed.
    fn between(before: &Files, now: Listed, is_same: impl Fn(&[u8], &Stamp, &Stamp, bool) -> bool) -> Self {
        let Listed { files: mut written, forced, checkouts, passed_over } = now;
        let differs = |path: &Vec<u8>, now: &Stamp, new_attributes| {
            !before.get(path).is_some_and(|then| is_same(path, then, now, new_attributes))
        };
        let deleted: Vec<_> = before.keys().filter(|path| !written.contains_key(*path)).cloned().collect();
        let is_attributes = |path: &[u8]| Path::new(OsStr::from_bytes(path)).ends_with(".gitattributes");
        let new_attributes = deleted.iter().any(|path| is_attributes(path))
            || written.iter().any(|(path, stamp)| is_attributes(path) && differs(path, stamp, false));
        written.retain(|path, stamp| differs(path, stamp, new_attributes));
        Self { deleted, written, checkouts, passed_over, in_setups: BTreeMap::new(), forced }
    }

    /// Only a file that is ignored and was added by force, which no `git add -A` does, stays in.
    fn leave_out(&mut self, folders: &Paths) {
        let around = |path: &[u8]| {
            let ends = (0..path.len()).filter(|end| path[*end] == b'/');
            ends.filter_map(|end| folders.get(&path[..end])).next()
        };
        self.deleted.retain(|path| around(path).is_none());
        self.written.retain(|path, stamp| match around(path) {
            Some(folder) if !self.forced.contains(path) => {
                self.in_setups.entry(folder.clone()).or_default().insert(path.clone(), *stamp);
                false
            }
            _ => true,
        });
    }
}

pub fn inside(workspace: &Path, path: &[u8]) -> PathBuf {
    workspace.join(OsStr::from_bytes(path))
}
