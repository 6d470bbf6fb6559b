//! A folder of segments that is kept in step with the ledger. All of it can be made again.
//!
//! Everything here blocks.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::ops::RangeInclusive;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skep_core::Result;
use skep_core::error::Context;
use skep_core::home::Home;
use skep_engine::ledger::{READ, Snapshot};
use skep_fleet::bulletin::Listed;
use skep_fleet::{Identity, Lane, blocks, segment, signed};

use super::RETENTION_DOCUMENT;
use super::rows::{self, QUIET};
use super::scope::Scope;

const INDEX: &str = "index.json";
const KEEP: &str = "keep a segment of the fleet";

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct SegmentFolder {
    /// A digest of all that decides which rows an event gives.
    pub recipe: String,
    /// The hash of the last event covered, which tells a ledger from one that replaced it.
    head: Option<String>,
    blocks: Vec<(RangeInclusive<u64>, Option<Listed>)>,
    /// The time of the latest event that the window leaves out.
    #[serde(default)]
    pub aged_out: Option<Timestamp>,
    /// The missions that could not be read, and so lack their rows.
    #[serde(default)]
    pub unread: BTreeSet<String>,
}

impl SegmentFolder {
    /// Makes the segments that the ledger's ends call for, and removes the others.
    pub fn update(
        folder: &Path,
        home: &Home,
        identity: &Identity,
        scope: &Scope,
        retention: Option<Duration>,
    ) -> Result<Self> {
        let ledger = Snapshot::take(home)?;
        let columns: Vec<_> = Lane::ALL.iter().flat_map(|lane| lane.columns()).map(|it| it.name).collect();
        let mut recipe = serde_json::json!([scope, columns, identity.public_key()]).to_string();
        // A segment may hold a directive that retention has removed since.
        let erasures = if scope.directives { erasures(&ledger)? } else { 0 };
        recipe.extend((erasures > 0).then(|| erasures.to_string()));
        let recipe = signed::digest(recipe.as_bytes());
        let index = fs::read(folder.join(INDEX)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let old: Self = index.unwrap_or_default();
        let is_same_ledger =
            ledger.hash(old.blocks.last().map_or(0, |(events, _)| *events.end()))? == old.head;
        let is_mended = old.unread.iter().any(|id| rows::profile(&ledger, id, scope).is_ok());
        let is_reusable = old.recipe == recipe && is_same_ledger && !is_mended;
        let reusable = if is_reusable { &old.blocks[..] } else { &[] };

        let last = if scope.is_empty() { 0 } else { ledger.last_but(QUIET)? };
        let first = retention.map_or(Ok(1), |window| ledger.first_since(horizon(window), last))?;
        let mut new = Self {
            recipe,
            head: ledger.hash(last)?,
            blocks: Vec::new(),
            aged_out: ledger.time_before(first, QUIET)?,
            unread: if is_reusable { old.unread.clone() } else { BTreeSet::new() },
        };
        for events in blocks::blocks(first..=last) {
            let is_whole = |listed: &Option<Listed>| listed.iter().all(|it| holds(folder, it));
            let listed = match reusable.iter().find(|(had, listed)| *had == events && is_whole(listed)) {
                Some((_, listed)) => listed.clone(),
                None => make(folder, &ledger, identity, scope, &events, &mut new.unread)?,
            };
            new.blocks.push((events, listed));
        }
        if new != old {
            write(folder, INDEX, &serde_json::to_vec(&new).context(KEEP)?)?;
            keep_only(folder, new.segments())?;
        }
        Ok(new)
    }

    pub fn segments(&self) -> impl Iterator<Item = &Listed> {
        self.blocks.iter().filter_map(|(_, listed)| listed.as_ref())
    }
}

/// The start of the retention window. It moves in steps of a hundredth of the window, so that a
/// brain whose old rows keep ageing out need not remake a segment each time that it looks.
pub(crate) fn horizon(retention: Duration) -> Timestamp {
    let window = i64::try_from(retention.as_millis()).unwrap_or(i64::MAX);
    let start = Timestamp::now().as_millisecond().saturating_sub(window).max(0);
    Timestamp::from_millisecond(start - start % (window / 100).max(1)).unwrap_or_default()
}

fn make(
    folder: &Path,
    ledger: &Snapshot,
    identity: &Identity,
    scope: &Scope,
    events: &RangeInclusive<u64>,
    unread: &mut BTreeSet<String>,
) -> Result<Option<Listed>> {
    let (rows, until) = rows::of(ledger, events, scope, unread)?;
    if rows.is_empty() {
        return Ok(None);
    }
    let bytes = segment::write(identity, &rows);
    let digest = signed::digest(&bytes);
    write(folder, &digest, &bytes)?;
    Ok(Some(Listed {
        digest,
        bytes: bytes.len() as u64,
        rows: rows.len() as u64,
        last: *events.end(),
        until,
    }))
}

pub fn holds(folder: &Path, listed: &Listed) -> bool {
    folder.join(&listed.digest).metadata().is_ok_and(|meta| meta.len() == listed.bytes)
}

/// The file appears whole. Under root, the jail that loads it is another user's.
pub fn write(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(folder).context(KEEP)?;
    let readable = PermissionsExt::from_mode(0o644);
    let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(folder).context(KEEP)?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_data()).context(KEEP)?;
    file.persist(folder.join(name)).map(drop).context(KEEP)
}

pub(crate) fn keep_only<'a>(folder: &Path, live: impl Iterator<Item = &'a Listed>) -> Result<()> {
    let live: BTreeSet<&str> = live.map(|listed| listed.digest.as_str()).chain([INDEX]).collect();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut dead =
        entries.filter(|entry| !entry.file_name().to_str().is_some_and(|name| live.contains(name)));
    dead.try_for_each(|entry| fs::remove_file(entry.path())).context("remove a segment of the fleet")
}

/// It grows when directives that the fleet's segments may hold have been removed.
fn erasures(ledger: &Snapshot) -> Result<u64> {
    let sql = "SELECT coalesce(max(document ->> 'rounds'), 0) FROM documents WHERE name = ?";
    ledger.db().query_row(sql, [RETENTION_DOCUMENT], |row| row.get(0)).map(i64::unsigned_abs).context(READ)
}
