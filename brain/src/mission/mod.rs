//! Missions: what an operator can ask of them, and how each change of state is stored.

mod admit;
mod announce;
mod approval;
mod attempt;
mod bench;
mod capture;
mod cast;
mod changes;
mod checkpoint;
mod commit;
mod continuing;
mod control;
mod drive;
mod driver;
mod event;
mod expiry;
pub mod file;
mod finding;
mod follow;
pub mod forward;
mod full_disk;
mod hearing;
mod learning;
mod lease;
mod listing;
pub(crate) mod live;
mod machine;
mod missing;
mod opener;
mod order;
mod outfit;
mod outreach;
mod patch;
mod present;
mod profile;
mod prompt;
mod publish;
mod purse;
mod ration;
mod reach;
mod rehearsal;
mod remainder;
mod removal;
mod retries;
mod role;
mod salvage;
mod seal;
mod services;
mod session;
mod shown;
mod state;
mod stored;
mod summons;
mod swarm;
mod take;
mod tally;
mod task;
mod toolbox;
mod trial;
mod update;
mod upload;
pub mod variables;
mod vigil;
mod watching;
mod widening;
mod workspace;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use skep_core::{Error, Result, blocking, surely};
use skep_git::Store;
use skep_proto::v1::{self, RunRequest};

pub use self::control::Addressee;
pub(crate) use self::driver::BRAIN;
use self::event::Event;
pub(crate) use self::event::Fact;
pub(crate) use self::expiry::{Holding, Removed, only_copy};
pub(crate) use self::listing::IN_SCOPE;
use self::machine::Stamp;
pub(crate) use self::opener::Opener;
pub use self::outfit::Surroundings;
pub use self::present::is_running;
pub(crate) use self::profile::Profile;
pub(crate) use self::removal::Shelved;
pub use self::role::Roles;
pub use self::shown::{Seen, decision_command};
use self::state::Mission;
pub(crate) use self::stored::{Memory, require_readable};
pub(crate) use self::summons::{Glance, Rehearsal};
pub use self::summons::{Summoned, Summons};
pub(crate) use self::swarm::Places;
pub use self::swarm::SwarmConfig;
pub use self::trial::Trial;
pub(crate) use self::watching::Feeds;
pub use self::widening::Retry;
use crate::knowledge::Scopes;
use crate::ledger::{Entry, Record};
use crate::{Brain, daily};

fn store(folder: &Path) -> Result<Store> {
    Store::open(&folder.join("git"))
}

fn submodule_notes(empty: &[String]) -> Vec<String> {
    empty.iter().map(|path| format!("the submodule {path} is empty in the jail")).collect()
}

/// For the next event.
fn stamp(entry: &Entry<'_>) -> Result<Stamp> {
    Ok(Stamp { time: jiff::Timestamp::now(), event: entry.head()?.0 + 1 })
}

/// The only way that a mission changes: the new state and its event are stored together.
fn commit(
    entry: &mut Entry<'_>,
    memory: &Memory,
    principal: String,
    event: &Event,
    before: &Mission,
    mut after: Mission,
) -> Result<Mission> {
    let record = Record { principal, ..event.record(before, &after) };
    if after.tally.usage != before.tally.usage {
        daily::charge(entry, &after.accounts, tally::less(after.tally.usage, before.tally.usage))?;
    }
    memory.save(entry, Some(before), &mut after, record).map(|()| after)
}

impl Brain {
    /// Applies one event, in a transaction of its own.
    fn transition(
        &self,
        id: &str,
        principal: &str,
        event: Event,
    ) -> impl Future<Output = Result<Mission>> + use<> {
        let id = id.to_owned();
        let principal = principal.to_owned();
        let memory = self.memory.clone();
        self.ledger.transact(move |entry| {
            let before = memory.load(entry, &id)?;
            let after = before.clone().apply(&event, stamp(entry)?)?;
            commit(entry, &memory, principal, &event, &before, after)
        })
    }

    /// A transition by someone who does not hold the mission. Whoever does is told.
    async fn interject(&self, id: &str, principal: &str, event: Event) -> Result<Mission> {
        self.transition(id, principal, event).await.inspect(|_| self.live.nudge(id))
    }

    async fn mission(&self, id: &str) -> Result<Mission> {
        let id = id.to_owned();
        let memory = self.memory.clone();
        self.ledger.transact(move |entry| memory.load(entry, &id)).await
    }

    /// Newest first.
    pub async fn mission_ids(&self, prefix: &str) -> Result<Vec<String>> {
        let prefix = prefix.to_owned();
        self.ledger.transact(move |entry| entry.mission_ids(&prefix)).await
    }

    /// The whole id, from its start or its branch's name.
    pub async fn resolve(&self, typed: &str) -> Result<String> {
        self.resolve_within(Scopes::Every, typed).await
    }

    pub async fn show(&self, id: &str) -> Result<v1::Mission> {
        let mut mission = self.mission(id).await?;
        mission.plan.repo = mission.plan.repo_in(&self.home);
        Ok(present::present(mission, self.live.get(id)))
    }

    pub async fn start(self: Arc<Self>, principal: String, mut request: RunRequest) -> Result<v1::Mission> {
        self.start_in(Surroundings::new(principal, request.environment.take()), request).await
    }

    /// The request's own environment is not read.
    pub async fn start_in(self: Arc<Self>, around: Surroundings, request: RunRequest) -> Result<v1::Mission> {
        let principal = around.principal.clone();
        if !around.accounts.is_empty() {
            let accounts = around.accounts.clone();
            self.ledger.transact(move |entry| daily::require_room(entry, &accounts)).await?;
        }
        let brain = Arc::clone(&self);
        let seen = around.clone();
        let busy = self.activity.begin();
        let _waiting = around.abandoned.clone().drop_guard();
        let admit::Admitted { mut mission, folder } =
            blocking(move || admit::admit(&brain, request, &seen)).await?;
        surely(async move {
            let claim = self.live.seize(&mission.id, busy).await;
            mission.requester.clone_from(&principal);
            mission.draw_on(&around.accounts);
            mission.heed(&around);
            let mut new = mission.clone();
            let memory = self.memory.clone();
            let asked = around.clone();
            let record = Record { principal, ..event::created(&new) };
            let create = move |entry: &mut Entry<'_>| {
                daily::begin(entry, &new.accounts)?;
                asked.serve_trigger(entry, &new.id)?;
                memory.save(entry, None, &mut new, record)
            };
            self.ledger.transact(create).await?;
            folder.keep();
            let advice = self.launch(claim, mission.clone(), around).advice().await;
            mission.notes.extend(advice);
            Ok(present::present(mission, live::Live::default()))
        })
        .await
    }

    /// Takes up every mission that an earlier brain left unfinished. Its secrets died with that brain.
    pub async fn recover(self: &Arc<Self>) -> Result<()> {
        self.recover_workspaces().await;
        for id in self.ledger.transact(|entry| entry.active_mission_ids()).await? {
            let claim = self.live.seize(&id, self.activity.begin()).await;
            self.live.update(&id, |live| live.recovered = true);
            let mission = match self.mission(&id).await {
                Ok(mission) if self.lacks_room(&mission) => {
                    self.wait_for_room(&id).await;
                    continue;
                }
                Ok(mission) if mission.status.is_active() => {
                    self.transition(&id, BRAIN, Event::Restarted).await
                }
                only_followed => only_followed,
            };
            match mission {
                Ok(mission) if mission.has_work() => {
                    let caller = mission.plan.settings.clone().into_iter().collect();
                    self.launch(claim, mission, Surroundings { caller, ..Surroundings::default() });
                }
                Ok(_) => {}
                Err(error) => claim.stall(error.to_string()),
            }
        }
        Ok(())
    }

    /// The envelope for the last commit that was published, or else for the one that is about to be.
    pub async fn receipt(&self, id: &str) -> Result<String> {
        let mission = self.mission(id).await?;
        let none = Error::failed(format!("mission {id} is {}, and has no receipt", mission.status.name()));
        let sealed = mission.delivered.or(mission.sealed).map(|sealed| sealed.receipt);
        sealed.ok_or_else(|| {
            none.hint(format!(
                "a receipt is signed when a commit is published; `skep audit list {id}` has the events"
            ))
        })
    }

    /// The files of one kind that one task, or each in turn, may have written.
    pub async fn logs(&self, id: &str, kind: &str, task: Option<&str>) -> Result<Vec<PathBuf>> {
        let mission = self.mission(id).await?;
        let folder = self.home.mission(id);
        mission.require(Holding::Transcripts)?;
        let tasks = match task {
            Some(name) => vec![Some(mission.task_named(name)?)],
            None => (0..mission.tasks.len()).map(Some).chain([None]).collect(),
        };
        Ok(tasks.into_iter().map(|task| capture::file(&folder, kind, task)).collect())
    }
}
