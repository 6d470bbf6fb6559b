//! Deletes the ledger's free text, and then every trace of it from the files.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::json;
use skep_core::chain::{EventKind, Record};
use skep_core::error::Context;
use skep_core::principal::Principal;
use skep_core::{Result, blocking};
use skep_engine::ledger::{Entry, READ, Snapshot};
use skep_proto::v1::CollectReport;

use super::Sweep;
use crate::fleet::RETENTION_DOCUMENT as DOCUMENT;

/// So many go in one transaction, which missions wait for.
const AT_ONCE: usize = 1000;
/// Rewriting the ledger takes long, so a brain that was not asked does it no more often.
const REWRITE_PACE: SignedDuration = SignedDuration::from_hours(24);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Traces {
    /// Whether text was deleted since the last rewrite.
    remain: bool,
    rewritten: Option<Timestamp>,
    /// How often the fleet's rows have had to be made anew.
    rounds: u64,
}

/// Notes that this work deletes text, so that the end of a sweep rewrites the files that held it.
pub(crate) fn note_erasure(entry: &mut Entry<'_>) -> Result<()> {
    let traces: Traces = entry.document(DOCUMENT)?;
    if traces.remain { Ok(()) } else { entry.put_document(DOCUMENT, &Traces { remain: true, ..traces }) }
}

impl Sweep {
    pub(super) async fn texts(
        self: &Arc<Self>,
        textless: Vec<String>,
        report: &mut CollectReport,
    ) -> Result<()> {
        let Some(horizon) = self.config.messages.horizon(self.now) else { return Ok(()) };
        let home = self.retention.instance.home.clone();
        let (unwanted, seen) = blocking(move || {
            let ledger = Snapshot::take(&home)?;
            let mut query = ledger.db().prepare(include_str!("texts.sql")).context(READ)?;
            let rows =
                query.query_map([format!("{horizon:.3}"), json!(textless).to_string()], |row| row.get(0));
            Ok((
                rows.and_then(Iterator::collect::<Result<Vec<String>, _>>).context(READ)?,
                ledger.last_but(&[])?,
            ))
        })
        .await?;
        if self.dry_run {
            report.texts = unwanted.len() as u64;
            return Ok(());
        }
        for digests in unwanted.chunks(AT_ONCE) {
            let principal = self.principal.clone();
            let digests = json!(digests).to_string();
            report.texts += self
                .retention
                .instance
                .ledger
                .transact(move |entry| delete(entry, &principal, &digests, seen))
                .await?;
        }
        self.wipe(report).await
    }

    /// SQLite zeroes a deleted row, but not the copies that it left while moving the row about.
    async fn wipe(&self, report: &mut CollectReport) -> Result<()> {
        let look = self.retention.instance.ledger.transact(|entry| {
            let traces: Traces = entry.document(DOCUMENT)?;
            if traces.remain {
                entry.erase();
            }
            Ok(traces)
        });
        let traces = look.await?;
        let is_early =
            traces.rewritten.is_some_and(|last| self.now.duration_since(last).abs() < REWRITE_PACE);
        if !traces.remain || (is_early && !self.is_asked) {
            return Ok(());
        }
        let mut traces = Traces { rounds: traces.rounds + 1, rewritten: Some(self.now), ..traces };
        self.store(&traces).await?;
        if crate::fleet::folder(&self.retention.instance.home).exists() {
            self.retention.fleet.purge().await?;
        }
        self.retention.instance.ledger.transact(|entry| entry.compact_step_index()).await?;
        traces.remain = !self.retention.instance.ledger.rewrite().await?;
        let held = "a reader kept the ledger's write-ahead log, with deleted text in it, from being cut; run `skep gc` again";
        report.problems.extend(traces.remain.then(|| held.to_owned()));
        self.store(&traces).await
    }

    async fn store(&self, traces: &Traces) -> Result<()> {
        let traces = json!(traces);
        self.retention.instance.ledger.transact(move |entry| entry.put_document(DOCUMENT, &traces)).await
    }
}

/// An event after `seen` may have come to share one of them.
fn delete(entry: &mut Entry<'_>, principal: &Principal, digests: &str, seen: u64) -> Result<u64> {
    let sql = "DELETE FROM texts WHERE sha256 IN (
                   SELECT value FROM json_each(?1)
                   EXCEPT SELECT field.atom FROM events, json_each(events.data) AS field WHERE seq > ?2)";
    let count = entry.execute(sql, params![digests, seen.cast_signed()])? as u64;
    entry.append(Record::new(principal, EventKind::RetentionErased, json!({ "texts": count })))?;
    note_erasure(entry).map(|()| count)
}
