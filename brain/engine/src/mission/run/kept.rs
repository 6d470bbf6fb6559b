//! The workspaces and homes that missions have left, as retention sees them.

use std::collections::BTreeMap;

use skep_core::Result;
use skep_core::home::Home;
use skep_core::mission::expiry::Holding;

use super::workspace::{self, Note};
use crate::jail::KeptFolder;
use crate::ledger::Stored;

/// A workspace or a home that a mission has left.
#[derive(Clone)]
pub struct KeptItem {
    pub(super) kept_folder: KeptFolder,
    pub(super) name: String,
    /// Whether it has no work that the mission's store lacks.
    is_cache: bool,
}

impl KeptItem {
    /// By mission.
    pub fn all(home: &Home) -> BTreeMap<String, Vec<Self>> {
        let mut all: BTreeMap<String, Vec<Self>> = BTreeMap::new();
        for kept_folder in [KeptFolder::Workspaces, KeptFolder::Homes] {
            for name in kept_folder.names(&home.state) {
                let is_cache = kept_folder == KeptFolder::Homes
                    || kept_folder.note::<Note>(&home.state, &name).is_some_and(|it| it.is_cache());
                all.entry(workspace::owner(&name).0.to_owned()).or_default().push(Self {
                    kept_folder,
                    name,
                    is_cache,
                });
            }
        }
        all
    }

    pub(crate) fn is_only_copy(&self) -> bool {
        !self.is_cache
    }

    /// A home holds a conversation, and a workspace holds a home.
    pub fn goes_with(&self, holding: Holding) -> bool {
        match holding {
            Holding::Transcripts => self.is_cache,
            Holding::Workspace => self.kept_folder == KeptFolder::Workspaces,
            Holding::Messages => false,
        }
    }
}

/// Why the mission's git objects may be the only copy of its result. It opens a repository, so it blocks.
pub fn only_copy(home: &Home, id: &str, stored: &Stored, kept: &[KeptItem]) -> Result<Option<String>> {
    let mission = crate::mission::store::rows::parse(id, stored)?;
    let delivered = mission.delivered.as_ref();
    let repo = mission.plan.repo_in(home);
    Ok(if mission.has_unpublished_work() || kept.iter().any(KeptItem::is_only_copy) {
        Some("it has work that was never published".to_owned())
    } else if delivered.is_some()
        && mission.plan.pull.is_none()
        && crate::mission::store::source_of(&mission.plan, home, None).is_err()
    {
        Some(format!("its branch went to {}, which can't be opened", repo.display()))
    } else {
        None
    })
}
