//! The operator's own HTTP proxy, through which the brain's traffic leaves.

use std::io;
use std::net::SocketAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_util::FutureExt;
use http::Request;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use skep_core::egress::target::Host;
use skep_core::secret::Secret;
use skep_core::{Error, Result};
use tokio_rustls::TlsConnector;
use url::Url;

use super::connect;
use super::roots::Roots;
use crate::Stream;

/// It has no `Debug`, because its URL may hold a password.
#[derive(Clone)]
pub(super) struct Upstream {
    url: Url,
    host: Host,
    port: u16,
}

impl Upstream {
    /// `source` names the setting or variable. An error never repeats the URL.
    pub fn parse(source: &str, text: &str) -> Result<Self> {
        let parse = || {
            let scheme = if text.contains("://") { "" } else { "http://" };
            let url = Url::parse(&format!("{scheme}{text}")).ok()?;
            let host = Host::parse(url.host_str()?)?;
            let port = url.port_or_known_default()?;
            matches!(url.scheme(), "http" | "https").then_some(Self { url, host, port })
        };
        parse().ok_or_else(|| {
            Error::usage(format!("{source} is not the URL of an HTTP or HTTPS proxy")).hint(
                "write http://[USER:PASSWORD@]HOST:PORT, or set egress.proxy = \"\" in config.toml to use none",
            )
        })
    }

    pub fn url(&self) -> Url {
        self.url.clone()
    }

    pub fn is_local(&self) -> bool {
        self.host.is_loopback()
    }

    /// The password as typed and as meant, and the pair that is sent, in case it is short.
    pub fn secrets(&self) -> Vec<(String, Secret)> {
        let typed = self.url.password().into_iter().flat_map(|typed| [typed.to_owned(), decoded(typed)]);
        let name = "the upstream proxy's password";
        typed.chain(self.credentials()).map(|value| (name.to_owned(), Secret::new(value))).collect()
    }

    fn credentials(&self) -> Option<String> {
        let user = self.url.username();
        let password = self.url.password().unwrap_or_default();
        (!user.is_empty() || !password.is_empty()).then(|| format!("{}:{}", decoded(user), decoded(password)))
    }

    /// Even plain HTTP goes through a tunnel. A proxy's own answers then never reach a bee, and its
    /// error pages may quote the request, password included.
    pub async fn tunnel(&self, to: SocketAddr, roots: &Roots) -> io::Result<Box<dyn Stream>> {
        self.try_tunnel(to, roots)
            .await
            .map_err(|cause| io::Error::other(format!("the upstream proxy: {cause}")))
    }

    async fn try_tunnel(
        &self,
        to: SocketAddr,
        roots: &Roots,
    ) -> Result<Box<dyn Stream>, Box<dyn std::error::Error + Send + Sync>> {
        let host = self.host.to_string().replace(['[', ']'], "");
        let mut stream: Box<dyn Stream> = Box::new(connect((host.as_str(), self.port)).await?);
        if self.url.scheme() == "https" {
            let connector = TlsConnector::from(roots.tls()?);
            let name = ServerName::try_from(host)?;
            stream = Box::new(connector.connect(name, stream).await?);
        }
        let mut request = Request::connect(to.to_string()).header(HOST, to.to_string());
        if let Some(credentials) = self.credentials() {
            request = request.header(PROXY_AUTHORIZATION, format!("Basic {}", STANDARD.encode(credentials)));
        }
        let request = request.body(Empty::<Bytes>::new())?;
        let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
            .title_case_headers(true)
            .handshake(TokioIo::new(stream))
            .await?;
        let upgrade = async move {
            let response = sender.send_request(request).await?;
            if !response.status().is_success() {
                return Err(format!("it answered {} to CONNECT {to}", response.status()).into());
            }
            Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)) as Box<dyn Stream>)
        };
        // Unless these are boxed, the compiler can't prove that a caller's future is `Send`.
        tokio::join!(upgrade.boxed(), connection.with_upgrades().boxed()).0
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
