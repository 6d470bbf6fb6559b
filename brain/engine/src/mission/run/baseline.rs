//! How the base fares in the checks. It is run while the agent works, and remembered for later missions.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use skep_core::chain::digest;
use skep_core::mission::task::Update;
use skep_core::proof::{Edits, LineKind, Reach, Run};
use skep_core::{Result, lock};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::counted::{self, Subject};
use super::places::Places;
use crate::mission::jails::prepared::conditions;
use crate::mission::job::Job;

/// The agent gets the machine to itself while it starts.
const HEAD_START: Duration = Duration::from_secs(2);
/// So many trees of one repository are remembered.
const MAX_REMEMBERED: usize = 16;

/// One repository's runs, newest first, each under a digest of its tree and its conditions.
type Remembered = Vec<(String, Run)>;
/// The commit that was last run for this mission, and how that went. Whoever runs one holds the lock meanwhile.
type Latest = Arc<tokio::sync::Mutex<Option<(String, Run)>>>;

/// The runs of the base for one mission.
pub struct Baseline {
    places: Places,
    latest: Latest,
    ahead: Mutex<Option<Ahead>>,
}

/// A run in the background.
struct Ahead {
    hurry: CancellationToken,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Baseline {
    pub fn new(places: Places) -> Self {
        Self { places, latest: Latest::default(), ahead: Mutex::default() }
    }

    /// Starts the run in the background, unless it is known or has begun.
    pub(super) fn begin_soon(&self, job: &Job) {
        if job.mission.plan.checks.is_empty() {
            return;
        }
        lock(&self.ahead).get_or_insert_with(|| {
            let job = Job { task: None, stop: CancellationToken::new(), ..job.clone() };
            let stop = job.stop.clone().drop_guard();
            let hurry = job.stop.child_token();
            let task =
                tokio::spawn(run_ahead(job, self.places.clone(), Arc::clone(&self.latest), hurry.clone()));
            Ahead { hurry, stop, task }
        });
    }

    pub(super) fn begin_now(&self, job: &Job) {
        self.begin_soon(job);
        lock(&self.ahead).iter().for_each(|ahead| ahead.hurry.cancel());
    }

    /// Returns once no process of the run in the background is left.
    pub(super) async fn halt(&self) {
        let ahead = lock(&self.ahead).take();
        if let Some(Ahead { stop, task, .. }) = ahead {
            drop(stop);
            let _ = task.await;
        }
    }

    /// The base's run, and whether it is from an earlier mission. With `must_be_own`, it never is. It is given up
    /// after `limit`.
    pub(super) async fn get(
        &self,
        job: &Job,
        lines: &[Reach],
        limit: Duration,
        must_be_own: bool,
    ) -> Result<(Run, bool)> {
        let commit = &old_commit(job).await?;
        let wanted = Subject::Base.lines(lines);
        let narrowed = |mut run: Run| {
            run.lines.retain(|line, _| wanted.contains(line));
            (run.lines.len() == wanted.len()).then_some(run)
        };
        let mut latest = match self.latest.try_lock() {
            Ok(latest) => latest,
            Err(_) => {
                job.progress().show_phase("waiting for the checks on the base, to count its tests");
                let waited =
                    job.stop.run_until_cancelled(tokio::time::timeout(limit, self.latest.lock())).await;
                let Ok(latest) = waited.ok_or_else(|| skep_core::Error::failed("stopped"))? else {
                    self.halt().await;
                    return Ok((counted::hung(Subject::Base, lines), false));
                };
                latest
            }
        };
        if let Some(run) = latest.clone().filter(|(its, _)| its == commit).and_then(|(_, run)| narrowed(run))
        {
            return Ok((run, false));
        }
        if !must_be_own && let Some(run) = recall(job, commit).await?.and_then(narrowed) {
            return Ok((run, true));
        }
        let run = counted::run_within(limit, job, commit, Subject::Base, lines).await?;
        remember(job, commit, &run).await?;
        *latest = Some((commit.clone(), run.clone()));
        Ok((run, false))
    }
}

async fn run_ahead(job: Job, places: Places, latest: Latest, hurry: CancellationToken) {
    let _ = tokio::time::timeout(HEAD_START, hurry.cancelled()).await;
    let Ok(mut latest) = latest.try_lock() else { return };
    // Whoever needs the result runs it again, and meets the same fault.
    if let Err(error) = run_if_useful(&job, &places, &mut latest).await {
        tracing::debug!("mission {}: the base was not run ahead: {error}", job.mission.id);
    }
}

async fn run_if_useful(job: &Job, places: &Places, latest: &mut Option<(String, Run)>) -> Result<()> {
    if job.stop.is_cancelled() {
        return Ok(());
    }
    let commit = &old_commit(job).await?;
    if latest.as_ref().is_some_and(|(its, _)| its == commit) {
        return Ok(());
    }
    let checks = job.mission.plan.checks.clone();
    let old = commit.clone();
    let lines = job.in_store(move |store| {
        let base = store.files_of(&old)?;
        Ok(Vec::from_iter(checks.iter().map(|line| Reach::of(line, &base, &base))))
    });
    let lines = lines.await?;
    let may_count = lines.iter().any(|line| line.kind == LineKind::Tests && line.may_count);
    if !(may_count || job.mission.must_prove()) || recall(job, commit).await?.is_some() {
        return Ok(());
    }
    // Waiting for a place could keep the check that holds one waiting for this.
    let place = places.ask(&job.mission.id, job.jail_context.config.swarm.bees);
    if !place.is_granted() {
        return Ok(());
    }
    let (_, run) = counted::run(job, commit, Subject::BaseAhead, &lines).await?;
    remember(job, commit, &run).await?;
    *latest = Some((commit.clone(), run));
    Ok(())
}

/// The commit whose tests count as the old ones. In a merge, a file with conflict markers could judge nothing, so
/// the version of the branch that is merged in stands in for it.
pub(super) async fn old_commit(job: &Job) -> Result<String> {
    let old = job.mission.old_tests_commit().clone();
    let update = job.mission.round().and_then(|task| task.update.clone());
    let Some(Update { base, .. }) = update.filter(|update| update.merged == old) else { return Ok(old) };
    job.in_store(move |store| {
        let marked = Edits::from_iter(
            store.paths_gaining(&base, &old, "<<<<<<< ")?.into_iter().map(|path| (path, None)),
        );
        if marked.is_empty() { Ok(old) } else { store.blend(&old, &base, &marked) }
    })
    .await
}

/// The name of the repository's document in the ledger, and the key of this commit's run in it.
async fn address(job: &Job, commit: &str) -> Result<Option<(String, String)>> {
    let plan = &job.mission.plan;
    let Some(conditions) = conditions(plan, &job.jail_context) else { return Ok(None) };
    let commit = commit.to_owned();
    let tree = job.in_store(move |store| store.tree_of(&commit)).await?;
    Ok(Some((
        format!("counts/{}", digest(plan.repo_keys.join("\n"))),
        digest(format!("{tree} {conditions}")),
    )))
}

async fn recall(job: &Job, commit: &str) -> Result<Option<Run>> {
    let Some((name, key)) = address(job, commit).await? else { return Ok(None) };
    let all: Remembered = job.instance.ledger.read(move |entry| entry.document(&name)).await?;
    Ok(all.into_iter().find(|(its, _)| *its == key).map(|(_, run)| run))
}

/// A commit that has passed is remembered too, since it may be the next mission's base.
pub(super) async fn remember(job: &Job, commit: &str, run: &Run) -> Result<()> {
    // A failure with no count may be the machine's, and gone by the next time.
    let is_telling = run.counts().is_some() || run.lines.values().all(|line| line.has_passed);
    let Some((name, key)) = address(job, commit).await?.filter(|_| is_telling) else { return Ok(()) };
    let run = run.clone();
    // Nothing waits for this to be durable.
    drop(job.instance.ledger.transact(move |entry| {
        let mut all: Remembered = entry.document(&name)?;
        all.retain(|(its, _)| *its != key);
        all.insert(0, (key, run));
        all.truncate(MAX_REMEMBERED);
        entry.put_document(&name, &all)
    }));
    Ok(())
}
