//! An HTTP client for a host whose address must pass the egress policy.

use std::net::SocketAddr;

use reqwest::redirect;
use skep_core::egress::EgressConfig;
use skep_core::egress::policy::{Rule, Verdict};
use skep_core::egress::target::Target;
use skep_core::error::Context;
use skep_core::{Error, Result};
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::Network;

const PREPARE: &str = "prepare the HTTP client";

/// Whatever it is asked for, it connects to the addresses that were judged, for as long as this lives.
pub struct Judged {
    pub client: reqwest::Client,
    _relay: AbortOnDropHandle<()>,
    _folder: TempDir,
}

impl Network {
    /// Resolves the URL's host once, and refuses an address that is neither public nor listed.
    pub async fn judged(&self, config: &EgressConfig, url: &Url) -> Result<Judged> {
        self.judged_with(config, url, redirect::Policy::none()).await
    }

    /// `redirects` must follow none that leaves the URL's origin.
    pub async fn judged_with(
        &self,
        config: &EgressConfig,
        url: &Url,
        redirects: redirect::Policy,
    ) -> Result<Judged> {
        let target = Target::of_url(url).ok_or_else(|| Error::failed("its host is not valid"))?;
        let policy = config.policy(vec![Rule::allowing(&target)])?;
        let mut verdict = policy.judge(&target, &[]);
        if verdict == Verdict::Resolve {
            let found =
                self.resolve(target.host.to_string()).await.context(format!("resolve {}", target.host))?;
            verdict = policy.judge(&target, &found);
        }
        let mut addresses = match verdict {
            Verdict::Dial(addresses) => addresses,
            Verdict::NotPublic(address) => {
                let socket = SocketAddr::new(address, target.port);
                return Err(Error::failed(format!(
                    "{socket} is not a public address, and egress.private does not list it"
                )));
            }
            Verdict::Resolve | Verdict::Unlisted => {
                return Err(Error::failed(format!("{} has no address", target.host)));
            }
        };
        addresses.sort();

        // reqwest would hand an upstream proxy the name, to resolve again. So it gets a private
        // socket to connect to, and the dialling is done here.
        let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(owner_only).tempdir().context(PREPARE)?;
        let socket = folder.path().join("relay");
        let listener = UnixListener::bind(&socket).context(PREPARE)?;
        let network = self.clone();
        let relay = tokio::spawn(async move {
            let mut connections = tokio::task::JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                for address in &addresses {
                    if let Ok(mut far) = network.dial(&target, *address).await {
                        connections
                            .spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
                        break;
                    }
                }
            }
        });
        let client =
            self.builder()?.redirect(redirects).no_proxy().unix_socket(socket).build().context(PREPARE)?;
        Ok(Judged { client, _relay: AbortOnDropHandle::new(relay), _folder: folder })
    }
}
