//! Turns a working file into what git would store for it.

use std::io::Write;

use bstr::ByteSlice;
use git2::{Index, Oid};

use super::checkout::index_entry;
use super::tree::Leaf;
use super::{LINK, RepoPath, Store};
use crate::Result;
use crate::error::Context;

const STORE: &str = "store a changed file";

impl Store {
    /// Gives the same paths as `put`, each with the object that `git add` would store. `put` and `deleted`
    /// change the tree `root`, and include every change to a `.gitattributes`.
    pub(super) fn convert(&self, root: Oid, deleted: &[RepoPath], mut put: Vec<Leaf>) -> Result<Vec<Leaf>> {
        let mut convertible = Vec::new();
        for (number, leaf) in put.iter().enumerate().filter(|(_, leaf)| leaf.mode != LINK) {
            let blob = self.repo.find_blob(leaf.id).context(STORE)?;
            if blob.content().contains_str("\r\n") || blob.content().contains_str("$Id:") {
                convertible.push(number);
            }
        }
        if !convertible.is_empty() {
            self.use_attributes(root, deleted, &put).context("read .gitattributes")?;
        }
        for number in convertible {
            put[number].id = self.with_line_ends(&put[number])?;
        }
        Ok(put)
    }

    /// With no working tree, libgit2 reads attributes from the index. This one is in memory.
    fn use_attributes(&self, root: Oid, deleted: &[RepoPath], put: &[Leaf]) -> Result<(), git2::Error> {
        let mut index = Index::new()?;
        index.read_tree(&self.repo.find_tree(root)?)?;
        for path in deleted.iter().filter(|path| is_attributes(path)) {
            index.remove_path(path.as_ref())?;
        }
        for leaf in put.iter().filter(|leaf| leaf.mode != LINK && is_attributes(&leaf.path)) {
            index.add(&index_entry(leaf.path.bytes(), leaf.id, 0o100_644))?;
        }
        self.repo.set_index(&mut index)
    }

    /// Applies the built-in conversions of line ends and `$Id$`.
    fn with_line_ends(&self, leaf: &Leaf) -> Result<Oid> {
        let mut writer = self.repo.blob_writer(Some(leaf.path.as_ref())).context(STORE)?;
        writer.write_all(self.repo.find_blob(leaf.id).context(STORE)?.content()).context(STORE)?;
        writer.commit().context(STORE)
    }
}

pub(super) fn is_attributes(path: &RepoPath) -> bool {
    path.names().last() == Some(b".gitattributes")
}
