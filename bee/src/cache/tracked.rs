//! The files that the workspace's index lists, and those of its submodules.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_index::Entry;
use skep_proto::WORKSPACE;

/// Each file, by its whole path in the jail.
pub struct Tracked(pub BTreeMap<PathBuf, Entry>);

impl Tracked {
    pub fn read() -> Self {
        let mut files = BTreeMap::new();
        let mut checkouts = vec![PathBuf::from(WORKSPACE)];
        let mut seen = BTreeSet::new();
        while let Some(checkout) = checkouts.pop() {
            let is_new = checkout.canonicalize().is_ok_and(|real| seen.insert(real));
            let Some(index) = is_new.then(|| read_index(&checkout)).flatten() else { continue };
            for entry in index.entries() {
                let path = checkout.join(OsStr::from_bytes(entry.path(&index)));
                if entry.mode.is_submodule() {
                    checkouts.push(path);
                } else {
                    files.insert(path, entry.clone());
                }
            }
        }
        Self(files)
    }

    /// The workspace, and every folder in it that holds a tracked file at any depth.
    pub fn folders(&self) -> BTreeSet<&Path> {
        let mut folders = BTreeSet::from([Path::new(WORKSPACE)]);
        for file in self.0.keys() {
            for folder in file.ancestors().skip(1) {
                if !folders.insert(folder) {
                    break;
                }
            }
        }
        folders
    }
}

/// A path in the workspace, as git names it.
pub fn from_top(path: &Path) -> String {
    path.strip_prefix(WORKSPACE).unwrap_or(path).to_string_lossy().into_owned()
}

fn read_index(checkout: &Path) -> Option<gix_index::File> {
    let path = checkout.join(".git/index");
    let read = || gix_index::File::at(&path, gix_hash::Kind::Sha1, false, Default::default());
    path.is_file().then(|| std::panic::catch_unwind(read))?.ok()?.ok()
}
