//! The remote brain that `SKEP_SERVER` names, and a connection to it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use skep_core::config::Outline;
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::{Error, Result};
use skep_net::Network;
use skep_net::oidc::is_safe;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tonic::transport::{Channel, Endpoint};
use url::Url;

const PATIENCE: Duration = Duration::from_secs(15);
const PING: Duration = Duration::from_secs(30);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn is_remote() -> bool {
    std::env::var_os("SKEP_SERVER").is_some_and(|server| !server.as_encoded_bytes().trim_ascii().is_empty())
}

pub struct Server {
    pub url: Url,
    pub network: Network,
}

impl Server {
    /// An address with no scheme is HTTPS, unless it is on loopback.
    pub fn named(home: &Home) -> Result<Self> {
        let wrong = |what| Error::usage(format!("SKEP_SERVER {what}")).hint("set it to https://HOST:PORT");
        let text = variable("SKEP_SERVER").ok_or_else(|| wrong("is not set"))?;
        let url = match text.contains("://") {
            true => Url::parse(&text).ok(),
            false => ["http", "https"]
                .iter()
                .filter_map(|it| Url::parse(&format!("{it}://{text}")).ok())
                .find(is_safe),
        };
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
        let mut url = url.ok_or_else(|| wrong("is not a brain's address"))?;
        if !is_safe(&url) {
            return Err(wrong("is neither HTTPS nor on loopback, so others could read your token"));
        }
        url = url.join("/").context("read SKEP_SERVER")?;
        let config = Outline::load(home)?;
        let network = Network::new(
            &config.egress,
            &crate::environment::variables(&config.secrets).into_iter().collect(),
        )?;
        Ok(Self { url, network })
    }

    pub fn name(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub async fn connect(&self) -> Result<Channel> {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let port = self.url.port_or_known_default().unwrap_or_default();
        let tls = (self.url.scheme() == "https").then(|| self.network.tls()).transpose()?.map(|usual| {
            let mut config = ClientConfig::clone(&usual);
            config.alpn_protocols = vec![b"h2".into()];
            TlsConnector::from(Arc::new(config))
        });
        let dial = move |_| {
            let host = host.clone();
            let tls = tls.clone();
            async move {
                let stream = TcpStream::connect((host.as_str(), port)).await?;
                stream.set_nodelay(true)?;
                let stream: Box<dyn Stream> = match tls {
                    Some(tls) => {
                        Box::new(tls.connect(host.try_into().map_err(io::Error::other)?, stream).await?)
                    }
                    None => Box::new(stream),
                };
                Ok::<_, io::Error>(TokioIo::new(stream))
            }
        };
        let endpoint = Endpoint::from_shared(self.name()).context("read SKEP_SERVER")?;
        let endpoint = endpoint.connect_timeout(PATIENCE).http2_keep_alive_interval(PING);
        endpoint.connect_with_connector(tower::service_fn(dial)).await.map_err(|error| {
            let cause = skep_core::error::root_cause(&error);
            Error::failed(format!("could not reach {}: {cause}", self.name())).hint(
                match cause.contains("certificate") {
                    true => "if its authority is your own, name that one's PEM file in SSL_CERT_FILE",
                    false => "check SKEP_SERVER, and that `skep serve` runs there with server.listen",
                },
            )
        })
    }
}
