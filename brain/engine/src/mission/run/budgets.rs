//! The budgets that bees share while they run at once.

use std::collections::BTreeMap;
use std::sync::Mutex;

use skep_core::lock;
use skep_core::mission::state::Mission;

use crate::model::Budget;

pub struct SharedBudgets {
    mission: Budget,
    daily: Vec<Budget>,
    /// For a task and its descendants, by that task.
    families: Mutex<BTreeMap<usize, Budget>>,
}

impl SharedBudgets {
    /// No bee of the mission is running yet.
    pub fn of(mission: &Mission, daily: Vec<Budget>) -> Self {
        Self {
            mission: Budget::new(mission.authority().grant().allowance),
            daily,
            families: Mutex::default(),
        }
    }

    /// The narrower one first, so that a request which waits for it holds nothing of the mission's.
    pub fn budgets(&self, mission: &Mission, task: usize) -> Vec<Budget> {
        let root = mission.lineage(task).last().unwrap_or(task);
        let mut families = lock(&self.families);
        let family = families.entry(root).or_insert_with(|| Budget::of_task(mission.allowance_of(task)));
        [family, &self.mission].into_iter().chain(&self.daily).cloned().collect()
    }
}
