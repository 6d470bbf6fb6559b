//! Takes a runner's work into the mission's store while the runner goes on, and once more when it has ended.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use skep_core::error::Context;
use skep_core::mission::event::{Event, Fact};
use skep_core::mission::remainder::{AsideKind, Remainder};
use skep_core::mission::state::Mission;
use skep_core::principal::Principal;
use skep_core::redact::Redactor;
use skep_core::{Error, Result, blocking, scan};
use skep_git::Store;
use skep_git::intake::{Intake, Round, Rounds};
use skep_proto::v1::change::Part;
use skep_proto::v1::{AsideSource, Collecting};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;

use super::workspace::Workspace;
use crate::jail::link::Collection;
use crate::jail::{Jailer, View};
use crate::mission::store::MissionStore;
use crate::mission::store::checkpoints::Occasion;
use crate::model::SETTLING_TIME;

/// With the time that a checkpoint takes, no work is older than 30 s when it is safe.
const INTERVAL: Duration = Duration::from_secs(15);
/// If a checkpoint is too slow to be taken after each of a model's turns, they get one part in this many of the time.
const TIME_SHARE: u32 = 50;

/// The brain's end of one bee's changes.
pub struct Feed {
    parts: mpsc::Receiver<Part>,
    requests: mpsc::Sender<()>,
}

/// Takes in the work of one workspace.
pub struct Checkpoints<'a> {
    pub store: &'a MissionStore,
    pub mission: &'a Mission,
    pub task: usize,
    pub jailer: &'a Jailer,
    pub redactor: &'a Redactor,
    pub workspace: &'a Workspace,
}

impl Checkpoints<'_> {
    async fn in_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.store.instance.home.mission(&self.mission.id);
        blocking(move || work(&crate::mission::store::open_git(&folder)?)).await
    }

    fn keeps_commits(&self) -> bool {
        self.mission.keeps_commits_of(&self.mission.tasks[self.task])
    }

    fn rounds(&self) -> Rounds {
        let note = &self.workspace.note;
        Rounds::new(note.origin.clone(), self.jailer.limits).building_on(&note.from)
    }

    /// Gives the bee's end and the brain's.
    pub fn open(&self) -> Result<(Collection, Feed)> {
        let file = self.workspace.lasting.baseline();
        let baseline =
            file.exists().then(|| std::fs::read(&file)).transpose().context("read a workspace's baseline")?;
        let limits = self.jailer.limits;
        let order = Collecting {
            origin: self.workspace.note.origin.clone(),
            baseline: baseline.map(Into::into),
            after_setup: !self.mission.plan.setup.is_empty(),
            max_files: limits.changed_files,
            max_file_bytes: limits.changed_file.0,
            max_total_bytes: limits.changed_total.0,
            commits_after: self.keeps_commits().then(|| self.workspace.note.from.clone()),
            head: self.workspace.note.head.clone(),
        };
        let (changes, parts) = mpsc::channel(8);
        let (requests, asked) = mpsc::channel(1);
        let checkpoints = ReceiverStream::new(asked).boxed();
        Ok((Collection { order, changes, checkpoints, baseline: file }, Feed { parts, requests }))
    }

    /// Records checkpoints until the bee has gone, and puts each one's commit in `files`. Gives the bee's last
    /// round, if that came whole.
    pub async fn follow(
        &self,
        mut feed: Feed,
        mut occasions: mpsc::Receiver<Occasion>,
        files: &watch::Sender<String>,
    ) -> Result<Option<Round>> {
        let mut rounds = self.rounds();
        let mut due = Instant::now() + INTERVAL;
        let mut rested = Instant::now();
        let mut asked: Option<Instant> = None;
        let mut lookers = Vec::new();
        loop {
            // The store has no limit of its own, and a bee could fill it with versions of one file.
            let has_room = rounds.bytes <= self.jailer.limits.workspace.0;
            // Until a round comes, a thread and an open store would only cost memory.
            let first = tokio::select! {
                biased;
                first = feed.parts.recv() => first,
                Some(occasion) = occasions.recv(), if asked.is_none() => {
                    match occasion {
                        Occasion::Turn(waiter) if has_room && rested <= Instant::now() => {
                            due = Instant::now();
                            lookers.push(waiter);
                        }
                        Occasion::Turn(_) => due = due.min(rested),
                        Occasion::Look(looker) if has_room => {
                            due = Instant::now();
                            lookers.push(looker);
                        }
                        Occasion::Look(_) => {}
                    }
                    continue;
                }
                () = tokio::time::sleep_until(due), if asked.is_none() && has_room => {
                    let _ = feed.requests.try_send(());
                    asked = Some(Instant::now());
                    continue;
                }
            };
            let intake = match first {
                None => return Ok(None),
                Some(Part::Unchanged(_)) => Intake::Unchanged,
                Some(first) => {
                    let read = self.in_store(move |store| {
                        let rest = std::iter::from_fn(|| feed.parts.blocking_recv());
                        let intake = store.take_in(&mut rounds, std::iter::once(first).chain(rest))?;
                        Ok((intake, rounds, feed))
                    });
                    let intake;
                    (intake, rounds, feed) = read.await?;
                    intake
                }
            };
            let began = match (intake, asked.take()) {
                (Intake::Whole(round), _) if round.is_last => return Ok(Some(round)),
                (Intake::Whole(round), Some(began)) => {
                    files.send_replace(self.record(round).await?);
                    began
                }
                (Intake::Unchanged, Some(began)) => began,
                (Intake::Refused(why), _) => {
                    return Err(Error::failed(format!("the bee's changes can't be read: {why}")));
                }
                _ => return Ok(None),
            };
            for looker in lookers.drain(..) {
                let _ = looker.send(());
            }
            due = Instant::now() + INTERVAL;
            let rest =
                if began.elapsed() < SETTLING_TIME { Duration::ZERO } else { began.elapsed() * TIME_SHARE };
            rested = due.min(Instant::now() + rest);
        }
    }

    /// Has a bee of its own send the work, when the runner's could not. Gives `None` if no runner ever began.
    pub async fn collect(&self, view: &View) -> Result<Option<Round>> {
        if !self.workspace.lasting.baseline().exists() {
            return Ok(None);
        }
        let (collection, feed) = self.open()?;
        let objects = self.in_store(|store| Ok(store.objects())).await?;
        let sending = self.jailer.collect(view, &self.workspace.lasting.scratch, &objects, collection);
        let unwatched = watch::Sender::default();
        let (sent, round) = tokio::join!(sending, self.follow(feed, mpsc::channel(1).1, &unwatched));
        match round? {
            Some(round) => Ok(Some(round)),
            None => sent.and(Err(Error::failed("the bee's changes did not arrive whole"))),
        }
    }

    /// All of the task's work that is not in the round's tree.
    pub async fn remainder(&self, mut round: Round) -> Result<(Round, Remainder)> {
        // A bee may send commits unasked.
        if !self.keeps_commits() {
            round.history = None;
            round.aside.iter_mut().for_each(|aside| aside.history = None);
        }
        let mut note = self.workspace.note.clone();
        note.earlier.history.clone_from(&round.history);
        let redactor = self.redactor.clone();
        // No later bee can find what lay in an earlier jail's temporary folders.
        for aside in &self.store.mission(&self.mission.id).await?.tasks[self.task].remainder.aside {
            if matches!(&aside.kind, AsideKind::Temporary(jail) if *jail != round.jail) {
                note.earlier.set_aside(&aside.name, aside.commit.clone(), aside.kind.clone());
            }
        }
        if note.earlier.aside.is_empty() && round.aside.is_empty() && round.left_out.is_empty() {
            return Ok((round, note.earlier));
        }
        self.in_store(move |store| {
            let remainder = with_round(note.earlier, store, &round, &note.from, &redactor)?;
            Ok((round, remainder))
        })
        .await
    }

    /// Makes the round the task's checkpoint, unless the ledger has that work already. Gives a commit that has its files.
    pub async fn record(&self, round: Round) -> Result<String> {
        let (round, remainder) = self.remainder(round).await?;
        let task = Arc::clone(&self.store.mission(&self.mission.id).await?.tasks[self.task]);
        let from = self.workspace.note.from.clone();
        let tip = task.tip().clone();
        let commit = self.in_store(move |store| {
            let is_new = round.tree != store.tree_of(&tip)?;
            is_new.then(|| store.checkpoint(Some(&from), round.tree)).transpose()
        });
        let commit = commit.await?;
        // A command that starts over has done nothing yet, and what it wrote before is still the work to show.
        let is_idle = commit.is_none() && task.starts_over() && remainder == self.workspace.note.earlier;
        let files = commit.clone().unwrap_or_else(|| task.tip().clone());
        if is_idle || (commit == task.checkpoint && remainder == task.remainder) {
            return Ok(files);
        }
        let fact = Event::Fact(Some(self.task), Fact::Checkpoint { commit, remainder });
        self.store.transition(&self.mission.id, &Principal::Brain, fact).await.map(|_| files)
    }
}

/// Adds what a round has beside its tree, and drops whatever that tree holds too. `from` is the commit
/// that the task builds on.
fn with_round(
    mut remainder: Remainder,
    store: &Store,
    round: &Round,
    from: &str,
    redactor: &Redactor,
) -> Result<Remainder> {
    for aside in &round.aside {
        let name = scan::mask(redactor, &aside.name);
        let mut parent = aside.base.map(|base| base.to_string());
        let kind = match aside.source {
            None => AsideKind::Submodule(name.clone()),
            Some(AsideSource::Unspecified) => AsideKind::Git,
            Some(AsideSource::Temporary) => AsideKind::Temporary(round.jail.clone()),
            Some(AsideSource::Setup) => AsideKind::Setup,
        };
        // What an earlier attempt built may have been refused, and must not become history unseen.
        if aside.source.is_some() && !parent.as_ref().is_some_and(|base| store.descends(from, base)) {
            parent = Some(from.to_owned());
        }
        let commit = store.checkpoint(parent.as_deref(), aside.tree)?;
        remainder.set_aside(&name, commit.clone(), kind);
        for kept in remainder.aside.iter_mut().filter(|kept| kept.commit == commit) {
            kept.history.clone_from(&aside.history);
        }
    }
    let mut apart = Vec::new();
    for aside in remainder.aside {
        let is_submodule = matches!(aside.kind, AsideKind::Submodule(_));
        if is_submodule || !store.holds_changes_of(round.tree, &aside.commit)? {
            apart.push(aside);
        }
    }
    remainder.aside = apart;
    let lines = round.left_out.iter().chain(&round.left_out_aside);
    remainder.left_out.extend(lines.map(|line| scan::mask(redactor, line)));
    Ok(remainder)
}
