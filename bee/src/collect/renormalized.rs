//! Finds what `git add --renormalize` has staged. It changes the index and leaves the files as they are.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use git2::{Delta, Oid, Repository};

use super::round::{Item, Items};
use crate::snapshot::inside;

/// Adds each file that the index has in a new form, while the workspace has it unchanged.
pub fn add(repo: &Repository, workspace: &Path, origin: Oid, items: &mut Items) -> Result<(), git2::Error> {
    let tree = repo.find_commit(origin)?.tree()?;
    for delta in repo.diff_tree_to_index(Some(&tree), None, None)?.deltas() {
        let staged = delta.new_file();
        let path = staged.path_bytes().unwrap_or_default();
        let file = inside(workspace, path);
        let is_file = file.symlink_metadata().is_ok_and(|meta| meta.is_file());
        if delta.status() != Delta::Modified || items.contains_key(path) || !is_file {
            continue;
        }
        let blob = repo.find_blob(staged.id())?;
        let is_same_text =
            |working: Vec<u8>| working.replace("\r\n", "\n") == blob.content().replace("\r\n", "\n");
        if fs::read(file).is_ok_and(is_same_text) {
            let item = Item::Blob { id: blob.id(), mode: staged.mode().into(), size: blob.size() as u64 };
            items.insert(path.to_vec(), item);
        }
    }
    Ok(())
}
