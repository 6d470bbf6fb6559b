//! What the chat gates share: the way to an API, and the parts of a message.

use std::time::Duration;

use bytes::Bytes;
use skep_core::untrusted::Untrusted;
use skep_core::{Error, Result};
use skep_net::oidc::is_safe;
use skep_net::retry::LONGEST_ASKED_PAUSE;
use skep_net::{causes, read_body};
use url::Url;

use crate::{Fault, GateResult};

/// How long an ordinary call may take.
pub const PATIENCE: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 16 << 20;

/// A gate's `url`, with no slash at its end.
pub fn address(url: Option<&str>, usual: &str) -> Result<String> {
    let is_bare = |url: &Url| {
        url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none()
    };
    match Url::parse(url.unwrap_or(usual)) {
        Ok(url) if is_safe(&url) && is_bare(&url) => Ok(url.as_str().trim_end_matches('/').to_owned()),
        _ => Err(Error::usage("url must be https, or http on loopback, with no login or query")
            .hint(format!("leave it out to use {usual}"))),
    }
}

/// No fault holds the URL, where a token may be.
pub async fn send(service: &str, request: reqwest::RequestBuilder) -> GateResult<http::Response<Bytes>> {
    let mut response = reach(service, request).await?;
    let body = read_body(&mut response, MAX_REPLY_BYTES).await.ok().flatten();
    let body =
        body.ok_or_else(|| Error::failed(format!("{service}'s answer broke off, or is over 16 MiB")))?;
    Ok(http::Response::from(response).map(|_| body))
}

pub async fn reach(service: &str, request: reqwest::RequestBuilder) -> Result<reqwest::Response> {
    let sent = request.send().await;
    sent.map_err(|cause| Error::failed(format!("could not reach {service}: {}", causes(cause))))
}

pub(crate) fn slow_down(seconds: Option<u64>, error: Error) -> Fault {
    Fault::RetryAfter(Duration::from_secs(seconds.unwrap_or(30).max(1)).min(LONGEST_ASKED_PAUSE), error)
}

/// A message, parted into what its sender wrote and what they only passed on.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Words {
    pub own: String,
    pub others: Vec<String>,
    /// Whether the sender's own words call the bot, outside code.
    pub calls: bool,
}

impl Words {
    /// Takes a mention off the start, with the punctuation that people put after a name.
    pub(crate) fn drop_leading(&mut self, is_mention: impl Fn(&str) -> bool) {
        let own = self.own.trim_start();
        let end = own.find(|c: char| c.is_whitespace() || ",:，：".contains(c)).unwrap_or(own.len());
        if is_mention(&own[..end]) {
            self.own = own[end..].trim_start_matches([',', ':', '，', '：']).to_owned();
        }
    }

    /// A link's address may not be what its sender saw, so it does not instruct.
    pub(crate) fn hidden_link(&mut self, label: &str, url: &str) {
        self.others.push(format!("\"{label}\" links to {url}"));
    }

    pub fn text(&self) -> Untrusted {
        Untrusted::new(self.own.trim())
    }

    pub fn quoted(&self) -> Untrusted {
        Untrusted::new(self.others.join("\n").trim())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_travels_only_over_https_or_on_loopback() {
        let read = |url| address(url, "https://chat.test/api").ok();
        assert_eq!(read(None).unwrap(), "https://chat.test/api");
        assert_eq!(read(Some(" https://Chat.test/ ")).unwrap(), "https://chat.test");
        assert_eq!(read(Some("http://127.0.0.1:81/api/")).unwrap(), "http://127.0.0.1:81/api");
        for bad in ["http://chat.test", "chat.test", "", "https://a:b@chat.test", "https://chat.test/?a"] {
            assert_eq!(read(Some(bad)), None, "{bad}");
        }
    }
}
