//! Builds a task's commit, and moves it onto the head.

use git2::Oid;
use skep_core::mission::event::{Event, Outcome, Work};
use skep_core::mission::state::FileChange;
use skep_core::mission::task::{Conflict, Origin, Task};
use skep_core::terminal::{inert, inert_line};
use skep_core::untrusted::Untrusted;
use skep_core::wording::shell_words;
use skep_core::{Result, redact, scan};
use skep_git::intake::Round;
use skep_git::{Globs, Guard, Merged, Protection, Store};

use crate::mission::job::Job;

/// So many files that gained a mark of redaction are named.
const MAX_MARKED: usize = 10;

pub(crate) fn guard_for(job: &Job) -> Result<Guard> {
    let fixtures = Globs::new(&job.mission.plan.allow_secret)?;
    let redactor = job.jail_context.redactor.clone();
    Ok(Guard {
        protection: Protection::new(&job.mission.plan.protect, &job.mission.plan.unprotect)?,
        fixtures,
        redactor,
    })
}

/// `None` if the tree is the parent's.
fn commit_tree(job: &Job, store: &Store, task: &Task, parent: &str, tree: Oid) -> Result<Option<String>> {
    let floor = job.mission.floor();
    if let Some(update) = &task.update {
        let author = &job.mission.plan.author;
        let parents = [parent, &update.base];
        store.commit_on(&parents, tree, author, &commit_message(job, task), &job.instance.identity).map(Some)
    } else if tree == store.tree_of(parent)? {
        Ok(None)
    } else if tree == store.tree_of(floor)? {
        // Tasks that undo each other leave nothing to publish.
        Ok(Some(floor.clone()))
    } else {
        store
            .commit(
                parent,
                tree,
                &job.mission.plan.author,
                &commit_message(job, task),
                &job.instance.identity,
            )
            .map(Some)
    }
}

/// This takes longer the more that the mission has changed, so it is done only for a commit to show.
fn list_changes(job: &Job, store: &Store, commit: &str) -> Result<Vec<FileChange>> {
    let listing = |(path, added, removed): (String, u64, u64)| FileChange {
        path: inert_line(scan::mask(&job.jail_context.redactor, &path), 150),
        added,
        removed,
    };
    Ok(store.changes(&job.mission.plan.base, commit)?.into_iter().map(listing).collect())
}

pub(crate) async fn list(job: &Job, commit: String) -> Result<Event> {
    let owned = job.clone();
    job.in_store(move |store| Ok(Event::Listed { changes: list_changes(&owned, store, &commit)?, commit }))
        .await
}

/// Builds the commit even if it is refused, so that `skep diff` can show it. Also gives the refusals.
pub(crate) async fn build(
    job: &Job,
    number: usize,
    round: Round,
    has_failed: bool,
) -> Result<(Work, Vec<String>)> {
    let owned = job.clone();
    let guard = guard_for(job)?;
    job.in_store(move |store| {
            let mission = &owned.mission;
            let task = &owned.mission.tasks[number];
            let notes = round.notes.iter().map(|note| scan::mask(&guard.redactor, note)).collect();
            let mut work = Work { notes, ..Work::default() };
            let mut left_out = Vec::from_iter(round.left_out.iter().map(|line| scan::mask(&guard.redactor, line)));
            if let Some(last) = left_out.last_mut() {
                *last += "; the rest is kept, so delete or ignore what is named";
            }
            let Some(commit) = commit_tree(&owned, store, task, &task.from, round.tree)? else {
                return Ok((work, left_out));
            };
            let before = task.update.as_ref().map_or(&task.from, |update| &update.merged);
            let mut refusals = guard.refusals(store, before, round.tree)?;
            if !refusals.is_empty() {
                crate::mission::store::refused::keep_redacted(&owned.folder, store, &mission.plan.base, &commit, &guard.redactor)?;
            }
            let guarded = refusals.len();
            if let Some(conflict) = &task.conflict
                && let Some(path) = store.file_with_markers(before, round.tree, &conflict.marked)?
            {
                refusals.push(format!("{} still has conflict markers", scan::mask(&guard.redactor, &path)));
            }
            refusals.extend(left_out);
            work.only_refused = !has_failed && guarded > 0 && refusals.len() == guarded;
            // An agent may have copied the mark that it was given in place of a secret, as if it were code.
            for path in store.paths_gaining(before, &commit, redact::MARK)?.iter().take(MAX_MARKED) {
                let path = inert_line(scan::mask(&guard.redactor, path), 150);
                work.notes.push(format!(
                    "{path} now holds [redacted], which agents get in place of a secret: check that it belongs there"
                ));
            }
            // A task's own checks may fail it, and then this is the commit that is shown.
            let is_shown = has_failed || !refusals.is_empty() || mission.is_last_writer(number);
            work.changes = is_shown.then(|| list_changes(&owned, store, &commit)).transpose()?;
            Ok((Work { commit: Some(commit), ..work }, refusals))
        })
        .await
}

pub(crate) async fn merge(job: &Job, number: usize) -> Result<Outcome> {
    let owned = job.clone();
    let guard = guard_for(job)?;
    job.in_store(move |store| {
        let task = &owned.mission.tasks[number];
        let onto = owned.mission.head.clone();
        let Merged { tree, shown, marked } = store.merge(&task.from, &onto, task.tip())?;
        // Two changes that are each harmless can make one that is not.
        let refusals = tree.map(|tree| guard.refusals(store, &onto, tree)).transpose()?.unwrap_or_default();
        let tree = if refusals.is_empty() && (shown.is_empty() || !task.is_command()) { tree } else { None };
        let commit = tree.map(|tree| commit_tree(&owned, store, task, &onto, tree)).transpose()?.flatten();
        if tree.is_some() && shown.is_empty() {
            let shown = commit.as_ref().filter(|_| owned.mission.is_last_writer(number));
            return Ok(Outcome::Merged {
                changes: shown.map(|it| list_changes(&owned, store, it)).transpose()?,
                onto,
                commit,
            });
        }
        let refusals: String = refusals.iter().map(|it| format!("The merge is refused: {it}\n")).collect();
        let shown = Untrusted::new(scan::mask(&guard.redactor, &inert(refusals + &shown)));
        Ok(Outcome::Conflicted { onto, commit, conflict: Conflict { shown, marked } })
    })
    .await
}

/// The operator's words and the brain's. None is a bee's.
pub(crate) fn commit_message(job: &Job, task: &Task) -> String {
    let plan = &task.plan;
    let worker = &task.plan.worker;
    let directive = if task.continued_by.is_none() { Some(&job.mission.plan.directive) } else { None };
    let given = [plan.prompt.as_ref().filter(|_| !plan.is_a_bees()), directive];
    let line = given.into_iter().flatten().flat_map(|text| text.lines()).find(|line| !line.trim().is_empty());
    let subject = match (plan.origin, line) {
        (Origin::Repairs(finding), _) => format!("Repair finding {}", finding + 1),
        (_, Some(line)) => line.to_owned(),
        _ if plan.interactive => job.mission.purpose(),
        _ if task.is_command() => format!("Run {}", shell_words(&worker.command)),
        _ => format!("Do task {}", plan.label),
    };
    let subject = if task.review.is_some() { format!("Rework: {subject}") } else { subject };
    let model = worker.model.as_ref().map(|model| format!("Skep-Model: {model}\n")).unwrap_or_default();
    let mut subject = inert_line(scan::mask(&job.jail_context.redactor, &subject), 72);
    // A forge acts on a commit's mentions, references and `[skip ci]`, and these words are a gate's sender's.
    if job.mission.plan.gate_terms.is_some() {
        subject = skep_forge::describe::title(&subject);
    }
    format!(
        "{subject}\n\nSkep-Mission: {}\nSkep-Task: {}\nSkep-Runner: {}\n{model}",
        job.mission.id, plan.label, worker.runner
    )
}
