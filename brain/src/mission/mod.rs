//! Missions: what an operator can ask of them, and how each change of state is stored.

mod admit;
mod attempt;
mod bench;
mod capture;
mod delivery;
mod driver;
mod event;
pub mod file;
mod follow;
mod hearing;
mod lease;
pub(crate) mod live;
mod machine;
mod missing;
mod order;
mod outfit;
mod patch;
mod present;
mod profile;
mod prompt;
mod publish;
mod reach;
mod state;
mod tally;
mod trial;

use std::path::Path;
use std::sync::Arc;

use skep_proto::v1::{self, RunRequest};

pub(crate) use self::driver::BRAIN;
use self::event::Event;
pub(crate) use self::event::Fact;
pub use self::outfit::Surroundings;
pub(crate) use self::profile::Profile;
use self::state::{FORMAT, Mission, Status};
pub use self::trial::Trial;
use crate::error::Context;
use crate::ledger::{Entry, Record};
use crate::repo::Store;
use crate::terminal::inert_line;
use crate::{Brain, Error, Result, blocking, surely};

const NOT_HELD: &str = "only a mission that awaits review can be approved or rejected";

fn store(folder: &Path) -> Result<Store> {
    Store::open(&folder.join("git"))
}

/// All that every format of a stored mission has.
#[derive(serde::Deserialize)]
struct Versioned {
    format: u32,
}

fn load(entry: &Entry<'_>, id: &str) -> Result<Mission> {
    let state = entry.mission(id)?.ok_or_else(|| Error::usage(format!("there is no mission {id}")))?;
    parse(id, &state)
}

fn parse(id: &str, state: &str) -> Result<Mission> {
    let step = format!("read mission {id}");
    if serde_json::from_str::<Versioned>(state).context(&step)?.format > FORMAT {
        return Err(Error::failed(format!("mission {id} was written by a newer Skep")).hint("upgrade"));
    }
    serde_json::from_str(state).context(step)
}

fn save(entry: &mut Entry<'_>, mission: &Mission, principal: String, mut record: Record) -> Result<()> {
    record.data["status"] = mission.status.name().into();
    let record = Record { principal, mission: Some(mission.id.clone()), ..record };
    entry.put_mission(
        mission.effect().is_some(),
        &serde_json::to_string(mission).context("store the mission")?,
        record,
    )
}

impl Brain {
    /// The only way that a mission changes: the new state and its event are stored together.
    fn transition(
        &self,
        id: &str,
        principal: &str,
        event: Event,
    ) -> impl Future<Output = Result<Mission>> + use<> {
        let (id, principal) = (id.to_owned(), principal.to_owned());
        self.ledger.transact(move |entry| {
            let before = load(entry, &id)?;
            let record = event.record(&before);
            let after = before.apply(&event, jiff::Timestamp::now())?;
            save(entry, &after, principal, record).map(|()| after)
        })
    }

    async fn mission(&self, id: &str) -> Result<Mission> {
        let id = id.to_owned();
        self.ledger.transact(move |entry| load(entry, &id)).await
    }

    /// Newest first.
    pub async fn mission_ids(&self, prefix: &str) -> Result<Vec<String>> {
        let prefix = prefix.to_owned();
        self.ledger.transact(move |entry| entry.mission_ids(&prefix)).await
    }

    /// The whole id, from its start or its branch's name.
    pub async fn resolve(&self, typed: &str) -> Result<String> {
        let prefix = typed.trim().trim_start_matches("skep/").to_ascii_lowercase();
        let (typed, listing) = (inert_line(typed, 40), "`skep ls` lists the missions");
        match &self.mission_ids(&prefix).await?[..] {
            _ if prefix.is_empty() => Err(Error::usage("the mission's id is empty").hint(listing)),
            [] => Err(Error::usage(format!("no mission's id starts with {typed}")).hint(listing)),
            [id] => Ok(id.clone()),
            many => Err(Error::usage(format!("{typed} is the start of {} missions' ids", many.len()))
                .hint("type more of it")),
        }
    }

    pub async fn show(&self, id: &str) -> Result<v1::Mission> {
        Ok(present::present(self.mission(id).await?, self.live.get(id)))
    }

    pub async fn start(self: Arc<Self>, principal: String, mut request: RunRequest) -> Result<v1::Mission> {
        let around = Surroundings::new(principal.clone(), request.environment.take());
        let (brain, seen, busy) = (Arc::clone(&self), around.clone(), self.activity.begin());
        let _waiting = around.abandoned.clone().drop_guard();
        let admit::Admitted { mut mission, folder } =
            blocking(move || admit::admit(&brain, request, &seen)).await?;
        surely(async move {
            let claim = self.live.seize(&mission.id, busy).await;
            let new = mission.clone();
            self.ledger.transact(move |entry| save(entry, &new, principal, event::created(&new))).await?;
            drop(folder.keep());
            let advice = self.launch(claim, mission.clone(), around).advice().await;
            mission.notes.extend(advice);
            Ok(present::present(mission, live::Live::default()))
        })
        .await
    }

    /// Returns once no process of the mission is left.
    pub async fn cancel(self: Arc<Self>, principal: String, id: String) -> Result<v1::Mission> {
        surely(async move {
            let _claim = self.live.seize(&id, self.activity.begin()).await;
            if self.mission(&id).await?.status != Status::Cancelled {
                let over = |error: Error| error.hint("it ended before it could be cancelled");
                self.transition(&id, &principal, Event::Cancelled).await.map_err(over)?;
            }
            self.show(&id).await
        })
        .await
    }

    pub async fn retry(
        self: Arc<Self>,
        id: String,
        timeout_ms: Option<u64>,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        order::validate(&v1::Order { timeout_ms, ..v1::Order::default() })?;
        let hint = "only a failed or cancelled mission can be retried; `skep resume` is for a paused one";
        self.go_on(id, Event::Retried { timeout_ms }, around).await.map_err(|error| error.hint(hint))
    }

    /// Gives the mission this caller's secrets. One that needs none is left as it is.
    pub async fn resume(self: Arc<Self>, id: String, around: Surroundings) -> Result<v1::Mission> {
        surely(async move {
            let (mission, live) = (self.mission(&id).await?, self.live.get(&id));
            let has_secrets = mission.model().is_some()
                || mission.plan.pull.is_some()
                || !mission.plan.authority.grant().variables.is_empty();
            let is_only_followed = mission.following && mission.status.is_done();
            let may_lack = is_only_followed || (live.recovered && has_secrets);
            if may_lack {
                drop(self.live.seize(&id, self.activity.begin()).await);
            }
            let mission = self.mission(&id).await?;
            let is_stuck = matches!(mission.status, Status::Paused | Status::Failed | Status::Cancelled);
            if !is_stuck && (mission.effect().is_none() || (!may_lack && live.stalled.is_none())) {
                return self.show(&id).await;
            }
            let hint = "only a paused mission can be resumed; `skep retry` is for a failed one";
            self.go_on(id, Event::Resumed, around).await.map_err(|error| error.hint(hint))
        })
        .await
    }

    pub async fn approve(self: Arc<Self>, id: String, around: Surroundings) -> Result<v1::Mission> {
        let commit = self.mission(&id).await?.head;
        self.go_on(id, Event::Approved { commit }, around).await.map_err(|error| error.hint(NOT_HELD))
    }

    pub async fn reject(self: Arc<Self>, id: String, around: Surroundings) -> Result<v1::Mission> {
        self.go_on(id, Event::Rejected, around).await.map_err(|error| error.hint(NOT_HELD))
    }

    async fn go_on(self: Arc<Self>, id: String, event: Event, around: Surroundings) -> Result<v1::Mission> {
        surely(async move {
            // An event that would be refused must not disturb whoever holds the mission.
            self.mission(&id).await?.apply(&event, jiff::Timestamp::now())?;
            let claim = self.live.await_claim(&id, self.activity.begin()).await;
            let claim = claim.ok_or_else(|| Error::failed(format!("mission {id} is running")))?;
            let mission = self.transition(&id, &around.principal, event).await?;
            if mission.effect().is_some() {
                self.launch(claim, mission.clone(), around);
            }
            Ok(present::present(mission, live::Live::default()))
        })
        .await
    }

    /// Takes up every mission that an earlier brain left unfinished. Its secrets died with that brain.
    pub async fn recover(self: &Arc<Self>) -> Result<()> {
        for id in self.ledger.transact(|entry| entry.active_mission_ids()).await? {
            let claim = self.live.seize(&id, self.activity.begin()).await;
            self.live.update(&id, |live| live.recovered = true);
            let mission = match self.mission(&id).await {
                Ok(mission) if mission.status.is_active() => {
                    self.transition(&id, BRAIN, Event::Restarted).await
                }
                only_followed => only_followed,
            };
            match mission {
                Ok(mission) if mission.effect().is_some() => {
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
            none.hint("a receipt is signed when a commit is published; `skep audit list` has the events")
        })
    }

    /// Gives `emit` the patch from the base to the latest commit, whether or not that was accepted.
    pub async fn diff(&self, id: &str, emit: impl FnMut(Vec<u8>) -> bool + Send + 'static) -> Result<()> {
        let (mission, folder) = (self.mission(id).await?, self.home.mission(id));
        let Some(latest) = mission.latest else { return Ok(()) };
        blocking(move || patch::print(&folder, &mission.plan.base, &latest, emit)).await
    }
}
