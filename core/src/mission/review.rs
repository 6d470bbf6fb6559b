//! Names exactly what a person decides on, so that the decision is refused once that has changed.

use serde::{Deserialize, Serialize};
use skep_proto::v1;

use super::state::{Awaits, Mission, Status};
use super::task::{Question, Task};
use crate::chain::digest;
use crate::terminal::inert_line;
use crate::{Error, Result};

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
    pub fn require_seen(&self, seen: &Seen) -> Result<()> {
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

pub fn question_gone(id: &str) -> Error {
    Error::failed(format!("the question of mission {id} that you were shown is not open any more"))
        .hint(format!("`skep show {id}` has those that are"))
}

/// The command, `approve` or `reject`, that decides on this view's commit and on no later one.
pub fn decision_command(verb: &str, view: &v1::Mission) -> String {
    match &view.review_commit {
        Some(commit) if Awaits::of(view) != Some(Awaits::Plan) => {
            format!("skep {verb} {} --commit {commit:.12}", view.id)
        }
        _ => format!("skep {verb} {}", view.id),
    }
}

/// Which question an answer is for.
pub struct Addressee {
    pub task: Option<String>,
    /// Its id. Without one, it is the task's oldest.
    pub question: Option<String>,
}

impl Mission {
    /// The task and the id of the open question that an answer is for.
    pub fn question_for(&self, to: &Addressee) -> Result<(usize, String)> {
        let named = to.task.as_deref().map(|name| self.task_named(name)).transpose()?;
        let wanted = to.question.as_deref().map(str::trim);
        let open_in = |number: usize| {
            let task = &self.tasks[number];
            let mut ids = task.open_questions().map(|question| task.question_id(question));
            Some((number, ids.find(|id| wanted.is_none_or(|wanted| wanted == id))?))
        };
        let tasks = (0..self.tasks.len()).filter(|task| named.is_none_or(|named| named == *task));
        match &tasks.filter_map(open_in).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            [] if wanted.is_some() => Err(question_gone(&self.id)),
            [] if named.is_some() => Err(Error::failed("that task has no open question")),
            [] => Err(Error::failed(format!("mission {} has no open question", self.id))),
            several => {
                let ids: Vec<&str> = several.iter().map(|(task, _)| &self.tasks[*task].plan.id[..]).collect();
                Err(Error::usage(format!("several tasks have a question: {}", ids.join(", ")))
                    .hint("name one with --task"))
            }
        }
    }
}
