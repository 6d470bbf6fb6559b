//! How a person who waits, or a brain that exits, asks running attempts for a checkpoint.

use std::time::Duration;

use skep_core::redact::Redactor;
use tokio::sync::{mpsc, oneshot};

const EXIT_PATIENCE: Duration = Duration::from_secs(3);

/// Why a checkpoint is wanted before its time.
pub enum Occasion {
    /// The agent has acted on a model's answer. The sender hears of the checkpoint, unless that has to wait.
    Turn(oneshot::Sender<()>),
    /// A person waits to see the work, and is told when it is there.
    Look(oneshot::Sender<()>),
}

/// How others reach an attempt that is under way.
#[derive(Clone)]
pub struct Checkpointing {
    pub occasions: mpsc::Sender<Occasion>,
    /// It knows the secrets that the runner was given.
    pub redactor: Redactor,
}

/// Returns once each of the attempts has a checkpoint of its present work, or after `patience`.
pub(crate) async fn take_now(attempts: &[Checkpointing], patience: Duration) {
    let looks = attempts.iter().map(async |attempt| {
        let (looker, seen) = oneshot::channel();
        let _ = attempt.occasions.send(Occasion::Look(looker)).await;
        let _ = seen.await;
    });
    let _ = tokio::time::timeout(patience, futures_util::future::join_all(looks)).await;
}

impl super::live::LiveMissions {
    /// For a brain that has been told to exit. A pod and a jail's temporary folders end with it.
    pub async fn take_last_checkpoints(&self) {
        let doing = Vec::from_iter(self.changes().borrow().values().flat_map(|live| live.doing.clone()));
        let attempts = Vec::from_iter(doing.into_iter().filter_map(|(_, doing)| doing.checkpointing));
        take_now(&attempts, EXIT_PATIENCE).await;
    }
}
