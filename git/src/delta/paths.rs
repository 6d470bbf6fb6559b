//! Questions about the paths of a commit, for those who cache work by them.

use std::collections::BTreeSet;
use std::path::Path;

use super::MAX_DIFFERENCES;
use crate::tree::{Difference, Leaf};
use crate::{FOLDER, LINK, SUBMODULE, Store, tree};

/// The paths at which two commits differ.
#[derive(Default)]
pub struct Step {
    /// Ordinary files that only have new content.
    pub edited: BTreeSet<String>,
    /// Every other path, also one that has become something else.
    pub added_or_removed: BTreeSet<String>,
}

impl Store {
    /// `None` if the store lacks a commit, or the step is too long.
    pub fn step(&self, from: &str, to: &str) -> Option<Step> {
        let old = self.tree_of(from).ok()?;
        let new = self.tree_of(to).ok()?;
        let name = |leaf: &Leaf| String::from_utf8_lossy(leaf.path.bytes()).into_owned();
        let mut step = Step::default();
        for Difference { old, new, .. } in tree::differences(&self.repo, old, new, MAX_DIFFERENCES).ok()?? {
            match (old, new) {
                (Some(old), Some(new)) if old.mode == FOLDER && new.mode == FOLDER => {}
                (Some(old), Some(new)) if old.mode == new.mode && ![LINK, SUBMODULE].contains(&new.mode) => {
                    step.edited.insert(name(&new));
                }
                (old, new) => step.added_or_removed.extend(old.or(new).as_ref().map(name)),
            }
        }
        Some(step)
    }

    /// Whether the commit has each of these folders. One inside a submodule counts if the submodule is there.
    pub fn has_folders(&self, commit: &str, folders: &BTreeSet<String>) -> bool {
        let Some(tree) = self.tree_of(commit).ok().and_then(|id| self.repo.find_tree(id).ok()) else {
            return false;
        };
        let is_a = |mode: i32, path: &Path| tree.get_path(path).is_ok_and(|entry| entry.filemode() == mode);
        let has =
            |folder: &Path| is_a(FOLDER, folder) || folder.ancestors().any(|above| is_a(SUBMODULE, above));
        folders.iter().map(Path::new).all(has)
    }
}
