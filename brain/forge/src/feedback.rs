//! What has happened to a pull request, and which of it may start a rework.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use skep_core::terminal::inert_line;
use skep_core::untrusted::Untrusted;
use skep_core::wording::cut;
use skep_core::{Error, Result};

use crate::Forge;
use crate::kinds::{Check, Remark};
use crate::publish::{MARK, STATUS_CONTEXT, is_commit};

const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_AUTHOR_CHARS: usize = 100;
/// Of more than this, the newest are kept.
const MAX_REMARKS: usize = 500;
const MAX_FAILED_CHECKS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Open,
    Merged,
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Activity {
    pub state: State,
    /// The full id of the branch's newest commit.
    pub head: String,
    /// All that stands now, whether or not an earlier poll gave it. Empty once closed or merged.
    pub feedback: Vec<Feedback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeedbackKind {
    ChangesRequested,
    Comment,
    FailedCheck,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feedback {
    /// The same at every poll, and free of anyone's text. A failed check's includes the commit.
    pub id: String,
    pub kind: FeedbackKind,
    /// A user's name, or a check's.
    pub author: Untrusted,
    /// The forge's number for the user. A check has none: anyone who can push can report one.
    pub author_id: Option<i64>,
    /// An inline comment starts with `FILE:LINE: `.
    pub text: Untrusted,
}

impl Forge {
    pub async fn state(&self, number: u64) -> Result<State> {
        Ok(self.api.pulls().pull(number).await?.state)
    }

    pub async fn poll(&self, number: u64) -> Result<Activity> {
        self.poll_except(number, |_| false).await
    }

    /// Leaves out the remarks whose text `is_taken` by something else.
    pub async fn poll_except(&self, number: u64, is_taken: impl Fn(&str) -> bool) -> Result<Activity> {
        let pull = self.api.pulls().pull(number).await?;
        if !is_commit(&pull.head) {
            return Err(Error::failed(format!(
                "the forge {} names no head for the pull request",
                self.site.name
            ))
            .hint("check that its branch still exists"));
        }
        let mut feedback = Vec::new();
        if pull.state == State::Open {
            feedback = self.writers_remarks(number, is_taken).await?;
            let checks =
                [self.api.pulls().statuses(&pull.head).await?, self.api.check_runs(&pull.head).await?];
            let failed = (checks.into_iter().flatten())
                .filter(|check| check.passed == Some(false) && check.name != STATUS_CONTEXT)
                .map(|check| (check.name.clone(), check))
                .collect::<BTreeMap<_, _>>();
            feedback
                .extend(failed.values().take(MAX_FAILED_CHECKS).map(|check| failed_check(check, &pull.head)));
        }
        Ok(Activity { state: pull.state, head: pull.head, feedback })
    }

    async fn writers_remarks(&self, number: u64, is_taken: impl Fn(&str) -> bool) -> Result<Vec<Feedback>> {
        let mut writes = BTreeMap::new();
        let mut feedback = Vec::new();
        for remark in self.api.remarks(number).await? {
            let says_nothing = remark.kind == FeedbackKind::Comment && remark.body.trim().is_empty();
            if says_nothing || remark.body.starts_with(MARK) || is_taken(&remark.body) {
                continue;
            }
            if !writes.contains_key(&remark.author.login) {
                writes.insert(remark.author.login.clone(), self.api.can_write(number, &remark.author).await?);
            }
            if writes.get(&remark.author.login) == Some(&true) {
                feedback.push(from_remark(remark));
            }
        }
        Ok(feedback.split_off(feedback.len().saturating_sub(MAX_REMARKS)))
    }
}

fn from_remark(remark: Remark) -> Feedback {
    let text = match remark.place {
        Some((file, Some(line))) => format!("{file}:{line}: {}", remark.body),
        Some((file, None)) => format!("{file}: {}", remark.body),
        None if remark.body.trim().is_empty() => "Changes were requested.".to_owned(),
        None => remark.body,
    };
    let author = Untrusted::new(inert_line(remark.author.login, MAX_AUTHOR_CHARS));
    Feedback {
        id: remark.id,
        kind: remark.kind,
        author,
        author_id: Some(remark.author.id),
        text: bounded(&text),
    }
}

fn failed_check(check: &Check, commit: &str) -> Feedback {
    let name = inert_line(&check.name, MAX_AUTHOR_CHARS);
    let text = format!("The check {name} failed.\n{}", check.description);
    Feedback {
        id: format!("check:{commit}:{}", hex::encode(&Sha256::digest(&check.name)[..8])),
        kind: FeedbackKind::FailedCheck,
        author: Untrusted::new(name),
        author_id: None,
        text: bounded(text.trim_end()),
    }
}

fn bounded(text: &str) -> Untrusted {
    Untrusted::new(cut(text, MAX_TEXT_BYTES))
}
