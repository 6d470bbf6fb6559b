//! What one unit of work can read from the ledger and add to it.

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_core::Result;
use skep_core::chain::{Event, FORMAT, Record, digest};
use skep_core::error::Context;

use super::{READ, Stored, WRITE, damaged, last, mission};

/// One unit of work in the ledger.
pub struct Entry<'a> {
    pub(super) db: &'a Connection,
    pub(super) damage: Option<&'a str>,
    pub(super) grew: bool,
    pub(super) erased: bool,
}

impl Entry<'_> {
    pub fn append(&mut self, record: Record) -> Result<()> {
        if let Some(damage) = self.damage {
            return Err(damaged(damage));
        }
        let Record { principal, mission, kind, mut data, texts } = record;
        for (name, text) in texts {
            let sha256 = digest(&text);
            self.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", [&sha256, &text])?;
            data[format!("{name}_sha256")] = sha256.into();
        }
        let (before, prev) = self.head()?;
        let time = format!("{:.3}", jiff::Timestamp::now());
        let kind = kind.name().to_owned();
        let principal = principal.to_string();
        let hash = String::new();
        let e = Event { v: FORMAT, seq: before + 1, time, principal, mission, kind, data, prev, hash };
        let seq = e.seq.cast_signed();
        let data = e.data.to_string();
        let hash = e.computed_hash();
        let columns = params![seq, e.time, e.principal, e.mission, e.kind, data, e.prev, hash];
        self.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", columns)?;
        self.grew = true;
        Ok(())
    }

    /// For the tables that other parts of the brain keep in the ledger.
    pub fn db(&self) -> &Connection {
        self.db
    }

    /// Has what this work deletes gone from the files too.
    pub fn erase(&mut self) {
        self.erased = true;
    }

    /// The number of events, and the last one's hash.
    pub fn head(&self) -> Result<(u64, String)> {
        last(self.db)
    }

    /// A mission's state can't be stored without the event that changed it. Gives that event's hash.
    pub fn put_mission(&mut self, active: bool, state: &str, record: Record) -> Result<String> {
        let id = record.mission.clone();
        self.append(record)?;
        let upsert = "INSERT INTO missions VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET active = ?2, state = ?3, revision = ?4";
        let (_, revision) = self.head()?;
        self.execute(upsert, params![id, active, state, revision]).map(|_| revision)
    }

    pub fn put_part(&mut self, mission: &str, kind: &str, number: usize, state: &str) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?)",
            params![mission, kind, number as u32, state],
        )
        .map(drop)
    }

    pub fn mission(&self, id: &str) -> Result<Option<Stored>> {
        mission(self.db, id)
    }

    pub fn mission_revision(&self, id: &str) -> Result<Option<String>> {
        Ok(self.column("SELECT revision FROM missions WHERE id = ?", [id])?.pop())
    }

    pub fn active_mission_ids(&self) -> Result<Vec<String>> {
        self.column("SELECT id FROM missions WHERE active", [])
    }

    /// One that was never stored is its type's default.
    pub fn document<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let stored = self.column("SELECT document FROM documents WHERE name = ?", [name])?.pop();
        stored.map_or_else(|| Ok(T::default()), |text| serde_json::from_str(&text).context(READ))
    }

    pub fn put_document(&mut self, name: &str, document: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string(document).context(WRITE)?;
        self.execute("INSERT OR REPLACE INTO documents VALUES (?, ?)", [name, &text]).map(drop)
    }

    pub fn execute(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.db.prepare_cached(sql).and_then(|mut statement| statement.execute(values)).context(WRITE)
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.db.prepare_cached(sql).context(READ)?;
        statement.query_map(values, read).and_then(Iterator::collect).context(READ)
    }

    /// The first column of every row.
    pub fn column(&self, sql: &str, values: impl Params) -> Result<Vec<String>> {
        self.rows(sql, values, |row| row.get(0))
    }

    /// The first column of the first row, unless it is null.
    pub fn value<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        let mut statement = self.db.prepare_cached(sql).context(READ)?;
        Ok(statement.query_row(values, |row| row.get::<_, Option<T>>(0)).optional().context(READ)?.flatten())
    }

    pub fn exists(&self, sql: &str, values: impl Params) -> Result<bool> {
        self.db.prepare_cached(sql).and_then(|mut statement| statement.exists(values)).context(READ)
    }
}
