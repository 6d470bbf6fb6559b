//! Finds the missions that are past a window, and removes their files and the text in their state.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use rusqlite::Row;
use skep_core::error::Context;
use skep_core::mission::expiry::{Holding, Removed};
use skep_core::{Result, blocking};
use skep_engine::ledger::{READ, Snapshot};
use skep_engine::mission::run::{KeptItem, Workspaces};
use skep_proto::v1::CollectReport;

use super::{Sweep, folder};

/// How many missions share one commit of the ledger.
const AT_ONCE: usize = 32;

/// One mission, as much of it as tells what is due.
struct Seen {
    id: String,
    revision: String,
    /// The time of its last event, if it has ended and is not followed.
    idle_since: Option<Timestamp>,
    removed: Removed,
    /// The name of the mirror that it was fetched into.
    mirror: Option<OsString>,
}

struct Due {
    seen: Seen,
    /// Those whose removal is not yet on the record.
    holdings: BTreeSet<Holding>,
    files: Vec<PathBuf>,
    items: Vec<KeptItem>,
}

/// What the other steps of a sweep need to know, once the missions are done.
#[derive(Default)]
pub struct Left {
    /// The mirrors of missions that still have a workspace.
    pub repos: BTreeSet<OsString>,
    /// The missions whose text is removed.
    pub textless: Vec<String>,
}

impl Left {
    fn add(&mut self, seen: Seen, gone: &BTreeSet<Holding>) {
        let is_gone = |holding| gone.contains(&holding) || seen.removed.contains_key(&holding);
        self.repos.extend(seen.mirror.filter(|_| !is_gone(Holding::Workspace)));
        self.textless.extend(is_gone(Holding::Messages).then_some(seen.id));
    }
}

fn seen(row: &Row<'_>) -> rusqlite::Result<Seen> {
    // A value of another type is in a damaged row, which must not stop the sweep.
    let text = |column| row.get::<_, String>(column).ok();
    Ok(Seen {
        id: row.get(0)?,
        revision: row.get(1)?,
        idle_since: text(2).and_then(|time| time.parse().ok()),
        removed: text(3).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default(),
        mirror: text(4).and_then(|path| Some(Path::new(&path).file_name()?.to_owned())),
    })
}

fn holding_of(file: &Path) -> Holding {
    let is_output =
        file.file_stem().is_some_and(|stem| ["log", "transcript", "services"].iter().any(|it| stem == *it));
    if is_output { Holding::Transcripts } else { Holding::Workspace }
}

impl Sweep {
    pub(super) async fn missions(self: &Arc<Self>, report: &mut CollectReport) -> Result<Left> {
        let sweep = Arc::clone(self);
        let (due, mut left, found) = blocking(move || sweep.survey()).await?;
        report.kept = found.kept;
        report.problems = found.problems;
        let mut applied = stream::iter(due).map(|due| Arc::clone(self).apply(due)).buffer_unordered(AT_ONCE);
        while let Some((Due { seen, mut holdings, .. }, done)) = applied.next().await {
            match done {
                Ok(Some(bytes)) => report.bytes += bytes,
                Ok(None) => holdings.clear(),
                Err(error) => {
                    holdings.clear();
                    report.problems.push(format!("mission {}: {}", seen.id, error.message));
                }
            }
            report.transcripts += u64::from(holdings.contains(&Holding::Transcripts));
            report.messages += u64::from(holdings.contains(&Holding::Messages));
            report.workspaces += u64::from(holdings.contains(&Holding::Workspace));
            left.add(seen, &holdings);
        }
        Ok(left)
    }

    fn survey(&self) -> Result<(Vec<Due>, Left, CollectReport)> {
        let ledger = Snapshot::take(&self.retention.instance.home)?;
        let mut all = ledger.db().prepare(include_str!("missions.sql")).context(READ)?;
        let mut due = Vec::new();
        let mut left = Left::default();
        let mut found = CollectReport::default();
        let mut kept_items = KeptItem::all(&self.retention.instance.home);
        for seen in all.query_map([], seen).context(READ)? {
            let seen = seen.context(READ)?;
            let mut items = kept_items.remove(&seen.id).unwrap_or_default();
            match self.due(&ledger, &seen, &mut items, &mut found.kept) {
                Ok((holdings, files)) if holdings.len() + files.len() + items.len() > 0 => {
                    due.push(Due { seen, holdings, files, items })
                }
                nothing => {
                    found.problems.extend(nothing.err().map(|error| error.message));
                    left.add(seen, &BTreeSet::new());
                }
            }
        }
        Ok((due, left, found))
    }

    /// Leaves in `items` only what is due too.
    fn due(
        &self,
        ledger: &Snapshot,
        seen: &Seen,
        items: &mut Vec<KeptItem>,
        kept: &mut Vec<String>,
    ) -> Result<(BTreeSet<Holding>, Vec<PathBuf>)> {
        let of_mission = std::mem::take(items);
        let (id, Some(since)) = (&seen.id, seen.idle_since) else { return Ok(Default::default()) };
        let is_past =
            |holding: &Holding| self.config.of(*holding).horizon(self.now).is_some_and(|it| since < it);
        let mut holdings: BTreeSet<_> =
            Holding::ALL.into_iter().filter(is_past).filter(|it| !seen.removed.contains_key(it)).collect();
        if !holdings.is_empty()
            && let Err(error) = skep_engine::mission::store::rows::require_readable(ledger, id)
        {
            kept.push(format!("{}; all of it is kept", error.message));
            return Ok(Default::default());
        }
        if holdings.contains(&Holding::Workspace)
            && !self.force
            && let Some((stored, _)) = ledger.mission(id)?
            && let Some(why) =
                skep_engine::mission::run::only_copy(&self.retention.instance.home, id, &stored, &of_mission)?
        {
            holdings.remove(&Holding::Workspace);
            kept.push(format!("the workspace of mission {id} is kept: {why}; `skep diff {id}` prints the change, and `skep rm {id}` removes it"));
        }
        if holdings.is_empty() && seen.removed.is_empty() {
            return Ok(Default::default());
        }
        let gone = || holdings.iter().chain(seen.removed.keys());
        items.extend(of_mission.into_iter().filter(|one| gone().any(|holding| one.goes_with(*holding))));
        let mut files = folder::entries(&self.retention.instance.home.mission(id))?;
        files.retain(|file| {
            holdings.contains(&holding_of(file)) || seen.removed.contains_key(&holding_of(file))
        });
        Ok((holdings, files))
    }

    /// Gives the bytes freed, or nothing if the mission has been taken up again.
    async fn apply(self: Arc<Self>, due: Due) -> (Due, Result<Option<u64>>) {
        let retention = &self.retention;
        let Seen { id, revision, .. } = &due.seen;
        let dry_run = self.dry_run;
        let files = due.files.clone();
        let own = retention.instance.home.mission(id);
        let remove = move || {
            let bytes = files.iter().map(|file| folder::bytes(file)).sum();
            if !dry_run {
                files.iter().try_for_each(|file| folder::remove(file))?;
                // It stays if it is not empty.
                let _ = std::fs::remove_dir(own);
            }
            Ok(Some(bytes))
        };
        let done = async {
            if dry_run {
                return blocking(remove).await;
            }
            // A retry waits for this claim, so none starts between the event and the removal.
            let Some(_claim) = retention.store.live.claim(id, retention.instance.activity.begin()) else {
                return Ok(None);
            };
            let is_recorded =
                retention.store.expire(&self.principal, id, revision, due.holdings.clone()).await?;
            if !is_recorded {
                return Ok(None);
            }
            if !due.items.is_empty() {
                Workspaces::new(&retention.store, Arc::clone(&retention.fleet.config.get()?.engine))?
                    .remove(&due.items)
                    .await?;
            }
            blocking(remove).await
        };
        let done = done.await;
        (due, done)
    }
}
