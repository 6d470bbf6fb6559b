//! One attempt at a task: run its runner in a jail, and build a commit from what it changed.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use skep_proto::CHUNK_BYTES;
use skep_proto::v1::{Output, ServiceNeed};
use tokio::sync::mpsc;

use super::bench::{Bench, User};
use super::capture::Capture;
use super::drive::Drive;
use super::driver::BRAIN;
use super::event::{Event, Failure, Outcome, Work};
use super::forward::Host;
use super::hearing::Hearing;
use super::missing::{advice_on, missing_tool};
use super::opener::Opener;
use super::outfit::Step;
use super::outreach::Outreach;
use super::prompt;
use super::services::Company;
use super::session::{self, Client};
use super::task::Task;
use super::toolbox::Toolbox;
use super::vigil::Pulse;
use crate::authority::Tier;
use crate::model::{ModelId, SignIn};
use crate::repo::intake::Intake;
use crate::runner::{self, Launch, Runner};
use crate::terminal::inert_line;
use crate::untrusted::Untrusted;
use crate::{Error, Result, jail};

struct Ran {
    intake: Intake,
    summary: Option<Untrusted>,
    failure: Option<Failure>,
    postponed: bool,
    notes: Vec<String>,
}

impl Drive {
    pub(super) async fn attempt(self: &Arc<Self>, number: usize) -> Result<Outcome> {
        let task = &self.mission.tasks[number];
        let from = task.tip();
        let (runner, launch) = self.launch(task, self.first_prompt(number).await?)?;
        let launch = self.furnish(runner, launch).await?;
        let (bench, failed) = self.bench(from, User::Runner).await?;
        // If earlier work broke `setup`, the runner goes on, because only it can mend that.
        if let Some(failed) = failed.filter(|_| *from == self.mission.plan.base) {
            let output = failed.output.unwrap_or_default();
            let last: Vec<&str> = output.raw().lines().rev().take(5).collect();
            let last: String =
                last.iter().rev().map(|line| format!("\n  {}", inert_line(line, 200))).collect();
            return Err(Error::failed(format!(
                "the setup line `{}` fails on the base commit with status {}, before any work{}{last}",
                inert_line(&failed.command, 120),
                failed.exit_code,
                advice_on(&output),
            )));
        }
        let opener = self.opener();
        let ran = self.run(number, &bench, runner, launch, &opener).await;
        opener.close().await;
        let Ran { intake, summary, failure, postponed, notes } = ran?;
        drop(bench);
        let refused = |what: String| {
            let reason = self.outfit.redactor.text(&format!("the change is refused: {what}"));
            Failure { detail: Untrusted::new(&reason), reason: inert_line(reason, 2000) }
        };
        let as_before = || Work { commit: task.built.clone(), ..Work::default() };
        let (work, failure) = match intake {
            Intake::Cut if task.writes() && failure.is_none() => {
                return Err(Error::failed("the bee's changes did not arrive whole"));
            }
            Intake::Cut => (as_before(), failure),
            Intake::Refused(what) => (as_before(), Some(refused(format!("{what}; none of it was kept")))),
            Intake::Whole(edited) => {
                let (mut work, refusals) = self.build(number, edited, failure.is_some()).await?;
                work.only_refused = failure.is_none() && !refusals.is_empty();
                (work, (!refusals.is_empty()).then(|| refused(refusals.join("; "))).or(failure))
            }
        };
        let work = Work { summary, postponed, notes: [work.notes, notes].concat(), ..work };
        Ok(match failure {
            Some(failure) => Outcome::Faltered(work, failure),
            None => Outcome::Worked(work),
        })
    }

    fn launch(&self, task: &Task, first_prompt: Option<String>) -> Result<(&'static dyn Runner, Launch)> {
        let crew = &task.plan.crew;
        let program = match self.agents.get(&crew.runner).filter(|_| !task.is_command()) {
            Some(agent) => vec![agent.as_ref().map_err(Error::clone)?.display().to_string()],
            None => crew.command.clone(),
        };
        let runner = self.outfit.config.runners.named(&crew.runner)?;
        let model = crew.model.as_ref().map(|model| model.parse::<ModelId>()).transpose()?;
        let provider = model.as_ref().map(|model| self.outfit.providers.get(&model.provider)).transpose()?;
        let provider = provider.map(|it| it.serving(runner.name())).transpose()?;
        let is_subscriber = provider.as_ref().is_some_and(|it| it.sign_in == SignIn::Subscription);
        let model = model.as_ref().zip(provider.map(|provider| provider.api));
        let mut launch = if task.plan.interactive {
            let interface = runner.interface(&program, model, first_prompt.as_deref());
            interface.ok_or_else(|| session::no_interface(runner.name()))?
        } else {
            runner.launch(&program, model)
        };
        let own = self.outfit.config.runners.table(runner.name());
        let helpers = crew.helpers.iter().map(|model| model.parse()).collect::<Result<Vec<ModelId>>>()?;
        launch = own.add_to(runner.with_helpers(launch, &helpers), program.len());
        if is_subscriber {
            launch = launch.as_subscriber();
        }
        let about = [
            ("SKEP_MISSION", self.mission.id.clone()),
            ("SKEP_TASK", task.plan.id.clone()),
            ("SKEP_ROLE", crew.role.clone()),
            ("SKEP_ATTEMPT", task.attempts.to_string()),
        ];
        launch.env.extend(about.map(|(name, value)| (name.to_owned(), value)));
        Ok((runner, launch))
    }

    /// A stranger's mission gets none of the operator's files.
    async fn furnish(&self, runner: &dyn Runner, launch: Launch) -> Result<Launch> {
        let listed = self.outfit.config.runners.table(runner.name()).home_files;
        if listed.is_empty() || self.mission.authority().grant().tier == Tier::Untrusted {
            return Ok(launch);
        }
        let redactor = self.outfit.redactor.clone();
        crate::blocking(move || runner::home::furnish(launch, runner::home::read(&listed, &redactor)?)).await
    }

    async fn prompt(&self, number: usize) -> Result<Vec<Bytes>> {
        let task = &self.mission.tasks[number];
        let (names, base) = (task.plan.instructions.clone(), self.mission.plan.base.clone());
        let files = self.in_store(move |store| {
            names.iter().filter_map(|name| store.text(&base, name).transpose()).collect()
        });
        let role = self.outfit.config.roles.prompt(&task.plan.crew.role, task.is_command())?;
        let prompt = prompt::write(&self.mission, task, files.await?, role, self.briefing(number).await?);
        Ok(prompt.as_bytes().chunks(CHUNK_BYTES).map(Bytes::copy_from_slice).collect())
    }

    /// What an agent's session opens with. With no directive and nothing to mend, it waits for the person.
    async fn first_prompt(&self, number: usize) -> Result<Option<String>> {
        let task = &self.mission.tasks[number];
        let has_words =
            !self.mission.plan.directive.is_empty() || task.plan.prompt.is_some() || task.feedback.is_some();
        if !task.plan.interactive || task.is_command() || !has_words {
            return Ok(None);
        }
        let prompt = String::from_utf8_lossy(&self.prompt(number).await?.concat()).replace('\0', "");
        session::require_short(&prompt).map(|()| Some(prompt))
    }

    async fn run(
        self: &Arc<Self>,
        number: usize,
        bench: &Bench<'_>,
        runner: &'static dyn Runner,
        mut launch: Launch,
        opener: &Opener,
    ) -> Result<Ran> {
        let (task, pulse) = (&self.mission.tasks[number], Pulse::default());
        let phase = format!("attempt {} of {}: {}", task.attempts, task.last_attempt, runner.name());
        let (authority, beating) = (self.authority().await?.for_runner(), pulse.clone());
        let witness = self.witness(self.bee(number), move || beating.beat());
        let outreach = Outreach::open(self, number, &authority.grant().tools, opener).await?;
        let toolbox = Arc::new(Toolbox::new(Arc::clone(self), number, pulse.clone(), outreach));
        let ((output, printed), (changes, mut parts)) = (mpsc::channel(4), mpsc::channel(8));
        let (input, window, viewer) = if task.plan.interactive {
            self.show_phase(&phase);
            let Client { variables, keys, window, screen, .. } = self.await_client().await?;
            launch.env.extend(variables);
            (keys, Some(window), Some(screen))
        } else {
            (stream::iter(self.prompt(number).await?).boxed(), None, None)
        };
        let step = Step {
            purpose: "runner",
            gateway: Some(self.outfit.gateway(
                &authority,
                self.purse.budgets(&self.mission, number),
                &witness,
            )?),
            tools: Some(toolbox.clone()),
            authority,
            launch,
            scratch: &bench.scratch,
            objects: Some(&self.objects),
            read_only: &bench.read_only,
            input,
            output,
            // Nobody else's changes leave the jail at all.
            changes: Some(changes).filter(|_| task.writes()),
            witness,
        };
        let (from, limits) = (task.tip().clone(), self.outfit.jailer.limits);
        let take_in = async move {
            // Until the changes come, a thread and an open store would only cost memory.
            let first = parts.recv().await;
            let all = first.into_iter().chain(std::iter::from_fn(move || parts.blocking_recv()));
            self.in_store(move |store| store.take_in(&from, limits, all)).await
        };
        let (log, halt, mut overdue) = (self.begin_phase(&phase)?, self.stop.child_token(), None);
        // As with `setup`, a service that earlier work broke does not hold the runner back.
        let need = if *task.tip() == self.mission.plan.base {
            ServiceNeed::ToStart
        } else {
            ServiceNeed::Unspecified
        };
        let visitors = Some(self.brain.forwards.open(Host::Mission(self.mission.id.clone())));
        let company = Company { visitors, ..self.company(&phase, need, pulse.excuse())? };
        let run = async {
            let mut running = std::pin::pin!(self.outfit.run_with(company, window, step, &halt));
            tokio::select! {
                ended = &mut running => return ended,
                reason = pulse.overdue(&task.plan) => overdue = Some(reason),
            }
            halt.cancel();
            running.await
        };
        let mut hung_up = false;
        let listen = async {
            let Some(viewer) = viewer else { return self.listen(runner, &phase, log, &pulse, printed).await };
            let output;
            (hung_up, output) = self.mirror(viewer, (runner, &phase), log, &pulse, printed, &halt).await?;
            Ok((Hearing::new(runner), output))
        };
        let (ended, heard, intake) = tokio::join!(run, listen, take_in);
        let ((ended, faults), intake, (hearing, output)) = (ended?, intake?, heard?);
        if let Some(fault) = faults.fatal {
            return Err(fault);
        }
        let overdue = overdue.filter(|_| !self.stop.is_cancelled());

        // A bee whose changes are refused reports that as trouble. The refusal says more.
        let is_explained =
            overdue.is_some() || (!self.stop.is_cancelled() && matches!(intake, Intake::Refused(_)));
        if let Some(trouble) = ended.trouble.filter(|_| !is_explained) {
            if let Intake::Whole(edited) = intake {
                let (work, _) = self.build(number, edited, true).await?;
                self.brain
                    .transition(&self.mission.id, BRAIN, Event::Task(number, Outcome::Interrupted(work)))
                    .await?;
            }
            return Err(trouble);
        }
        let name = if task.is_command() { "the command" } else { runner.name() };
        if task.plan.interactive && overdue.is_none() {
            let (failure, notes) =
                self.take_leave(number, name, (ended.code, hung_up), &intake, &output).await?;
            // A hang-up reaches the services too.
            let notes = if hung_up { notes } else { [notes, faults.notes].concat() };
            return Ok(Ran { intake, summary: None, failure, postponed: false, notes });
        }
        if let Some(tool) = missing_tool(&task.plan.crew.command.join(" "), ended.code, &output) {
            return Err(jail::missing_tool(tool));
        }
        let last = output
            .raw()
            .lines()
            .next_back()
            .map(|line| format!(": {}", inert_line(line, 200)))
            .unwrap_or_default();
        let reason = match &hearing.outcome {
            _ if overdue.is_some() => overdue.map(|why| format!("{name} {why}")),
            Some(Err(why)) => Some(format!(
                "{name} reported an error: {}",
                inert_line(self.outfit.redactor.text(why.raw()), 300)
            )),
            _ if ended.code != 0 => {
                Some(format!("{name} exited with status {}{last}{}", ended.code, advice_on(&output)))
            }
            None if runner.reports_outcome() => Some(format!("{name} stopped before it had finished{last}")),
            _ => None,
        };
        let failure = reason
            .map(|reason| Failure { detail: Untrusted::new(format!("{}\n{reason}", output.raw())), reason });
        Ok(Ran {
            intake,
            summary: hearing.summary(&self.outfit.redactor),
            failure,
            postponed: toolbox.is_postponed(),
            notes: faults.notes,
        })
    }

    /// An agent's events go to the transcript as they are, and to the log in readable form.
    async fn listen(
        &self,
        runner: &'static dyn Runner,
        phase: &str,
        mut log: Capture,
        pulse: &Pulse,
        mut printed: mpsc::Receiver<Output>,
    ) -> Result<(Hearing, Untrusted)> {
        let mut hearing = Hearing::new(runner);
        let mut transcript = runner.program().map(|_| self.capture("transcript", phase)).transpose()?;
        while let Some(Output { data, stderr }) = printed.recv().await {
            pulse.beat();
            match &mut transcript {
                Some(transcript) if !stderr => {
                    transcript.push(&data, false);
                    log.push(hearing.hear(&data).as_bytes(), false);
                    hearing.action.take().inspect(|action| self.show_action(action.raw()));
                }
                Some(_) => drop(log.push(&data, true)),
                None => self.show_output(&log.push(&data, stderr)),
            }
        }
        log.push(hearing.hear(b"\n").as_bytes(), false);
        transcript.map(Capture::finish).transpose()?;
        Ok((hearing, log.finish()?))
    }
}
