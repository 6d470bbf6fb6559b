//! A mission's steps as the API shows them, and the search for steps across missions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use skep_core::chain::{Event, EventKind};
use skep_core::error::Context;
use skep_core::mission::state::Mission;
use skep_core::principal::Principal;
use skep_core::step::{Call, End, Ending, Shape, StepOutcome};
use skep_core::{Error, Result, blocking};
use skep_proto::v1::{Step, TraceRequest};
use tokio::sync::mpsc;

use super::Views;
use crate::ledger::{Snapshot, StepEvent};
use crate::mission::store::rows;

const MAX_SEARCH_BYTES: usize = 1000;
const DEFAULT_FOUND: u32 = 100;
const MAX_FOUND: u32 = 10_000;
/// No view of the ledger stays open while a slow client reads, and no more steps are in memory.
const PAGE: usize = 256;
/// Of an input and a result, so much fits a message.
const MAX_SENT_BYTES: usize = 1 << 20;
/// A mission can stop with no event, as when the disk is full.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// Says whether the caller may read the words of a mission's steps.
pub type MayRead = Arc<dyn Fn(&Mission) -> bool + Send + Sync>;

fn shape_of(event: &Event) -> Shape {
    serde_json::from_value(event.data.clone()).unwrap_or_default()
}

fn words_of<T: serde::de::DeserializeOwned>(half: Option<&StepEvent>) -> Option<T> {
    serde_json::from_str(half?.1.as_deref()?).ok()
}

fn is_call((event, _): &StepEvent) -> bool {
    event.known_kind() == Some(EventKind::StepCalled)
}

/// Without `has_words`, it has only the shape.
fn present(mission: &Mission, called: &StepEvent, ended: Option<&StepEvent>, has_words: bool) -> Step {
    let Shape { step, kind, parent, model, input_tokens, output_tokens, end } =
        shape_of(&ended.unwrap_or(called).0);
    let job = if let Principal::Bee { job, .. } = Principal::parse(&called.0.principal) {
        job
    } else {
        String::new()
    };
    let (label, attempt) = job.rsplit_once('/').unwrap_or_default();
    let attempt = attempt.parse().unwrap_or_default();
    let task = mission.tasks.iter().find(|task| task.plan.label == label);
    let is_running =
        mission.status.is_active() && task.is_some_and(|it| it.is_running() && it.attempts == attempt);
    let call: Option<Call> = words_of(Some(called)).filter(|_| has_words);
    let ending: Ending = words_of(ended).filter(|_| has_words).unwrap_or_default();
    let kind: &str = kind.into();
    let within_message = |text: String| skep_core::step::both_ends(&text, MAX_SENT_BYTES);
    Step {
        mission: mission.id.clone(),
        step,
        task: task.map_or(label, |task| &task.plan.id).to_owned(),
        attempt,
        time: called.0.time.clone(),
        parent,
        kind: kind.to_owned(),
        is_shape: call.is_none(),
        tool: call.as_ref().map_or(kind, |call| &call.tool).to_owned(),
        subject: call.as_ref().map(Call::subject).map(within_message).unwrap_or_default(),
        input: call.as_ref().map(|call| within_message(call.input.to_string())),
        said: call.map(|call| call.said).filter(|said| !said.is_empty()),
        model,
        input_tokens,
        output_tokens,
        outcome: match &end {
            None if is_running => "running",
            end => end.as_ref().map_or(StepOutcome::Unanswered, |end| end.outcome).into(),
        }
        .to_owned(),
        result: ending.result,
        duration_ms: end.as_ref().map(|end| end.ms),
        hosts: ending.hosts,
        host_count: end.as_ref().map_or(0, |end| end.hosts),
        changed: ending.changed,
        changed_count: end.as_ref().map_or(0, |end| end.files),
    }
}

/// `text` is in lower case.
fn holds(step: &Step, text: &str) -> bool {
    step.changed.iter().chain([&step.subject]).any(|words| words.to_lowercase().contains(text))
}

fn search_text(text: &str) -> Result<String> {
    if text.is_empty() || text.len() > MAX_SEARCH_BYTES || text.contains('\0') {
        return Err(Error::usage(format!(
            "the text to search for has 1 to {MAX_SEARCH_BYTES} bytes, and no NUL"
        )));
    }
    Ok(text.to_lowercase())
}

/// Reads one mission's steps, a page at a time.
struct Reader {
    id: String,
    request: TraceRequest,
    may_read: MayRead,
    /// The last event that has been read.
    seen: u64,
    /// The steps that were sent while they ran, by number.
    running: BTreeMap<u64, StepEvent>,
}

impl Reader {
    /// Also gives whether the mission goes on by itself.
    fn page(&mut self, ledger: &Snapshot) -> Result<(Vec<Step>, bool)> {
        let mission = rows::read(ledger, &self.id)?;
        let has_words = (self.may_read)(&mission);
        let mut events = Vec::new();
        let first = self.request.after.unwrap_or(0);
        ledger.steps(&self.id, self.seen, |half| {
            self.seen = half.0.seq;
            let step = half.0.data["step"].as_u64().unwrap_or_default();
            if step > first && (is_call(&half) || self.running.contains_key(&step)) {
                events.push((step, half));
            }
            events.len() < PAGE
        })?;
        let mut steps = Vec::new();
        for (step, half) in events {
            if is_call(&half) {
                let ended = ledger.other_half(&half.0)?;
                steps.push(present(&mission, &half, ended.as_ref(), has_words));
                if ended.is_none() && self.request.follow {
                    self.running.insert(step, half);
                }
            } else if let Some(called) = self.running.remove(&step) {
                steps.push(present(&mission, &called, Some(&half), has_words));
            }
        }
        Ok((steps, mission.status.is_active()))
    }
}

impl Views {
    /// Sends a mission's steps in order. While it follows, a step that was sent as running is sent again when it ends.
    pub async fn trace(
        self,
        id: String,
        request: TraceRequest,
        may_read: MayRead,
        sender: mpsc::Sender<Step>,
    ) -> Result<()> {
        let text = request.grep.as_deref().map(search_text).transpose()?;
        let task = match &request.task {
            Some(name) => {
                let mission = self.store.mission(&id).await?;
                Some(mission.tasks[mission.task_named(name)?].plan.id.clone())
            }
            None => None,
        };
        let is_wanted = |step: &Step| {
            task.as_ref().is_none_or(|task| *task == step.task)
                && text.as_ref().is_none_or(|text| holds(step, text))
        };
        let mut left = request.limit.unwrap_or(u32::MAX);
        let follows = request.follow;
        let mut growth = self.instance.ledger.growth();
        let mut reader = Reader { id, request, may_read, seen: 0, running: BTreeMap::new() };
        loop {
            growth.mark_unchanged();
            let home = self.instance.home.clone();
            let read = blocking(move || Ok((reader.page(&Snapshot::take(&home)?)?, reader)));
            let (steps, is_active);
            ((steps, is_active), reader) = read.await?;
            if steps.is_empty() && !(follows && is_active) {
                return Ok(());
            }
            if steps.is_empty() {
                tokio::select! {
                    _ = tokio::time::timeout(LOOK_AGAIN, growth.changed()) => {}
                    () = sender.closed() => return Ok(()),
                }
            }
            for step in steps.into_iter().filter(&is_wanted) {
                let Some(fewer) = left.checked_sub(1) else { return Ok(()) };
                left = fewer;
                sender.send(step).await.context("reach the client")?;
            }
        }
    }

    /// Sends the newest steps of any mission that have the text in a command or a path. Those that the caller may
    /// not read are not searched, since a match would tell what they hold.
    pub async fn search_steps(
        self,
        request: TraceRequest,
        may_read: MayRead,
        sender: mpsc::Sender<Step>,
    ) -> Result<()> {
        let text = search_text(request.grep())?;
        let limit = request.limit.unwrap_or(DEFAULT_FOUND);
        if !(1..=MAX_FOUND).contains(&limit) {
            return Err(Error::usage(format!("the limit must be from 1 to {MAX_FOUND}")));
        }
        let home = self.instance.home.clone();
        let search = blocking(move || {
            let ledger = Snapshot::take(&home)?;
            let mut missions: HashMap<String, Option<Mission>> = HashMap::new();
            let mut found = BTreeMap::new();
            ledger.search_steps(&text, |half| {
                let id = half.0.mission.clone().unwrap_or_default();
                let readable = |id: &String| rows::read(&ledger, id).ok().filter(|mission| may_read(mission));
                let Some(mission) = missions.entry(id).or_insert_with_key(readable) else { return Ok(true) };
                let own = match is_call(&half) {
                    true => words_of::<Call>(Some(&half)).map(|call| call.subject()),
                    false => words_of::<Ending>(Some(&half)).map(|ending| ending.changed.join("\n")),
                };
                if own.is_some_and(|words| words.to_lowercase().contains(&text)) {
                    let other = ledger.other_half(&half.0)?;
                    let (called, ended) = if is_call(&half) {
                        (Some(&half), other.as_ref())
                    } else {
                        (other.as_ref(), Some(&half))
                    };
                    found.extend(called.map(|called| (called.0.seq, present(mission, called, ended, true))));
                }
                Ok(found.len() < limit as usize)
            })?;
            Ok(found)
        });
        for step in search.await?.into_values().rev() {
            sender.send(step).await.context("reach the client")?;
        }
        Ok(())
    }

    /// How a step ended, and the files that it changed.
    pub async fn end_of_step(&self, id: &str, number: u64) -> Result<(End, Vec<String>)> {
        let home = self.instance.home.clone();
        let id = id.to_owned();
        blocking(move || {
            let mut halves = Vec::new();
            Snapshot::take(&home)?.steps(&id, 0, |half| {
                halves.extend((half.0.data["step"] == number).then_some(half));
                halves.len() < 2
            })?;
            let absent = match halves.len() {
                0 => Error::usage(format!("mission {id} has no step {number}")),
                _ => Error::failed(format!(
                    "step {number} of mission {id} has not ended, so its files are not known"
                )),
            };
            let end = halves.get(1).and_then(|(event, _)| shape_of(event).end);
            let end = end.ok_or_else(|| absent.hint(format!("`skep trace {id}` lists its steps")))?;
            Ok((end, words_of::<Ending>(halves.get(1)).unwrap_or_default().changed))
        })
        .await
    }
}
