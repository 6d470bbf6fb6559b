//! A mission as the ledger stores it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::outfit::shell_words;
use crate::authority::{Authority, Spent};
use crate::model::Usage;
use crate::repo::Author;
use crate::untrusted::Untrusted;

pub const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Paused,
    AwaitingReview,
    Succeeded,
    NoChanges,
    Failed,
    Cancelled,
    /// Only a task ends so: something before it did not succeed.
    Skipped,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::AwaitingReview => "awaiting_review",
            Self::Succeeded => "succeeded",
            Self::NoChanges => "no_changes",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
        }
    }

    /// Whether the brain has work to do without a person's help.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    pub fn is_over(self) -> bool {
        !self.is_active() && !matches!(self, Self::Paused | Self::AwaitingReview)
    }

    pub fn is_done(self) -> bool {
        matches!(self, Self::Succeeded | Self::NoChanges)
    }
}

/// What the operator ordered, with every default filled in. Only a retry's time-out changes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub directive: String,
    /// The operator's checkout, or the brain's mirror of `url`.
    pub repo: PathBuf,
    pub url: Option<String>,
    /// Without one, the result is a branch in `repo`.
    pub pull: Option<PullPlan>,
    /// Whether each commit waits for a person before it is published.
    pub review: bool,
    pub base: String,
    pub runner: String,
    pub setup: Vec<String>,
    pub checks: Vec<String>,
    pub protect: Vec<String>,
    pub unprotect: Vec<String>,
    pub allow_secret: Vec<String>,
    pub timeout_ms: u64,
    pub author: Author,
    pub authority: Authority,
    /// The caller's `PATH` and its like, for a brain that resumes the mission by itself.
    pub settings: BTreeMap<String, String>,
    /// Every name that the repository went by, the one for people first. Empty if they are unknown.
    #[serde(default)]
    pub repo_names: Vec<String>,
    /// What the mission claims, if the operator said.
    #[serde(default)]
    pub subject: Option<String>,
}

impl Plan {
    /// The repository as the fleet names it: `host/owner/name`, or its folder's name and no more of its path.
    pub fn repo_name(&self) -> Option<&str> {
        let best = self.repo_names.first()?;
        if best.starts_with('/') { best.rsplit('/').next() } else { Some(best) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullPlan {
    /// The repository on its forge.
    pub url: String,
    /// The branch to merge into.
    pub target: String,
    pub draft: bool,
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
    pub follow: bool,
    /// The most reworks.
    pub rounds: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub opened: Timestamp,
}

/// A commit and its receipt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub commit: String,
    pub checked: bool,
    pub receipt: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskPlan {
    pub id: String,
    pub prompt: Option<String>,
    /// Empty for the mission's agent.
    pub command: Vec<String>,
    pub needs: Vec<String>,
    pub instructions: Vec<String>,
    pub attempts: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub plan: TaskPlan,
    pub status: Status,
    /// How many have begun.
    pub attempts: u32,
    /// The number of the last one allowed.
    pub last_attempt: u32,
    pub failures: Vec<String>,
    /// What the next attempt is told.
    pub feedback: Option<Untrusted>,
    /// The latest commit built, good or not. The next attempt starts from it.
    pub built: Option<String>,
    /// Whether `built` awaits its checks.
    pub checking: bool,
    /// For a rework: the feedback that it answers, and that feedback's ids.
    pub review: Option<Untrusted>,
    pub answers: Vec<String>,
    #[serde(default)]
    pub checks_run: u32,
    #[serde(default)]
    pub checks_failed: u32,
}

impl Task {
    pub fn new(plan: TaskPlan) -> Self {
        Self {
            status: Status::Queued,
            attempts: 0,
            last_attempt: plan.attempts,
            failures: Vec::new(),
            feedback: None,
            built: None,
            checking: false,
            review: None,
            answers: Vec::new(),
            checks_run: 0,
            checks_failed: 0,
            plan,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub command: String,
    pub exit_code: i32,
    pub duration_ms: u64,
    /// The end of the output, if it failed.
    pub output: Option<Untrusted>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub added: u64,
    pub removed: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostUse {
    pub connections: u64,
    pub sent: u64,
    pub received: u64,
    pub refusal: Option<String>,
}

/// What the mission has used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub usage: Usage,
    /// Estimates for requests that have no answer yet.
    pub pending: Usage,
    pub requests: u64,
    pub uploaded: u64,
    pub hosts: BTreeMap<String, HostUse>,
    /// How each limit was enforced.
    pub limits: BTreeMap<String, String>,
    /// Where bwrap and the runners' programs were found.
    pub bwrap: BTreeSet<String>,
    pub programs: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mission {
    pub format: u32,
    pub id: String,
    pub plan: Plan,
    pub status: Status,
    pub reason: Option<String>,
    pub created: Timestamp,
    pub ended: Option<Timestamp>,
    /// Each after all that it needs.
    pub tasks: Vec<Task>,
    /// The base, and the work of every finished task.
    pub head: String,
    /// The latest commit built, good or not.
    pub latest: Option<String>,
    /// The commit that passed the checks.
    pub passed: Option<String>,
    pub checks: Vec<CheckResult>,
    /// The checks failed for good or nothing changed, and the base is being checked before the mission ends.
    pub asking_base: bool,
    pub base_fails_checks: Option<bool>,
    /// The commit that a person approved.
    pub approved: Option<String>,
    /// A commit that is about to be published, and the last one that was.
    pub sealed: Option<Sealed>,
    pub delivered: Option<Sealed>,
    /// Where the branch was when it was last pushed or fetched.
    pub pushed: Option<String>,
    pub pull: Option<PullRequest>,
    pub following: bool,
    /// How many reworks have begun.
    pub rounds: u32,
    pub changes: Vec<FileChange>,
    pub summary: Option<Untrusted>,
    pub notes: BTreeSet<String>,
    pub tally: Tally,
    /// Restarts of the brain since the mission last made progress.
    pub restarts: u32,
}

impl Mission {
    pub fn new(id: String, plan: Plan, tasks: Vec<TaskPlan>, created: Timestamp) -> Self {
        Self {
            format: FORMAT,
            id,
            status: Status::Queued,
            reason: None,
            created,
            ended: None,
            tasks: tasks.into_iter().map(Task::new).collect(),
            head: plan.base.clone(),
            latest: None,
            passed: None,
            checks: Vec::new(),
            asking_base: false,
            base_fails_checks: None,
            approved: None,
            sealed: None,
            delivered: None,
            pushed: None,
            pull: None,
            following: false,
            rounds: 0,
            changes: Vec::new(),
            summary: None,
            notes: BTreeSet::new(),
            tally: Tally::default(),
            restarts: 0,
            plan,
        }
    }

    /// What the mission may still do.
    pub fn authority(&self) -> Authority {
        let Tally { usage, uploaded, .. } = self.tally;
        self.plan.authority.after(Spent {
            tokens: usage.input_tokens.saturating_add(usage.output_tokens),
            micro_usd: usage.micro_usd.unwrap_or_default(),
            upload_bytes: uploaded,
        })
    }

    pub fn is_budget_spent(&self) -> bool {
        let left = self.authority().grant().allowance;
        left.tokens == Some(0) || left.micro_usd == Some(0)
    }

    /// The directive or, where there is none, what the first task does.
    pub fn purpose(&self) -> String {
        match self.tasks.first().filter(|_| self.plan.directive.is_empty()).map(|task| &task.plan) {
            Some(task) => {
                task.prompt.clone().unwrap_or_else(|| format!("Run {}", shell_words(&task.command)))
            }
            None => self.plan.directive.clone(),
        }
    }

    /// Finished work that is not published yet, or else what was published last, and whether it passed.
    pub fn result(&self) -> Option<(bool, String)> {
        let is_ready =
            self.latest.as_ref() == Some(&self.head) && self.tasks.iter().all(|task| task.status.is_done());
        let ready = is_ready.then(|| (self.passed.as_ref() == Some(&self.head), self.head.clone()));
        ready.or(self.delivered.as_ref().map(|sealed| (sealed.checked, sealed.commit.clone())))
    }

    pub fn model(&self) -> Option<&String> {
        self.plan.authority.grant().models.first()
    }
}
