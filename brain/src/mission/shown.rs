//! Holds a decision to what the person saw.
//!
//! A request can name the commit or the question that it decides. One that names none is held to the last that
//! this person was shown, which the ledger keeps. Someone who was shown none has nothing that could be out of date.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skep_core::chain::digest;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use skep_proto::v1;

use super::state::{Mission, Status};
use super::task::{Question, Task};
use crate::Brain;
use crate::auth::person;

/// As many as git shows at the least.
const MIN_COMMIT_DIGITS: usize = 7;

/// What an approval or a rejection says that it is of. Each part that is given must still await review.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    /// A commit's id, or the start of it.
    pub commit: Option<String>,
    /// See [`Mission::review_id`].
    pub review: Option<String>,
}

/// The last of one mission that one person was shown.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Shown {
    work: Seen,
    /// By id.
    questions: BTreeSet<String>,
}

type ShownByPerson = BTreeMap<String, Shown>;

fn document(mission: &str) -> String {
    format!("shown/{mission}")
}

fn short_digest(text: String) -> String {
    format!("{:.12}", digest(text))
}

impl Task {
    pub fn question_id(&self, question: &Question) -> String {
        short_digest(format!("{}\0{}", self.plan.label, question.text.raw()))
    }
}

impl Mission {
    /// Names what awaits review. A commit's id is not enough, because plans and criteria can wait at the same one.
    pub fn review_id(&self) -> Option<String> {
        let awaits = self.awaits.map(|what| what.name()).unwrap_or_default();
        let is_waiting = self.status == Status::AwaitingReview;
        is_waiting.then(|| short_digest(format!("{awaits} {} {}", self.tasks.len(), self.head)))
    }

    /// Fails if something awaits review, and is not what the person saw.
    pub(super) fn require_seen(&self, seen: &Seen) -> Result<()> {
        let Some(review) = self.review_id() else { return Ok(()) };
        let is_same_commit = seen.commit.as_ref().is_none_or(|commit| self.head.starts_with(commit));
        if is_same_commit && seen.review.as_ref().is_none_or(|seen| *seen == review) {
            return Ok(());
        }
        let id = &self.id;
        let (what, reader) = match (self.plan_held, is_same_commit) {
            (true, _) => ("a plan".to_owned(), "show"),
            (false, true) => ("another review".to_owned(), "show"),
            (false, false) => (format!("the commit {:.12}", self.head), "diff"),
        };
        Err(Error::failed(format!("mission {id} has gone on to {what}, which is not what you were shown"))
            .hint(format!("read it with `skep {reader} {id}`, then decide again")))
    }
}

impl Seen {
    /// From a request's fields.
    pub fn new(commit: Option<String>, review: Option<String>) -> Result<Self> {
        let commit = commit.map(|typed| typed.trim().to_ascii_lowercase());
        let is_id =
            |text: &str| text.len() >= MIN_COMMIT_DIGITS && text.bytes().all(|it| it.is_ascii_hexdigit());
        match commit {
            Some(text) if !is_id(&text) => Err(Error::usage(format!(
                "--commit takes a commit's id, or at least its first {MIN_COMMIT_DIGITS} digits, and not \"{}\"",
                inert_line(text, 80)
            ))),
            commit => Ok(Self { commit, review }),
        }
    }
}

impl Brain {
    async fn last_shown(&self, principal: &str, id: &str) -> Result<Shown> {
        let name = document(id);
        let mut all: ShownByPerson = self.ledger.transact(move |entry| entry.document(&name)).await?;
        Ok(all.remove(&person(principal)).unwrap_or_default())
    }

    /// A failure is only logged, so that a full disk stops nobody from reading. What was shown before then counts.
    async fn update_shown(
        &self,
        principal: &str,
        id: &str,
        change: impl FnOnce(&mut Shown) + Send + 'static,
    ) {
        let name = document(id);
        let person = person(principal);
        let update = self.ledger.transact(move |entry| {
            let mut all: ShownByPerson = entry.document(&name)?;
            let shown = all.entry(person).or_default();
            let before = shown.clone();
            change(shown);
            if *shown == before { Ok(()) } else { entry.put_document(&name, &all) }
        });
        if let Err(error) = update.await {
            tracing::warn!("mission {id}: could not keep what was shown: {}", error.message);
        }
    }

    /// Notes that a person is being shown this view.
    pub(crate) async fn note_view(&self, principal: &str, view: &v1::Mission) {
        let commit = view.review_commit.clone().or(view.commit.clone());
        let work = commit.map(|commit| Seen { commit: Some(commit), review: view.review_id.clone() });
        let questions: BTreeSet<String> = view.questions.iter().map(|question| question.id.clone()).collect();
        if work.is_none() && questions.is_empty() {
            return;
        }
        let change = |shown: &mut Shown| {
            if let Some(work) = work {
                shown.work = work;
            }
            if !questions.is_empty() {
                shown.questions = questions;
            }
        };
        self.update_shown(principal, &view.id, change).await;
    }

    /// Notes that a person is about to be shown the diff. A diff shows nothing of a plan.
    pub(crate) async fn note_diff(&self, principal: &str, id: &str) -> Result<()> {
        let mission = self.mission(id).await?;
        if !mission.plan_held {
            self.note_work(
                principal,
                id,
                Seen { commit: mission.latest.or(Some(mission.head)), review: None },
            )
            .await;
        }
        Ok(())
    }

    pub(super) async fn note_work(&self, principal: &str, id: &str, work: Seen) {
        self.update_shown(principal, id, |shown| shown.work = work).await;
    }

    /// Gives all of what awaits review, if that is what the request names or else what the person saw last.
    pub(super) async fn under_review(&self, principal: &str, mission: &Mission, named: Seen) -> Result<Seen> {
        let seen = if named == Seen::default() {
            self.last_shown(principal, &mission.id).await?.work
        } else {
            named
        };
        mission.require_seen(&seen)?;
        Ok(Seen { commit: Some(mission.head.clone()), review: mission.review_id() })
    }

    /// For an answer that names no question.
    pub(super) async fn require_question_shown(
        &self,
        principal: &str,
        id: &str,
        question: &str,
    ) -> Result<()> {
        let shown = self.last_shown(principal, id).await?.questions;
        if shown.is_empty() || shown.contains(question) { Ok(()) } else { Err(question_gone(id)) }
    }
}

pub(super) fn question_gone(id: &str) -> Error {
    Error::failed(format!("the question of mission {id} that you were shown is not open any more"))
        .hint(format!("`skep show {id}` has those that are"))
}

/// The command, `approve` or `reject`, that decides on this view's commit and on no later one.
pub fn decision_command(verb: &str, view: &v1::Mission) -> String {
    match &view.review_commit {
        Some(commit) if view.awaits.as_deref() != Some("plan") => {
            format!("skep {verb} {} --commit {commit:.12}", view.id)
        }
        _ => format!("skep {verb} {}", view.id),
    }
}
