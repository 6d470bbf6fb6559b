//! Takes up a mission's published branch as people have left it.

use skep_core::mission::state::PullPlan;
use skep_core::{Error, Result};
use skep_forge::State;

use super::origin::{open_forge, open_wire};
use crate::mission::job::Job;

/// Copies the branch as people have left it, and gives its newest commit.
pub(crate) async fn take_up_branch(job: &Job) -> Result<String> {
    let mission = &job.mission;
    let branch = job.mission.branch_name();
    let known = mission.delivered.as_ref().map_or(&mission.plan.base, |signed| &signed.commit).clone();
    let Some((plan, pull)) = mission.plan.pull.as_ref().zip(mission.pull.as_ref()) else {
        let owned = job.clone();
        return job.in_store(move |store| owned.open_source()?.lend_branch(store, &branch, &known)).await;
    };
    let (forge, url) = open_forge(job, plan)?;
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
    let wire = open_wire(job, &forge, url).await?;
    job.in_store(move |store| store.fetch_branch(&wire, &branch, &known)).await
}
