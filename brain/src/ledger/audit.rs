//! Exports a ledger, and verifies a ledger or an export.

use std::io::{BufRead, Read};

use rusqlite::Connection;
use skep_fleet::PublicKey;
use skep_proto::v1::AuditVerdict;

use super::Snapshot;
use super::chain::{Event, Follower, Head, digest};
use super::store::{self, EVENT_COLUMNS, READ};
use crate::Result;
use crate::error::Context;
use crate::home::Home;
use crate::terminal::inert_line;

const MAX_LINE_BYTES: u64 = 4 * 1024 * 1024;

fn each_event(
    db: &Connection,
    mission: Option<&str>,
    mut visit: impl FnMut(Event) -> Result<()>,
) -> Result<()> {
    let sql = format!("SELECT {EVENT_COLUMNS} FROM events WHERE ?1 IS NULL OR mission = ?1 ORDER BY seq");
    let mut statement = db.prepare(&sql).context(READ)?;
    statement
        .query_map([mission], store::event)
        .context(READ)?
        .try_for_each(|event| visit(event.context(READ)?))
}

/// Gives each line to `emit`: every event and then the signed head, or one mission's events.
pub fn export(home: &Home, mission: Option<&str>, mut emit: impl FnMut(String) -> Result<()>) -> Result<()> {
    let outer = store::read_head(&store::files(home).1);
    let Snapshot(db) = Snapshot::take(home)?;
    each_event(&db, mission, |event| emit(serde_json::to_string(&event).context(READ)? + "\n"))?;
    if mission.is_none() {
        // If the database was rolled back, the newer head outside it makes the export show that.
        let outer = outer.context(READ)?;
        let inner = store::checkpoint(&db).context(READ)?;
        emit(
            serde_json::to_string(if outer.events > inner.events { &outer } else { &inner }).context(READ)?
                + "\n",
        )?;
    }
    Ok(())
}

/// `head` is a hash noted earlier, which must still be in the chain.
pub fn verify_ledger(home: &Home, key: &PublicKey, head: Option<String>) -> AuditVerdict {
    // The file is read first, so that a running brain can only make the database newer.
    let outer = store::read_head(&store::files(home).1);
    let mut chain = Follower::new(head.into_iter().chain(outer.iter().map(|outer| outer.head.clone())));
    let verify = || {
        let Snapshot(db) = Snapshot::take(home).map_err(|error| error.message)?;
        each_event(&db, None, |event| chain.follow(&event).map_err(crate::Error::failed))
            .map_err(|error| error.message)?;
        chain.finish(&store::checkpoint(&db)?, key)?;
        if !outer?.is_signed_by(key) {
            return Err(format!("ledger.head is not signed by {key}"));
        }
        match edited_text(&db).map_err(|error| error.to_string())? {
            Some(sha256) => Err(format!("the text with the digest {sha256} was edited")),
            None => Ok(()),
        }
    };
    let result = { verify }();
    verdict(chain, result)
}

fn edited_text(db: &Connection) -> rusqlite::Result<Option<String>> {
    let mut statement = db.prepare("SELECT sha256, text FROM texts")?;
    for row in statement.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))? {
        let (sha256, text) = row?;
        if digest(text) != sha256 {
            return Ok(Some(sha256));
        }
    }
    Ok(None)
}

/// Without `key`, the export's own key is taken, and `head` must be its last event: anyone can
/// sign a chain, and add to one.
pub fn verify_export(
    mut export: impl BufRead,
    key: Option<&PublicKey>,
    head: Option<String>,
) -> AuditVerdict {
    let mut chain = Follower::new(head.clone());
    let verify = || {
        let mut signed: Option<Head> = None;
        for number in 1.. {
            let mut line = String::new();
            match export.by_ref().take(MAX_LINE_BYTES).read_line(&mut line) {
                Ok(0) => break,
                Ok(_) => {}
                Err(cause) => return Err(format!("could not read line {number}: {cause}")),
            }
            let line = line.trim_start_matches('\u{feff}').trim();
            match (&signed, serde_json::from_str::<Event>(line)) {
                _ if line.is_empty() => {}
                (Some(_), _) => return Err(format!("line {number} comes after the signed head")),
                (None, _) if line.starts_with('[') => {
                    return Err(format!(
                        "line {number} starts an array: export without --json, for one event a line"
                    ));
                }
                (None, Ok(_)) if repeats_a_field(line) => {
                    return Err(format!("line {number} was edited: it repeats a field"));
                }
                (None, Ok(event)) => chain.follow(&event)?,
                (None, Err(cause)) => {
                    let format = serde_json::from_str::<serde_json::Value>(line)
                        .ok()
                        .and_then(|it| it["v"].as_u64()?.try_into().ok());
                    super::chain::require_known(&format!("line {number}"), format.unwrap_or_default())?;
                    let neither =
                        |_| format!("line {number} is neither an event nor the signed head: {cause}");
                    signed = Some(serde_json::from_str(line).map_err(neither)?);
                }
            }
        }
        let signed = signed.ok_or("the tail was cut: the signed head is missing")?;
        let own = signed.key.parse::<PublicKey>().map_err(|_| "the signed head's key is malformed")?;
        chain.finish(&signed, key.unwrap_or(&own)).map_err(|problem| match key {
            Some(key) if *key != own => format!("{problem}; for another brain's export, give its --key"),
            _ => problem,
        })?;
        if key.is_none() && !head.is_some_and(|head| head.trim().eq_ignore_ascii_case(&chain.head)) {
            return Err(format!("the chain is whole, but nothing vouches for its signer {own}: give --key"));
        }
        Ok(())
    };
    let result = { verify }();
    verdict(chain, result)
}

/// A parser keeps the last of two fields with one name, so no hash covers the first, which a reader may believe.
fn repeats_a_field(line: &str) -> bool {
    let fields = |json: &str| {
        let unescaped = json.replace(r"\\", "").replace(r#"\""#, "");
        unescaped.split('"').step_by(2).map(|outside| outside.matches(':').count()).sum::<usize>()
    };
    serde_json::from_str::<serde_json::Value>(line)
        .is_ok_and(|kept| fields(&kept.to_string()) != fields(line))
}

fn verdict(chain: Follower, result: Result<(), String>) -> AuditVerdict {
    let problem = result.err().map(|problem| inert_line(problem, 400));
    AuditVerdict { ok: problem.is_none(), events: chain.events, head: chain.head, problem }
}
