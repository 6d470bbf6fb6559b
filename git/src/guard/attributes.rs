//! Judges a change by its attributes: files that git would have stored otherwise, filters that it lifts,
//! and protected files that it would have checked out differently.

use std::path::Path;

use git2::{ObjectType, Oid};
use skep_core::Result;
use skep_core::error::Context;

use super::{Guard, MAX_REFUSALS};
use crate::attributes::{Attributes, read_from_tree};
use crate::convert::Conversion;
use crate::tree::Leaf;
use crate::{RepoPath, Store, is_file, tree};

const READ: &str = "read a file";

/// The attributes on both sides of a change.
pub(super) struct Sides<'a> {
    store: &'a Store,
    /// These are of the commit that the mission began from. A filter that one task lifts still holds for
    /// the next.
    first: Attributes<'a>,
    before: Attributes<'a>,
    after: Attributes<'a>,
    /// These are of the user's checkout as it is now, where a `.gitattributes` may be uncommitted or ignored.
    checkout: Attributes<'a>,
}

impl<'a> Sides<'a> {
    pub fn new(store: &'a Store, old: Oid, new: Oid) -> Result<Self> {
        let settings = store.settings()?;
        let first = settings.base().map(|base| store.tree_of(&base.to_string())).transpose()?;
        let first = first.unwrap_or(old);
        let of = |root| Attributes::of_tree(&settings, &store.repo, root);
        let top = settings.checkout.clone();
        let checkout = Attributes::new(&settings, move |path: &Path| {
            // The commit stands in for a file that the checkout lacks, as a sparse one may.
            match top.as_deref().and_then(|top| read_plain_file(&Path::new(top).join(path))) {
                Some(content) => Ok(Some(content)),
                None => read_from_tree(&store.repo, first, path),
            }
        })?;
        Ok(Self { store, first: of(first)?, before: of(old)?, after: of(new)?, checkout })
    }

    /// Says why a file can't be committed with this new content.
    pub fn fault(&mut self, path: &RepoPath, stored: &[u8]) -> Result<Option<String>> {
        for earlier in [&mut self.first, &mut self.before] {
            let conversion = earlier.conversion(path)?;
            if conversion.foreign_filter().is_some() {
                return Ok(conversion.fault(stored, false));
            }
        }
        let conversion = self.after.conversion(path)?;
        let is_undecoded = conversion.encoding.is_some()
            && self.store.is_undecoded(path, Oid::hash_object(ObjectType::Blob, stored).context(READ)?);
        if let Some(fault) = conversion.fault(stored, is_undecoded) {
            return Ok(Some(fault));
        }
        // The words differ from a commit's, so that an update does not take a base's new filter for a known one.
        let filter = self.checkout.conversion(path)?.foreign_filter();
        Ok(filter.map(|name| format!("needs the git filter {name} in your checkout, and Skep runs none")))
    }
}

/// Like git, it passes over a link and a file that it can't read.
fn read_plain_file(path: &Path) -> Option<Vec<u8>> {
    if !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    std::fs::read(path).ok()
}

impl Guard {
    /// Judges what a changed `.gitattributes` does to the files of the tree `new`. It reads all of that tree.
    pub(super) fn of_attributes(
        &self,
        store: &Store,
        sides: &mut Sides<'_>,
        new: Oid,
    ) -> Result<Vec<String>> {
        let mut refusals = Vec::new();
        for leaf in tree::leaves(&store.repo, new)?.iter().filter(|leaf| is_file(leaf.mode)) {
            let before = sides.before.conversion(&leaf.path)?;
            let after = sides.after.conversion(&leaf.path)?;
            if before == after {
                continue;
            }
            let name = self.name(&leaf.path);
            if let Some(filter) = before.foreign_filter().filter(|_| before.filter != after.filter) {
                // The user's own copy is in the clear, and their next `git add` would store it so.
                refusals.push(format!(".gitattributes takes the git filter {filter} off {name}"));
            } else if let Some(why) = self.protection.refusal(&leaf.path)
                && differs(store, leaf, &before, &after)?
            {
                refusals
                    .push(format!(".gitattributes changes how {name} is checked out, and that file {why}"));
            }
            if refusals.len() == MAX_REFUSALS {
                break;
            }
        }
        Ok(refusals)
    }
}

fn differs(store: &Store, leaf: &Leaf, before: &Conversion, after: &Conversion) -> Result<bool> {
    // git applies every filter and encoding once this is published, also those that Skep can't.
    if before.filter != after.filter || before.encoding != after.encoding {
        return Ok(true);
    }
    let stored = store.repo.find_blob(leaf.id).context(READ)?;
    Ok(before.to_worktree(stored.content())? != after.to_worktree(stored.content())?)
}
