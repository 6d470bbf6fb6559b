//! One round with the fleet's store, on request or in the background, and the loading of what it brought.

use skep_core::caller::Caller;
use skep_core::principal::Principal;
use skep_core::{Result, surely};
use skep_proto::v1::SyncReport;

use crate::fleet::Fleet;
use crate::fleet::exchange::Exchange;
use crate::fleet::sync::shorten;
use crate::oracle::Oracle;

pub async fn sync(fleet: Fleet, principal: Principal, caller: Caller) -> Result<SyncReport> {
    surely(async move {
        let _turn = fleet.turns.syncing.lock().await;
        let mut report = SyncReport::default();
        let mut exchanged = Ok(());
        if let Some(exchange) = Exchange::open(&fleet, &caller).await? {
            report.store.clone_from(&exchange.config.fleet.store);
            exchanged = exchange.sync(&principal, &mut report).await;
        }
        if let Err(error) = purge_and_load(&fleet).await {
            report.problems.push(error.to_string());
        }
        report.peers.sort();
        exchanged.map(|()| SyncReport { problems: shorten(report.problems), ..report })
    })
    .await
}

/// Syncs for as long as it is polled, and logs each problem when it first appears.
pub(crate) async fn keep_in_step(first: Fleet) {
    let mut known = Vec::new();
    loop {
        let fleet = first.anew();
        let table = fleet.config.get().unwrap_or_default().fleet.clone();
        if table.store.is_some() {
            let synced = sync(fleet, Principal::Brain, Caller::default()).await;
            let problems = synced.map_or_else(|error| vec![error.message], |report| report.problems);
            problems.iter().filter(|it| !known.contains(*it)).for_each(|it| tracing::warn!("fleet: {it}"));
            known = problems;
        }
        tokio::time::sleep(table.interval).await;
    }
}

/// Loads as well, if the oracle is installed, so that the next query need not.
async fn purge_and_load(fleet: &Fleet) -> Result<()> {
    match Oracle::find() {
        Ok(_) => Oracle::new(fleet, fleet.config.get()?)?.refresh().await.map(drop),
        Err(_) => fleet.purge().await,
    }
}
