//! More work on the branch and the pull request of a mission that has published a result.

use std::sync::Arc;

use skep_core::authority::Grant;
use skep_core::{Error, Result, blocking, surely};
use skep_forge::State;
use skep_proto::v1::{self, ContinueRequest, Order};
use tokio_util::sync::CancellationToken;

use super::drive::Drive;
use super::event::{Continuation, Event};
use super::machine::Stamp;
use super::outfit::Surroundings;
use super::state::PullPlan;
use super::{commit, order, stamp};
use crate::{Brain, daily};

impl Brain {
    /// The same mission gets one more task, and is queued again. `request.id` is its whole id, and the
    /// request's own environment is not read.
    pub async fn continue_mission(
        self: &Arc<Self>,
        around: Surroundings,
        request: ContinueRequest,
    ) -> Result<v1::Mission> {
        let ContinueRequest { id, directive, command, review, update, base, .. } = request;
        let directive = directive.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        order::validate(&Order {
            directive: directive.clone(),
            command: command.clone(),
            ..Order::default()
        })?;
        if directive.is_none() && command.is_empty() && !update {
            let hint = format!("say what to do next, as in: skep continue {id} \"Now add tests\"");
            return Err(Error::usage("there is nothing to do").hint(hint));
        }
        let busy = self.activity.begin();
        let by = around.principal.clone();
        let update = update.then(Default::default);
        let mut next = Continuation { by, directive, command, review, update, ..Continuation::default() };

        // What would be refused is found before anything is fetched, and disturbs no follower.
        let mission = self.mission(&id).await?;
        mission.clone().apply(&Event::Continued(next.clone()), Stamp::default())?;
        let brain = Arc::clone(self);
        let seen = around.clone();
        let stop = CancellationToken::new();
        let _waiting = stop.clone().drop_guard();
        let drive = blocking(move || Drive::new(brain, mission, seen, Vec::new(), stop)).await?;
        drive.outfit.passed()?;
        let redactor = &drive.outfit.redactor;
        let hidden = |error: Error| Error { message: redactor.text(&error.message), ..error };
        next.directive = next.directive.map(|text| redactor.text(&text));
        next.tip = drive.take_up_branch().await.map_err(hidden)?;
        next.notes.extend(drive.complete(&next.tip).await.map_err(hidden)?);
        if next.update.is_some() && !drive.prepare_update(&mut next, base).await.map_err(hidden)? {
            let mut shown = self.show(&id).await?;
            shown.notes.push("the branch holds its base already, so there is nothing to merge".to_owned());
            return Ok(shown);
        }

        let brain = Arc::clone(self);
        surely(async move {
            let memory = brain.memory.clone();
            let of = id.clone();
            let asked = around.clone();
            let queue = brain.ledger.transact(move |entry| {
                let before = memory.load(entry, &of)?;
                let event = Event::Continued(next);
                let mut after = before.clone().apply(&event, stamp(entry)?)?;
                daily::begin(entry, &asked.accounts)?;
                after.draw_on(&asked.accounts);
                after.heed(&asked);
                asked.serve_trigger(entry, &of)?;
                commit(entry, &memory, asked.principal, &event, &before, after)
            });
            queue.await?;
            // Only now is it certain that whoever holds the mission was merely following it.
            let claim = brain.live.seize(&id, busy).await;
            let mission = brain.mission(&id).await?;
            if mission.has_work() {
                brain.launch(claim, mission, around);
            }
            brain.show(&id).await
        })
        .await
    }

    /// What a mission may reach, and the keys of its repository.
    pub(crate) async fn grant_of(&self, id: &str) -> Result<(Grant, Vec<String>)> {
        let plan = self.mission(id).await?.plan;
        Ok((plan.authority.grant().clone(), plan.keys()))
    }
}

impl Drive {
    /// Copies the branch as people have left it, and gives its newest commit.
    async fn take_up_branch(&self) -> Result<String> {
        let mission = &self.mission;
        let branch = self.mission.branch_name();
        let known = mission.delivered.as_ref().map_or(&mission.plan.base, |sealed| &sealed.commit).clone();
        let Some((plan, pull)) = mission.plan.pull.as_ref().zip(mission.pull.as_ref()) else {
            let drive = self.clone();
            return self.in_store(move |store| drive.source()?.lend_branch(store, &branch, &known)).await;
        };
        let (forge, url) = self.forge(plan)?;
        let PullPlan { target, .. } = plan;
        let ended = |how: &str| Error::failed(format!("the pull request of mission {} {how}", mission.id));
        match forge.state(pull.number).await? {
            State::Open => {}
            State::Merged => {
                return Err(
                    ended("has been merged").hint(format!("start a new mission on {target} with `skep run`"))
                );
            }
            State::Closed => {
                return Err(ended("is closed").hint("reopen it, or start a new mission with `skep run`"));
            }
        }
        let wire = self.wire(&forge, url).await?;
        self.in_store(move |store| store.fetch_branch(&wire, &branch, &known)).await
    }
}
