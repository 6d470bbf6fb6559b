//! `skep take`: plainly unchecked branches, from work that was never published.

use std::sync::Arc;

use skep_core::terminal::inert_line;
use skep_core::{Error, Result, blocking, surely};
use skep_git::{Guard, Source, Store};
use skep_proto::v1::{TakeReply, TakenBranch};
use tokio_util::sync::CancellationToken;

use super::drive::Drive;
use super::event::{Event, Fact};
use super::expiry::Holding;
use super::outfit::Surroundings;
use super::remainder::{AsideKind, plain_name};
use super::state::{Mission, Status};
use super::task::{Task, Update};
use crate::Brain;

/// A name that is taken gets a number, up to this one.
const MAX_NUMBER: u32 = 100;

/// One piece of work that can become a branch.
struct Piece {
    /// It ends the branch's name. The mission's own work has none.
    name: Option<String>,
    commit: String,
    kind: Kind,
}

enum Kind {
    /// The work of the tasks that finished. Each of its commits has passed the guards.
    Head,
    /// A commit's tree, on that commit's parent.
    Work,
    Update(Update),
    Submodule(String),
}

impl Task {
    /// Nobody wants the work of such a task.
    pub(super) fn has_lost_race(&self) -> bool {
        self.spared && self.plan.race.is_some()
    }
}

impl Mission {
    fn pieces(&self) -> Vec<Piece> {
        let published = [Some(self.floor()), self.delivered.as_ref().map(|sealed| &sealed.commit)];
        let mut pieces = Vec::new();
        if !published.contains(&Some(&self.head)) {
            pieces.push(Piece { name: None, commit: self.head.clone(), kind: Kind::Head });
        }
        for task in self.tasks.iter().filter(|task| !task.is_settled()) {
            if let Some(commit) = task.checkpoint.clone().or(task.built.clone()) {
                let name = (!pieces.is_empty()).then(|| plain_name(&task.plan.label));
                pieces.push(Piece {
                    name,
                    commit,
                    kind: task.update.clone().map_or(Kind::Work, Kind::Update),
                });
            }
        }
        for aside in
            self.tasks.iter().filter(|task| !task.has_lost_race()).flat_map(|task| &task.remainder.aside)
        {
            let kind = match &aside.kind {
                AsideKind::Submodule(path) => Kind::Submodule(path.clone()),
                _ => Kind::Work,
            };
            pieces.push(Piece { name: Some(aside.name.clone()), commit: aside.commit.clone(), kind });
        }
        pieces
    }

    pub(super) fn has_unpublished_work(&self) -> bool {
        !self.removed.contains_key(&Holding::Workspace) && !self.pieces().is_empty()
    }
}

impl Brain {
    pub async fn take(self: Arc<Self>, id: String, around: Surroundings) -> Result<TakeReply> {
        surely(async move {
            let _busy = self.activity.begin();
            let mission = self.mission(&id).await?;
            mission.require(Holding::Workspace)?;
            if mission.status.is_active() {
                return Err(Error::failed(format!("mission {id} is still running"))
                    .hint(format!("stop it first with `skep pause {id}`")));
            }
            let mut pieces = mission.pieces();
            if mission.status == Status::AwaitingReview {
                pieces.retain(|piece| !matches!(piece.kind, Kind::Head));
                if pieces.is_empty() {
                    return Err(Error::failed(format!("the work of mission {id} awaits review"))
                        .hint(format!("`skep approve {id}` publishes it")));
                }
            }
            if pieces.is_empty() {
                return Err(Error::failed(format!("mission {id} has no work that was not published")));
            }
            let left_out = mission.tasks.iter().flat_map(|task| task.remainder.left_out.clone()).collect();
            let brain = Arc::clone(&self);
            let drive =
                blocking(move || Drive::new(brain, mission, around, Vec::new(), CancellationToken::new()));
            let drive = Arc::new(drive.await?);
            // The scan must know every secret that the runner was given.
            drive.outfit.passed()?;
            let mut reply = TakeReply { id, left_out, ..TakeReply::default() };
            for piece in pieces {
                let name = piece.name.clone().unwrap_or_else(|| "the work".to_owned());
                match drive.take(piece).await {
                    Ok(taken) => reply.branches.push(taken),
                    Err(error) => reply
                        .refused
                        .push(drive.outfit.redactor.text(&format!("{name} is not taken: {error}"))),
                }
            }
            Ok(reply)
        })
        .await
    }
}

impl Drive {
    async fn take(self: &Arc<Self>, piece: Piece) -> Result<TakenBranch> {
        let drive = Arc::clone(self);
        let guard = self.guard()?;
        let prepared = self.in_store(move |store| drive.prepare(store, &guard, &piece));
        let (source, base, taken) = prepared.await?;
        let fact = Fact::Taken { branch: taken.branch.clone(), commit: taken.commit.clone() };
        self.brain.transition(&self.mission.id, &self.around.principal, Event::Fact(None, fact)).await?;
        self.in_store(move |store| {
            source.add_branch(store, &base, &taken.commit, &taken.branch).map(|()| taken)
        })
        .await
    }

    /// Gives the repository, a commit that it is known to have, and the branch to add there.
    fn prepare(&self, store: &Store, guard: &Guard, piece: &Piece) -> Result<(Source, String, TakenBranch)> {
        let tree = store.tree_of(&piece.commit)?;
        let mut parents = Vec::from_iter(store.parent_of(&piece.commit));
        let mut before = parents.first().cloned();
        let mut source = self.source()?;
        let mut base = self.mission.plan.base.clone();
        let mut submodule = None;
        match &piece.kind {
            Kind::Head => {
                parents = vec![piece.commit.clone()];
                before = Some(piece.commit.clone());
            }
            Kind::Work => {}
            Kind::Update(update) => {
                parents.push(update.base.clone());
                before = Some(update.merged.clone());
            }
            Kind::Submodule(path) => {
                source = submodule_of(&source, path)?;
                submodule = Some(path.clone());
            }
        }
        let before = before.map_or_else(|| store.checkpoint(None, store.empty_tree()?), Ok)?;
        if submodule.is_some() || !store.descends(&before, &base) {
            base.clone_from(&before);
        }
        let refusals = guard.refusals(store, &before, tree)?;
        if !refusals.is_empty() {
            return Err(Error::failed(refusals.join("; ")));
        }

        let stem = format!("{}-unchecked", self.mission.branch_name());
        let stem = piece.name.as_ref().map_or(stem.clone(), |name| format!("{stem}-{name}"));
        let mirror = self.mission.plan.url.as_ref().map(|_| source.root().display().to_string());
        for number in 1..=MAX_NUMBER {
            let branch = if number == 1 { stem.clone() } else { format!("{stem}-{number}") };
            let commit = match source.pin(Some(&format!("refs/heads/{branch}"))) {
                Ok(there) if store.tree_of(&there).is_ok_and(|known| known == tree) => there,
                Ok(_) => continue,
                Err(_) => store.commit_unsigned(
                    &parents,
                    tree,
                    &self.mission.plan.author,
                    &self.unchecked_message(),
                )?,
            };
            return Ok((source, base, TakenBranch { branch, commit, submodule, mirror }));
        }
        Err(Error::failed(format!("{MAX_NUMBER} branches begin with {stem} already"))
            .hint("delete some of them"))
    }

    fn unchecked_message(&self) -> String {
        let purpose = skep_core::scan::mask(&self.outfit.redactor, &self.mission.purpose());
        let mut subject =
            inert_line(purpose.lines().find(|line| !line.trim().is_empty()).unwrap_or_default(), 60);
        if self.mission.plan.summoned.is_some() {
            subject = skep_forge::describe::title(&subject);
        }
        let id = &self.mission.id;
        format!(
            "Unchecked: {subject}\n\nNo check vouches for this work.\n\nSkep-Mission: {id}\nSkep-Checked: no\n"
        )
    }
}

fn submodule_of(outer: &Source, path: &str) -> Result<Source> {
    let folder = outer.root().join(path);
    let found = Source::find(&folder).ok().flatten().filter(|inner| inner.root() == folder);
    found.ok_or_else(|| {
        Error::failed(format!("the submodule is not checked out in {}", outer.root().display()))
            .hint("run `git submodule update --init --recursive` there first")
    })
}
