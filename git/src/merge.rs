//! A three-way merge of trees, in memory.

mod markers;

use bstr::ByteSlice;
use git2::{FileFavor, Index, IndexConflict, IndexEntry, MergeFileInput, MergeFileOptions, Oid};
use skep_core::Result;
use skep_core::error::Context;

use crate::Store;

const MERGE: &str = "merge the task's work";
/// The labels tell these markers from any that a file holds for its own reasons.
const HEAD_LABEL: &str = "the mission's head";
const WORK_LABEL: &str = "this task's work";
const ANCESTOR_LABEL: &str = "before both";
const LABELS: [&str; 3] = [HEAD_LABEL, WORK_LABEL, ANCESTOR_LABEL];
const MAX_SHOWN_BYTES: usize = 16 * 1024;
const MAX_TEXT_BYTES: usize = 8 << 20;
const STAGE_BITS: u16 = 0x3000;

pub struct Merged {
    /// With conflict markers, or with the head's side where a conflict can't be marked. `None` if the two
    /// sides can't share one tree.
    pub tree: Option<Oid>,
    /// The conflicts, for a bee to read. Empty if there are none.
    pub shown: String,
    pub marked: Vec<String>,
}

fn is_marker(line: &[u8], sign: &str, label: &str) -> bool {
    line.starts_with(sign.as_bytes()) && line.trim_ascii_end().ends_with(label.as_bytes())
}

impl Store {
    /// Applies the step from the commit `from` to the commit `work` to the commit `head`.
    pub fn merge(&self, from: &str, head: &str, work: &str) -> Result<Merged> {
        let tree = |commit| self.repo.find_tree(self.tree_of(commit)?).context(MERGE);
        let mut index =
            self.repo.merge_trees(&tree(from)?, &tree(head)?, &tree(work)?, None).context(MERGE)?;
        let conflicts: Vec<IndexConflict> = index.conflicts().and_then(Iterator::collect).context(MERGE)?;
        let mut merged = Merged { tree: None, shown: String::new(), marked: Vec::new() };
        let mut is_whole = true;
        for conflict in conflicts {
            is_whole &= self.mark(&mut index, conflict, work, &mut merged).is_ok();
        }
        merged.shown.truncate(merged.shown.floor_char_boundary(MAX_SHOWN_BYTES));
        merged.tree = match index.write_tree_to(&self.repo) {
            Err(_) if !merged.shown.is_empty() => None,
            written => Some(written.context(MERGE)?).filter(|_| is_whole),
        };
        Ok(merged)
    }

    fn mark(
        &self,
        index: &mut Index,
        conflict: IndexConflict,
        work: &str,
        merged: &mut Merged,
    ) -> Result<()> {
        let IndexConflict { ancestor, our, their } = conflict;
        let paths: Vec<&[u8]> =
            [&our, &their, &ancestor].into_iter().flatten().map(|it| &it.path[..]).collect();
        let name = paths.first().map(|path| path.to_str_lossy().into_owned()).unwrap_or_default();
        merged.shown += &format!("Conflict in {name}\n");
        for path in paths {
            // A path that two conflicts share is removed by the first.
            let _ = index.conflict_remove(&path.to_path_lossy());
        }
        let merge = |favor| self.merge_text([&ancestor, &our, &their], favor).context(MERGE);
        let marked = merge(FileFavor::Normal)?;
        if let Some(both_sides) = merge(FileFavor::Union)? {
            self.allow_lookalikes(&name, &both_sides)?;
        }
        let Some((mut entry, text)) = our.map(|entry| (entry, marked)) else {
            merged.shown += &format!("The head has no such file. `git show {work}` has this task's side.\n");
            return Ok(());
        };
        match text {
            Some(text) => {
                let mut is_inside = false;
                for line in text.lines_with_terminator() {
                    is_inside |= is_marker(line, "<<<<<<<", HEAD_LABEL);
                    merged.shown.extend(
                        (is_inside && merged.shown.len() < MAX_SHOWN_BYTES).then(|| line.to_str_lossy()),
                    );
                    is_inside &= !is_marker(line, ">>>>>>>", WORK_LABEL);
                }
                entry.id = self.repo.blob(&text).context(MERGE)?;
                merged.marked.push(name);
            }
            None => merged.shown += &format!("The head's side is kept. `git show {work}` has this task's.\n"),
        }
        entry.flags &= !STAGE_BITS;
        index.add(&entry).context(MERGE)
    }

    /// `None` unless both sides are text files.
    fn merge_text(
        &self,
        entries: [&Option<IndexEntry>; 3],
        favor: FileFavor,
    ) -> Result<Option<Vec<u8>>, git2::Error> {
        let [ancestor, our, their] = entries.map(Option::as_ref);
        let text = |entry: Option<&IndexEntry>| {
            let blob =
                self.repo.find_blob(entry.filter(|it| matches!(it.mode, 0o100_644 | 0o100_755))?.id).ok()?;
            (!blob.is_binary() && blob.size() <= MAX_TEXT_BYTES).then(|| blob.content().to_vec())
        };
        let Some((ours, theirs)) = text(our).zip(text(their)) else { return Ok(None) };
        let sides = [text(ancestor).unwrap_or_default(), ours, theirs];
        let [ancestor, ours, theirs] = sides.each_ref().map(|content| {
            let mut input = MergeFileInput::new();
            input.content(content);
            input
        });
        let mut options = MergeFileOptions::new();
        options
            .our_label(HEAD_LABEL)?
            .their_label(WORK_LABEL)?
            .ancestor_label(ANCESTOR_LABEL)?
            .favor(favor)
            .style_diff3(true);
        Ok(Some(git2::merge_file(&ancestor, &ours, &theirs, Some(&mut options))?.content().to_vec()))
    }
}
