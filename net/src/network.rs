//! The brain's own way out: its resolver, its upstream proxy and the authorities that it trusts.

mod judged;
mod roots;
mod upstream;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper_util::client::proxy::matcher::Matcher;
use skep_core::Result;
use skep_core::caller::Caller;
use skep_core::egress::EgressConfig;
use skep_core::egress::target::{Host, Target};
use skep_core::error::Context;
use skep_core::secret::Secret;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

pub use self::judged::Judged;
use self::roots::Roots;
use self::upstream::Upstream;

/// The caller's variables that [`Network::new`] reads.
pub const VARIABLES: &[&str] = &[
    "https_proxy",
    "HTTPS_PROXY",
    "http_proxy",
    "HTTP_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
    roots::VARIABLES[0],
    roots::VARIABLES[1],
    roots::VARIABLES[2],
    roots::VARIABLES[3],
];

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(15);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Resolver = dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync;

/// The operator's proxies and certificate authorities, from which every client and connection is made.
#[derive(Clone)]
pub struct Network {
    routes: Arc<Routes>,
    roots: Arc<Roots>,
    resolver: Arc<Resolver>,
}

/// A variable that names an unusable proxy fails only the work that would go through it.
struct Routes {
    http: Option<Result<Upstream>>,
    https: Option<Result<Upstream>>,
    /// Intercepts every host that `no_proxy` doesn't list.
    proxied: Matcher,
}

impl Network {
    /// Each setting comes from `config`, or else from the caller. No file is read yet.
    pub fn new(config: &EgressConfig, caller: &Caller) -> Result<Self> {
        let variable = |lower: &str| {
            let names = [lower.to_owned(), lower.to_uppercase()];
            names.into_iter().find_map(|name| caller.setting(&name).map(|value| (name, value)))
        };
        let upstream = |name| match config.proxy.as_ref().map(|url| url.expose().trim()) {
            Some("") => Ok(None),
            Some(url) => Upstream::parse("egress.proxy", url).map(|upstream| Some(Ok(upstream))),
            None => {
                Ok(variable(name).or(variable("all_proxy")).map(|(name, url)| Upstream::parse(&name, url)))
            }
        };
        let no_proxy = config.no_proxy.as_ref().map(|list| list.join(","));
        let no_proxy = no_proxy.as_deref().or(variable("no_proxy").map(|found| found.1)).unwrap_or_default();
        let no_proxy = no_proxy.split([',', ' ']).map(|entry| match entry {
            "*" => "*,0.0.0.0/0,::/0",
            _ => entry.trim_start_matches('*'),
        });
        let proxied = Matcher::builder().all("upstream").no(no_proxy.collect::<Vec<_>>().join(",")).build();
        Ok(Self {
            routes: Arc::new(Routes {
                http: upstream("http_proxy")?,
                https: upstream("https_proxy")?,
                proxied,
            }),
            roots: Arc::new(Roots::new(config, caller)),
            resolver: Arc::new(|name| {
                async move { Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect()) }
                    .boxed()
            }),
        })
    }

    /// With the caller's proxies and authorities if they name any, and otherwise with the brain's `own`.
    pub fn for_caller(config: &EgressConfig, caller: &Caller, own: &Caller) -> Result<Self> {
        Self::new(config, caller.or(own, VARIABLES))
    }

    /// Replaces the system's resolver for a jail's connections, so that a test or a fuzzer can
    /// answer for it.
    #[must_use]
    pub fn with_resolver(
        self,
        resolve: impl Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static,
    ) -> Self {
        Self { resolver: Arc::new(move |name| std::future::ready(resolve(&name)).boxed()), ..self }
    }

    /// The HTTP client for models and forges. It follows no redirect, which could carry a key to
    /// another host, and has no read time-out, because a model may think for minutes.
    pub fn client(&self) -> Result<reqwest::Client> {
        let url = |route: &Option<Result<Upstream>>| {
            route.clone().transpose().map(|found| found.map(|to| to.url()))
        };
        let http = url(&self.routes.http)?;
        let https = url(&self.routes.https)?;
        let routes = Arc::clone(&self.routes);
        let proxy = reqwest::Proxy::custom(move |url| {
            let direct = url
                .host_str()
                .and_then(Host::parse)
                .is_some_and(|host| host.is_loopback() || routes.exempts(&host));
            if url.scheme() == "http" { &http } else { &https }.clone().filter(|_| !direct)
        });
        // Giving one also stops reqwest from reading this process's environment.
        self.builder()?.proxy(proxy).build().context("prepare the HTTP client")
    }

    /// For a connection that is not made by [`Self::client`].
    pub fn tls(&self) -> Result<Arc<rustls::ClientConfig>> {
        self.roots.tls()
    }

    fn builder(&self) -> Result<reqwest::ClientBuilder> {
        Ok(reqwest::Client::builder()
            .tls_backend_preconfigured(rustls::ClientConfig::clone(&*self.roots.tls()?))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("skep/", env!("CARGO_PKG_VERSION"))))
    }

    /// The upstream proxy's password, for the redactor.
    pub fn secrets(&self) -> Vec<(String, Secret)> {
        [&self.routes.http, &self.routes.https]
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(Upstream::secrets)
            .collect()
    }

    /// The extra authorities as PEM. Anything else in their files, such as a key, is left out.
    pub fn extra_roots(&self) -> Result<Vec<u8>> {
        self.roots.extra_pem()
    }

    pub async fn resolve(&self, name: String) -> io::Result<Vec<IpAddr>> {
        timeout(RESOLVE_TIMEOUT, (self.resolver)(name)).await?
    }

    /// Connects to `address`. An upstream proxy is given that address too, never the name.
    pub async fn dial(&self, target: &Target, address: IpAddr) -> io::Result<Box<dyn Stream>> {
        let socket = SocketAddr::new(address, target.port);
        let upstream = self.routes.for_bee(target, address).map_err(io::Error::other)?;
        let connect = async {
            match upstream {
                Some(upstream) => upstream.tunnel(socket, &self.roots).await,
                None => Ok(Box::new(connect(socket).await?) as Box<dyn Stream>),
            }
        };
        timeout(CONNECT_TIMEOUT, connect).await?
    }
}

impl Routes {
    fn exempts(&self, host: &Host) -> bool {
        format!("http://{host}").parse().is_ok_and(|uri| self.proxied.intercept(&uri).is_none())
    }

    fn for_bee(&self, target: &Target, address: IpAddr) -> Result<Option<&Upstream>> {
        let address = Host::Address(address);
        let route = if target.port == 80 { &self.http } else { &self.https };
        match route.as_ref().filter(|_| !self.exempts(&target.host) && !self.exempts(&address)) {
            // To a proxy on another machine, a loopback address is not the one that was judged.
            Some(Ok(upstream)) => Ok((!address.is_loopback() || upstream.is_local()).then_some(upstream)),
            Some(Err(error)) if !address.is_loopback() => Err(error.clone()),
            _ => Ok(None),
        }
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

async fn connect(to: impl tokio::net::ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(to).await?;
    // What is relayed has been batched by its sender already.
    stream.set_nodelay(true)?;
    Ok(stream)
}

#[cfg(test)]
mod tests;
