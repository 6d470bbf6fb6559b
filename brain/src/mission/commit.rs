//! Builds a task's commit, and moves it onto the head.

use std::sync::Arc;

use git2::Oid;
use skep_core::terminal::{inert, inert_line};
use skep_core::untrusted::Untrusted;
use skep_core::{Result, redact, scan};
use skep_git::intake::Round;
use skep_git::{Globs, Guard, Merged, Store};

use super::drive::Drive;
use super::event::{Event, Outcome, Work};
use super::outfit::shell_words;
use super::patch;
use super::state::FileChange;
use super::task::{Conflict, Origin, Task};

/// So many files that gained a mark of redaction are named.
const MAX_MARKED: usize = 10;

impl Drive {
    pub(super) fn guard(&self) -> Result<Guard> {
        let fixtures = Globs::new(&self.mission.plan.allow_secret)?;
        let redactor = self.outfit.redactor.clone();
        Ok(Guard { protection: self.protection()?, fixtures, redactor })
    }

    /// `None` if the tree is the parent's.
    fn commit(&self, store: &Store, task: &Task, parent: &str, tree: Oid) -> Result<Option<String>> {
        let floor = self.mission.floor();
        if let Some(update) = &task.update {
            let author = &self.mission.plan.author;
            let parents = [parent, &update.base];
            store.commit_on(&parents, tree, author, &self.message(task), &self.brain.identity).map(Some)
        } else if tree == store.tree_of(parent)? {
            Ok(None)
        } else if tree == store.tree_of(floor)? {
            // Tasks that undo each other leave nothing to publish.
            Ok(Some(floor.clone()))
        } else {
            store
                .commit(parent, tree, &self.mission.plan.author, &self.message(task), &self.brain.identity)
                .map(Some)
        }
    }

    /// This takes longer the more that the mission has changed, so it is done only for a commit to show.
    fn changes(&self, store: &Store, commit: &str) -> Result<Vec<FileChange>> {
        let listing = |(path, added, removed): (String, u64, u64)| FileChange {
            path: inert_line(scan::mask(&self.outfit.redactor, &path), 150),
            added,
            removed,
        };
        Ok(store.changes(&self.mission.plan.base, commit)?.into_iter().map(listing).collect())
    }

    pub(super) async fn list(self: &Arc<Self>, commit: String) -> Result<Event> {
        let drive = Arc::clone(self);
        self.in_store(move |store| Ok(Event::Listed { changes: drive.changes(store, &commit)?, commit }))
            .await
    }

    /// Builds the commit even if it is refused, so that `skep diff` can show it. Also gives the refusals.
    pub(super) async fn build(
        self: &Arc<Self>,
        number: usize,
        round: Round,
        has_failed: bool,
    ) -> Result<(Work, Vec<String>)> {
        let drive = Arc::clone(self);
        let guard = self.guard()?;
        self.in_store(move |store| {
            let mission = &drive.mission;
            let task = &drive.mission.tasks[number];
            let notes = round.notes.iter().map(|note| scan::mask(&guard.redactor, note)).collect();
            let mut work = Work { notes, ..Work::default() };
            let mut left_out = Vec::from_iter(round.left_out.iter().map(|line| scan::mask(&guard.redactor, line)));
            if let Some(last) = left_out.last_mut() {
                *last += "; the rest is kept, so delete or ignore what is named";
            }
            let Some(commit) = drive.commit(store, task, &task.from, round.tree)? else {
                return Ok((work, left_out));
            };
            let before = task.update.as_ref().map_or(&task.from, |update| &update.merged);
            let mut refusals = guard.refusals(store, before, round.tree)?;
            if !refusals.is_empty() {
                patch::keep_redacted(&drive.folder, store, &mission.plan.base, &commit, &guard.redactor)?;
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
            work.changes = is_shown.then(|| drive.changes(store, &commit)).transpose()?;
            Ok((Work { commit: Some(commit), ..work }, refusals))
        })
        .await
    }

    pub(super) async fn merge(self: &Arc<Self>, number: usize) -> Result<Outcome> {
        let drive = Arc::clone(self);
        let guard = self.guard()?;
        self.in_store(move |store| {
            let task = &drive.mission.tasks[number];
            let onto = drive.mission.head.clone();
            let Merged { tree, shown, marked } = store.merge(&task.from, &onto, task.tip())?;
            // Two changes that are each harmless can make one that is not.
            let refusals =
                tree.map(|tree| guard.refusals(store, &onto, tree)).transpose()?.unwrap_or_default();
            let tree = tree.filter(|_| refusals.is_empty() && (shown.is_empty() || !task.is_command()));
            let commit = tree.map(|tree| drive.commit(store, task, &onto, tree)).transpose()?.flatten();
            if tree.is_some() && shown.is_empty() {
                let shown = commit.as_ref().filter(|_| drive.mission.is_last_writer(number));
                return Ok(Outcome::Merged {
                    changes: shown.map(|it| drive.changes(store, it)).transpose()?,
                    onto,
                    commit,
                });
            }
            let refusals: String =
                refusals.iter().map(|it| format!("The merge is refused: {it}\n")).collect();
            let shown = Untrusted::new(scan::mask(&guard.redactor, &inert(refusals + &shown)));
            Ok(Outcome::Conflicted { onto, commit, conflict: Conflict { shown, marked } })
        })
        .await
    }

    /// The operator's words and the brain's. None is a bee's.
    pub(super) fn message(&self, task: &Task) -> String {
        let plan = &task.plan;
        let crew = &task.plan.crew;
        let directive = Some(&self.mission.plan.directive).filter(|_| task.continued_by.is_none());
        let given = [plan.prompt.as_ref().filter(|_| !plan.is_a_bees()), directive];
        let line =
            given.into_iter().flatten().flat_map(|text| text.lines()).find(|line| !line.trim().is_empty());
        let subject = match (plan.origin, line) {
            (Origin::Repairs(finding), _) => format!("Repair finding {}", finding + 1),
            (_, Some(line)) => line.to_owned(),
            _ if plan.interactive => self.mission.purpose(),
            _ if task.is_command() => format!("Run {}", shell_words(&crew.command)),
            _ => format!("Do task {}", plan.label),
        };
        let subject = if task.review.is_some() { format!("Rework: {subject}") } else { subject };
        let model = crew.model.as_ref().map(|model| format!("Skep-Model: {model}\n")).unwrap_or_default();
        let mut subject = inert_line(scan::mask(&self.outfit.redactor, &subject), 72);
        // A forge acts on a commit's mentions, references and `[skip ci]`, and these words are a gate's sender's.
        if self.mission.plan.summoned.is_some() {
            subject = skep_forge::describe::title(&subject);
        }
        format!(
            "{subject}\n\nSkep-Mission: {}\nSkep-Task: {}\nSkep-Runner: {}\n{model}",
            self.mission.id, plan.label, crew.runner
        )
    }
}
