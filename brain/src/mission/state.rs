//! A mission as the ledger stores it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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

    pub fn is_done(self) -> bool {
        matches!(self, Self::Succeeded | Self::NoChanges)
    }
}

/// What the operator ordered, with every default filled in. It never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub directive: String,
    pub repo: PathBuf,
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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The checks failed for good, and the base is being checked before the mission ends.
    pub asking_base: bool,
    pub base_fails_checks: Option<bool>,
    pub branch: Option<String>,
    pub changes: Vec<FileChange>,
    pub summary: Option<Untrusted>,
    pub notes: BTreeSet<String>,
    pub tally: Tally,
    /// Restarts of the brain since the mission last made progress.
    pub restarts: u32,
}

impl Mission {
    pub fn new(id: String, plan: Plan, tasks: Vec<TaskPlan>, created: Timestamp) -> Self {
        let task = |plan: TaskPlan| Task {
            status: Status::Queued,
            attempts: 0,
            last_attempt: plan.attempts,
            failures: Vec::new(),
            feedback: None,
            built: None,
            checking: false,
            plan,
        };
        Self {
            format: FORMAT,
            id,
            status: Status::Queued,
            reason: None,
            created,
            ended: None,
            tasks: tasks.into_iter().map(task).collect(),
            head: plan.base.clone(),
            latest: None,
            passed: None,
            checks: Vec::new(),
            asking_base: false,
            base_fails_checks: None,
            branch: None,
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

    pub fn model(&self) -> Option<&String> {
        self.plan.authority.grant().models.first()
    }
}
