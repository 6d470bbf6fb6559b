//! Hands finished work over, as a local branch or a push.

use skep_core::mission::event::Event;
use skep_core::{Error, Result};
use skep_forge::State;
use skep_git::Pushed;

use super::origin::{open_forge, open_wire};
use crate::mission::job::Job;

const KEPT: &str = "the commit is kept, and `skep retry ID` publishes it without running the agent again";

pub(super) fn kept(error: Error) -> Error {
    let hint = error.hint.as_ref().map_or_else(|| KEPT.to_owned(), |hint| format!("{hint}; {KEPT}"));
    Error { hint: Some(hint), ..error }
}

pub(crate) async fn publish(job: &Job, commit: String) -> Result<Event> {
    let plan = job.mission.plan.clone();
    let branch = job.mission.branch_name();
    let from = job.mission.pushed.clone();
    let Some(pull) = &plan.pull else {
        let owned = job.clone();
        let add = move |store: &_| {
            owned.open_source()?.move_branch(store, &plan.base, from.as_deref(), &commit, &branch)
        };
        return job.in_store(add).await.map(|()| Event::Published).map_err(kept);
    };
    job.progress().show_phase("pushing");
    let (forge, url) = open_forge(job, pull).map_err(kept)?;
    if let Some(open) = &job.mission.pull
        && forge.poll(open.number).await.map_err(kept)?.state != State::Open
    {
        return Ok(Event::Overtaken);
    }
    let wire = open_wire(job, &forge, url).await.map_err(kept)?;
    match job
        .in_store(move |store| store.push(&wire, &branch, &plan.base, from.as_deref(), &commit))
        .await
        .map_err(kept)?
    {
        Pushed::Done => Ok(Event::Published),
        Pushed::Overtaken if job.mission.pushed.is_some() => Ok(Event::Overtaken),
        Pushed::Overtaken => {
            let error =
                Error::failed(format!("{} already holds someone else's commit", job.mission.branch_name()));
            Err(kept(error.hint("rename or delete that branch")))
        }
    }
}
