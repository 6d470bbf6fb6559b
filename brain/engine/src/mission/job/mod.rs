//! What every effect of a mission is given.

mod progress;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use skep_core::authority::Authority;
use skep_core::mission::event::{Event, Fact};
use skep_core::mission::state::Mission;
use skep_core::{Result, blocking};
use skep_git::Store;
use tokio_util::sync::CancellationToken;

use self::progress::Progress;
use super::jails::Outfit;
use super::store::{MissionStore, full_disk, open_git, source_of};
use crate::instance::Instance;
use crate::invocation::Surroundings;
use crate::witness::Witness;

/// The inputs of one effect. Each effect is a function that takes a job, and gives the event that it led to.
#[derive(Clone)]
pub struct Job {
    pub instance: Arc<Instance>,
    pub store: MissionStore,
    /// The state that called for the effect.
    pub mission: Arc<Mission>,
    pub task: Option<usize>,
    pub around: Arc<Surroundings>,
    pub outfit: Arc<Outfit>,
    pub folder: PathBuf,
    pub objects: PathBuf,
    /// Set by a cancel, by the time-out, or when the effect is no longer wanted.
    pub stop: CancellationToken,
}

/// What the mission's jails get when this command sets it to work. It blocks.
pub fn outfit_for(instance: &Instance, mission: &Mission, around: &Surroundings) -> Result<Outfit> {
    // Only adding a local branch needs the checkout to be there still.
    let source = source_of(&mission.plan, &instance.home, Some(&around.directory));
    let repo = source.map_or_else(|_| vec![mission.plan.repo.clone()], |source| source.folders());
    let mut outfit = Outfit::new(instance, around.settings()?, around, &repo, mission.authority().grant())?;
    outfit.variables.add_plain(&mission.plan.vars);
    if !mission.is_own_users() {
        outfit.providers.share();
    }
    Ok(outfit)
}

impl Job {
    /// For work that starts no agent. It blocks.
    pub fn of(
        store: MissionStore,
        mission: Mission,
        around: Surroundings,
        stop: CancellationToken,
    ) -> Result<Self> {
        let outfit = outfit_for(&store.instance, &mission, &around)?;
        Self::new(store, mission, around, outfit, stop)
    }

    pub fn new(
        store: MissionStore,
        mission: Mission,
        around: Surroundings,
        outfit: Outfit,
        stop: CancellationToken,
    ) -> Result<Self> {
        let folder = store.instance.home.mission(&mission.id);
        Ok(Self {
            instance: Arc::clone(&store.instance),
            store,
            mission: Arc::new(mission),
            task: None,
            around: Arc::new(around),
            outfit: Arc::new(outfit),
            objects: open_git(&folder)?.objects(),
            folder,
            stop,
        })
    }

    pub fn progress(&self) -> Progress<'_> {
        Progress::of(self)
    }

    pub async fn in_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.folder.clone();
        blocking(move || work(&open_git(&folder)?)).await
    }

    /// What is left now, after whatever other jails have spent.
    pub async fn authority(&self) -> Result<Authority> {
        let mission = self.store.mission(&self.mission.id).await?;
        Ok(self.task.map_or_else(|| mission.authority(), |task| mission.authority_of(task)))
    }

    /// The principal of a task's present attempt.
    pub fn bee(&self, task: usize) -> String {
        let task = &self.mission.tasks[task];
        format!("bee:{}/{}/{}", self.mission.id, task.plan.label, task.attempts)
    }

    /// Records facts in the name of one bee. The link that they came from is the proof.
    pub fn witness(&self, bee: String, heard: impl Fn() + Send + Sync + 'static) -> Witness<Fact> {
        let store = self.store.clone();
        let id = self.mission.id.clone();
        let task = self.task;
        let redactor = self.outfit.redactor.clone();
        Witness::new(move |fact: Fact| {
            heard();
            // The disk is looked at now, while the jail's files still lie on it.
            let has_ended = matches!(fact, Fact::JailEnded { .. });
            let room = if has_ended { full_disk::require_room(&store.instance.home) } else { Ok(()) };
            let recorded = store.transition(&id, &bee, Event::Fact(task, fact.redacted(&redactor)));
            recorded.map(|done| done.and(room)).boxed()
        })
    }
}
