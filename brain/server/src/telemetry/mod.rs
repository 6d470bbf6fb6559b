//! What a brain tells those who run it: metrics, lines for its log, and sinks of lifecycle events.
//!
//! All three are derived from the ledger after the fact, so none of them can hold a mission up.

mod fields;
mod history;
mod lifecycle;
mod metrics;
mod mission_log;
mod sink;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use skep_core::Result;
use skep_core::redact::Redactor;
use skep_engine::instance::Instance;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::metrics::Telemetry;
use crate::config::Config;

/// How long a brain that exits waits for its followers. The next brain writes what a sink still lacks.
const LAST_WORDS: Duration = Duration::from_secs(3);
/// A follower looks at most once in this time.
const PACE: Duration = Duration::from_millis(100);
/// The most ledger events that a follower reads in one go.
const STRIDE: u64 = 4096;

/// The tasks that follow the ledger.
pub(crate) struct Followers {
    tasks: Vec<AbortOnDropHandle<()>>,
    closing: CancellationToken,
}

impl Followers {
    /// Must be called before the brain adds any event. Fails if a sink is refused.
    pub async fn start(instance: &Arc<Instance>, telemetry: &Telemetry, config: &Config) -> Result<Self> {
        let redactor = Redactor::new(config.secrets(&[&instance.own]))?;
        let closing = CancellationToken::new();
        let (events, _) = instance.ledger.transact(|entry| entry.head()).await?;
        telemetry.count_from(events);
        let mut tasks = Vec::new();
        for sink in config.telemetry.sinks.clone() {
            tasks.push(
                sink::start(instance, telemetry, sink, events, &redactor, Wakeup::new(instance, &closing))
                    .await?,
            );
        }
        if tracing::enabled!(tracing::Level::INFO) {
            let log_missions = mission_log::log_missions(
                Arc::clone(instance),
                events,
                redactor,
                Wakeup::new(instance, &closing),
            );
            tasks.push(AbortOnDropHandle::new(tokio::spawn(log_missions)));
        }
        Ok(Self { tasks, closing })
    }

    /// Lets each of them reach the ledger's end, unless it is stuck.
    pub async fn finish(self) {
        self.closing.cancel();
        if tokio::time::timeout(LAST_WORDS, join_all(self.tasks)).await.is_err() {
            tracing::warn!("a sink is behind; the next brain writes what it lacks");
        }
    }
}

/// Tells a follower when to look again.
struct Wakeup {
    growth: tokio::sync::watch::Receiver<()>,
    closing: CancellationToken,
    has_rung_last: bool,
}

impl Wakeup {
    fn new(instance: &Instance, closing: &CancellationToken) -> Self {
        Self { growth: instance.ledger.growth(), closing: closing.clone(), has_rung_last: false }
    }

    /// Waits for new events, or for `patience`. It rings once more when the brain exits, and then gives false.
    async fn ring(&mut self, patience: Duration) -> bool {
        if self.has_rung_last {
            return false;
        }
        let news = async {
            let _ = tokio::time::timeout(patience, self.growth.changed()).await;
            tokio::time::sleep(PACE).await;
        };
        self.has_rung_last = self.closing.run_until_cancelled(news).await.is_none();
        true
    }
}
