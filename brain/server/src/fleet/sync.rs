//! One round with the store, on request or in the background.

use std::collections::BTreeSet;

use skep_core::Result;
use skep_core::caller::Caller;
use skep_core::principal::Principal;
use skep_proto::v1::SyncReport;

use super::Fleet;
use super::exchange::Exchange;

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
    pub async fn sync(&self, principal: &Principal, report: &mut SyncReport) -> Result<()> {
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

impl Fleet {
    /// Whether the store answers. `None` if there is none.
    pub(crate) async fn probe_store(&self, caller: &Caller) -> Result<Option<String>> {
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
            .as_ref()
            .map(|store| format!("{store} answers; brains that publish there: {brains}")))
    }
}
