//! One attempt at a task: run its runner in a jail, and build a commit from what it changed.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use skep_proto::v1::Output;
use skep_proto::{CHUNK_BYTES, MAX_LISTED_CHANGES};
use tokio::sync::mpsc;

use super::bench::Bench;
use super::capture::Capture;
use super::driver::{BRAIN, Drive};
use super::event::{Event, Failure, Work};
use super::hearing::Hearing;
use super::missing::{advice_on, missing_tool};
use super::outfit::{Step, shell_words};
use super::state::{FileChange, Task};
use super::{patch, prompt};
use crate::model::ModelId;
use crate::repo::intake::{Edited, Intake};
use crate::repo::{Globs, Guard};
use crate::runner::{self, Launch, Runner};
use crate::terminal::inert_line;
use crate::tools::{Tool, Toolbox};
use crate::untrusted::Untrusted;
use crate::{Error, Result, jail};

struct Ran {
    intake: Intake,
    summary: Option<Untrusted>,
    failure: Option<Failure>,
}

struct Progress;

#[async_trait::async_trait]
impl Toolbox for Progress {
    fn tools(&self) -> Vec<Tool> {
        let properties = json!({ "message": { "type": "string" } });
        vec![Tool {
            name: "report_progress",
            description: "Say in one line how the work is going.".to_owned(),
            schema: json!({ "type": "object", "properties": properties, "required": ["message"] }),
        }]
    }

    async fn call(&self, _: &str, _: Value) -> Result<String, String> {
        Ok("Noted.".to_owned())
    }
}

impl Drive {
    pub(super) async fn attempt(&self, task: &Task) -> Result<Event> {
        let from = task.built.as_ref().unwrap_or(&self.mission.head);
        let (runner, launch) = self.launch(task)?;
        let bench = self.bench(from, None).await?;
        // If earlier work broke `setup`, the runner goes on, because only it can mend that.
        if let Some(failed) = bench.set_up().await?.filter(|_| *from == self.mission.plan.base) {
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
        let Ran { intake, summary, failure } = self.run(task, &bench, from, runner, launch).await?;
        drop(bench);
        let refused = |what: String| {
            let reason = self.outfit.redactor.text(&format!("the change is refused: {what}"));
            Failure { detail: Untrusted::new(&reason), reason: inert_line(reason, 2000) }
        };
        let (work, failure) = match intake {
            Intake::Cut => return Err(Error::failed("the bee's changes did not arrive whole")),
            Intake::Refused(what) => {
                let (commit, changes) = (task.built.clone(), self.mission.changes.clone());
                (
                    Work { commit, changes, ..Work::default() },
                    Some(refused(format!("{what}; none of it was kept"))),
                )
            }
            Intake::Whole(edited) => {
                let (work, refusals) = self.build(task, edited).await?;
                (work, (!refusals.is_empty()).then(|| refused(refusals.join("; "))).or(failure))
            }
        };
        let work = Work { summary, ..work };
        Ok(match failure {
            Some(failure) => Event::Faltered(work, failure),
            None => Event::Worked(work),
        })
    }

    fn launch(&self, task: &Task) -> Result<(&'static dyn Runner, Launch)> {
        let (runner, program) = match (&task.plan.command[..], &self.agent) {
            ([], Ok(agent)) => (runner::named(&self.mission.plan.runner)?, vec![agent.display().to_string()]),
            ([], Err(missing)) => return Err(missing.clone()),
            (command, _) => (runner::named("command")?, command.to_vec()),
        };
        let model = self.mission.model().map(|model| model.parse::<ModelId>()).transpose()?;
        let provider = model.as_ref().map(|model| self.outfit.providers.get(&model.provider)).transpose()?;
        let mut launch = runner.launch(&program, model.as_ref().zip(provider.map(|provider| provider.api)));
        let about = [
            ("SKEP_MISSION", self.mission.id.clone()),
            ("SKEP_TASK", task.plan.id.clone()),
            ("SKEP_ATTEMPT", task.attempts.to_string()),
        ];
        launch.env.extend(about.map(|(name, value)| (name.to_owned(), value)));
        Ok((runner, launch))
    }

    async fn run(
        &self,
        task: &Task,
        bench: &Bench<'_>,
        from: &str,
        runner: &'static dyn Runner,
        launch: Launch,
    ) -> Result<Ran> {
        let (names, base) = (task.plan.instructions.clone(), self.mission.plan.base.clone());
        let files = self.in_store(move |store| {
            names.iter().filter_map(|name| store.text(&base, name).transpose()).collect()
        });
        let prompt = prompt::write(&self.mission, task, files.await?);
        let prompt: Vec<Bytes> = prompt.as_bytes().chunks(CHUNK_BYTES).map(Bytes::copy_from_slice).collect();

        let named =
            if self.mission.tasks.len() > 1 { format!("task {}, ", task.plan.id) } else { String::new() };
        let phase = format!("{named}attempt {} of {}: {}", task.attempts, task.last_attempt, runner.name());
        let (authority, witness) = (
            self.authority().await?.for_runner(),
            self.witness(&format!("{}/{}", task.plan.id, task.attempts)),
        );
        let ((output, printed), (changes, mut parts)) = (mpsc::channel(4), mpsc::channel(8));
        let step = Step {
            purpose: "runner",
            gateway: Some(self.outfit.gateway(&authority, &witness)?),
            tools: Some(std::sync::Arc::new(Progress)),
            authority,
            launch,
            scratch: &bench.scratch,
            objects: Some(&self.objects),
            read_only: &bench.read_only,
            input: stream::iter(prompt).boxed(),
            output,
            changes: Some(changes),
            witness,
        };
        let (from, limits) = (from.to_owned(), self.outfit.jailer.limits);
        let take_in = self.in_store(move |store| {
            store.take_in(&from, limits, std::iter::from_fn(|| parts.blocking_recv()))
        });
        let log = self.begin_phase(&phase)?;
        let (ended, heard, intake) = tokio::join!(
            self.outfit.run(step, &self.stop),
            self.listen(runner, &phase, log, printed),
            take_in
        );
        let (ended, intake, (hearing, output)) = (ended?, intake?, heard?);

        // A bee whose changes are refused reports that as trouble. The refusal says more.
        if let Some(trouble) =
            ended.trouble.filter(|_| self.stop.is_cancelled() || !matches!(intake, Intake::Refused(_)))
        {
            if let Intake::Whole(edited) = intake {
                let (work, _) = self.build(task, edited).await?;
                self.brain.transition(&self.mission.id, BRAIN, Event::Interrupted(work)).await?;
            }
            return Err(trouble);
        }
        if let Some(tool) = missing_tool(&task.plan.command.join(" "), ended.code, &output) {
            return Err(jail::missing_tool(tool));
        }
        let name = if task.plan.command.is_empty() { runner.name() } else { "the command" };
        let last = output
            .raw()
            .lines()
            .next_back()
            .map(|line| format!(": {}", inert_line(line, 200)))
            .unwrap_or_default();
        let reason = match &hearing.outcome {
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
        Ok(Ran { intake, summary: hearing.summary(&self.outfit.redactor), failure })
    }

    /// An agent's events go to the transcript as they are, and to the log in readable form.
    async fn listen(
        &self,
        runner: &'static dyn Runner,
        phase: &str,
        mut log: Capture,
        mut printed: mpsc::Receiver<Output>,
    ) -> Result<(Hearing, Untrusted)> {
        let mut hearing = Hearing::new(runner);
        let mut transcript = runner.program().map(|_| self.capture("transcript", phase)).transpose()?;
        while let Some(Output { data, stderr }) = printed.recv().await {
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

    /// Builds the commit even if it is refused, so that `skep diff` can show it.
    async fn build(&self, task: &Task, edited: Edited) -> Result<(Work, Vec<String>)> {
        let (plan, head, message) =
            (self.mission.plan.clone(), self.mission.head.clone(), self.message(task));
        let (redactor, signer) = (self.outfit.redactor.clone(), std::sync::Arc::clone(&self.brain.identity));
        let (floor, folder) = (self.mission.floor().clone(), self.folder.clone());
        let guard =
            Guard { protection: self.protection()?, fixtures: Globs::new(&plan.allow_secret)?, redactor };
        self.in_store(move |store| {
            let note =
                |name| guard.redactor.text(&format!("changes inside the submodule {name} are not included"));
            let mut work = Work { notes: edited.submodules.iter().map(note).collect(), ..Work::default() };
            if edited.tree == store.tree_of(&head)? {
                return Ok((work, Vec::new()));
            }
            // Tasks that undo each other leave nothing to publish.
            let is_undone = edited.tree == store.tree_of(&floor)?;
            let commit = if is_undone {
                floor
            } else {
                store.commit(&head, edited.tree, &plan.author, &message, &signer)?
            };
            let listed = store.changes(&plan.base, &commit, MAX_LISTED_CHANGES)?;
            let listing = |(path, added, removed): (String, u64, u64)| FileChange {
                path: inert_line(crate::scan::mask(&guard.redactor, &path), 150),
                added,
                removed,
            };
            let refusals = guard.refusals(store, &head, edited.tree)?;
            if !refusals.is_empty() {
                patch::keep_redacted(&folder, store, &plan.base, &commit, &guard.redactor)?;
            }
            (work.changes, work.commit) = (listed.into_iter().map(listing).collect(), Some(commit));
            Ok((work, refusals))
        })
        .await
    }

    /// The operator's words and the brain's. None is the agent's.
    fn message(&self, task: &Task) -> String {
        let given = [task.plan.prompt.as_ref(), Some(&self.mission.plan.directive)];
        let line =
            given.into_iter().flatten().flat_map(|text| text.lines()).find(|line| !line.trim().is_empty());
        let subject = line.map_or_else(|| format!("Run {}", shell_words(&task.plan.command)), str::to_owned);
        let subject = if task.review.is_some() { format!("Rework: {subject}") } else { subject };
        let runner = if task.plan.command.is_empty() { &self.mission.plan.runner } else { "command" };
        let model = self.mission.model().map(|model| format!("Skep-Model: {model}\n")).unwrap_or_default();
        let subject = inert_line(self.outfit.redactor.text(&subject), 72);
        format!(
            "{subject}\n\nSkep-Mission: {}\nSkep-Task: {}\nSkep-Runner: {runner}\n{model}",
            self.mission.id, task.plan.id
        )
    }
}
