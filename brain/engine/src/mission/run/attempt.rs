//! One attempt at a task: run its runner in a jail, and build a commit from what it changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use skep_core::authority::Tier;
use skep_core::mission::diagnosis::{advice_on, missing_tool};
use skep_core::mission::event::{Event, Fact, Failure, Outcome, Work};
use skep_core::mission::prompt;
use skep_core::mission::task::Task;
use skep_core::principal::Principal;
use skep_core::purpose::Purpose;
use skep_core::terminal::inert_line;
use skep_core::untrusted::Untrusted;
use skep_core::usage::ModelFact;
use skep_core::{Error, Result};
use skep_git::intake::Round;
use skep_proto::CHUNK_BYTES;
use skep_proto::v1::{Output, ServiceNeed};
use tokio::sync::mpsc;

use super::budgets::SharedBudgets;
use super::checkpoint::Checkpoints;
use super::learning::briefing;
use super::mcp_connector::{McpConnector, mcp_connector_for};
use super::output_reader::OutputReader;
use super::session::{await_client, finish_session, mirror};
use super::toolbox::Toolbox;
use super::upstream_tools::UpstreamTools;
use super::watchdog::Watchdog;
use super::workspace::{self, Collected, Workspace, workspace_for};
use crate::jail;
use crate::jail::{Scratch, View};
use crate::mission::deliver::commit::build;
use crate::mission::jails::forward::{Forwards, JailOwner};
use crate::mission::jails::prepared::{PreparedWorkspace, WorkspaceFor};
use crate::mission::jails::services::JailServices;
use crate::mission::jails::{JailContext, Step};
use crate::mission::job::Job;
use crate::mission::store::capture::Capture;
use crate::mission::store::checkpoints::{Checkpointing, Occasion};
use crate::mission::store::terminal_slot::Client;
use crate::model::{ModelId, SignIn};
use crate::recorder::Recorder;
use crate::runner::{self, Launch, Runner};

/// Where a runner works. Only a writer's workspace outlasts the attempt.
enum Place {
    Writer(Box<Workspace>),
    Reader(Box<Scratch>),
}

impl Place {
    fn scratch(&self) -> &Scratch {
        match self {
            Self::Writer(workspace) => &workspace.lasting.scratch,
            Self::Reader(scratch) => scratch,
        }
    }
}

/// How a runner ended.
enum Ending {
    /// Well or badly, in a way that another attempt could improve on.
    Finished(Report),
    /// Something stopped it that no further attempt could get past.
    Stopped(Error),
}

#[derive(Default)]
struct Report {
    summary: Option<Untrusted>,
    failure: Option<Failure>,
    postponed: bool,
    notes: Vec<String>,
}

/// What an attempt is given beside its job. The mission's attempts share all of it.
pub struct Attempt<'a> {
    pub job: &'a Job,
    /// Each agent's program, or why it can't be used.
    pub agents: &'a BTreeMap<String, Result<PathBuf>>,
    pub budgets: &'a SharedBudgets,
    pub forwards: &'a Forwards,
}

impl Attempt<'_> {
    pub(super) async fn carry_out(&self, number: usize) -> Result<Outcome> {
        let task = &self.job.mission.tasks[number];
        let (runner, launch) = self.launch(task, self.first_prompt(number).await?)?;
        let launch = self.add_home_files(runner, launch).await?;
        let mut place = self.place(number).await?;
        let mcp_connector = mcp_connector_for(self.job);
        let mut round = None;
        let ending = self.run(number, &place, (runner, launch), &mcp_connector, &mut round).await;
        mcp_connector.close().await;
        let ending = ending.unwrap_or_else(Ending::Stopped);

        let mut work = Work { commit: task.built.clone(), ..Work::default() };
        let mut refusals = Vec::new();
        if let (Place::Writer(workspace), Some(round)) = (&mut place, round) {
            let is_finished = matches!(ending, Ending::Finished(_));
            let ended_well = matches!(&ending, Ending::Finished(report) if report.failure.is_none());
            let collected = Collected::of(&round, is_finished);
            let (round, remainder) = self.checkpoints(number, workspace).remainder(round).await?;
            (work, refusals) = build(self.job, number, round, !ended_well).await?;
            work.remainder = Some(remainder);
            // The ledger has the work only once this is recorded, and a later failure must not hide it.
            if matches!(ending, Ending::Stopped(_)) {
                let event = Event::Task(number, Outcome::Interrupted(work.clone()));
                self.job.store.transition(&self.job.mission.id, &Principal::Brain, event).await?;
            }
            workspace.note.collected = Some(collected);
            workspace.save()?;
        }
        let Report { summary, mut failure, postponed, notes } = match ending {
            Ending::Finished(report) => report,
            Ending::Stopped(error) => return Err(error),
        };
        if task.writes() && work.remainder.is_none() && failure.is_none() {
            return Err(Error::failed("the bee's changes did not arrive whole"));
        }
        if !refusals.is_empty() {
            let mut reason = format!("the change is refused: {}", refusals.join("; "));
            if let Some(first) = &failure {
                reason = format!("{}; {reason}", first.reason);
            }
            let reason = self.job.jail_context.redactor.text(&reason);
            failure = Some(Failure { detail: Untrusted::new(&reason), reason: inert_line(reason, 2000) });
        }
        let work = Work { summary, postponed, notes: [work.notes, notes].concat(), ..work };
        Ok(match failure {
            Some(failure) => Outcome::AttemptFailed(work, failure),
            None => Outcome::Worked(work),
        })
    }

    /// A workspace on which `setup` has run.
    async fn place(&self, number: usize) -> Result<Place> {
        let task = &self.job.mission.tasks[number];
        let mut origin = task.tip().clone();
        let (place, failed) = if task.writes() {
            let (workspace, failed) = workspace_for(self.job, number).await?;
            origin.clone_from(&workspace.note.origin);
            (Place::Writer(Box::new(workspace)), failed)
        } else {
            let (prepared, failed) =
                PreparedWorkspace::prepare(self.job, &origin, WorkspaceFor::Runner).await?;
            (Place::Reader(Box::new(prepared.scratch)), failed)
        };
        // If earlier work broke `setup`, the runner goes on, because only it can mend that.
        let Some(failed) = failed.filter(|_| origin == self.job.mission.plan.base) else { return Ok(place) };
        if let Place::Writer(workspace) = place {
            workspace.release(&workspace::name(&self.job.mission.id, number))?;
        }
        let output = failed.output.unwrap_or_default();
        let last: Vec<&str> = output.raw().lines().rev().take(5).collect();
        let last: String = last.iter().rev().map(|line| format!("\n  {}", inert_line(line, 200))).collect();
        Err(Error::failed(format!(
            "the setup line `{}` fails on the base commit with status {}, before any work{}{last}",
            inert_line(&failed.command, 120),
            failed.exit_code,
            advice_on(&output),
        )))
    }

    fn checkpoints<'a>(&'a self, task: usize, workspace: &'a Workspace) -> Checkpoints<'a> {
        let JailContext { jailer, redactor, .. } = &*self.job.jail_context;
        Checkpoints { store: &self.job.store, mission: &self.job.mission, task, jailer, redactor, workspace }
    }

    fn launch(&self, task: &Task, first_prompt: Option<String>) -> Result<(&'static dyn Runner, Launch)> {
        let worker = &task.plan.worker;
        let program = match self.agents.get(&worker.runner).filter(|_| !task.is_command()) {
            Some(agent) => vec![agent.as_ref().map_err(Error::clone)?.display().to_string()],
            None => worker.command.clone(),
        };
        let runner = self.job.jail_context.config.runners.named(&worker.runner)?;
        let model = worker.model.as_ref().map(|model| model.parse::<ModelId>()).transpose()?;
        let provider =
            model.as_ref().map(|model| self.job.jail_context.providers.get(&model.provider)).transpose()?;
        let provider = provider.map(|it| it.serving(runner.name())).transpose()?;
        let is_subscriber = provider.as_ref().is_some_and(|it| it.sign_in == SignIn::Subscription);
        let model = model.as_ref().zip(provider.map(|provider| provider.dialect()));
        let mut launch = if task.plan.interactive {
            let interface = runner.interface(&program, model, first_prompt.as_deref());
            interface.ok_or_else(|| crate::mission::admit::session::no_interface(runner.name()))?
        } else {
            runner.launch(&program, model)
        };
        let own = self.job.jail_context.config.runners.table(runner.name());
        let helpers = worker.helpers.iter().map(|model| model.parse()).collect::<Result<Vec<ModelId>>>()?;
        launch = own.add_to(runner.with_helpers(launch, &helpers), program.len());
        if is_subscriber {
            launch = launch.for_subscriber();
        }
        let about = [
            ("SKEP_MISSION", self.job.mission.id.clone()),
            ("SKEP_TASK", task.plan.id.clone()),
            ("SKEP_ROLE", worker.role.clone()),
            ("SKEP_ATTEMPT", task.attempts.to_string()),
        ];
        launch.env.extend(about.map(|(name, value)| (name.to_owned(), value)));
        Ok((runner, launch))
    }

    /// A stranger's mission gets none of the operator's files.
    async fn add_home_files(&self, runner: &dyn Runner, launch: Launch) -> Result<Launch> {
        let listed = self.job.jail_context.config.runners.table(runner.name()).home_files;
        if listed.is_empty() || self.job.mission.authority().grant().tier == Tier::Untrusted {
            return Ok(launch);
        }
        let redactor = self.job.jail_context.redactor.clone();
        skep_core::blocking(move || {
            runner::home::add_home_files(launch, runner::home::read(&listed, &redactor)?)
        })
        .await
    }

    async fn prompt(&self, number: usize) -> Result<Vec<Bytes>> {
        let task = &self.job.mission.tasks[number];
        let names = task.plan.instructions.clone();
        let base = self.job.mission.plan.base.clone();
        let files = self.job.in_store(move |store| {
            names.iter().filter_map(|name| store.text(&base, name).transpose()).collect()
        });
        let role = self.job.jail_context.config.roles.prompt(&task.plan.worker.role, task.is_command())?;
        let prompt =
            prompt::write(&self.job.mission, task, files.await?, role, briefing(self.job, number).await?);
        Ok(prompt.as_bytes().chunks(CHUNK_BYTES).map(Bytes::copy_from_slice).collect())
    }

    /// What an agent's session opens with. With no directive and nothing to mend, it waits for the person.
    async fn first_prompt(&self, number: usize) -> Result<Option<String>> {
        let task = &self.job.mission.tasks[number];
        let has_words = !self.job.mission.plan.directive.is_empty()
            || task.plan.prompt.is_some()
            || task.feedback.is_some();
        if !task.plan.interactive || task.is_command() || !has_words {
            return Ok(None);
        }
        let prompt = String::from_utf8_lossy(&self.prompt(number).await?.concat()).replace('\0', "");
        crate::mission::admit::session::require_short(&prompt).map(|()| Some(prompt))
    }

    /// A writer's changes are put in `round`, however the runner ends.
    async fn run(
        &self,
        number: usize,
        place: &Place,
        (runner, mut launch): (&'static dyn Runner, Launch),
        mcp_connector: &McpConnector,
        round: &mut Option<Round>,
    ) -> Result<Ending> {
        let task = &self.job.mission.tasks[number];
        let watchdog = Watchdog::default();
        let phase = format!("attempt {} of {}: {}", task.attempts, task.last_attempt, runner.name());
        let authority = self.job.authority().await?.for_purpose(Purpose::Runner);
        let (occasions, wanted) = mpsc::channel(8);
        let beating = watchdog.clone();
        let recorder = self.job.recorder(self.job.bee(number), move || beating.beat());
        let models_recorder = with_turns(recorder.clone(), occasions.clone());
        let upstream_tools =
            UpstreamTools::open(self.job, number, &authority.grant().tools, mcp_connector).await?;
        let toolbox = Arc::new(Toolbox::new(self.job.clone(), number, watchdog.clone(), upstream_tools));
        let (output, printed) = mpsc::channel(4);
        let (input, window, viewer) = if task.plan.interactive {
            self.job.progress().show_phase(&phase);
            let Client { variables, keys, window, screen, .. } = await_client(self.job).await?;
            launch.env.extend(variables);
            (keys, Some(window), Some(screen))
        } else {
            (stream::iter(self.prompt(number).await?).boxed(), None, None)
        };
        // Nobody else's changes leave the jail at all.
        let checkpoints = match place {
            Place::Writer(workspace) => Some(self.checkpoints(number, workspace)),
            Place::Reader(_) => None,
        };
        let (changes, feed) = checkpoints.as_ref().map(Checkpoints::open).transpose()?.unzip();
        let step = Step {
            purpose: Purpose::Runner,
            gateway: Some(self.job.jail_context.gateway(
                &authority,
                self.budgets.budgets(&self.job.mission, number),
                &models_recorder,
            )?),
            tools: Some(toolbox.clone()),
            authority,
            launch,
            scratch: place.scratch(),
            objects: Some(&self.job.objects),
            read_only: &BTreeSet::new(),
            input,
            output,
            changes,
            recorder,
        };
        let log = self.job.progress().begin_phase(&phase)?;
        let halt = self.job.stop.child_token();
        let mut overdue = None;
        let take_in = async {
            let Some((checkpoints, feed)) = checkpoints.as_ref().zip(feed) else { return Ok(None) };
            let checkpointing = Checkpointing { occasions, redactor: self.job.jail_context.redactor.clone() };
            self.job.store.live.update(&self.job.mission.id, |live| {
                live.doing(self.job.task).checkpointing = Some(checkpointing)
            });
            // Work that can't be made safe must not pile up.
            checkpoints.follow(feed, wanted).await.inspect_err(|_| halt.cancel())
        };
        let jail_services = self.services(number, &phase, &watchdog)?;
        let run = async {
            let mut running =
                std::pin::pin!(self.job.jail_context.run_with(jail_services, window, step, &halt));
            tokio::select! {
                ended = &mut running => return ended,
                reason = watchdog.overdue(&task.plan) => overdue = Some(reason),
            }
            halt.cancel();
            running.await
        };
        let mut hung_up = false;
        let listen = async {
            let Some(viewer) = viewer else {
                return self.listen(runner, &phase, log, &watchdog, printed).await;
            };
            let output;
            (hung_up, output) =
                mirror(self.job, viewer, (runner, &phase), log, &watchdog, printed, &halt).await?;
            Ok((OutputReader::new(runner), output))
        };
        let (ended, heard, last) = tokio::join!(run, listen, take_in);
        *round = last?;
        if let Some(checkpoints) = checkpoints
            .filter(|_| round.is_none() && !ended.as_ref().is_err_and(skep_core::Error::is_workspace_lost))
        {
            let JailContext { config, view, .. } = &*self.job.jail_context;
            let bare = View::of_libraries(&self.job.instance.home, config);
            let collected = checkpoints.collect(if place.scratch().is_in_pod() { view } else { &bare }).await;
            // What kept the runner's own bee from its job says more.
            *round = if ended.is_ok() { collected? } else { collected.unwrap_or_default() };
        }
        let (ended, faults) = ended?;
        let (output_reader, output) = heard?;
        if let Some(fault) = faults.fatal {
            return Err(fault);
        }
        let overdue = if self.job.stop.is_cancelled() { None } else { overdue };
        if let Some(trouble) = ended.trouble
            && overdue.is_none()
        {
            if !ended.passed_limit || round.is_none() {
                return Err(trouble);
            }
            let reason = self.job.jail_context.redactor.text(&trouble.to_string());
            let failure = Failure { detail: Untrusted::new(format!("{}\n{reason}", output.raw())), reason };
            return Ok(Ending::Finished(Report { failure: Some(failure), ..Report::default() }));
        }
        let name = if task.is_command() { "the command" } else { runner.name() };
        if task.plan.interactive && overdue.is_none() {
            let tree = round.as_ref().map(|round| round.tree);
            let (failure, notes) =
                finish_session(self.job, number, name, (ended.code, hung_up), tree, &output).await?;
            // A hang-up reaches the services too.
            let notes = if hung_up { notes } else { [notes, faults.notes].concat() };
            return Ok(Ending::Finished(Report { failure, notes, ..Report::default() }));
        }
        let failure = self.failure_of(runner, number, ended.code, overdue, &output_reader, &output)?;
        Ok(Ending::Finished(Report {
            summary: output_reader.summary(&self.job.jail_context.redactor),
            failure,
            postponed: toolbox.is_postponed(),
            notes: faults.notes,
        }))
    }

    /// The services and the forwarded ports of a runner's jail.
    fn services(&self, number: usize, phase: &str, watchdog: &Watchdog) -> Result<JailServices<'_>> {
        let task = &self.job.mission.tasks[number];
        // As with `setup`, a service that earlier work broke does not hold the runner back.
        let need = if *task.tip() == self.job.mission.plan.base && task.checkpoint.is_none() {
            ServiceNeed::ToStart
        } else {
            ServiceNeed::Unspecified
        };
        let visitors = Some(self.forwards.open(JailOwner::Mission(self.job.mission.id.clone())));
        Ok(JailServices { visitors, ..super::checks::services_for(self.job, phase, need, watchdog.pause())? })
    }

    /// Why a runner that has ended has not done its job, if it hasn't. `overdue` is why it was stopped, if it was.
    fn failure_of(
        &self,
        runner: &dyn Runner,
        number: usize,
        code: i32,
        overdue: Option<String>,
        output_reader: &OutputReader,
        output: &Untrusted,
    ) -> Result<Option<Failure>> {
        let task = &self.job.mission.tasks[number];
        let name = if task.is_command() { "the command" } else { runner.name() };
        if let Some(tool) = missing_tool(&task.plan.worker.command.join(" "), code, output) {
            return Err(jail::missing_tool(tool));
        }
        let last = output
            .raw()
            .lines()
            .next_back()
            .map(|line| format!(": {}", inert_line(line, 200)))
            .unwrap_or_default();
        let reason = match &output_reader.outcome {
            _ if overdue.is_some() => overdue.map(|why| format!("{name} {why}")),
            Some(Err(why)) => Some(format!(
                "{name} reported an error: {}",
                inert_line(self.job.jail_context.redactor.text(why.raw()), 300)
            )),
            _ if code != 0 => Some(format!("{name} exited with status {}{last}{}", code, advice_on(output))),
            None if runner.reports_outcome() => Some(format!("{name} stopped before it had finished{last}")),
            _ => None,
        };
        Ok(reason
            .map(|reason| Failure { detail: Untrusted::new(format!("{}\n{reason}", output.raw())), reason }))
    }

    /// An agent's events go to the transcript as they are, and to the log in readable form.
    async fn listen(
        &self,
        runner: &'static dyn Runner,
        phase: &str,
        mut log: Capture,
        watchdog: &Watchdog,
        mut printed: mpsc::Receiver<Output>,
    ) -> Result<(OutputReader, Untrusted)> {
        let mut output_reader = OutputReader::new(runner);
        let mut transcript =
            runner.program().map(|_| self.job.progress().capture("transcript", phase)).transpose()?;
        while let Some(Output { data, stderr }) = printed.recv().await {
            watchdog.beat();
            match &mut transcript {
                Some(transcript) if !stderr => {
                    transcript.push(&data, false);
                    log.push(output_reader.hear(&data).as_bytes(), false);
                    output_reader
                        .action
                        .take()
                        .inspect(|action| self.job.progress().show_action(action.raw()));
                }
                Some(_) => drop(log.push(&data, true)),
                None => self.job.progress().show_output(&log.push(&data, stderr)),
            }
        }
        log.push(output_reader.hear(b"\n").as_bytes(), false);
        transcript.map(Capture::finish).transpose()?;
        Ok((output_reader, log.finish()?))
    }
}

/// A recorder that also asks for a checkpoint at each request to the model. By then an agent has done what the last
/// answer told it to.
fn with_turns(recorder: Recorder<Fact>, occasions: mpsc::Sender<Occasion>) -> Recorder<Fact> {
    Recorder::new(move |fact| {
        if matches!(fact, Fact::Model(ModelFact::Requested { .. })) {
            let _ = occasions.try_send(Occasion::Turn);
        }
        recorder.record(fact)
    })
}
