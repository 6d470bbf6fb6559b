//! Has `skep-oracle` load the fleet and query it, each in a jail. The brain never opens the database.

mod ask;
mod database;
mod program;

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::{Value, json};
use skep_core::caller::Caller;
use skep_core::redact::Redactor;
use skep_core::terminal::inert;
use skep_core::{Error, Result, document, scan};
use skep_fleet::oracle::{MAX_SQL_BYTES, Table};
use skep_proto::v1;

pub(crate) use self::program::Oracle;
use crate::Brain;
use crate::config::Config;
use crate::ledger::Record;

const USUAL_ROWS: u32 = 1000;
const MAX_ROWS: u32 = 1_000_000;

/// The `[oracle]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OracleConfig {
    pub model: Option<String>,
    /// For one query.
    pub memory: ByteSize,
    #[serde(deserialize_with = "document::duration")]
    pub timeout: Duration,
    /// For one reply of the model's.
    pub max_tokens: u32,
}

impl Default for OracleConfig {
    fn default() -> Self {
        Self { model: None, memory: ByteSize::gib(1), timeout: Duration::from_secs(30), max_tokens: 4096 }
    }
}

impl OracleConfig {
    pub fn validate(&self) -> Result<(), String> {
        let memories = ByteSize::mib(16)..=ByteSize::tib(1);
        let timeouts = Duration::from_millis(100)..=Duration::from_hours(1);
        let rules = [
            (memories.contains(&self.memory), "memory must be from \"16MiB\" to \"1TiB\""),
            (timeouts.contains(&self.timeout), "timeout must be from 100ms to 1h"),
            ((16..=1_000_000).contains(&self.max_tokens), "max_tokens must be from 16 to 1000000"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(format!("oracle.{rule}")))
    }
}

fn row_cap(asked: Option<u32>) -> Result<u32> {
    let cap = Some(asked.unwrap_or(USUAL_ROWS)).filter(|cap| (1..=MAX_ROWS).contains(cap));
    cap.ok_or_else(|| Error::usage(format!("--max-rows must be from 1 to {MAX_ROWS}")))
}

fn present(Table { columns, rows, cut }: Table, notes: Vec<String>) -> v1::Table {
    v1::Table {
        columns,
        rows: rows.into_iter().map(|row| Value::Array(row).to_string()).collect(),
        cut,
        notes,
    }
}

/// One person's use of the oracle.
struct Visit {
    oracle: Oracle,
    principal: String,
    redactor: Redactor,
}

impl Visit {
    fn begin(brain: &Arc<Brain>, principal: String, caller: &Caller) -> Result<Self> {
        let config = Config::load(&brain.home)?;
        let redactor = Redactor::new(config.secrets(&[caller, &brain.own]))?;
        Ok(Self { oracle: Oracle::new(brain, config)?, principal, redactor })
    }

    async fn record(&self, kind: &'static str, data: Value, name: &'static str, text: &str) -> Result<()> {
        let record =
            Record::new(&self.principal, kind, data).with_text(name, &scan::mask(&self.redactor, text));
        self.oracle.brain.ledger.transact(move |entry| entry.append(record)).await
    }

    /// The inner error is the query's own fault.
    async fn query(&self, sql: &str, max_rows: u32) -> Result<Result<Table, String>> {
        self.record("oracle.queried", json!({}), "sql", sql).await?;
        self.oracle.query(sql, max_rows).await
    }
}

impl Brain {
    pub async fn sql(
        self: &Arc<Self>,
        principal: String,
        caller: &Caller,
        sql: &str,
        max_rows: Option<u32>,
    ) -> Result<v1::Table> {
        if sql.trim().is_empty() || sql.len() > MAX_SQL_BYTES {
            return Err(Error::usage(format!("a query has 1 to {MAX_SQL_BYTES} bytes")));
        }
        let max_rows = row_cap(max_rows)?;
        let visit = Visit::begin(self, principal, caller)?;
        let notes = visit.oracle.refresh().await?;
        let table = visit.query(sql, max_rows).await?.map_err(|why| Error::failed(inert(why)))?;
        Ok(present(table, notes))
    }
}
