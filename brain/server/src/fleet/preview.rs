//! Tells what a sync would write, from the very files that it would write.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skep_core::Result;
use skep_core::caller::Caller;
use skep_core::error::Context;
use skep_fleet::bulletin::Intents;
use skep_fleet::{Row, segment};
use skep_proto::v1::outgoing::Part;
use tokio::sync::mpsc;

use super::Fleet;
use super::exchange::Exchange;
use super::publish::Difference;

/// The columns keep their order.
fn object(row: &Row) -> String {
    let cells = row.lane().columns().iter().zip(row.cells());
    let members: String =
        cells.map(|(column, cell)| format!(",{}:{cell}", Value::from(column.name))).collect();
    format!("{{\"lane\":{}{members}}}", json!(row.lane()))
}

impl Fleet {
    pub async fn preview(self, caller: Caller, parts: mpsc::Sender<Part>) -> Result<()> {
        let tell = async |part| parts.send(part).await.context("reach the client");
        let Some(exchange) = Exchange::open(&self, &caller).await? else {
            return tell(Part::Note("no fleet.store is configured, so nothing leaves".to_owned())).await;
        };
        let turn = self.turns.syncing.lock().await;
        let mut notes = Vec::new();
        let manifest = exchange.manifest(&mut notes).await?;
        // A reader who dawdles must not hold up the next sync.
        drop(turn);
        let (there, announced) = match exchange.store.segments(&exchange.key()).await {
            Ok(there) => (there, exchange.own::<Intents>().await?.unwrap_or_default().content),
            Err(cause) => {
                notes.push(format!(
                    "{}; all that would go to an empty one is shown",
                    exchange.down(cause).message
                ));
                (BTreeMap::new(), Intents::default())
            }
        };
        let Difference { missing, extra } = Difference::between(&manifest, there);
        for listed in missing {
            let bytes = exchange.outgoing(listed).await?;
            for row in segment::rows(&bytes).context("read a segment")? {
                tell(Part::Row(object(&row.context("read a segment")?))).await?;
            }
        }
        let intents = exchange.intents().await?;
        let changed = if intents == announced { Vec::new() } else { intents.intents };
        let intents = changed.into_iter().map(|intent| Part::Intent(json!(intent).to_string()));
        for part in
            intents.chain(extra.into_iter().map(Part::Removed)).chain(notes.into_iter().map(Part::Note))
        {
            tell(part).await?;
        }
        Ok(())
    }
}
