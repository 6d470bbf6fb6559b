//! `skep take`: plainly unchecked branches, from work that was never published.

use skep_core::mission::expiry::Holding;
use skep_core::mission::state::Status;
use skep_core::mission::unpublished::Kind;
use skep_core::{Error, Result, blocking, surely};
use skep_proto::v1::TakeReply;
use tokio_util::sync::CancellationToken;

use super::Missions;
use super::deliver::unchecked::take_piece;
use super::job::Job;
use crate::invocation::Invocation;

impl Missions {
    pub async fn take(self, id: String, invocation: Invocation) -> Result<TakeReply> {
        surely(async move {
            let _busy = self.instance.activity.begin();
            let mission = self.store.mission(&id).await?;
            mission.require(Holding::Workspace)?;
            if mission.status.is_active() {
                return Err(Error::failed(format!("mission {id} is still running"))
                    .hint(format!("stop it first with `skep pause {id}`")));
            }
            let mut pieces = mission.pieces();
            if mission.status == Status::AwaitingReview {
                pieces.retain(|piece| !matches!(piece.kind, Kind::Head));
                if pieces.is_empty() {
                    return Err(Error::failed(format!("the work of mission {id} awaits review"))
                        .hint(format!("`skep approve {id}` publishes it")));
                }
            }
            if pieces.is_empty() {
                return Err(Error::failed(format!("mission {id} has no work that was not published")));
            }
            let left_out = mission.tasks.iter().flat_map(|task| task.remainder.left_out.clone()).collect();
            let missions = self.clone();
            let job =
                blocking(move || Job::of(missions.store, mission, invocation, CancellationToken::new()));
            let job = job.await?;
            // The scan must know every secret that the runner was given.
            job.jail_context.passed()?;
            let mut reply = TakeReply { id, left_out, ..TakeReply::default() };
            for piece in pieces {
                let name = piece.name.clone().unwrap_or_else(|| "the work".to_owned());
                match take_piece(&job, piece).await {
                    Ok(taken) => reply.branches.push(taken),
                    Err(error) => reply
                        .refused
                        .push(job.jail_context.redactor.text(&format!("{name} is not taken: {error}"))),
                }
            }
            Ok(reply)
        })
        .await
    }
}
