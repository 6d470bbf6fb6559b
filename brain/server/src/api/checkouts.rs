//! Each RPC of the service `Checkouts`.

use std::time::Duration;

use skep_core::error::Context;
use skep_proto::v1::{self, FetchReply, OfferReply, UploadInput, UploadReply, checkouts_server};
use tonic::{Code, Request, Response, Status, Streaming};

use super::access::Action;
use super::reply::{Many, Reply, open, produce};
use super::service::Service;

/// An upload holds a thread, and its caller's other uploads back.
const SILENCE: Duration = Duration::from_secs(60);

async fn next(input: &mut Streaming<UploadInput>) -> skep_core::Result<Option<UploadInput>> {
    let step = "receive the upload";
    tokio::time::timeout(SILENCE, input.message()).await.context(step)?.context(step)
}

#[tonic::async_trait]
impl checkouts_server::Checkouts for Service {
    type FetchStream = Many<FetchReply>;

    async fn offer(&self, request: Request<v1::OfferRequest>) -> Reply<OfferReply> {
        let (access, v1::OfferRequest { repo: typed, is_guess, branch, commits }) = open(request)?;
        let (typed, repo) = match access.upload_repo(typed.clone()).await {
            Err(unknown) if is_guess && unknown.code() != Code::PermissionDenied => {
                (None, access.upload_repo(None).await?)
            }
            repo => (typed, repo?),
        };
        let invocation = access.invocation(None)?;
        Ok(Response::new(OfferReply {
            repo: typed,
            known: access.brain.uploads.clone().offer(invocation, repo, branch, commits).await?,
        }))
    }

    async fn upload(&self, request: Request<Streaming<UploadInput>>) -> Reply<UploadReply> {
        let (access, mut input) = open(request)?;
        let Some(mut start) = next(&mut input).await?.and_then(|first| first.start) else {
            return Err(Status::invalid_argument("the first message must have `start`"));
        };
        start.repo = access.upload_repo(start.repo).await?;
        let invocation = access.invocation(None)?;
        let runtime = tokio::runtime::Handle::current();
        access
            .brain
            .uploads
            .clone()
            .upload(invocation, start, move || runtime.block_on(next(&mut input)))
            .await?;
        Ok(Response::new(UploadReply {}))
    }

    async fn fetch(&self, request: Request<v1::FetchRequest>) -> Reply<Many<FetchReply>> {
        let (access, v1::FetchRequest { id, known, branch }) = open(request)?;
        let id = access.mission_to(Action::Fetch, &id).await?;
        let name = access.name();

        Ok(produce(|sender| access.brain.uploads.clone().send_branch(name, id, branch, known, sender)))
    }
}
