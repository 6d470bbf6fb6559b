//! The RPC `Trace`. A step's words are for whoever asked for its mission, and for admins. Others see its shape.

use std::sync::Arc;

use skep_core::Error;
use skep_engine::mission::view::MayRead;
use skep_proto::v1::{Step, TraceRequest};
use tonic::Request;

use super::access::Action;
use super::reply::{Many, Reply, open, produce};

pub async fn trace(request: Request<TraceRequest>) -> Reply<Many<Step>> {
    let (access, request) = open(request)?;
    let views = access.brain.views.clone();
    let reader = access.clone();
    let may_read: MayRead = Arc::new(move |mission| {
        reader.scopes.holds_any(&mission.plan.repo_keys) && reader.may_read_steps(mission)
    });
    let Some(typed) = &request.id else {
        if request.grep.is_none() || request.task.is_some() || request.after.is_some() || request.follow {
            return Err(Error::usage(
                "without a mission, a trace takes only a text to search for and a limit",
            )
            .into());
        }
        return Ok(produce(|sender| views.search_steps(request, may_read, sender)));
    };
    let action = if request.grep.is_some() { Action::ReadSteps } else { Action::Observe };
    let id = access.mission_to(action, typed).await?;
    Ok(produce(|sender| views.trace(id, request, may_read, sender)))
}
