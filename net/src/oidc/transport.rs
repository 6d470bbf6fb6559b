//! Carries `openidconnect`'s requests over the brain's own HTTP client, within bounds.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use skep_core::egress::target::Host;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use url::Url;

use crate::causes;

const MAX_REPLY_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(15);

/// Whether a token may travel there.
pub fn is_safe(url: &Url) -> bool {
    let is_loopback = url.host_str().and_then(Host::parse).is_some_and(|host| host.is_loopback());
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

/// `step` completes "could not …". The causes may hold the provider's words.
pub fn trouble(step: &str, cause: &dyn std::error::Error) -> Error {
    let chain = skep_core::error::chain(cause).join(": ");
    Error::failed(inert_line(format!("could not {step}: {chain}"), 600))
}

pub struct Transport(pub reqwest::Client);

impl Transport {
    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let failed = |error| Error::failed(causes(error));
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        if !is_safe(request.url()) {
            return Err(Error::failed(format!(
                "{} is not HTTPS",
                request.url().origin().ascii_serialization()
            )));
        }
        *request.timeout_mut() = Some(PATIENCE);
        let mut response = self.0.execute(request).await.map_err(failed)?;
        let body = crate::read_body(&mut response, MAX_REPLY_BYTES).await.ok().flatten();
        let body = body.ok_or_else(|| Error::failed("its answer broke off, or is over 1 MiB"))?;
        Ok(http::Response::from(response).map(|_| body.into()))
    }
}

impl<'c> AsyncHttpClient<'c> for Transport {
    type Error = Error;
    type Future = BoxFuture<'c, Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        self.send(request).boxed()
    }
}
