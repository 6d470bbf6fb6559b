//! Does all that a mission's state calls for, at once, until it calls for nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use skep_core::error::Kind;
use skep_core::terminal::inert;
use skep_core::{Error, Result, blocking};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::drive::Drive;
use super::event::Event;
use super::lease::{Lease, Looking};
use super::live::Claim;
use super::machine::Effect;
use super::outfit::Surroundings;
use super::state::Mission;
use crate::Brain;

/// The brain itself, as the ledger names it.
pub const BRAIN: &str = "brain";

fn bug() -> Error {
    Error::failed("the brain hit a bug; see its brain.log")
}

impl Brain {
    /// Carries the mission on in the background.
    pub(super) fn launch(self: &Arc<Self>, claim: Claim, mission: Mission, around: Surroundings) -> Looking {
        let (lease, looking) = Lease::begin(self, &mission, &around);
        let brain = Arc::clone(self);
        tokio::spawn(async move {
            let id = mission.id.clone();
            let driven = std::panic::AssertUnwindSafe(drive(&brain, &claim, lease, mission, around));
            let Err(error) = driven.catch_unwind().await.unwrap_or_else(|_| Err(bug())) else { return };
            let reason = inert(error.to_string());
            let event = match error.kind {
                Kind::MissingSecret => Event::Paused { reason: reason.clone() },
                _ => Event::Failed { reason: reason.clone() },
            };
            // A mission that is only followed has succeeded. It waits for `skep resume`, or the next brain.
            if brain.mission(&id).await.is_ok_and(|mission| !mission.status.is_active()) {
                claim.stall(reason);
            } else if let Err(unrecorded) = brain.transition(&id, BRAIN, event).await {
                tracing::error!("mission {id}: {unrecorded}");
                claim.stall(unrecorded.to_string());
            }
        });
        looking
    }
}

/// The effects under way, by their task.
#[derive(Default)]
struct Jobs {
    running: BTreeMap<Option<usize>, (Effect, CancellationToken)>,
    set: JoinSet<(Option<usize>, Result<()>)>,
}

impl Jobs {
    /// Stops what is no longer due, and starts what is. A task's next effect waits until its last has
    /// ended, and the mission's own until no bee is left.
    fn reconcile(&mut self, drive: &Drive, due: Vec<Effect>) {
        self.running.values().filter(|(effect, _)| !due.contains(effect)).for_each(|(_, stop)| stop.cancel());
        for effect in due {
            let task = effect.task();
            if self.running.contains_key(&task) || (task.is_none() && !self.running.is_empty()) {
                continue;
            }
            let stop = drive.stop.child_token();
            let job = Arc::new(Drive { task, stop: stop.clone(), ..drive.clone() });
            self.running.insert(task, (effect.clone(), stop));
            self.set.spawn(job.carry_out(effect).map(move |done| (task, done)));
        }
    }
}

async fn prepare(brain: &Arc<Brain>, mission: Mission, around: Surroundings, claim: &Claim) -> Result<Drive> {
    let daily = brain.daily_budgets(&mission.accounts).await?;
    let brain = Arc::clone(brain);
    let stop = claim.cancelled.clone();
    blocking(move || Drive::new(brain, mission, around, daily, stop)).await
}

/// Returns when no process of the mission is left.
async fn drive(
    brain: &Arc<Brain>,
    claim: &Claim,
    lease: Lease,
    mission: Mission,
    around: Surroundings,
) -> Result<()> {
    let timeout = Duration::from_millis(mission.plan.timeout_ms);
    let mut authority = mission.plan.authority.clone();
    let mut drive = prepare(brain, mission, around, claim).await?;
    let mut alarm = None;
    let mut lease = Some(lease);
    let mut jobs = Jobs::default();
    let mut fault = None;
    // A mission that has stopped for a person is launched anew, with that person's surroundings.
    let mut has_stopped = false;
    let tidied = |done: Result<()>| done.unwrap_or_else(|error| tracing::warn!("{error}"));
    loop {
        has_stopped |= !drive.mission.has_work();
        let due = if has_stopped { Vec::new() } else { drive.mission.effects() };
        // Waiting for a review is not work. Each rework has the whole time-out anew.
        if due == [Effect::Follow] {
            alarm = None;
            lease = None;
            drive.stop = claim.cancelled.clone();
        } else if alarm.is_none() && !due.is_empty() {
            // A rework may have less than the work before it. Its mounts, variables and budget must follow.
            if authority != drive.mission.plan.authority {
                authority = drive.mission.plan.authority.clone();
                drive =
                    prepare(brain, Mission::clone(&drive.mission), Surroundings::clone(&drive.around), claim)
                        .await?;
            }
            lease.get_or_insert_with(|| Lease::begin(brain, &drive.mission, &drive.around).0);
            let stop = claim.cancelled.child_token();
            drive.stop = stop.clone();
            alarm = Some(AbortOnDropHandle::new(tokio::spawn(
                tokio::time::sleep(timeout).map(move |()| stop.cancel()),
            )));
        }
        let is_halting = fault.is_some() || drive.stop.is_cancelled();
        jobs.reconcile(&drive, if is_halting { Vec::new() } else { due });
        let mut finished = None;
        tokio::select! {
            ended = jobs.set.join_next() => {
                let Some(ended) = ended else { break };
                let (task, done) = ended.map_err(|_| bug())?;
                jobs.running.remove(&task);
                finished = task;
                fault = fault.or(done.err());
            }
            () = claim.nudged() => {}
        }
        match brain.mission(&drive.mission.id).await {
            Ok(mission) => drive.mission = Arc::new(mission),
            Err(error) => fault = fault.or(Some(error)),
        }
        if let Some(task) = finished {
            tidied(brain.settle(&drive.outfit.jailer, &drive.mission, task).await);
        }
    }
    tidied(brain.tidy(&drive.outfit.jailer, &drive.mission).await);
    match fault {
        // Whoever cancelled records that, under their own name.
        _ if claim.cancelled.is_cancelled() || has_stopped => Ok(()),
        Some(error) => Err(error),
        None => Err(Error::failed(format!("timed out after {}", humantime::format_duration(timeout)))
            .hint(format!("`skep retry {} --timeout TIME` allows more", drive.mission.id))),
    }
}
