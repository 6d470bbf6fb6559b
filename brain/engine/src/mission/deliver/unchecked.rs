//! Makes a plainly unchecked branch of one piece of work.

use skep_core::mission::event::{Event, Fact};
use skep_core::mission::unpublished::{Kind, Piece};
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use skep_git::{Guard, Source, Store};
use skep_proto::v1::TakenBranch;

use super::commit::guard_for;
use crate::mission::job::Job;

/// A name that is taken gets a number, up to this one.
const MAX_NUMBER: u32 = 100;

pub(crate) async fn take_piece(job: &Job, piece: Piece) -> Result<TakenBranch> {
    let owned = job.clone();
    let guard = guard_for(job)?;
    let prepared = job.in_store(move |store| prepare_branch(&owned, store, &guard, &piece));
    let (source, base, taken) = prepared.await?;
    let fact = Fact::Taken { branch: taken.branch.clone(), commit: taken.commit.clone() };
    job.store.transition(&job.mission.id, &job.invocation.principal, Event::Fact(None, fact)).await?;
    job.in_store(move |store| source.add_branch(store, &base, &taken.commit, &taken.branch).map(|()| taken))
        .await
}

/// Gives the repository, a commit that it is known to have, and the branch to add there.
fn prepare_branch(
    job: &Job,
    store: &Store,
    guard: &Guard,
    piece: &Piece,
) -> Result<(Source, String, TakenBranch)> {
    let tree = store.tree_of(&piece.commit)?;
    let mut parents = Vec::from_iter(store.parent_of(&piece.commit));
    let mut before = parents.first().cloned();
    let mut source = job.open_source()?;
    let mut base = job.mission.plan.base.clone();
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

    let stem = format!("{}-unchecked", job.mission.branch_name());
    let stem = piece.name.as_ref().map_or(stem.clone(), |name| format!("{stem}-{name}"));
    let mirror = job.mission.plan.url.as_ref().map(|_| source.root().display().to_string());
    for number in 1..=MAX_NUMBER {
        let branch = if number == 1 { stem.clone() } else { format!("{stem}-{number}") };
        let commit = match source.pin(Some(&format!("refs/heads/{branch}"))) {
            Ok(there) if store.tree_of(&there).is_ok_and(|known| known == tree) => there,
            Ok(_) => continue,
            Err(_) => {
                store.commit_unsigned(&parents, tree, &job.mission.plan.author, &unchecked_message(job))?
            }
        };
        return Ok((source, base, TakenBranch { branch, commit, submodule, mirror }));
    }
    Err(Error::failed(format!("{MAX_NUMBER} branches begin with {stem} already")).hint("delete some of them"))
}

fn unchecked_message(job: &Job) -> String {
    let purpose = skep_core::scan::mask(&job.jail_context.redactor, &job.mission.purpose());
    let mut subject =
        inert_line(purpose.lines().find(|line| !line.trim().is_empty()).unwrap_or_default(), 60);
    if job.mission.plan.gate_terms.is_some() {
        subject = skep_forge::describe::title(&subject);
    }
    let id = &job.mission.id;
    format!(
        "Unchecked: {subject}\n\nNo check vouches for this work.\n\nSkep-Mission: {id}\nSkep-Checked: no\n"
    )
}

fn submodule_of(outer: &Source, path: &str) -> Result<Source> {
    let folder = outer.root().join(path);
    let found = Source::find(&folder).ok().flatten().filter(|inner| inner.root() == folder);
    found.ok_or_else(|| {
        Error::failed(format!("the submodule is not checked out in {}", outer.root().display()))
            .hint("run `git submodule update --init --recursive` there first")
    })
}
