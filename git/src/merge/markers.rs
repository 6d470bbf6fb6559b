//! Tells the conflict markers that a resolver has left from lines that a file has for its own reasons.

use std::collections::BTreeMap;
use std::path::Path;

use bstr::ByteSlice;
use git2::Oid;
use skep_core::Result;
use skep_core::chain::digest;

use super::LABELS;
use crate::lfs::Pointer;
use crate::{Store, is_file, tree};

const MARKER_LENGTH: usize = 7;
const SIGNS: [u8; 3] = *b"<|>";

/// How often a file has each line that looks like a marker.
type Lookalikes = BTreeMap<String, usize>;

/// Whether the line is one of Skep's markers, even if it has been indented, commented out or reformatted.
fn is_labelled(line: &[u8]) -> bool {
    let has_signs =
        SIGNS.iter().any(|sign| line.iter().filter(|byte| *byte == sign).count() >= MARKER_LENGTH);
    has_signs && LABELS.iter().any(|label| line.contains_str(label))
}

fn is_marker(line: &[u8]) -> bool {
    let first_word = line.fields_with(|c| c.is_whitespace() || c == '\u{feff}').next().unwrap_or_default();
    let is_run = |sign: &u8| first_word.len() >= MARKER_LENGTH && first_word.iter().all(|byte| byte == sign);
    SIGNS.iter().any(is_run) || line.trim_ascii() == [b'='; MARKER_LENGTH] || is_labelled(line)
}

fn lookalikes(content: &[u8], is_one: fn(&[u8]) -> bool) -> Lookalikes {
    let mut counts = Lookalikes::new();
    for line in content.lines().filter(|line| is_one(line)) {
        *counts.entry(line.trim_ascii().to_str_lossy().into_owned()).or_default() += 1;
    }
    counts
}

fn exceeds(found: &Lookalikes, allowed: &Lookalikes) -> bool {
    found.iter().any(|(line, count)| allowed.get(line).is_none_or(|most| count > most))
}

fn note_for(path: &str) -> String {
    format!("markers/{}", digest(path))
}

impl Store {
    /// `both_sides` is the file with all the lines of either side, and no marker of Skep's.
    pub(super) fn allow_lookalikes(&self, path: &str, both_sides: &[u8]) -> Result<()> {
        self.keep_record(&note_for(path), &lookalikes(both_sides, is_marker))
    }

    /// Gives a blob's content, or that of the LFS object which the mission made of it.
    fn working_content(&self, id: Oid) -> Option<Vec<u8>> {
        let blob = self.repo.find_blob(id).ok()?;
        match Pointer::parse(blob.content()).and_then(|pointer| self.made_lfs_file(&pointer)) {
            Some(file) => std::fs::read(file).ok(),
            None => Some(blob.content().to_vec()),
        }
    }

    /// Whether a file of `tree` that [`Self::merge`] marked still has a marker of any form.
    fn has_markers(&self, tree: Oid, path: &str) -> bool {
        let entry = self.repo.find_tree(tree).and_then(|tree| tree.get_path(Path::new(path)));
        let Some(content) = entry.ok().and_then(|entry| self.working_content(entry.id())) else {
            return false;
        };
        let allowed = self.record(&note_for(path)).ok().flatten().unwrap_or_default();
        exceeds(&lookalikes(&content, is_marker), &allowed)
    }

    /// Names a file of `tree` that still has a marker: one of `marked`, or one to which the resolver has
    /// moved or copied a marker since the commit `before`.
    pub fn file_with_markers(&self, before: &str, tree: Oid, marked: &[String]) -> Result<Option<String>> {
        if let Some(path) = marked.iter().find(|path| self.has_markers(tree, path)) {
            return Ok(Some(path.clone()));
        }
        let labelled = |leaf: Option<&tree::Leaf>| {
            let content = leaf.filter(|it| is_file(it.mode)).and_then(|it| self.working_content(it.id));
            lookalikes(&content.unwrap_or_default(), is_labelled)
        };
        let changed = tree::differences(&self.repo, self.tree_of(before)?, tree, usize::MAX)?;
        let mut changed = changed.into_iter().flatten();
        let copy = changed.find(|it| exceeds(&labelled(it.new.as_ref()), &labelled(it.old.as_ref())));
        Ok(copy.and_then(|it| it.new).map(|leaf| leaf.path.to_string()))
    }
}
