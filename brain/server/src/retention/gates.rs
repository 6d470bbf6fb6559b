//! Deletes the words that gates still hold: senders' names, reasons, and what a removed gate left unsent.

use serde_json::json;
use skep_core::Result;
use skep_core::chain::{EventKind, Record};
use skep_core::error::Context;
use skep_engine::ledger::WRITE;

use super::Sweep;
use super::texts::note_erasure;

/// `?1` is the horizon, and `?2` has the keys of the configured gates, which will deal with what waits.
const DELETIONS: [&str; 2] = [
    "UPDATE triggers SET name = NULL, reason = NULL, body = NULL, state = iif(body IS NULL, state, 'refused')
     WHERE time < ?1 AND coalesce(name, reason, body) NOT NULL
     AND (body IS NULL OR gate NOT IN (SELECT value FROM json_each(?2)))",
    "UPDATE posts SET message = NULL, due = 0
     WHERE due AND time < ?1 AND message NOT NULL AND gate NOT IN (SELECT value FROM json_each(?2))",
];

impl Sweep {
    pub(super) async fn gates(&self) -> Result<()> {
        let Some(horizon) = self.config.messages.horizon(self.now).filter(|_| !self.dry_run) else {
            return Ok(());
        };
        let keys: Vec<String> =
            self.retention.fleet.config.get()?.gates.iter().map(|gate| gate.key()).collect();
        let principal = self.principal.clone();
        let values = [format!("{horizon:.3}"), json!(keys).to_string()];
        let delete = self.retention.instance.ledger.transact(move |entry| {
            let counts = DELETIONS.iter().map(|sql| entry.db().execute(sql, [&values[0], &values[1]]));
            match counts.sum::<Result<usize, _>>().context(WRITE)? {
                0 => Ok(()),
                count => {
                    entry.append(Record::new(
                        &principal,
                        EventKind::RetentionErased,
                        json!({ "texts": count }),
                    ))?;
                    note_erasure(entry)
                }
            }
        });
        delete.await
    }
}
