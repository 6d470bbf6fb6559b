//! What a mission keeps of a commit's changed files: the first by name, and the rest as a sum.

use serde::{Deserialize, Serialize};
use skep_proto::MAX_LISTED_CHANGES;
use skep_proto::v1::ChangeTotals;

use super::state::{FileChange, Mission};

/// The sum of some changed files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeSum {
    files: u64,
    added: u64,
    removed: u64,
}

impl ChangeSum {
    fn plus(self, changes: &[FileChange]) -> Self {
        changes.iter().fold(self, |sum, change| Self {
            files: sum.files + 1,
            added: sum.added + change.added,
            removed: sum.removed + change.removed,
        })
    }
}

impl Mission {
    /// Takes every file that the shown commit changes.
    pub(super) fn set_changes(&mut self, all: &[FileChange]) {
        let (listed, rest) = all.split_at(all.len().min(MAX_LISTED_CHANGES));
        self.changes = listed.to_vec();
        self.more_changes = (listed.len() == MAX_LISTED_CHANGES).then(|| ChangeSum::default().plus(rest));
    }

    pub(super) fn change_totals(&self) -> ChangeTotals {
        let is_full = self.changes.len() >= MAX_LISTED_CHANGES;
        let rest = if is_full { self.more_changes } else { Some(ChangeSum::default()) };
        let ChangeSum { files, added, removed } = rest.unwrap_or_default().plus(&self.changes);
        ChangeTotals { files, added, removed, at_least: rest.is_none() }
    }
}
