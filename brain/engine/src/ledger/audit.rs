//! Exports a ledger, and verifies it.

use rusqlite::Connection;
use skep_core::Result;
use skep_core::chain::{Event, Follower, digest};
use skep_core::error::Context;
use skep_core::home::Home;
use skep_fleet::PublicKey;
use skep_proto::v1::AuditVerdict;

use super::Snapshot;
use super::store::{self, EVENT_COLUMNS, READ};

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
        each_event(&db, None, |event| chain.follow(&event).map_err(skep_core::Error::failed))
            .map_err(|error| error.message)?;
        chain.finish(&store::checkpoint(&db)?, key)?;
        if !outer?.is_signed_by(key) {
            return Err(format!("ledger.head is not signed by {key}"));
        }
        match edited_text(&db).map_err(|error| error.to_string())? {
            Some(sha256) => Err(format!("the text with the digest {sha256} was edited")),
            None => super::steps::first_edited(&db).map_err(|error| error.to_string())?.map_or(Ok(()), Err),
        }
    };
    let result = { verify }();
    chain.verdict(result)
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
