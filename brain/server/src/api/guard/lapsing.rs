//! Cuts a stream off when its caller's token or role lapses.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use axum::body::Body;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::HeaderMap;
use http_body::Frame;
use skep_core::lock;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

type Lapse = Shared<BoxFuture<'static, Status>>;
type Inner = Arc<Mutex<Option<Body>>>;

/// Either direction of a call, cut off when its caller lapses.
pub struct Lapsing {
    body: Inner,
    /// Until it has been told.
    lapse: Option<Lapse>,
    /// Only a reply has these. A client that stops reading it is never polled for, so a task drops the
    /// body, and with it the work.
    call: Option<(Arc<()>, AbortOnDropHandle<()>)>,
}

impl Lapsing {
    pub fn wrap(body: Body, lapse: Lapse, call: Option<Arc<()>>) -> Body {
        let body = Arc::new(Mutex::new(Some(body)));
        let call = call.map(|call| {
            let body = Arc::clone(&body);
            (call, AbortOnDropHandle::new(tokio::spawn(lapse.clone().map(move |_| *lock(&body) = None))))
        });
        Body::new(Self { body, lapse: Some(lapse), call })
    }
}

impl http_body::Body for Lapsing {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Self { body, lapse, call } = self.get_mut();
        let status = match lapse.as_mut().map(|lapse| lapse.poll_unpin(cx)) {
            None => return Poll::Ready(None),
            Some(Poll::Ready(status)) => status,
            // If the body has just been dropped, the lapse has woken this task.
            Some(Poll::Pending) => {
                return lock(body).as_mut().map_or(Poll::Pending, |body| Pin::new(body).poll_frame(cx));
            }
        };
        *lapse = None;
        *lock(body) = None;
        let mut trailers = HeaderMap::new();
        let ending = if call.is_some() { status.add_header(&mut trailers) } else { Err(status) };
        Poll::Ready(Some(ending.map(|()| Frame::trailers(trailers)).map_err(axum::Error::new)))
    }

    fn is_end_stream(&self) -> bool {
        self.lapse.is_none() || lock(&self.body).as_ref().is_some_and(Body::is_end_stream)
    }
}
