//! Who is calling, and what they may do.
//!
//! A [`Proof`] says who someone is. The configuration and the ledger, as they are now, make a
//! [`Authenticated`] of it, and [`decide`] holds that against what an RPC or a route needs.

mod ceiling;

mod decide;
mod identity;
pub mod oidc;
mod principal;
pub(crate) mod repos;
mod token;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use skep_core::{Error, lock};
use skep_engine::instance::Instance;
use tokio::sync::watch;
use tonic::{Code, Status};

pub(crate) use self::ceiling::within_server_ceiling;
pub use self::decide::decide;
pub(crate) use self::identity::NotSecond;
pub use self::principal::{Authenticated, Proof};
use crate::config::{Config, ConfigSnapshot};
use crate::pace::Pace;

const MAX_BEARER_BYTES: usize = 16 * 1024;
/// How soon an open stream notices a change to the allowlist. It notices a revocation at once.
const RECHECK: Duration = Duration::from_secs(10);

/// Proves who callers are, and keeps the brain's tokens. Clones share their state.
#[derive(Clone)]
pub struct Auth {
    instance: Arc<Instance>,
    config: ConfigSnapshot,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    revocations: watch::Sender<()>,
    provider: oidc::Cache,
    principals: Pace<String>,
    /// Each open call holds its person's and RPC's entry.
    calls: Mutex<HashMap<(String, &'static str), Weak<()>>>,
}

/// The answer to one who calls too often.
pub(crate) fn too_often(who: &str, wait: Duration) -> Status {
    let seconds = wait.as_secs() + 1;
    let mut status = Error::failed(format!("too many requests from {who}"))
        .hint(format!("try again in {seconds} s"))
        .into_status(Code::ResourceExhausted);
    status.metadata_mut().insert("retry-after", seconds.into());
    status
}

fn refused(why: impl std::fmt::Display) -> Status {
    Error::failed(why.to_string())
        .hint("run `skep login`, or set SKEP_TOKEN to a valid token")
        .into_status(Code::Unauthenticated)
}

fn broken_configuration(error: &skep_core::Error) -> Status {
    tracing::error!("{}", error.message);
    Error::failed("the brain's configuration is broken")
        .hint("its log says how")
        .into_status(Code::Unavailable)
}

impl Auth {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self { config: ConfigSnapshot::new(&instance.home), instance, shared: Arc::default() }
    }

    /// The same, judging by this reading of the configuration.
    pub fn with(&self, config: ConfigSnapshot) -> Self {
        Self { config, ..self.clone() }
    }

    /// A caller who has proved nothing yet learns nothing of what is wrong with the configuration.
    pub(crate) fn team_config(&self) -> Result<Arc<Config>, Status> {
        self.config.get().map_err(|error| broken_configuration(&error))
    }

    /// Checks one of this brain's tokens, or one of the OIDC provider's.
    pub async fn prove(&self, bearer: &str) -> Result<Proof, Status> {
        match bearer.trim() {
            "" => Err(refused("this brain needs a token")),
            long if long.len() > MAX_BEARER_BYTES => Err(refused("the token is over 16 KiB long")),
            own if own.starts_with(token::PREFIX) => self.prove_token(own).await,
            foreign => self.prove_jwt(foreign).await,
        }
    }

    pub(crate) fn count_call(&self, principal: &Authenticated, allowed: NonZeroU32) -> Result<(), Status> {
        let person = principal.name.person();
        let verdict = self.shared.principals.check(person.clone(), allowed, Duration::from_mins(1));
        verdict.map_err(|wait| too_often(&person, wait))
    }

    /// The call counts as open for as long as the result is kept.
    pub(crate) fn open_call(&self, principal: &Authenticated, rpc: &'static str) -> Result<Arc<()>, Status> {
        let person = principal.name.person();
        let most = skep_core::access::most_open(rpc);
        let mut calls = lock(&self.shared.calls);
        calls.retain(|_, open| open.strong_count() > 0);
        let open = calls.entry((person.clone(), rpc)).or_default();
        if open.strong_count() >= most {
            let mut status = Error::failed(format!("{person} already has {most} such calls open"))
                .hint("try again when one has ended")
                .into_status(Code::ResourceExhausted);
            status.metadata_mut().insert("retry-after", 1.into());
            return Err(status);
        }
        let call = open.upgrade().unwrap_or_default();
        *open = Arc::downgrade(&call);
        Ok(call)
    }

    /// Resolves, with the reason, once the principal is revoked, has expired, or has other roles.
    pub async fn lapse(&self, principal: &Authenticated) -> Status {
        let mut revocations = principal.revocations.clone();
        loop {
            let left = principal.expires.map(|time| time.duration_since(jiff::Timestamp::now()));
            let left = left.map_or(RECHECK, |left| left.try_into().unwrap_or_default());
            let _ = tokio::time::timeout(left.min(RECHECK), revocations.changed()).await;
            match self.with(ConfigSnapshot::new(&self.instance.home)).principal(principal.proof.clone()).await
            {
                Ok(now) if now.roles == principal.roles => {}
                Ok(_) => {
                    return Error::failed("your roles have changed")
                        .hint("try again")
                        .into_status(Code::Unauthenticated);
                }
                Err(status) => return status,
            }
        }
    }
}
