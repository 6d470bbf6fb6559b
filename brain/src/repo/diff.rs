//! What a mission changed, as a patch and as counts.

use git2::{Diff, DiffFormat, DiffOptions, Patch};

use super::Store;
use crate::Result;
use crate::error::Context;

const COMPARE: &str = "compare two commits";

impl Store {
    fn diff(&self, from: &str, to: &str, options: &mut DiffOptions) -> Result<Diff<'_>> {
        let tree = |commit| self.repo.find_tree(self.tree_of(commit)?).context(COMPARE);
        self.repo.diff_tree_to_tree(Some(&tree(from)?), Some(&tree(to)?), Some(options)).context(COMPARE)
    }

    /// Gives `emit` a patch that `git apply` takes, until it returns false.
    pub fn patch(&self, from: &str, to: &str, mut emit: impl FnMut(Vec<u8>) -> bool) -> Result<()> {
        let diff = self.diff(from, to, DiffOptions::new().show_binary(true))?;
        let printed = diff.print(DiffFormat::Patch, |_, _, line| {
            let sign = matches!(line.origin(), '+' | '-' | ' ').then(|| line.origin() as u8);
            emit([sign.as_slice(), line.content()].concat())
        });
        printed.context(COMPARE)
    }

    /// The first `most` changed paths, each with its added and removed lines.
    pub fn changes(&self, from: &str, to: &str, most: usize) -> Result<Vec<(String, u64, u64)>> {
        let diff = self.diff(from, to, DiffOptions::new().max_size(8 << 20))?;
        let change = |(number, delta): (usize, git2::DiffDelta<'_>)| {
            let lines = Patch::from_diff(&diff, number)?.map(|patch| patch.line_stats()).transpose()?;
            let (_, added, removed) = lines.unwrap_or_default();
            let path =
                String::from_utf8_lossy(delta.new_file().path_bytes().unwrap_or_default()).into_owned();
            Ok((path, added as u64, removed as u64))
        };
        diff.deltas().enumerate().take(most).map(change).collect::<Result<_, git2::Error>>().context(COMPARE)
    }
}
