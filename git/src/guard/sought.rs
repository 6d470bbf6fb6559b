//! The secrets that a change may have copied from elsewhere in its base, sought there in one pass.

use std::collections::HashSet;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use git2::{Oid, Repository};
use skep_core::Result;
use skep_core::error::Context;

use crate::{SUBMODULE, tree};

const MAX_TEXTS: usize = 8192;
const MAX_BYTES: usize = 2 << 20;
const SEARCH: &str = "search the base";

#[derive(Default)]
pub(super) struct Sought {
    texts: HashSet<Vec<u8>>,
    bytes: usize,
}

impl Sought {
    /// Returns whether `text` will be sought. Past the limits it won't, and so counts as new.
    pub fn add(&mut self, text: &[u8]) -> bool {
        let fits = self.texts.len() < MAX_TEXTS && self.bytes + text.len() <= MAX_BYTES;
        if fits && self.texts.insert(text.to_vec()) {
            self.bytes += text.len();
        }
        self.texts.contains(text)
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// Those that are in a name or a file of the tree `root`.
    pub fn held_by(&self, repo: &Repository, root: Oid) -> Result<HashSet<Vec<u8>>> {
        // A table of every state would take hundreds of times the size of the texts.
        let kind = Some(AhoCorasickKind::ContiguousNFA);
        let matcher = AhoCorasick::builder().kind(kind).build(&self.texts).context(SEARCH)?;
        let mut held = HashSet::new();
        let mut read = HashSet::new();
        for leaf in tree::leaves(repo, root)?.iter().filter(|leaf| leaf.mode != SUBMODULE) {
            let blob = read.insert(leaf.id).then(|| repo.find_blob(leaf.id)).transpose().context(SEARCH)?;
            for bytes in [leaf.path.bytes(), blob.as_ref().map_or(&[], |blob| blob.content())] {
                held.extend(matcher.find_overlapping_iter(bytes).map(|hit| bytes[hit.range()].to_vec()));
            }
            if held.len() == self.texts.len() {
                break;
            }
        }
        Ok(held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_much_is_sought() {
        let mut sought = Sought::default();
        assert!(!sought.add(&vec![0; MAX_BYTES + 1]));
        let added = (0..=MAX_TEXTS).filter(|number| sought.add(&number.to_le_bytes())).count();
        assert_eq!((added, sought.add(&0_usize.to_le_bytes())), (MAX_TEXTS, true));
    }
}
