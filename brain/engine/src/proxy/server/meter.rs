//! Counts a connection's bytes, holds them to the upload cap, and records its two ends.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use skep_core::egress::EgressFact;
use skep_core::egress::target::Target;
use skep_core::{Error, lock};
use skep_net::Stream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::SetOnce;

use crate::recorder::{Recorded, Recorder};

/// The bytes that may still be sent. Its clones share them.
#[derive(Clone)]
pub struct Upload(Arc<Mutex<u64>>);

impl From<Option<u64>> for Upload {
    fn from(limit: Option<u64>) -> Self {
        Self(Arc::new(Mutex::new(limit.unwrap_or(u64::MAX))))
    }
}

/// What all of one jail's connections share.
pub(super) struct Budget {
    upload_left: Upload,
    pub failure: SetOnce<Error>,
}

impl Budget {
    pub fn new(upload_left: Upload) -> Self {
        Self { upload_left, failure: SetOnce::new() }
    }

    /// The first failure stands.
    pub fn fail(&self, error: Error) {
        let _ = self.failure.set(error);
    }
}

/// One connection's entry on the record. Dropping it records `Closed`.
pub(super) struct Tally {
    pub target: Target,
    recorder: Recorder<EgressFact>,
    budget: Arc<Budget>,
    sent: u64,
    received: u64,
    cut: Option<String>,
}

impl Tally {
    pub fn open(
        target: &Target,
        address: IpAddr,
        recorder: &Recorder<EgressFact>,
        budget: &Arc<Budget>,
    ) -> (Recorded, Self) {
        let opened =
            recorder.record(EgressFact::Opened { host: target.host.to_string(), port: target.port, address });
        let target = target.clone();
        let recorder = recorder.clone();
        let budget = Arc::clone(budget);
        (opened, Self { target, recorder, budget, sent: 0, received: 0, cut: None })
    }

    pub fn cut(&mut self, why: String) {
        self.cut = Some(why);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let cut = self.cut.take().or_else(|| self.budget.failure.get().map(|error| error.message.clone()));
        let Self { target, sent, received, .. } = &*self;
        let host = target.host.to_string();
        let port = target.port;
        // It is queued at once, and no effect waits on it.
        drop(self.recorder.record(EgressFact::Closed { host, port, sent: *sent, received: *received, cut }));
    }
}

/// A connection to an admitted host. Every byte that a bee sends out passes through one.
pub(super) struct Outbound {
    pub stream: Box<dyn Stream>,
    pub tally: Tally,
}

impl AsyncRead for Outbound {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
        self.tally.received += (buf.filled().len() - before) as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Outbound {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let Self { stream, tally } = self.get_mut();
        // The write never blocks. Holding the lock across it keeps the cap exact among connections.
        let mut left = lock(&tally.budget.upload_left.0);
        if buf.len() as u64 > *left {
            let error = Error::failed("the bee tried to upload more than limits.upload allows")
                .hint("if the work needs to send that much, raise limits.upload in config.toml");
            tally.budget.fail(error);
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        let written = ready!(Pin::new(stream).poll_write(cx, buf))?;
        *left -= written as u64;
        tally.sent += written as u64;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
