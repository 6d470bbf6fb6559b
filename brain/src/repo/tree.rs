//! Reads and edits trees, which may be hostile.

use std::collections::{BTreeMap, HashSet};

use git2::{Oid, Repository};

use super::{FOLDER, LINK, RepoPath, SUBMODULE};
use crate::error::Context;
use crate::{Error, Result};

/// A few small objects can describe billions of files.
const MAX_ENTRIES: usize = 2_000_000;
/// They can also give each file a long path.
const MAX_PATH_BYTES: usize = 256 << 20;
const BUILD: &str = "build the tree";

#[derive(Clone, Debug)]
pub struct Leaf {
    pub path: RepoPath,
    pub id: Oid,
    pub mode: i32,
}

/// Every file, link and submodule. It refuses a tree that could make a checkout write elsewhere.
pub fn leaves(repo: &Repository, root: Oid) -> Result<Vec<Leaf>> {
    leaves_within(repo, root, MAX_PATH_BYTES)
}

fn leaves_within(repo: &Repository, root: Oid, max_path_bytes: usize) -> Result<Vec<Leaf>> {
    let unsafe_tree = |problem: String| Error::failed(format!("the commit can't be checked out: {problem}"));
    let (mut leaves, mut folders, mut entries) = (Vec::new(), vec![(Vec::new(), root)], 0);
    let mut path_bytes = 0;
    while let Some((prefix, id)) = folders.pop() {
        let mut names = HashSet::new();
        for entry in &repo.find_tree(id).context("read a tree")? {
            let (name, id, mode) = (entry.name_bytes(), entry.id(), entry.filemode());
            let path = RepoPath::new(&[&prefix, name].concat(), mode == LINK).map_err(unsafe_tree)?;
            if name.contains(&b'/') || !names.insert(name.to_vec()) {
                return Err(unsafe_tree(format!("{path} occurs twice, or has a slash in its name")));
            }
            entries += 1;
            if entries > MAX_ENTRIES {
                return Err(unsafe_tree(format!("it has over {MAX_ENTRIES} files and folders")));
            }
            path_bytes += path.bytes().len();
            if path_bytes > max_path_bytes {
                return Err(unsafe_tree(format!("its paths add up to over {} MiB", max_path_bytes >> 20)));
            }
            match mode {
                FOLDER => folders.push(([path.bytes(), b"/"].concat(), id)),
                _ => leaves.push(Leaf { path, id, mode }),
            }
        }
    }
    Ok(leaves)
}

/// Edits to one folder. A path's deletion is applied before anything is put at or under it.
#[derive(Default)]
pub struct Edits(BTreeMap<Vec<u8>, Edit>);

#[derive(Default)]
struct Edit {
    delete: bool,
    put: Option<Leaf>,
    inside: Edits,
}

pub struct Edited {
    pub tree: Oid,
    /// Submodules whose files were changed. A commit can't hold such changes.
    pub submodules: Vec<String>,
}

impl Edits {
    pub fn delete(&mut self, path: &RepoPath) {
        self.at(path, |edit| edit.delete = true);
    }

    pub fn put(&mut self, leaf: Leaf) {
        self.at(&leaf.path.clone(), |edit| edit.put = Some(leaf));
    }

    fn at(&mut self, path: &RepoPath, change: impl FnOnce(&mut Edit)) {
        let mut names = path.names();
        let top = self.0.entry(names.next().unwrap_or_default().to_vec()).or_default();
        change(names.fold(top, |edit, name| edit.inside.0.entry(name.to_vec()).or_default()));
    }

    fn first_put(&self) -> Option<&Leaf> {
        self.0.values().find_map(|edit| edit.put.as_ref().or_else(|| edit.inside.first_put()))
    }

    /// The inner error is a refusal, with the path named.
    pub fn apply(&self, repo: &Repository, root: Oid) -> Result<Result<Edited, String>> {
        let mut submodules = Vec::new();
        match self.apply_to(repo, Some(root), b"", &mut submodules)? {
            Err(refusal) => Ok(Err(refusal)),
            Ok(Some(tree)) => Ok(Ok(Edited { tree, submodules })),
            Ok(None) => {
                let tree = repo.treebuilder(None).and_then(|empty| empty.write()).context(BUILD)?;
                Ok(Ok(Edited { tree, submodules }))
            }
        }
    }

    /// Gives `None` for a folder that ends up empty.
    fn apply_to(
        &self,
        repo: &Repository,
        folder: Option<Oid>,
        prefix: &[u8],
        submodules: &mut Vec<String>,
    ) -> Result<Result<Option<Oid>, String>> {
        let folder = folder.map(|id| repo.find_tree(id)).transpose().context(BUILD)?;
        let mut builder = repo.treebuilder(folder.as_ref()).context(BUILD)?;
        for (name, edit) in &self.0 {
            let old = builder.get(&name[..]).context(BUILD)?.map(|entry| (entry.id(), entry.filemode()));
            let mut new = old.filter(|(_, mode)| !edit.delete || *mode == FOLDER);
            if let Some(leaf) = &edit.put {
                new = Some((leaf.id, leaf.mode));
            }
            match (new, edit.inside.first_put()) {
                _ if edit.inside.0.is_empty() => {}
                (Some((_, SUBMODULE)), _) => {
                    submodules.push(crate::terminal::inert_line([prefix, name].concat(), 100))
                }
                (None | Some((_, FOLDER)), _) => {
                    let prefix = [prefix, name, b"/"].concat();
                    match edit.inside.apply_to(repo, new.map(|(id, _)| id), &prefix, submodules)? {
                        Ok(id) => new = id.map(|id| (id, FOLDER)),
                        refusal => return Ok(refusal),
                    }
                }
                (Some(_), Some(leaf)) => {
                    return Ok(Err(format!("{} lies under a link or a file", leaf.path)));
                }
                (Some(_), None) => {}
            }
            match new {
                _ if new == old => {}
                Some((id, mode)) => drop(builder.insert(&name[..], id, mode).context(BUILD)?),
                None => builder.remove(&name[..]).context(BUILD)?,
            }
        }
        Ok(Ok((!builder.is_empty()).then(|| builder.write()).transpose().context(BUILD)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_objects_cannot_describe_any_amount_of_paths() {
        let folder = tempfile::tempdir().unwrap();
        let repo = Repository::init_bare(folder.path()).unwrap();
        let (mut id, mut mode) = (repo.blob(b"").unwrap(), 0o100_644);
        for _ in 0..10 {
            let mut builder = repo.treebuilder(None).unwrap();
            for letter in ["a", "b"] {
                builder.insert(letter.repeat(200), id, mode).unwrap();
            }
            (id, mode) = (builder.write().unwrap(), FOLDER);
        }
        assert_eq!(leaves(&repo, id).unwrap().len(), 1024);
        let refusal = leaves_within(&repo, id, 1 << 20).unwrap_err().message;
        assert_eq!(refusal, "the commit can't be checked out: its paths add up to over 1 MiB");
    }
}
