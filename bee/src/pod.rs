//! The part of `skep-bee` that runs in a Kubernetes pod outside any jail, and starts jails for the brain.

mod lease;
mod run;

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use skep_proto::v1::pod_server::{Pod, PodServer};
use skep_proto::v1::{Acknowledged, Chunk, PodGreeting, PodInput, PodOutput};
use skep_proto::{CHUNK_BYTES, POD_FOLDER, pipe};
use skep_sandbox::Bwrap;
use tokio::net::UnixStream;
use tokio::sync::Mutex;
use tokio_stream::{Stream, StreamExt};
use tokio_util::io::SyncIoBridge;
use tonic::{Request, Response, Status, Streaming};

pub use self::lease::idle;
use crate::Error;

/// Serves the brain on standard input and output, until it hangs up.
pub fn serve() -> Result<u8, Error> {
    let _lease = lease::take()?;
    let runtime = crate::runtime()?;
    let served = runtime.block_on(async {
        let (near, far) = UnixStream::pair()?;
        let only = tokio_stream::once(Ok::<_, io::Error>(far)).chain(tokio_stream::pending());
        let server = tonic::transport::Server::builder().add_service(PodServer::new(Host::default()));
        tokio::spawn(server.serve_with_incoming(only));
        let (mut from, mut to) = near.into_split();
        let mut input = tokio::io::stdin();
        let mut output = tokio::io::stdout();
        tokio::select! {
            ended = tokio::io::copy(&mut input, &mut to) => ended,
            ended = tokio::io::copy(&mut from, &mut output) => ended,
        }
    });
    runtime.shutdown_background();
    Ok(served.map(|_| 0)?)
}

#[derive(Default)]
struct Host {
    /// Held while a jail has the folder, and true once one has had it.
    is_used: Arc<Mutex<bool>>,
}

fn failed(cause: impl ToString) -> Status {
    Status::failed_precondition(cause.to_string())
}

#[tonic::async_trait]
impl Pod for Host {
    type RunStream = Pin<Box<dyn Stream<Item = Result<PodOutput, Status>> + Send>>;

    async fn greet(&self, _: Request<Acknowledged>) -> Result<Response<PodGreeting>, Status> {
        let bwrap = Bwrap::find(None).map_err(failed)?.path().display().to_string();
        Ok(Response::new(PodGreeting { version: env!("CARGO_PKG_VERSION").to_owned(), bwrap }))
    }

    async fn fill(&self, request: Request<Streaming<Chunk>>) -> Result<Response<Acknowledged>, Status> {
        let is_used = self.is_used.lock().await;
        if *is_used {
            return Err(failed("a jail has had this pod's folder"));
        }
        let (reader, writer) = tokio::io::duplex(CHUNK_BYTES);
        let mut archive = tar::Archive::new(SyncIoBridge::new(reader));
        let unpack = tokio::task::spawn_blocking(move || {
            archive.unpack(POD_FOLDER)?;
            io::copy(&mut archive.into_inner(), &mut io::sink())
        });
        let (received, unpacked) = tokio::join!(pipe::drain(request.into_inner(), writer), unpack);
        unpacked.map_err(failed)?.map_err(failed)?;
        received.map(|()| Response::new(Acknowledged {}))
    }

    async fn run(&self, request: Request<Streaming<PodInput>>) -> Result<Response<Self::RunStream>, Status> {
        let mut is_used = Arc::clone(&self.is_used).lock_owned().await;
        *is_used = true;
        Ok(Response::new(Box::pin(run::start(request.into_inner(), is_used).await?.map(Ok))))
    }
}
