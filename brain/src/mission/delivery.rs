//! The part of the mission's pure logic that comes after its tasks: review, publishing and rework.

use super::event::Event;
use super::machine::Effect;
use super::state::{Mission, Sealed, Status, Task, TaskPlan};

impl Mission {
    /// What new work is measured against: the base, or the branch as it was last seen on the forge.
    pub fn floor(&self) -> &String {
        self.pushed.as_ref().unwrap_or(&self.plan.base)
    }

    pub fn branch_name(&self) -> String {
        format!("skep/{}", self.id)
    }

    /// What a running mission calls for once every task is done.
    pub(super) fn delivery_effect(&self) -> Effect {
        let commit = self.head.clone();
        match &self.sealed {
            _ if commit == *self.floor() => Effect::Announce,
            Some(sealed) if sealed.commit == commit => Effect::Publish { commit },
            _ => Effect::Seal { commit },
        }
    }

    /// Settles the status once every task is done.
    pub(super) fn conclude(&mut self) {
        if self.head != *self.floor() {
            if self.plan.review && self.approved.as_ref() != Some(&self.head) {
                self.status = Status::AwaitingReview;
            }
        } else if self.pushed.is_none() {
            (self.latest, self.changes, self.checks) = Default::default();
            self.asking_base = !self.plan.checks.is_empty();
            if !self.asking_base {
                self.status = Status::NoChanges;
            }
        } else {
            self.latest = self.delivered.as_ref().map(|sealed| sealed.commit.clone());
        }
    }

    /// Returns false if the event is not one of delivery, or can't happen now.
    pub(super) fn deliver(&mut self, event: &Event) -> bool {
        match (event, self.effect()) {
            (Event::Approved { commit }, _)
                if self.status == Status::AwaitingReview && *commit == self.head =>
            {
                (self.status, self.approved) = (Status::Queued, Some(commit.clone()));
            }
            (Event::Rejected, _) if self.status == Status::AwaitingReview && self.pull.is_some() => {
                self.drop_rework("the operator rejected it");
            }
            (Event::Rejected, _) if self.status == Status::AwaitingReview => {
                self.end(Status::Cancelled, "rejected by the operator".to_owned());
            }
            (Event::Sealed { commit, receipt }, Some(Effect::Seal { commit: due })) if *commit == due => {
                let checked = self.passed.as_ref() == Some(commit);
                self.sealed = Some(Sealed { commit: due, checked, receipt: receipt.clone() });
            }
            (Event::Published, Some(Effect::Publish { commit })) => {
                self.delivered = self.sealed.take();
                match self.plan.pull {
                    Some(_) => self.pushed = Some(commit),
                    None => self.status = Status::Succeeded,
                }
            }
            (Event::Announced { pull, is_open, warnings }, Some(Effect::Announce)) => {
                self.following = *is_open && self.plan.pull.as_ref().is_some_and(|plan| plan.follow);
                (self.status, self.pull) = (Status::Succeeded, Some(pull.clone()));
                self.notes.extend(warnings.iter().cloned());
            }
            // The rework is dropped with its claim on the feedback, so the next poll starts it anew.
            (Event::Overtaken, Some(Effect::Publish { .. })) if self.pull.is_some() => {
                self.tasks.pop();
                self.drop_rework("the branch or the pull request changed meanwhile");
            }
            (Event::Rework { tip, answers, review, notes }, Some(Effect::Follow)) => {
                self.rounds += 1;
                self.notes.extend(notes.iter().cloned());
                let task = Task::new(self.rework_plan());
                self.tasks.push(Task { answers: answers.clone(), review: Some(review.clone()), ..task });
                (self.status, self.head, self.pushed) = (Status::Queued, tip.clone(), Some(tip.clone()));
            }
            (Event::Unfollowed { reason }, Some(Effect::Follow)) => self.unfollow(reason),
            (Event::Cancelled, Some(Effect::Follow)) => self.unfollow("the operator cancelled that"),
            (Event::Resumed, Some(Effect::Follow)) => {}
            _ => return false,
        }
        true
    }

    /// Goes back to following the pull request as it was.
    fn drop_rework(&mut self, why: &str) {
        self.notes.insert(format!("rework {} was not pushed: {why}", self.rounds));
        (self.sealed, self.checks, self.changes, self.summary) = Default::default();
        (self.head, self.latest) =
            (self.floor().clone(), self.delivered.as_ref().map(|sealed| sealed.commit.clone()));
        (self.status, self.following) = (Status::Succeeded, true);
    }

    fn unfollow(&mut self, reason: &str) {
        self.following = false;
        self.notes.insert(format!("the pull request is no longer followed: {reason}"));
    }

    /// A rework is done by the mission's agent or, if it has only commands, by its last one.
    fn rework_plan(&self) -> TaskPlan {
        let plans = || self.tasks.iter().map(|task| &task.plan);
        let like =
            plans().find(|plan| plan.command.is_empty()).or(plans().next_back()).cloned().unwrap_or_default();
        // The colon keeps it apart from any id in a mission file.
        TaskPlan { id: format!("rework:{}", self.rounds), needs: Vec::new(), ..like }
    }
}
