//! Stores, reads, searches and erases the words of steps.

use std::collections::BTreeSet;
use std::io::{self, Read};

use flate2::Compression;
use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use rusqlite::types::{self, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skep_core::Result;
use skep_core::chain::{Event, EventKind, Record, digest};
use skep_core::error::Context;

use super::store::{self, EVENT_COLUMNS};
use super::{Entry, READ, Snapshot, WRITE};

const IS_STEP: &str = "kind IN ('step.called', 'step.ended')";
/// So many pieces of a text that is searched for narrow the search enough.
const MAX_TRIGRAMS: usize = 16;
/// Longer words are compressed. As they are, they can leave half of a page of the database empty.
const MAX_PLAIN_BYTES: usize = 512;

/// A step's words, as JSON.
struct Words(String);

impl Words {
    fn stored(self) -> io::Result<types::Value> {
        if self.0.len() <= MAX_PLAIN_BYTES {
            return Ok(self.0.into());
        }
        let mut packed = Vec::new();
        ZlibEncoder::new(self.0.as_bytes(), Compression::fast()).read_to_end(&mut packed)?;
        Ok(packed.into())
    }
}

impl FromSql for Words {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        match value {
            ValueRef::Blob(packed) => {
                io::read_to_string(ZlibDecoder::new(packed)).map_err(FromSqlError::other)
            }
            plain => String::column_result(plain),
        }
        .map(Self)
    }
}

/// An event of a step, and its words unless they have been erased.
pub type StepEvent = (Event, Option<String>);

impl Entry<'_> {
    pub fn next_step(&self, mission: &str) -> Result<u64> {
        let sql =
            "SELECT data ->> 'step' FROM events WHERE mission = ? AND kind = 'step.called' ORDER BY seq DESC";
        Ok(self.value::<i64>(sql, [mission])?.unwrap_or(0).unsigned_abs() + 1)
    }

    /// Adds the event, with the digest of `words`. A search for any part of `searched` finds it.
    pub fn append_step(&mut self, mut record: Record, words: &impl Serialize, searched: &str) -> Result<()> {
        let mut text = serde_json::to_string(words).context(WRITE)?;
        // Anyone who sees the events could otherwise test a guess at a short command against its digest.
        text.pop();
        let separator = if text.len() > 1 { "," } else { "" };
        text += &format!(r#"{separator}"salt":"{}"}}"#, skep_core::random_hex(8)?);
        record.data["text_sha256"] = digest(&text).into();
        self.append(record)?;
        let event = self.head()?.0.cast_signed();
        self.execute(
            "INSERT INTO step_texts VALUES (?, ?)",
            params![event, Words(text).stored().context(WRITE)?],
        )?;
        if !searched.is_empty() {
            self.execute(
                "INSERT INTO step_index (rowid, words) VALUES (?, ?)",
                params![event, searched.to_lowercase()],
            )?;
        }
        Ok(())
    }

    pub fn erase_steps(&mut self, mission: &str) -> Result<()> {
        let events = format!("SELECT seq FROM events WHERE mission = ? AND {IS_STEP}");
        if self.execute(&format!("DELETE FROM step_texts WHERE event IN ({events})"), [mission])? > 0 {
            self.execute(&format!("DELETE FROM step_index WHERE rowid IN ({events})"), [mission])?;
            self.erase();
        }
        Ok(())
    }

    /// The index only marks what is deleted, until this writes it anew.
    pub fn compact_step_index(&self) -> Result<()> {
        self.execute("INSERT INTO step_index (step_index) VALUES ('optimize')", []).map(drop)
    }

    /// For a receipt: how many steps the mission has, and a digest of the hashes of their events.
    pub fn seal_of_steps(&self, mission: &str) -> Result<Value> {
        let sql = format!("SELECT kind, hash FROM events WHERE mission = ? AND {IS_STEP} ORDER BY seq");
        let events: Vec<(String, String)> = self.rows(&sql, [mission], |row| row.try_into())?;
        let count = events.iter().filter(|(kind, _)| kind == EventKind::StepCalled.name()).count();
        let hashes = events.iter().fold(Sha256::new(), |sum, (_, hash)| sum.chain_update(hash));
        Ok(json!({ "count": count, "sha256": hex::encode(hashes.finalize()) }))
    }
}

impl Snapshot {
    /// Gives `visit` the mission's events of steps after the event `after`, in order, until it returns false.
    pub fn steps(&self, mission: &str, after: u64, mut visit: impl FnMut(StepEvent) -> bool) -> Result<()> {
        let sql = format!(
            "SELECT {EVENT_COLUMNS}, text FROM events LEFT JOIN step_texts ON event = seq
             WHERE mission = ? AND seq > ? AND {IS_STEP} ORDER BY seq"
        );
        let mut statement = self.0.prepare_cached(&sql).context(READ)?;
        let rows = statement.query_map(params![mission, after.cast_signed()], step_event).context(READ)?;
        for row in rows {
            if !visit(row.context(READ)?) {
                break;
            }
        }
        Ok(())
    }

    /// The other event of the same step.
    pub fn other_half(&self, event: &Event) -> Result<Option<StepEvent>> {
        let is_first = event.known_kind() == Some(EventKind::StepCalled);
        let (side, order) = if is_first { (">", "ASC") } else { ("<", "DESC") };
        let sql = format!(
            "SELECT {EVENT_COLUMNS}, text FROM events LEFT JOIN step_texts ON event = seq
             WHERE mission = ? AND seq {side} ? AND {IS_STEP} AND data ->> 'step' = ? ORDER BY seq {order}"
        );
        let values = params![event.mission, event.seq.cast_signed(), event.data["step"].as_i64()];
        self.0
            .prepare_cached(&sql)
            .and_then(|mut it| it.query_row(values, step_event).optional())
            .context(READ)
    }

    /// Gives `visit` each event whose step may hold `text`, newest first, until it returns false.
    pub fn search_steps(&self, text: &str, mut visit: impl FnMut(StepEvent) -> Result<bool>) -> Result<()> {
        let letters = Vec::from_iter(text.to_lowercase().chars());
        let trigrams =
            letters.windows(3).map(|three| format!("\"{}\"", String::from_iter(three).replace('"', "\"\"")));
        let trigrams = Vec::from_iter(BTreeSet::from_iter(trigrams));
        let chosen = trigrams.iter().step_by(trigrams.len().div_ceil(MAX_TRIGRAMS).max(1)).cloned();
        let query = Vec::from_iter(chosen).join(" AND ");
        // A shorter text has no three letters, so every step is a candidate.
        let test = if query.is_empty() { "?1 = ''" } else { "step_index MATCH ?1" };
        let sql = format!(
            "SELECT {EVENT_COLUMNS}, text FROM step_index CROSS JOIN step_texts ON event = step_index.rowid
             CROSS JOIN events ON seq = event WHERE {test} ORDER BY step_index.rowid DESC"
        );
        let mut statement = self.0.prepare(&sql).context(READ)?;
        for row in statement.query_map([query], step_event).context(READ)? {
            if !visit(row.context(READ)?)? {
                break;
            }
        }
        Ok(())
    }
}

fn step_event(row: &rusqlite::Row<'_>) -> rusqlite::Result<StepEvent> {
    Ok((store::event(row)?, row.get::<_, Option<Words>>(8)?.map(|words| words.0)))
}

/// Names a step whose words are not those that its event vouches for, or are gone with no event that says so.
pub(super) fn first_edited(db: &Connection) -> rusqlite::Result<Option<String>> {
    let sql = format!(
        "SELECT mission, data ->> 'step', data ->> 'text_sha256', text
         FROM events AS step LEFT JOIN step_texts ON event = seq
         WHERE {IS_STEP} AND (text NOT NULL OR seq > coalesce((
             SELECT last FROM erasures WHERE erasures.mission = step.mission), 0))"
    );
    let erasures = "WITH erasures AS MATERIALIZED (
        SELECT mission, max(seq) AS last FROM events
        WHERE kind = 'mission.dropped' OR (kind = 'retention.removed' AND (data ->> 'transcripts' OR data ->> 'messages'))
        GROUP BY mission)";
    let mut statement = db.prepare(&format!("{erasures} {sql}"))?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let (mission, step, sha256): (String, i64, String) = row.try_into()?;
        match row.get(3) {
            Ok(Some(Words(text))) if digest(&text) == sha256 => {}
            Ok(None) => return Ok(Some(format!("step {step} of mission {mission} was removed"))),
            _ => return Ok(Some(format!("step {step} of mission {mission} was edited"))),
        }
    }
    Ok(None)
}
