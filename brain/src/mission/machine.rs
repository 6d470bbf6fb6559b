//! The mission's logic, as pure functions.
//!
//! [`Mission::apply`] takes a state and an event to the next state. [`Mission::effect`] says what
//! that state calls for. Effects are derived and never queued, so a brain that restarts finds the
//! same one waiting, and each may safely be done twice.

use jiff::Timestamp;

use super::event::{Event, Failure, Work};
use super::missing::advice_on;
use super::state::{CheckResult, Mission, Status};
use crate::terminal::inert_line;
use crate::untrusted::Untrusted;
use crate::{Error, Result};

pub const MAX_RESTARTS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Start,
    Attempt {
        task: usize,
    },
    Check {
        commit: String,
    },
    CheckBase,
    Seal {
        commit: String,
    },
    Publish {
        commit: String,
    },
    /// Opens the pull request, or tells it of a rework.
    Announce,
    Follow,
}

impl Mission {
    pub fn running_task(&self) -> Option<usize> {
        self.tasks.iter().position(|task| task.status == Status::Running)
    }

    pub fn effect(&self) -> Option<Effect> {
        match (self.status, self.running_task()) {
            (Status::Queued, _) => Some(Effect::Start),
            (Status::Running, _) if self.asking_base => Some(Effect::CheckBase),
            (Status::Running, Some(task)) if self.tasks[task].checking => {
                Some(Effect::Check { commit: self.tasks[task].built.as_ref().unwrap_or(&self.head).clone() })
            }
            (Status::Running, Some(task)) => Some(Effect::Attempt { task }),
            (Status::Running, None) => Some(self.delivery_effect()),
            (Status::Succeeded, _) if self.following => Some(Effect::Follow),
            _ => None,
        }
    }

    /// An error means that the event can't happen in this state.
    pub fn apply(mut self, event: &Event, now: Timestamp) -> Result<Self> {
        let restarts = std::mem::take(&mut self.restarts);
        let is_delivery = self.deliver(event);
        match (event, self.effect().filter(|_| self.status.is_active()), self.running_task()) {
            _ if is_delivery => {}
            (Event::Fact(fact), ..) => {
                self.restarts = restarts;
                self.tally.count(fact);
            }
            (Event::Advised { note, .. }, ..) => {
                self.restarts = restarts;
                self.notes.insert(note.clone());
            }
            (Event::Started, Some(Effect::Start), _) => {
                self.status = Status::Running;
                self.advance();
            }
            (Event::Restarted, Some(_), _) => {
                self.restarts = restarts + 1;
                self.tally.charge_pending();
                if self.restarts > MAX_RESTARTS {
                    self.end(
                        Status::Failed,
                        format!("the brain stopped {} times at the same step", self.restarts),
                    );
                }
            }
            (Event::Worked(work), Some(Effect::Attempt { task }), _) => {
                self.keep(task, work);
                let is_last = self.tasks.iter().all(|other| other.status != Status::Queued);
                let has_work = work.commit.is_some() || self.head != *self.floor();
                if is_last && has_work && !self.plan.checks.is_empty() {
                    self.tasks[task].checking = true;
                } else {
                    self.finish(task);
                }
            }
            (Event::Faltered(work, failure), Some(Effect::Attempt { task }), _) => {
                self.keep(task, work);
                if !self.try_again(task, failure) {
                    self.end(Status::Failed, failure.reason.clone());
                }
            }
            (Event::Interrupted(work), Some(Effect::Attempt { task }), _) => {
                let before = self.tasks[task].built.clone();
                self.keep(task, work);
                // An agent can take up half-done work. A command starts over.
                let task = &mut self.tasks[task];
                if !task.plan.command.is_empty() {
                    task.built = before;
                } else if task.built.is_some() {
                    task.feedback
                        .get_or_insert_with(|| Untrusted::new("It was stopped before it had finished."));
                }
            }
            (Event::Checked { commit, results }, Some(Effect::Check { commit: due }), Some(task))
                if *commit == due =>
            {
                self.checks.clone_from(results);
                self.tasks[task].checking = false;
                let failure = failure_of(results, &self.plan.checks);
                self.tasks[task].checks_run += 1;
                self.tasks[task].checks_failed += u32::from(failure.is_some());
                match failure {
                    None => {
                        self.passed = Some(due);
                        self.finish(task);
                    }
                    Some(failure) if self.try_again(task, &failure) => {}
                    Some(failure) => (self.asking_base, self.reason) = (true, Some(failure.reason)),
                }
            }
            (Event::BaseChecked { fails }, Some(Effect::CheckBase), _) => {
                self.base_fails_checks = Some(*fails);
                self.end_after_base();
            }
            // Whatever keeps the base from being checked, the mission's outcome was settled before.
            (Event::Failed { .. } | Event::Paused { .. } | Event::Cancelled, Some(Effect::CheckBase), _) => {
                self.end_after_base()
            }
            (Event::Failed { reason }, Some(_), _) => self.end(Status::Failed, reason.clone()),
            (Event::Paused { reason }, Some(_), _) => {
                (self.status, self.reason) = (Status::Paused, Some(reason.clone()))
            }
            (Event::Resumed, ..) if self.status == Status::Paused || self.status.is_active() => {
                self.status = Status::Queued;
                self.reason.take_if(|_| !self.asking_base);
            }
            (Event::Cancelled, ..) if !self.status.is_over() => {
                self.end(Status::Cancelled, "cancelled by the operator".to_owned());
            }
            (Event::Retried { timeout_ms }, ..)
                if matches!(self.status, Status::Failed | Status::Cancelled) =>
            {
                self.plan.timeout_ms = timeout_ms.unwrap_or(self.plan.timeout_ms);
                self.reopen();
            }
            _ => return Err(Error::failed(format!("mission {} is {}", self.id, self.status.name()))),
        }
        self.ended = self.status.is_over().then(|| self.ended.unwrap_or(now));
        Ok(self)
    }

    fn keep(&mut self, task: usize, work: &Work) {
        self.tasks[task].built.clone_from(&work.commit);
        if work.commit.is_some() {
            self.latest.clone_from(&work.commit);
            self.changes.clone_from(&work.changes);
        }
        self.checks.clear();
        self.summary.clone_from(&work.summary);
        self.notes.extend(work.notes.iter().cloned());
    }

    fn finish(&mut self, task: usize) {
        let task = &mut self.tasks[task];
        task.status = if task.built.is_some() { Status::Succeeded } else { Status::NoChanges };
        self.head = task.built.as_ref().unwrap_or(&self.head).clone();
        self.advance();
    }

    /// Starts the first task whose needs are met, or concludes if none is left.
    fn advance(&mut self) {
        if self.running_task().is_some() || self.asking_base {
            return;
        }
        let is_done =
            |id: &String| self.tasks.iter().any(|task| task.plan.id == *id && task.status.is_done());
        match self
            .tasks
            .iter()
            .position(|task| task.status == Status::Queued && task.plan.needs.iter().all(is_done))
        {
            Some(next) => {
                let task = &mut self.tasks[next];
                task.status = Status::Running;
                task.attempts += u32::from(!task.checking);
            }
            None => self.conclude(),
        }
    }

    /// Returns whether an attempt was left.
    fn try_again(&mut self, task: usize, failure: &Failure) -> bool {
        let task = &mut self.tasks[task];
        task.failures.push(failure.reason.clone());
        task.feedback = Some(failure.detail.clone());
        let again = task.attempts < task.last_attempt;
        task.attempts += u32::from(again);
        again
    }

    pub(super) fn end(&mut self, status: Status, reason: String) {
        (self.status, self.reason, self.asking_base, self.following) = (status, Some(reason), false, false);
        for task in &mut self.tasks {
            task.status = match task.status {
                Status::Running => status,
                Status::Queued => Status::Skipped,
                finished => finished,
            };
        }
    }

    fn end_after_base(&mut self) {
        let fails = self.base_fails_checks == Some(true);
        match self.reason.take() {
            Some(reason) => {
                let before = if fails {
                    "; it already fails on the base commit, so this work did not break it"
                } else {
                    ""
                };
                self.end(Status::Failed, reason + before);
            }
            None => {
                (self.status, self.asking_base) = (Status::NoChanges, false);
                self.reason = fails.then(|| {
                    "nothing was changed, and the checks already fail on the base commit".to_owned()
                });
            }
        }
    }

    /// Finished tasks stay finished, and the others get a new round of attempts.
    fn reopen(&mut self) {
        (self.status, self.reason, self.base_fails_checks) = (Status::Queued, None, None);
        for task in self.tasks.iter_mut().filter(|task| !task.status.is_done()) {
            task.status = Status::Queued;
            task.last_attempt = task.attempts + task.plan.attempts;
        }
    }
}

/// A commit passes only if every check ran and each gave 0.
fn failure_of(results: &[CheckResult], checks: &[String]) -> Option<Failure> {
    let failed: Vec<&CheckResult> = results.iter().filter(|result| result.exit_code != 0).collect();
    let reason = match failed.first() {
        Some(first) => {
            format!(
                "`{}` failed with status {}{}",
                inert_line(&first.command, 120),
                first.exit_code,
                first.output.as_ref().map(advice_on).unwrap_or_default()
            )
        }
        None if results.iter().map(|result| &result.command).eq(checks) => return None,
        None => "not every check ran".to_owned(),
    };
    let report = |result: &&CheckResult| {
        let output = result.output.as_ref().map_or("", Untrusted::raw);
        format!("$ {}\n{output}\n(exit status {})\n", result.command, result.exit_code)
    };
    Some(Failure { reason, detail: Untrusted::new(failed.iter().map(report).collect::<String>()) })
}

#[cfg(test)]
mod tests;
