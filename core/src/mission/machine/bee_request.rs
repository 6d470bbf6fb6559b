//! What a bee may ask of its mission, and a person's answer. A refusal's text goes to the bee.

use super::{Effect, Stamp};
use crate::mission::event::BeeRequest;
use crate::mission::review::question_gone;
use crate::mission::state::{Awaits, Mission, Status};
use crate::mission::task::{Duty, Origin, Question, Task, TaskPlan, Verdict};
use crate::untrusted::Untrusted;
use crate::{Error, Result};

const MAX_QUESTIONS: usize = 5;

fn require(holds: bool, refusal: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::failed(refusal)) }
}

impl Task {
    /// A racer's children would outlive its defeat. A reviewer's would be its own work.
    pub fn may_spawn(&self) -> bool {
        // A child would run a session's command with nobody at it.
        self.writes() && self.plan.race.is_none() && !(self.plan.interactive && self.is_command())
    }
}

impl Mission {
    pub(super) fn hear(&mut self, task: usize, bee_request: &BeeRequest, stamp: Stamp) -> Result<()> {
        require(self.effect_of(task) == Some(Effect::Attempt { task }), "this task is over")?;
        match (bee_request, self.tasks[task].plan.worker.duty) {
            (BeeRequest::Plan(plan), Duty::Plans) => self.task_mut(task).told.plan.clone_from(plan),
            (BeeRequest::Report(report), Duty::Writes | Duty::Reviews) => self.report(task, report, stamp)?,
            (BeeRequest::Verdict { pass, evidence }, Duty::Reviews) => {
                // The code under review runs in this jail too, and can call the same tool.
                let has_objected = self.tasks[task].told.verdict.as_ref().is_some_and(|it| !it.pass);
                require(!has_objected, "this attempt has given a failing verdict, and that is final")?;
                let verdict = Verdict { pass: *pass, evidence: evidence.clone(), event: stamp.event };
                self.task_mut(task).told.verdict = Some(verdict);
            }
            (BeeRequest::Spawn { prompt, after_me }, _) if self.tasks[task].may_spawn() => {
                self.spawn(task, prompt, *after_me)?;
            }
            (BeeRequest::Question(text), _) => self.ask(task, text)?,
            _ => return Err(Error::failed("this task's role can't do that")),
        }
        Ok(())
    }

    pub fn child_with(&self, parent: usize, prompt: &str) -> Option<&Task> {
        let is_it = |task: &&Task| {
            task.plan.origin == Origin::ChildOf(parent) && task.plan.prompt.as_deref() == Some(prompt)
        };
        self.tasks.iter().map(AsRef::as_ref).find(is_it)
    }

    /// An attempt that is made again may ask for the same child again, and gets the one that it has.
    fn spawn(&mut self, parent: usize, prompt: &str, after_me: bool) -> Result<()> {
        if self.child_with(parent, prompt).is_some() {
            return Ok(());
        }
        let most = self.plan.swarm;
        let origin = Origin::ChildOf(parent);
        let children = self.tasks_where(|task| task.plan.origin == origin).len();
        let spawned = self.tasks_where(|task| matches!(task.plan.origin, Origin::ChildOf(_))).len();
        for (count, limit, name) in [
            (self.lineage(parent).count() - 1, most.max_depth, "max_depth"),
            (children, most.max_children, "max_children"),
            (spawned, most.max_spawned, "max_spawned"),
        ] {
            require(
                count < limit as usize,
                format!("swarm.{name} is {limit}, and is reached: do this work yourself"),
            )?;
        }
        let child = self.tasks.len();
        let like = &self.tasks[parent].plan;
        // Work that is handed on must pass the same checks, and those may rest on the parent's work.
        let after_me = after_me || !like.checks.is_empty();
        let plan = TaskPlan {
            checks: like.checks.clone(),
            prompt: Some(prompt.to_owned()),
            needs: after_me.then(|| like.id.clone()).into_iter().collect(),
            instructions: like.instructions.clone(),
            timeout_ms: like.timeout_ms,
            allowance: like.allowance,
            ..TaskPlan::numbered("child", spawned + 1, origin, &like.worker)
        };
        let ancestors: Vec<usize> = self.lineage(parent).collect();
        let is_kin = |task: usize| self.lineage(task).any(|it| ancestors.contains(&it));
        let dependents = self.tasks_where(|task| task.waits.contains(&parent));
        for dependent in dependents.into_iter().filter(|task| !is_kin(*task)).collect::<Vec<_>>() {
            self.task_mut(dependent).waits.push(child);
        }
        self.add([plan]);
        Ok(())
    }

    fn ask(&mut self, task: usize, text: &Untrusted) -> Result<()> {
        let Task { questions, told, .. } = self.task_mut(task);
        // An answer must not go to a question whose bee is gone.
        if !std::mem::replace(&mut told.has_asked, true) {
            questions.retain(|question| question.answer.is_some());
        }
        if !questions.iter().any(|question| question.text == *text) {
            require(
                questions.len() < MAX_QUESTIONS,
                format!("a task can ask {MAX_QUESTIONS} questions: decide for yourself"),
            )?;
            questions.push(Question { text: text.clone(), answer: None });
        }
        Ok(())
    }

    /// Answers the task's open question with this id, or else its oldest.
    pub(super) fn answer(&mut self, number: usize, id: Option<&str>, answer: &str) -> Result<()> {
        let asker = self.tasks.get(number).filter(|task| task.open_questions().next().is_some());
        let asker = asker.ok_or_else(|| Error::failed("that task has no open question"))?;
        let is_meant = |it: &Question| it.answer.is_none() && id.is_none_or(|id| asker.question_id(it) == id);
        let place = asker.questions.iter().position(is_meant).ok_or_else(|| question_gone(&self.id))?;
        let task = self.task_mut(number);
        task.questions[place].answer = Some(answer.to_owned());
        if task.status == Status::Paused && task.open_questions().next().is_none() {
            task.status = Status::Queued;
            if self.awaits == Some(Awaits::Answer) {
                self.requeue();
            }
        }
        Ok(())
    }
}
