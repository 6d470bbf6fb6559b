//! What every service needs to take a request in and to answer it.

use futures_util::stream::{self, BoxStream, StreamExt};
use skep_core::error::Context;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::access::Access;

pub type Reply<T> = Result<Response<T>, Status>;
pub type Many<T> = BoxStream<'static, Result<T, Status>>;

pub fn open<T>(request: Request<T>) -> Result<(Access, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove().ok_or_else(|| Status::unauthenticated("unknown caller"))?, message))
}

/// Streams what `produce` sends, and then its error, if it has one.
pub(crate) fn produce<T: Send + 'static, F>(produce: impl FnOnce(mpsc::Sender<T>) -> F) -> Response<Many<T>>
where
    F: Future<Output = skep_core::Result<()>> + Send + 'static,
{
    let (sender, items) = mpsc::channel(64);
    let ending = stream::once(tokio::spawn(produce(sender))).filter_map(|ended| async {
        ended.context("finish the request").flatten().err().map(|error| Err(error.into()))
    });
    Response::new(ReceiverStream::new(items).map(Ok).chain(ending).boxed())
}
