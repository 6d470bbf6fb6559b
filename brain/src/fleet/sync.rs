//! One round with the store, on request or in the background.

use std::collections::BTreeSet;
use std::sync::Arc;

use skep_core::caller::Caller;
use skep_core::{Result, surely};
use skep_proto::v1::SyncReport;

use super::FleetConfig;
use super::exchange::Exchange;
use crate::Brain;
use crate::config::Config;
use crate::mission::BRAIN;

const MAX_PROBLEMS: usize = 100;

/// Each problem once, and no more of them than anyone would read.
pub fn shorten(mut problems: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    problems.retain(|problem| seen.insert(problem.clone()));
    if problems.len() > MAX_PROBLEMS {
        let more = problems.split_off(MAX_PROBLEMS).len();
        problems.push(format!("and {more} more problems"));
    }
    problems
}

impl Exchange {
    async fn sync(&self, principal: &str, report: &mut SyncReport) -> Result<()> {
        let others = self.others(&mut report.problems).await?;
        // A brain that can't write can still read.
        let written = self.announce(principal).await.and(self.publish(principal, report).await);
        if self.config.fleet.intents {
            report.problems.extend(self.listen(&others).await?);
        }
        for id in others {
            self.pull(&id, report).await?;
        }
        written
    }
}

impl Brain {
    pub async fn sync(self: Arc<Self>, principal: String, caller: Caller) -> Result<SyncReport> {
        surely(async move {
            let _turn = self.fleet.syncing.lock().await;
            let mut report = SyncReport::default();
            let mut exchanged = Ok(());
            if let Some(exchange) = Exchange::open(&self, &caller).await? {
                report.store.clone_from(&exchange.config.fleet.store);
                exchanged = exchange.sync(&principal, &mut report).await;
            }
            if let Err(error) = self.purge_and_load().await {
                report.problems.push(error.to_string());
            }
            report.peers.sort();
            exchanged.map(|()| SyncReport { problems: shorten(report.problems), ..report })
        })
        .await
    }

    /// Syncs for as long as it is polled, and logs each problem when it first appears.
    pub async fn keep_in_step(self: Arc<Self>) {
        let mut known = Vec::new();
        loop {
            let fleet =
                Config::load(&self.home).map_or_else(|_| FleetConfig::default(), |config| config.fleet);
            if fleet.store.is_some() {
                let synced = Arc::clone(&self).sync(BRAIN.to_owned(), Caller::default()).await;
                let problems = synced.map_or_else(|error| vec![error.message], |report| report.problems);
                problems
                    .iter()
                    .filter(|it| !known.contains(*it))
                    .for_each(|it| tracing::warn!("fleet: {it}"));
                known = problems;
            }
            tokio::time::sleep(fleet.interval).await;
        }
    }

    /// Whether the store answers. `None` if there is none.
    pub(crate) async fn probe_store(self: &Arc<Self>, caller: &Caller) -> Result<Option<String>> {
        let Some(exchange) = Exchange::open(self, caller).await? else { return Ok(None) };
        let brains = exchange.store.brains().await.map_err(|cause| exchange.down(cause))?.len();
        if let Some(folder) = exchange.config.fleet.folder().filter(|folder| !folder.exists()) {
            return Ok(Some(format!(
                "{} does not exist; it is made when something is first published",
                folder.display()
            )));
        }
        Ok(exchange
            .config
            .fleet
            .store
            .map(|store| format!("{store} answers; brains that publish there: {brains}")))
    }
}
