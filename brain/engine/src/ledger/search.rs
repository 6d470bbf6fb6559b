//! Pages of events, by mission, principal, kind and time.

use jiff::Timestamp;
use rusqlite::params;
use skep_core::error::Context;
use skep_core::{Error, Result};
use skep_proto::v1::{EventList, LedgerEvent, SearchAuditRequest};

use super::store::{self, EVENT_COLUMNS};
use super::{READ, Snapshot};

const MAX_EVENTS: u32 = 1000;

fn time(name: &str, text: Option<&String>) -> Result<Option<Timestamp>> {
    let wrong = |_| Error::usage(format!("{name} is not a time")).hint("write it as 2030-01-31T12:00:00Z");
    text.map(|text| text.trim().parse().map_err(wrong)).transpose()
}

impl Snapshot {
    /// Oldest first from `after`, or newest first without it. `wanted.mission` is a whole id.
    pub fn search(&self, wanted: &SearchAuditRequest, after: Option<u64>) -> Result<EventList> {
        let limit = Some(wanted.limit.unwrap_or(MAX_EVENTS)).filter(|limit| (1..=MAX_EVENTS).contains(limit));
        let limit = limit.ok_or_else(|| Error::usage(format!("the limit must be from 1 to {MAX_EVENTS}")))?;
        let last = self.last_but(&[])?;
        let first_since = |time: Option<Timestamp>| time.map(|time| self.first_since(time, last)).transpose();
        let from = first_since(time("since", wanted.since.as_ref())?)?.unwrap_or(0);
        let until = first_since(time("until", wanted.until.as_ref())?)?;
        let below = until.into_iter().chain(wanted.before).fold(last + 1, u64::min);
        let from = from.max(after.unwrap_or(0).min(last) + 1);
        let sql = format!(
            "SELECT {EVENT_COLUMNS} FROM events WHERE seq >= ?1 AND seq < ?2 AND {} \
             AND (?4 IS NULL OR instr(principal, ?4)) \
             AND (?5 IS NULL OR kind = ?5 OR (?5 LIKE '%.' AND instr(kind, ?5) = 1)) ORDER BY seq {} LIMIT ?6",
            if wanted.mission.is_some() { "mission = ?3" } else { "true" },
            if after.is_some() { "ASC" } else { "DESC" },
        );
        let SearchAuditRequest { mission, principal, kind, .. } = wanted;
        let values = params![from.cast_signed(), below.cast_signed(), mission, principal, kind, limit];
        let mut statement = self.0.prepare(&sql).context(READ)?;
        let events = statement.query_map(values, |row| {
            let skep_core::chain::Event { seq, time, principal, mission, kind, data, .. } =
                store::event(row)?;
            Ok(LedgerEvent { seq, time, principal, mission, kind, data: data.to_string() })
        });
        Ok(EventList { events: events.and_then(Iterator::collect).context(READ)? })
    }
}
