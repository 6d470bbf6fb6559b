//! What the events before one event say of its mission. The answers never change, whenever they are asked for.

use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, params};
use skep_core::Result;
use skep_core::chain::Event;
use skep_core::error::Context;
use skep_core::usage::Usage;
use skep_engine::ledger::{READ, Snapshot};

use super::fields::{ENDED, WAITING};

fn ask<T>(
    ledger: &Snapshot,
    sql: &str,
    event: &Event,
    read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Option<T>> {
    let mut statement = ledger.db().prepare_cached(sql).context(READ)?;
    statement.query_row(params![event.mission, event.seq.cast_signed()], read).optional().context(READ)
}

/// The status, if this event is the one that ended its mission or made it wait for a person.
pub fn stop(ledger: &Snapshot, event: &Event) -> Result<Option<&'static str>> {
    let Some(status) = ENDED.iter().chain(WAITING).find(|status| event.data["status"] == **status) else {
        return Ok(None);
    };
    let sql = "SELECT data ->> 'status' AS status FROM events
               WHERE mission = ? AND seq < ? AND status NOT NULL ORDER BY seq DESC LIMIT 1";
    let before: Option<String> = ask(ledger, sql, event, |row| row.get(0))?;
    Ok(before.is_some_and(|before| before != *status).then_some(status))
}

/// Since the mission was created.
pub fn milliseconds(ledger: &Snapshot, event: &Event) -> Result<Option<u64>> {
    let sql = "SELECT time FROM events WHERE mission = ? AND seq <= ? ORDER BY seq LIMIT 1";
    let first: Option<String> = ask(ledger, sql, event, |row| row.get(0))?;
    let time = |text: &str| text.parse::<Timestamp>().ok();
    let span = first.as_deref().and_then(time).zip(time(&event.time));
    Ok(span.and_then(|(from, to)| to.duration_since(from).as_millis().try_into().ok()))
}

pub fn usage(ledger: &Snapshot, event: &Event) -> Result<Usage> {
    let sql = "SELECT total(data ->> '$.usage.input_tokens'), total(data ->> '$.usage.output_tokens'),
                      total(data ->> '$.usage.micro_usd'), count(data ->> '$.usage.micro_usd')
               FROM events WHERE mission = ? AND seq <= ? AND kind IN ('model.answered', 'mission.restarted')";
    let read = |row: &Row<'_>| {
        let sum = |column| row.get::<_, f64>(column).map(|sum| sum as u64);
        let micro_usd = row.get::<_, bool>(3)?.then_some(sum(2)?);
        Ok(Usage { input_tokens: sum(0)?, output_tokens: sum(1)?, micro_usd })
    };
    Ok(ask(ledger, sql, event, read)?.unwrap_or_default())
}
