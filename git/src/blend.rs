//! Reads two commits side by side, and makes a third with some files of each.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use git2::Tree;
use skep_core::Result;
use skep_core::error::Context;
use skep_core::proof::Files;

use crate::tree::{Difference, Edits, Leaf};
use crate::{FOLDER, Store, is_file, tree};

const BLEND: &str = "mix the files of two commits";
const MAX_TEXT_BYTES: usize = 4 << 20;

/// The files of one commit, by their paths from its top.
pub struct CommitFiles<'a> {
    store: &'a Store,
    tree: Tree<'a>,
}

impl Files for CommitFiles<'_> {
    fn has(&self, path: &str) -> bool {
        self.tree.get_path(path.as_ref()).is_ok()
    }

    fn text(&self, path: &str) -> Option<String> {
        let entry = self.tree.get_path(path.as_ref()).ok().filter(|entry| is_file(entry.filemode()))?;
        let blob = self.store.repo.find_blob(entry.id()).ok().filter(|blob| blob.size() <= MAX_TEXT_BYTES)?;
        String::from_utf8(blob.content().to_vec()).ok()
    }
}

/// One path at which two commits differ, and what each has there, unless that is a folder.
struct Differing {
    path: String,
    sides: [Option<Leaf>; 2],
}

impl Store {
    pub fn files_of(&self, commit: &str) -> Result<CommitFiles<'_>> {
        Ok(CommitFiles { store: self, tree: self.repo.find_tree(self.tree_of(commit)?).context(BLEND)? })
    }

    fn differing(&self, old: &str, new: &str) -> Result<impl Iterator<Item = Differing>> {
        let all = tree::differences(&self.repo, self.tree_of(old)?, self.tree_of(new)?, usize::MAX)?;
        Ok(all.unwrap_or_default().into_iter().filter_map(|Difference { old, new, .. }| {
            let sides = [old, new].map(|side| side.filter(|leaf| leaf.mode != FOLDER));
            let path = sides.iter().flatten().next()?.path.bytes().to_str_lossy().into_owned();
            Some(Differing { path, sides })
        }))
    }

    /// The files and links in which two commits differ, in order.
    pub fn changed_paths(&self, old: &str, new: &str) -> Result<Vec<String>> {
        let mut paths = Vec::from_iter(self.differing(old, new)?.map(|it| it.path));
        paths.sort();
        Ok(paths)
    }

    /// An unsigned child of `onto`. Each path of `edits` in which that differs from `from` gets the given text or,
    /// with none, whatever `from` has there.
    pub fn blend(&self, onto: &str, from: &str, edits: &BTreeMap<String, Option<String>>) -> Result<String> {
        let mut made = Edits::default();
        for Differing { path, sides: [own, other] } in self.differing(onto, from)? {
            match (edits.get(&path), own, other) {
                (Some(Some(text)), Some(leaf), _) => {
                    made.put(Leaf { id: self.repo.blob(text.as_bytes()).context(BLEND)?, ..leaf });
                }
                (Some(None), _, Some(leaf)) => made.put(leaf),
                (Some(None), Some(leaf), None) => made.delete(&leaf.path),
                _ => {}
            }
        }
        self.checkpoint(Some(onto), made.apply(&self.repo, self.tree_of(onto)?)?.tree)
    }
}
