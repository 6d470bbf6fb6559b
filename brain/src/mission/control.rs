//! What a person can do to a mission that has started.

use std::sync::Arc;

use skep_core::redact::Redactor;
use skep_core::{Error, Result, surely};
use skep_proto::v1;

use super::event::{Event, Outcome};
use super::machine::Stamp;
use super::outfit::Surroundings;
use super::shown::{Seen, question_gone};
use super::state::{Mission, Status};
use super::{commit, live, present, stamp};
use crate::config::Config;
use crate::{Brain, daily};

const NOT_HELD: &str = "only a mission that awaits review can be approved or rejected";
const MAX_WORDS_BYTES: usize = 32 * 1024;

/// Which question an answer is for.
pub struct Addressee {
    pub task: Option<String>,
    /// Its id. Without one, it is the task's oldest.
    pub question: Option<String>,
}

impl Mission {
    /// The task and the id of the open question that an answer is for.
    fn question_for(&self, to: &Addressee) -> Result<(usize, String)> {
        let named = to.task.as_deref().map(|name| self.task_named(name)).transpose()?;
        let wanted = to.question.as_deref().map(str::trim);
        let open_in = |number: usize| {
            let task = &self.tasks[number];
            let mut ids = task.open_questions().map(|question| task.question_id(question));
            Some((number, ids.find(|id| wanted.is_none_or(|wanted| wanted == id))?))
        };
        let tasks = (0..self.tasks.len()).filter(|task| named.is_none_or(|named| named == *task));
        match &tasks.filter_map(open_in).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            [] if wanted.is_some() => Err(question_gone(&self.id)),
            [] if named.is_some() => Err(Error::failed("that task has no open question")),
            [] => Err(Error::failed(format!("mission {} has no open question", self.id))),
            several => {
                let ids: Vec<&str> = several.iter().map(|(task, _)| &self.tasks[*task].plan.id[..]).collect();
                Err(Error::usage(format!("several tasks have a question: {}", ids.join(", ")))
                    .hint("name one with --task"))
            }
        }
    }
}

impl Brain {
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

    /// Gives the mission this caller's secrets. One that needs none is left as it is.
    pub async fn resume(self: Arc<Self>, id: String, around: Surroundings) -> Result<v1::Mission> {
        surely(async move {
            let mission = self.mission(&id).await?;
            let live = self.live.get(&id);
            let has_secrets = !mission.plan.authority.grant().models.is_empty()
                || mission.plan.pull.is_some()
                || !mission.plan.authority.grant().tools.is_empty()
                || !mission.plan.authority.grant().variables.is_empty();
            let is_only_followed = mission.following && mission.status.is_done();
            let may_lack = is_only_followed || (live.recovered && has_secrets);
            if may_lack {
                drop(self.live.seize(&id, self.activity.begin()).await);
            }
            let mission = self.mission(&id).await?;
            let is_stuck = matches!(mission.status, Status::Paused | Status::Failed | Status::Cancelled);
            if !is_stuck && (!mission.has_work() || (!may_lack && live.stalled.is_none())) {
                return self.show(&id).await;
            }
            let hint = format!("only a paused mission can be resumed; `skep retry {id}` is for a failed one");
            self.go_on(id, vec![Event::Resumed], Seen::default(), around)
                .await
                .map_err(|error| error.hint(hint))
        })
        .await
    }

    pub async fn approve(
        self: Arc<Self>,
        id: String,
        seen: Seen,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        let approval = |mission: &Mission| match mission.plan_held {
            true => Event::PlanApproved,
            false => Event::Approved { commit: mission.head.clone() },
        };
        self.decide(id, seen, approval, around).await
    }

    pub async fn reject(
        self: Arc<Self>,
        id: String,
        seen: Seen,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        self.decide(id, seen, |_| Event::Rejected, around).await
    }

    async fn decide(
        self: Arc<Self>,
        id: String,
        seen: Seen,
        decision: fn(&Mission) -> Event,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        self.require_no_call(&id)?;
        let mission = self.mission(&id).await?;
        let event = decision(&mission);
        mission.clone().apply(&event, Stamp::default()).map_err(|error| error.hint(NOT_HELD))?;
        let seen = self.under_review(&around.principal, &mission, seen).await?;
        // The same command, given once too often, must not decide whatever waits next.
        self.note_work(&around.principal, &id, seen.clone()).await;
        self.go_on(id, vec![event], seen, around).await.map_err(|error| error.hint(NOT_HELD))
    }

    /// Stores the events together, if what awaits review is still what was `seen`, and sets the mission to work.
    pub(super) async fn go_on(
        self: Arc<Self>,
        id: String,
        events: Vec<Event>,
        seen: Seen,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        surely(async move {
            // An event that would be refused must not disturb whoever holds the mission.
            let mission = self.mission(&id).await?;
            events.iter().try_fold(mission, |mission, event| mission.apply(event, Stamp::default()))?;
            let claim = self.live.await_claim(&id, self.activity.begin()).await;
            let claim = claim.ok_or_else(|| Error::failed(format!("mission {id} is running")))?;
            let memory = self.memory.clone();
            let principal = around.principal.clone();
            // Whoever gives a mission a new start pays for it too.
            let is_retry = events.iter().any(|event| matches!(event, Event::Retried { .. }));
            let accounts = if is_retry { around.accounts.clone() } else { Vec::new() };
            let asked = around.clone();
            let mission = self.ledger.transact(move |entry| {
                asked.serve_trigger(entry, &id)?;
                let mission = memory.load(entry, &id)?;
                mission.require_seen(&seen)?;
                daily::begin(entry, &accounts)?;
                events.iter().try_fold(mission, |before, event| {
                    let mut after = before.clone().apply(event, stamp(entry)?)?;
                    after.draw_on(&accounts);
                    commit(entry, &memory, principal.clone(), event, &before, after)
                })
            });
            let mission = mission.await?;
            if mission.has_work() {
                self.launch(claim, mission.clone(), around);
            }
            Ok(present::present(mission, live::Live::default()))
        })
        .await
    }

    /// Returns once no process of the mission is left.
    pub async fn pause(self: Arc<Self>, principal: String, id: String) -> Result<v1::Mission> {
        surely(async move {
            let is_over = |status: Status| Error::failed(format!("mission {id} is {}", status.name()));
            match self.mission(&id).await?.status {
                Status::Paused => return self.show(&id).await,
                status if !status.is_active() => {
                    return Err(is_over(status).hint("only a running mission can be paused"));
                }
                _ => {}
            }
            let _claim = self.live.seize(&id, self.activity.begin()).await;
            let reason = format!("paused by the operator; `skep resume {id}` goes on");
            self.transition(&id, &principal, Event::Paused { reason }).await?;
            self.show(&id).await
        })
        .await
    }

    pub async fn cancel_task(
        self: Arc<Self>,
        id: String,
        task: &str,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        let mission = self.mission(&id).await?;
        let task = mission.task_named(task)?;
        if mission.tasks[task].status.is_over() {
            let id = &mission.tasks[task].plan.id;
            let status = mission.tasks[task].status.name();
            return Err(Error::failed(format!("task {id} has already ended as {status}")));
        }
        self.intervene(id, Event::Task(task, Outcome::Cancelled), around).await
    }

    pub async fn answer(
        self: Arc<Self>,
        id: String,
        to: Addressee,
        answer: &str,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        let (task, question) = self.mission(&id).await?.question_for(&to)?;
        if to.question.is_none() {
            self.require_question_shown(&around.principal, &id, &question).await?;
        }
        let answer = self.words("an answer", answer, &around)?;
        self.intervene(id, Event::Answered { task, question: Some(question), answer }, around).await
    }

    pub async fn close_finding(
        self: Arc<Self>,
        id: String,
        number: u32,
        reason: Option<String>,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        let reason = reason.map(|text| self.words("a reason", &text, &around)).transpose()?;
        self.intervene(id, Event::Closed { finding: (number as usize).wrapping_sub(1), reason }, around).await
    }

    /// A person's words, without the keys that this brain knows.
    fn words(&self, what: &str, text: &str, around: &Surroundings) -> Result<String> {
        if text.trim().is_empty() || text.len() > MAX_WORDS_BYTES {
            return Err(Error::usage(format!("{what} has 1 to {MAX_WORDS_BYTES} bytes")));
        }
        Ok(Redactor::new(Config::load(&self.home)?.secrets(&[&around.caller, &self.own]))?.text(text.trim()))
    }

    /// For an event that a running mission takes in its stride, and that may wake one that has stopped.
    async fn intervene(
        self: Arc<Self>,
        id: String,
        event: Event,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        surely(async move {
            let memory = self.memory.clone();
            let of = id.clone();
            let asked = around.clone();
            let unless_it_wakes = self.ledger.transact(move |entry| {
                let before = memory.load(entry, &of)?;
                let after = before.clone().apply(&event, stamp(entry)?)?;
                if after.status.is_active() && !before.status.is_active() {
                    return Ok(Some(event));
                }
                asked.serve_trigger(entry, &of)?;
                commit(entry, &memory, asked.principal, &event, &before, after).map(|_| None)
            });
            match unless_it_wakes.await? {
                Some(event) => self.go_on(id, vec![event], Seen::default(), around).await,
                None => {
                    self.live.nudge(&id);
                    self.show(&id).await
                }
            }
        })
        .await
    }
}
