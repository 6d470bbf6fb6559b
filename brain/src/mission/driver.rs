//! Does what a mission's state calls for, until it calls for nothing.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::capture::Capture;
use super::event::{Event, Fact};
use super::lease::{Lease, Looking};
use super::live::Claim;
use super::machine::Effect;
use super::outfit::{Outfit, Surroundings};
use super::state::Mission;
use crate::authority::Authority;
use crate::config::Config;
use crate::error::Kind;
use crate::repo::{Protection, Source, Store};
use crate::terminal::{inert, inert_line};
use crate::witness::Witness;
use crate::{Brain, Error, Result, blocking, jail, runner};

/// The brain itself, as the ledger names it.
pub const BRAIN: &str = "brain";

/// A mission being carried out.
pub struct Drive {
    pub brain: Arc<Brain>,
    /// The state that called for the present effect.
    pub mission: Mission,
    pub around: Surroundings,
    pub outfit: Outfit,
    /// The agent's program, which only an attempt needs.
    pub agent: Result<PathBuf>,
    pub folder: PathBuf,
    pub objects: PathBuf,
    /// Set by a cancel or the time-out.
    pub stop: CancellationToken,
}

impl Brain {
    /// Carries the mission on in the background.
    pub(super) fn launch(self: &Arc<Self>, claim: Claim, mission: Mission, around: Surroundings) -> Looking {
        let (lease, looking) = Lease::begin(self, &mission, &around);
        let brain = Arc::clone(self);
        tokio::spawn(async move {
            let id = mission.id.clone();
            let driven = std::panic::AssertUnwindSafe(drive(&brain, &claim, lease, mission, around))
                .catch_unwind()
                .await;
            let Err(error) =
                driven.unwrap_or_else(|_| Err(Error::failed("the brain hit a bug; see its brain.log")))
            else {
                return;
            };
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

async fn drive(
    brain: &Arc<Brain>,
    claim: &Claim,
    lease: Lease,
    mission: Mission,
    around: Surroundings,
) -> Result<()> {
    let timeout = Duration::from_millis(mission.plan.timeout_ms);
    let (shared, stop) = (Arc::clone(brain), claim.cancelled.clone());
    let mut drive = blocking(move || Drive::new(shared, mission, around, stop)).await?;
    let (mut alarm, mut lease) = (None, Some(lease));

    while let Some(effect) = drive.mission.effect() {
        // Waiting for a review is not work. Each rework has the whole time-out anew.
        if effect == Effect::Follow {
            (alarm, lease, drive.stop) = (None, None, claim.cancelled.clone());
        } else if alarm.is_none() {
            lease.get_or_insert_with(|| Lease::begin(brain, &drive.mission, &drive.around).0);
            let stop = claim.cancelled.child_token();
            drive.stop = stop.clone();
            alarm = Some(AbortOnDropHandle::new(tokio::spawn(
                tokio::time::sleep(timeout).map(move |()| stop.cancel()),
            )));
        }
        // An effect that finished is recorded, whatever it raced with.
        let outcome = if drive.stop.is_cancelled() {
            Err(Error::failed("stopped"))
        } else {
            drive.perform(effect).await
        };
        let event = match outcome {
            Ok(event) => event,
            // Whoever cancelled records that, under their own name.
            Err(_) if claim.cancelled.is_cancelled() => return Ok(()),
            Err(_) if drive.stop.is_cancelled() => {
                let error = Error::failed(format!("timed out after {}", humantime::format_duration(timeout)));
                return Err(error.hint("`skep retry --timeout` allows more"));
            }
            Err(error) => return Err(Error { message: drive.outfit.redactor.text(&error.message), ..error }),
        };
        drive.mission = brain.transition(&drive.mission.id, BRAIN, event).await?;
    }
    Ok(())
}

impl Drive {
    fn new(
        brain: Arc<Brain>,
        mission: Mission,
        around: Surroundings,
        stop: CancellationToken,
    ) -> Result<Self> {
        // Only adding a local branch needs the checkout to be there still.
        let repo = Source::open(&mission.plan.repo)
            .map_or_else(|_| vec![mission.plan.repo.clone()], |source| source.folders());
        let config = Config::load(&brain.home)?;
        let mut outfit = Outfit::new(&brain, config, &around, &repo, mission.plan.authority.grant())?;
        let runner = runner::named(&mission.plan.runner)?;
        let absent = || Error::failed(format!("{} is not on PATH", runner.name())).hint(runner.install());
        let agent = runner::locate(runner, &jail::search_path(&around.caller, &repo))
            .ok_or_else(absent)
            .and_then(|found| {
                found.mounts.iter().try_for_each(|path| outfit.view.show(path))?;
                Ok(found.program)
            });
        let folder = brain.home.mission(&mission.id);
        Ok(Self {
            objects: super::store(&folder)?.objects(),
            brain,
            mission,
            around,
            outfit,
            agent,
            folder,
            stop,
        })
    }

    async fn perform(&self, effect: Effect) -> Result<Event> {
        self.brain.live.update(&self.mission.id, |live| (live.phase, live.action) = (None, None));
        let no_pull = || Error::failed("the mission has no pull request");
        match effect {
            Effect::Start => Ok(Event::Started),
            Effect::Attempt { task } => self.attempt(&self.mission.tasks[task]).await,
            Effect::Check { commit } => self.check(commit).await,
            Effect::CheckBase => self.check_base().await,
            Effect::Seal { commit } => self.seal(commit).await,
            Effect::Publish { commit } => self.publish(commit).await,
            Effect::Announce => self.announce(self.mission.plan.pull.as_ref().ok_or_else(no_pull)?).await,
            Effect::Follow => {
                let (plan, pull) =
                    self.mission.plan.pull.as_ref().zip(self.mission.pull.as_ref()).ok_or_else(no_pull)?;
                self.follow(plan, pull).await
            }
        }
    }

    pub async fn in_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.folder.clone();
        blocking(move || work(&super::store(&folder)?)).await
    }

    /// What is left now, after whatever earlier jails of this effect spent.
    pub async fn authority(&self) -> Result<Authority> {
        Ok(self.brain.mission(&self.mission.id).await?.authority())
    }

    pub fn protection(&self) -> Result<Protection> {
        Protection::new(&self.mission.plan.protect, &self.mission.plan.unprotect)
    }

    /// Records facts in the name of one bee. The link that they came from is the proof.
    pub fn witness(&self, bee: &str) -> Witness<Fact> {
        let (brain, id) = (Arc::clone(&self.brain), self.mission.id.clone());
        let (bee, redactor) = (format!("bee:{id}/{bee}"), self.outfit.redactor.clone());
        Witness::new(move |fact: Fact| {
            brain
                .transition(&id, &bee, Event::Fact(fact.redacted(&redactor)))
                .map(|done| done.map(drop))
                .boxed()
        })
    }

    pub fn capture(&self, file: &str, heading: &str) -> Result<Capture> {
        Capture::open(
            &self.folder.join(file),
            heading,
            self.outfit.jailer.limits.output,
            &self.outfit.redactor,
        )
    }

    pub fn show_phase(&self, phase: &str) {
        let shown = Some(self.outfit.redactor.text(phase));
        self.brain.live.update(&self.mission.id, |live| (live.phase, live.action) = (shown, None));
    }

    /// Shows the phase to watchers, and opens its part of the log.
    pub fn begin_phase(&self, phase: &str) -> Result<Capture> {
        self.show_phase(phase);
        self.capture("log", phase)
    }

    pub fn show_action(&self, action: &str) {
        let action = inert_line(self.outfit.redactor.text(&inert(action)), 200);
        self.brain.live.update(&self.mission.id, |live| live.action = Some(action));
    }

    /// Shows the last line of output that is already inert and redacted.
    pub fn show_output(&self, output: &[u8]) {
        let end = &output[output.len().saturating_sub(400)..];
        if let Some(line) =
            end.trim_ascii().rsplit(|byte| *byte == b'\n').next().filter(|line| !line.is_empty())
        {
            self.brain.live.update(&self.mission.id, |live| live.action = Some(inert_line(line, 200)));
        }
    }
}
