//! Ranked search, which stays quick however many passages hold a word.

use std::collections::BTreeSet;

use rusqlite::{Connection, params};
use skep_core::Result;
use skep_core::error::Context;

use super::query::Query;
use super::store::{self, IN_SCOPES, Known, PLACE_BITS, Scopes};
use crate::ledger::READ;

/// How many passages one pass ranks, once they come from enough entries.
const MAX_RANKED: usize = 6000;
/// BM25 counts every passage that holds a term, so each common one has a price.
const MAX_COMMON: usize = 3;

pub struct Hit {
    pub known: Known,
    pub passage: String,
}

/// Each entry once, with its best passage, best first.
pub fn search(
    db: &Connection,
    query: &Query,
    scopes: &Scopes,
    only_vetted: bool,
    limit: usize,
) -> Result<Vec<Hit>> {
    let find = || {
        let mut rank = db.prepare(&format!(
            "SELECT passages.rowid, bm25(passages) FROM passages CROSS JOIN knowledge ON number = passages.rowid >> {PLACE_BITS}
             WHERE passages MATCH ?2 AND {IN_SCOPES} AND (NOT ?3 OR vetted_sha256 = sha256)
             ORDER BY passages.rowid DESC"
        ))?;
        let mut hits = Vec::new();
        let mut seen = BTreeSet::new();
        // No amount of unvetted text may keep a word from finding a vetted entry.
        let passes = if only_vetted { vec![(query.0.join(" OR "), usize::MAX)] } else { passes(db, query)? };
        for (expression, most) in passes.into_iter().filter(|(expression, _)| !expression.is_empty()) {
            let mut rows = rank.query(params![scopes.json(), expression, only_vetted])?;
            let mut ranked = Vec::<(i64, f64)>::new();
            let mut entries = seen.clone();
            // A few long entries must not hide all the older ones.
            while (ranked.len() < most || entries.len() < limit)
                && let Some(row) = rows.next()?
            {
                let (rowid, score) = row.try_into()?;
                ranked.push((rowid, score));
                entries.insert(rowid >> PLACE_BITS);
            }
            ranked.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
            for (rowid, _) in ranked.into_iter().filter(|(rowid, _)| seen.insert(rowid >> PLACE_BITS)) {
                let passage: String =
                    db.query_row("SELECT text FROM passages WHERE rowid = ?", [rowid], |row| row.get(0))?;
                hits.push(Hit {
                    known: store::numbered(db, rowid >> PLACE_BITS)?,
                    passage: passage.trim().to_owned(),
                });
                if hits.len() == limit {
                    return Ok(hits);
                }
            }
        }
        Ok::<_, rusqlite::Error>(hits)
    };
    find().context(READ)
}

/// The rarest terms that can all be ranked come first. The common ones only fill the list.
/// Each expression comes with how many passages to rank.
fn passes(db: &Connection, Query(terms): &Query) -> rusqlite::Result<Vec<(String, usize)>> {
    let mut count = db.prepare(&format!(
        "SELECT count(*) FROM (SELECT 1 FROM passages WHERE passages MATCH ? LIMIT {MAX_RANKED} + 1)"
    ))?;
    let counted = terms.iter().map(|term| Ok((count.query_row([term], |row| row.get(0))?, term.as_str())));
    let mut counted: Vec<(u32, &str)> = counted.collect::<rusqlite::Result<_>>()?;
    counted.sort_by_key(|(count, _)| *count);
    let mut total = 0;
    let mut rare = Vec::new();
    let mut common = Vec::new();
    for (count, term) in counted.into_iter().filter(|(count, _)| *count > 0) {
        total += count as usize;
        if total <= MAX_RANKED { rare.push(term) } else { common.push(term) }
    }
    common.truncate(MAX_COMMON);
    let most = MAX_RANKED / common.len().max(1);
    let mut passes =
        vec![(rare.join(" OR "), MAX_RANKED), (common.join(" AND "), most), (common.join(" OR "), most)];
    passes.dedup();
    Ok(passes)
}
