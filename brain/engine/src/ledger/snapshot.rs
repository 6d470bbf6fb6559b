//! A consistent, read-only view of the ledger that doesn't hold up its writer.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params};
use skep_core::Result;
use skep_core::chain::{Event, EventKind};
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::principal::Principal;

use super::store::{self, EVENT_COLUMNS, READ, Stored};

pub struct Snapshot(pub(super) Connection);

impl Snapshot {
    pub fn take(home: &Home) -> Result<Self> {
        let db = Connection::open_with_flags(store::files(home).0, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let db = db.context(READ)?;
        db.execute_batch("BEGIN").context(READ)?;
        Ok(Self(db))
    }

    pub fn db(&self) -> &Connection {
        &self.0
    }

    pub fn events(
        &self,
        range: &RangeInclusive<u64>,
        mut visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let sql = format!("SELECT {EVENT_COLUMNS} FROM events WHERE seq BETWEEN ? AND ? ORDER BY seq");
        let mut statement = self.0.prepare_cached(&sql).context(READ)?;
        let mut events = statement
            .query_map([range.start(), range.end()].map(|seq| seq.cast_signed()), store::event)
            .context(READ)?;
        events.try_for_each(|event| visit(event.context(READ)?))
    }

    /// The number of the last event whose kind is none of `ignored`, or 0.
    pub fn last_but(&self, ignored: &[EventKind]) -> Result<u64> {
        let sql =
            "SELECT seq FROM events WHERE kind NOT IN (SELECT value FROM json_each(?)) ORDER BY seq DESC";
        Ok(self.one(sql, [json_list(ignored)])?.map_or(0, i64::unsigned_abs))
    }

    /// The first event up to `last` that is not older than `time`, or the one after `last`.
    pub fn first_since(&self, time: Timestamp, last: u64) -> Result<u64> {
        let time = format!("{time:.3}");
        let mut low = 1;
        let mut high = last + 1;
        while low < high {
            let middle = low.midpoint(high);
            let at = self.one::<String>("SELECT time FROM events WHERE seq = ?", [middle.cast_signed()])?;
            if at.is_some_and(|at| at < time) { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    /// The time of the last event before `seq` whose kind is none of `ignored`.
    pub fn time_before(&self, seq: u64, ignored: &[EventKind]) -> Result<Option<Timestamp>> {
        let sql = "SELECT time FROM events WHERE seq < ? AND kind NOT IN (SELECT value FROM json_each(?))
                   ORDER BY seq DESC";
        let time = self.one::<String>(sql, (seq.cast_signed(), json_list(ignored)))?;
        Ok(time.and_then(|time| time.parse().ok()))
    }

    pub fn hash(&self, seq: u64) -> Result<Option<String>> {
        self.one("SELECT hash FROM events WHERE seq = ?", [seq.cast_signed()])
    }

    /// A mission's state, and who started it.
    pub fn mission(&self, id: &str) -> Result<Option<(Stored, Principal)>> {
        Ok(store::mission(&self.0, id)?.map(|stored| {
            let requester = stored.requester.clone();
            (stored, requester)
        }))
    }

    fn one<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        let mut statement = self.0.prepare_cached(sql).context(READ)?;
        statement.query_row(values, |row| row.get(0)).optional().context(READ)
    }
}

fn json_list(kinds: &[EventKind]) -> String {
    serde_json::Value::from_iter(kinds.iter().map(|kind| kind.name())).to_string()
}
