//! Brings the commits of a base's submodules into a mission's store.

use std::path::Path;

use git2::{Oid, Repository};

use super::{SUBMODULE, Source, Store, history, oid, tree};
use crate::error::Context;
use crate::{Error, Result};

/// Nested ones included.
const MAX_SUBMODULES: usize = 1000;

impl Store {
    /// Validates the base's tree, and copies each submodule that the checkout has, without its
    /// history. `.gitmodules` is not read, so it can point nowhere. Returns the ones that are missing.
    pub fn add_submodules(&self, source: &Source, base: &str) -> Result<Vec<String>> {
        let (mut pending, mut missing, mut count) = (vec![(source.root(), oid(base)?)], Vec::new(), 0);
        while let Some((folder, commit)) = pending.pop() {
            let leaves = tree::leaves(&self.repo, self.tree_of(&commit.to_string())?)?;
            for leaf in leaves.into_iter().filter(|leaf| leaf.mode == SUBMODULE) {
                count += 1;
                if count > MAX_SUBMODULES {
                    return Err(Error::failed(format!(
                        "the repository has over {MAX_SUBMODULES} submodules"
                    )));
                }
                let at = folder.join(&leaf.path);
                let Some(module) = checked_out(&at, leaf.id) else {
                    missing.push(leaf.path.to_string());
                    continue;
                };
                history::copy_alone(&module, leaf.id, &self.objects().join("pack"))?;
                self.repo.odb().and_then(|odb| odb.refresh()).context("read a submodule")?;
                pending.push((at, leaf.id));
            }
        }
        Ok(missing)
    }
}

/// The repository at `at`, if no link leads there and it has `commit`.
fn checked_out(at: &Path, commit: Oid) -> Option<Repository> {
    let module = Repository::open(at).ok().filter(|_| at.canonicalize().is_ok_and(|real| real == at))?;
    module.find_commit(commit).is_ok().then_some(())?;
    Some(module)
}
