//! What the engine asks of the server that runs it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use skep_core::Result;
use skep_core::authority::Grant;
use skep_core::caller::Caller;
use skep_core::mission::state::Mission;
use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;

use crate::settings::SettingsSnapshot;

/// How long a command's reply waits for the fleet's store, so that it can carry a warning.
pub const PEER_WAIT: Duration = Duration::from_millis(500);

/// Tells the texts that call on a gate.
pub type Mentions = Box<dyn Fn(&str) -> bool + Send + Sync>;

/// The server's side of a mission: the configuration's file, the peers, the gates and the ceilings.
#[async_trait]
pub trait Supervisor: Send + Sync {
    /// The settings for work that no request has asked for.
    fn snapshot(&self) -> Arc<dyn SettingsSnapshot>;

    /// Claims the mission's subject among peers while it works. The mission never waits for that.
    fn claim(&self, mission: &Mission, caller: &Caller) -> (Lease, PeerCheck);

    /// Gives a mission that has stopped a moment to release its claim, so that a command which follows
    /// it finds the claim gone. Gives whether there was one to wait for.
    async fn await_release(&self, id: &str) -> bool;

    /// For the gates that run on the repository with these keys. It blocks.
    fn gate_mentions(&self, repo_keys: &[String]) -> Result<Mentions>;

    /// The most that a rework may have which answers these writers, each by their number on the forge if that
    /// is known. It blocks.
    fn rework_ceilings(&self, mission: &Mission, authors: &[Option<i64>]) -> Result<Vec<Grant>>;
}

/// Dropping it releases the claim.
pub struct Lease {
    pub _ending: DropGuard,
}

/// The first look at the peers' claims.
pub struct PeerCheck(pub oneshot::Receiver<BTreeSet<String>>);

impl PeerCheck {
    /// The mission's notes after that look. With a slow store they come later, on the mission.
    pub async fn advice(self) -> BTreeSet<String> {
        tokio::time::timeout(PEER_WAIT, self.0).await.ok().and_then(Result::ok).unwrap_or_default()
    }
}
