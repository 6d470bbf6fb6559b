//! Judges what would leave in a commit: protected paths and secrets.

use std::collections::HashMap;

use bstr::ByteSlice;
use git2::Oid;

use super::{Globs, Protection, RepoPath, SUBMODULE, Store, tree};
use crate::error::Context;
use crate::redact::Redactor;
use crate::{Error, Result, scan};

const MAX_REFUSALS: usize = 10;
const COMPARE: &str = "compare the change with the base";

#[derive(Clone)]
pub struct Guard {
    pub protection: Protection,
    /// Where the operator allows made-up secrets.
    pub fixtures: Globs,
    pub redactor: Redactor,
}

impl Guard {
    /// Why the step from the commit `base` to `tree` is refused. It never quotes a secret.
    pub fn refusals(&self, store: &Store, base: &str, tree: Oid) -> Result<Vec<String>> {
        let repo = &store.repo;
        let old = repo.find_tree(store.tree_of(base)?).context(COMPARE)?;
        let diff = repo.diff_tree_to_tree(Some(&old), Some(&repo.find_tree(tree).context(COMPARE)?), None);
        let mut known = HashMap::new();
        // A base that can't be read excuses nothing.
        let mut held_by_base = |text: &[u8]| {
            *known.entry(text.to_vec()).or_insert_with(|| holds(store, old.id(), text).unwrap_or(false))
        };
        let mut refusals = Vec::new();
        for delta in diff.context(COMPARE)?.deltas() {
            let file = delta.new_file();
            let path = RepoPath::new(file.path_bytes().unwrap_or_default(), false).map_err(Error::failed)?;
            let name = || scan::mask(&self.redactor, &String::from_utf8_lossy(path.bytes()));
            if let Some(why) = self.protection.refusal(&path) {
                refusals.push(format!("{} {why}", name()));
            } else if file.exists() && i32::from(file.mode()) != SUBMODULE {
                let blob = repo.find_blob(file.id()).context(COMPARE)?;
                let leak = scan::scan(&self.redactor, path.bytes(), blob.content(), &mut held_by_base);
                if let Some(leak) = leak.filter(|leak| leak.own || !self.fixtures.covers(&path)) {
                    let place = leak.line.map_or("in its name".to_owned(), |line| format!("on line {line}"));
                    let remedy = if leak.own { "" } else { " (--allow-secret admits a fixture)" };
                    refusals.push(format!("{} has a secret {place}: {}{remedy}", name(), leak.what));
                }
            }
            if refusals.len() == MAX_REFUSALS {
                break;
            }
        }
        Ok(refusals)
    }
}

fn holds(store: &Store, root: Oid, text: &[u8]) -> Result<bool> {
    for leaf in tree::leaves(&store.repo, root)?.iter().filter(|leaf| leaf.mode != SUBMODULE) {
        let blob = store.repo.find_blob(leaf.id).context(COMPARE)?;
        if leaf.path.bytes().contains_str(text) || blob.content().contains_str(text) {
            return Ok(true);
        }
    }
    Ok(false)
}
