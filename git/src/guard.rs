//! Judges what would leave in a commit: protected paths, secrets, and files that git would store otherwise.

mod attributes;
mod remedy;
mod secrets;
mod sought;

use git2::{DiffFile, Oid};
use skep_core::error::Context;
use skep_core::redact::Redactor;
use skep_core::{Error, Result, scan};

use self::attributes::Sides;
pub(super) use self::secrets::Changed;
use crate::attributes::is_attributes;
use crate::{Globs, Protection, RepoPath, SUBMODULE, Store, is_file};

const MAX_REFUSALS: usize = 10;
const COMPARE: &str = "compare the change with the base";

#[derive(Clone)]
pub struct Guard {
    pub protection: Protection,
    /// Where the operator allows made-up secrets.
    pub fixtures: Globs,
    pub redactor: Redactor,
}

/// A deleted file and a submodule have none.
fn blob(file: &DiffFile<'_>) -> Option<Oid> {
    (file.exists() && i32::from(file.mode()) != SUBMODULE).then(|| file.id())
}

impl Guard {
    /// No list of refusals is longer.
    pub const MAX_REFUSALS: usize = MAX_REFUSALS;

    /// Why the step from the commit `base` to `tree` is refused. It never quotes a secret.
    pub fn refusals(&self, store: &Store, base: &str, tree: Oid) -> Result<Vec<String>> {
        let root = store.tree_of(base)?;
        let mut sides = Sides::new(store, root, tree)?;
        let mut refusals = Vec::new();
        let mut changed = Vec::new();
        let mut has_new_attributes = false;
        for delta in store.diff_trees(root, tree, |options| options)?.deltas() {
            let path = delta.new_file().path_bytes().unwrap_or_default();
            let path = RepoPath::new(path, false).map_err(Error::failed)?;
            has_new_attributes |= is_attributes(&path);
            if let Some(why) = self.protection.refusal(&path) {
                refusals.push(format!("{} {why}", self.name(&path)));
                continue;
            }
            let old = blob(&delta.old_file());
            let Some(new) = blob(&delta.new_file()) else { continue };
            if old != Some(new) && is_file(delta.new_file().mode().into()) {
                let fault = sides.fault(&path, store.repo.find_blob(new).context(COMPARE)?.content())?;
                refusals.extend(fault.map(|why| format!("{} {why}", self.name(&path))));
            }
            changed.push(Changed { path, old, new });
        }
        refusals.extend(self.leaks(&store.repo, root, &changed, &|pointer| store.made_lfs_file(pointer))?);
        if has_new_attributes {
            refusals.extend(self.of_attributes(store, &mut sides, tree)?);
        }
        refusals.truncate(MAX_REFUSALS);
        Ok(refusals)
    }

    fn name(&self, path: &RepoPath) -> String {
        scan::mask(&self.redactor, &String::from_utf8_lossy(path.bytes()))
    }
}
