//! One effect being carried out, and all that it has at hand.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use skep_core::authority::Authority;
use skep_core::error::Kind;
use skep_core::terminal::{inert, inert_line};
use skep_core::{Error, Result, blocking};
use skep_git::{Protection, Store};
use tokio_util::sync::CancellationToken;

use super::capture::{self, Capture};
use super::driver::BRAIN;
use super::event::{Event, Fact, Outcome};
use super::full_disk;
use super::machine::Effect;
use super::outfit::{Outfit, Surroundings};
use super::purse::Purse;
use super::state::Mission;
use crate::config::Config;
use crate::model::Budget;
use crate::witness::Witness;
use crate::{Brain, jail, runner};

/// How many pods in a row a task may lose before it fails.
const MAX_LOSSES: u32 = 3;

#[derive(Clone)]
pub struct Drive {
    pub brain: Arc<Brain>,
    /// The state that called for the effect.
    pub mission: Arc<Mission>,
    pub task: Option<usize>,
    pub around: Arc<Surroundings>,
    pub outfit: Arc<Outfit>,
    pub purse: Arc<Purse>,
    /// Each agent's program, which only an attempt needs.
    pub agents: Arc<BTreeMap<String, Result<PathBuf>>>,
    pub folder: PathBuf,
    pub objects: PathBuf,
    /// Set by a cancel, by the time-out, or when the effect is no longer wanted.
    pub stop: CancellationToken,
    /// How many pods each task has lost since it last got anywhere.
    pub losses: Arc<Mutex<BTreeMap<Option<usize>, u32>>>,
}

impl Drive {
    pub fn new(
        brain: Arc<Brain>,
        mission: Mission,
        around: Surroundings,
        daily: Vec<Budget>,
        stop: CancellationToken,
    ) -> Result<Self> {
        // Only adding a local branch needs the checkout to be there still.
        let source = mission.plan.source(&brain.home, Some(&around.directory));
        let repo = source.map_or_else(|_| vec![mission.plan.repo.clone()], |source| source.folders());
        let config = Config::load(&brain.home)?;
        let mut outfit = Outfit::new(&brain, config, &around, &repo, mission.authority().grant())?;
        outfit.variables.add_plain(&mission.plan.vars);
        if !mission.is_own_users() {
            outfit.providers.share();
        }
        let path = jail::search_path(&around.caller, &repo);
        let mut agents = BTreeMap::new();
        let crews = mission.tasks.iter().map(|task| &task.plan.crew).chain(mission.plan.crews.values());
        for crew in crews.filter(|crew| crew.command.is_empty()) {
            agents.entry(crew.runner.clone()).or_insert_with(|| {
                let runner = outfit.config.runners.named(&crew.runner)?;
                if outfit.config.jail.is_in_pods() {
                    return Ok(runner.program().unwrap_or_default().into());
                }
                let absent =
                    || Error::failed(format!("{} is not on PATH", runner.name())).hint(runner.install());
                let found = runner::locate(runner, &path).ok_or_else(absent)?;
                let own = outfit.config.runners.table(&crew.runner).mount;
                found
                    .mounts
                    .iter()
                    .chain(&own)
                    .try_for_each(|path| outfit.view.show(path))
                    .map(|()| found.program)
            });
        }
        full_disk::stop_waiting(&brain.home, &mission.id);
        let folder = brain.home.mission(&mission.id);
        Ok(Self {
            objects: super::store(&folder)?.objects(),
            purse: Arc::new(Purse::of(&mission, daily)),
            brain,
            mission: Arc::new(mission),
            task: None,
            around: Arc::new(around),
            outfit: Arc::new(outfit),
            agents: Arc::new(agents),
            folder,
            stop,
            losses: Arc::default(),
        })
    }

    /// Performs the effect and records what came of it. An error stops the whole mission.
    pub async fn carry_out(self: Arc<Self>, effect: Effect) -> Result<()> {
        match self.perform_and_record(effect).await {
            Err(error) if error.is_disk_full() => {
                self.brain.wait_for_room(&self.mission.id).await;
                Ok(())
            }
            done => done,
        }
    }

    async fn perform_and_record(self: &Arc<Self>, effect: Effect) -> Result<()> {
        let performed = self.perform(effect.clone()).await;
        self.brain.live.update(&self.mission.id, |live| live.finish(self.task));
        let losses = self.count_losses(performed.as_ref().is_err_and(jail::is_lost));
        // An effect that finished is recorded, whatever it raced with.
        let event = match performed {
            Ok(event) => event,
            Err(_) if self.stop.is_cancelled() => return Ok(()),
            // The disk that a branch goes to may be anyone's. The commit is kept for a retry.
            Err(error) if error.is_disk_full() && matches!(effect, Effect::Publish { .. }) => {
                Event::Failed { reason: inert(self.outfit.redactor.text(&error.to_string())) }
            }
            // It is no task's fault.
            Err(error) if error.is_disk_full() => return Err(error),
            // The effect is still due, as after a crash, and the driver starts it again.
            Err(error) if (1..MAX_LOSSES).contains(&losses) => return self.note_loss(error, losses).await,
            Err(error) => {
                let error = Error { message: self.outfit.redactor.text(&error.message), ..error };
                let Some(task) = self.task.filter(|_| error.kind != Kind::MissingSecret) else {
                    return Err(error);
                };
                Event::Task(task, Outcome::Broke { reason: inert(error.to_string()) })
            }
        };
        let Err(refused) = self.brain.transition(&self.mission.id, BRAIN, event).await else { return Ok(()) };
        // A rival may have won meanwhile, or a person may have cancelled the task.
        let is_due = self.brain.mission(&self.mission.id).await?.effects().contains(&effect);
        if is_due { Err(refused) } else { Ok(()) }
    }

    fn count_losses(&self, is_lost: bool) -> u32 {
        let mut all = skep_core::lock(&self.losses);
        let losses = all.entry(self.task).or_default();
        *losses = if is_lost { *losses + 1 } else { 0 };
        *losses
    }

    async fn note_loss(&self, error: Error, losses: u32) -> Result<()> {
        let reason = self.outfit.redactor.text(&error.message);
        self.begin_phase(&format!("{reason}; starting another"))?.finish()?;
        self.witness(BRAIN.to_owned(), || ()).record(Fact::PodLost { reason }).await?;
        self.stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(losses.pow(3).into()))).await;
        Ok(())
    }

    async fn perform(self: &Arc<Self>, effect: Effect) -> Result<Event> {
        let needs_jail = matches!(effect, Effect::Attempt { .. } | Effect::Check { .. } | Effect::CheckBase);
        let place =
            needs_jail.then(|| self.brain.places.ask(&self.mission.id, self.outfit.config.swarm.bees));
        if let Some(place) = place.as_ref().filter(|place| !place.is_granted()) {
            self.show_phase("waiting for a place: swarm.bees are all at work");
            self.brain.live.update(&self.mission.id, |live| live.doing(self.task).is_waiting = true);
            self.stop.run_until_cancelled(place.granted()).await.ok_or_else(|| Error::failed("stopped"))?;
            self.brain.live.update(&self.mission.id, |live| live.finish(self.task));
        }
        let no_pull = || Error::failed("the mission has no pull request");
        match effect {
            Effect::Start => Ok(Event::Started),
            Effect::Attempt { task } => {
                let outcome = self.attempt(task).await?;
                Ok(Event::Task(task, self.with_remedy(task, outcome).await?))
            }
            Effect::Check { task, commit } => Ok(Event::Task(task, self.check(task, commit).await?)),
            Effect::Merge { task } => Ok(Event::Task(task, self.merge(task).await?)),
            Effect::List { commit } => self.list(commit).await,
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

    /// What is left now, after whatever other jails have spent.
    pub async fn authority(&self) -> Result<Authority> {
        let mission = self.brain.mission(&self.mission.id).await?;
        Ok(self.task.map_or_else(|| mission.authority(), |task| mission.authority_of(task)))
    }

    pub fn protection(&self) -> Result<Protection> {
        Protection::new(&self.mission.plan.protect, &self.mission.plan.unprotect)
    }

    /// The principal of a task's present attempt.
    pub fn bee(&self, task: usize) -> String {
        let task = &self.mission.tasks[task];
        format!("bee:{}/{}/{}", self.mission.id, task.plan.label, task.attempts)
    }

    /// Records facts in the name of one bee. The link that they came from is the proof.
    pub fn witness(&self, bee: String, heard: impl Fn() + Send + Sync + 'static) -> Witness<Fact> {
        let brain = Arc::clone(&self.brain);
        let id = self.mission.id.clone();
        let task = self.task;
        let redactor = self.outfit.redactor.clone();
        Witness::new(move |fact: Fact| {
            heard();
            // The disk is looked at now, while the jail's files still lie on it.
            let has_ended = matches!(fact, Fact::JailEnded { .. });
            let room = if has_ended { full_disk::require_room(&brain.home) } else { Ok(()) };
            let recorded = brain.transition(&id, &bee, Event::Fact(task, fact.redacted(&redactor)));
            recorded.map(|done| done.and(room)).boxed()
        })
    }

    /// Names the task, where there are several.
    fn headed(&self, phase: &str) -> String {
        match self.task.filter(|_| self.mission.tasks.len() > 1) {
            Some(task) => format!("task {}, {phase}", self.mission.tasks[task].plan.id),
            None => phase.to_owned(),
        }
    }

    pub fn capture(&self, kind: &str, phase: &str) -> Result<Capture> {
        let file = capture::file(&self.folder, kind, self.task);
        Capture::open(&file, &self.headed(phase), self.outfit.jailer.limits.output, &self.outfit.redactor)
    }

    pub fn show_phase(&self, phase: &str) {
        let [own, whole] = [phase, &self.headed(phase)].map(|text| Some(self.outfit.redactor.text(text)));
        self.brain.live.update(&self.mission.id, |live| {
            live.phase = whole;
            live.action = None;
            let doing = live.doing(self.task);
            doing.phase = own;
            doing.action = None;
        });
    }

    /// Shows the phase to watchers, and opens its part of the log.
    pub fn begin_phase(&self, phase: &str) -> Result<Capture> {
        self.show_phase(phase);
        self.capture("log", phase)
    }

    pub fn show_action(&self, action: &str) {
        let action = self.outfit.redactor.text(&inert_line(action, 2000));
        self.show_output(inert_line(action, 200).as_bytes());
    }

    /// Shows the last line of output that is already inert and redacted.
    pub fn show_output(&self, output: &[u8]) {
        let end = &output[output.len().saturating_sub(800)..];
        if let Some(line) =
            end.trim_ascii().rsplit(|byte| *byte == b'\n').next().filter(|line| !line.is_empty())
        {
            let action = Some(inert_line(line, 200));
            self.brain.live.update(&self.mission.id, |live| {
                (live.doing(self.task).action, live.action) = (action.clone(), action)
            });
        }
    }
}
