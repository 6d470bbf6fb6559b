//! Serves a toolbox as stateless MCP over HTTP/1. Every request is hostile input.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, mpsc};

use super::Toolbox;
use super::handler::{Call, Handler};

pub const MAX_BODY_BYTES: usize = 1 << 20;
pub(crate) const MAX_HEAD_BYTES: usize = 16 << 10;
/// Further requests wait, with their bodies unread.
pub(crate) const MAX_IN_FLIGHT: usize = 16;
/// Ten a second, after the first hundred.
const PACE: Quota =
    Quota::per_second(NonZeroU32::MIN.saturating_add(9)).allow_burst(NonZeroU32::MIN.saturating_add(99));

/// The server of one link.
#[derive(Clone)]
pub struct Server {
    toolbox: Arc<dyn Toolbox>,
    slots: Arc<Semaphore>,
    requests: Arc<DefaultDirectRateLimiter>,
}

impl Server {
    pub fn new(toolbox: Arc<dyn Toolbox>) -> Self {
        let slots = Semaphore::new(MAX_IN_FLIGHT);
        let requests = RateLimiter::direct(PACE);
        Self { toolbox, slots: Arc::new(slots), requests: Arc::new(requests) }
    }

    /// Serves one connection from the jail. Its calls run inside this future, and so end with it.
    pub async fn serve(&self, io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let (calls, mut called) = mpsc::channel(1);
        let handler = Handler { toolbox: Arc::clone(&self.toolbox), calls };
        // An answer is an event stream, whose keep-alives hold a client through a long call.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_max_request_body_bytes(MAX_BODY_BYTES);
        let sessions = Arc::new(NeverSessionManager::default());
        let mcp = &StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
        let service = service_fn(|request| async move {
            let slot = Arc::clone(&self.slots).acquire_owned().await;
            self.requests.until_ready().await;
            // The slot is held until the answer has been sent.
            let holding = move |frame| {
                let _slot = &slot;
                frame
            };
            Ok::<_, Infallible>(mcp.handle(request).await.map(|body| body.map_frame(holding)))
        });
        let connection =
            http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).serve_connection(TokioIo::new(io), service);
        let calling = async {
            while let Some(Call { name, arguments, answer }) = called.recv().await {
                let _ = answer.send(self.toolbox.call(&name, arguments).await);
            }
        };
        tokio::select! {
            _ = connection => {}
            () = calling => {}
        }
    }
}
