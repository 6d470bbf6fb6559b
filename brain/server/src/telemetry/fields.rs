//! Every field that a lifecycle event can have, with its type and its sensitivity. No type holds free text.

use serde_json::Value;
use skep_core::mission::status::Status;
use skep_core::purpose::Purpose;
use skep_fleet::value::Kind;

use crate::config::telemetry::Sensitivity;
use crate::config::telemetry::Sensitivity::{Internal, Public};

#[derive(Clone, Copy)]
pub enum Type {
    Count,
    Flag,
    /// Hex digits.
    Id,
    OneOf(&'static [&'static str]),
    /// One short line that an operator chose, and never a bee.
    Name,
}

impl Type {
    pub fn admits(self, value: &Value) -> bool {
        match self {
            Self::Count => Kind::Number.admits(value),
            Self::Flag => Kind::Flag.admits(value),
            Self::Id => Kind::Id.admits(value),
            Self::OneOf(words) => value.as_str().is_some_and(|word| words.contains(&word)),
            Self::Name => Kind::Name.admits(value),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub kind: Type,
    pub sensitivity: Sensitivity,
}

const fn field(name: &'static str, kind: Type, sensitivity: Sensitivity) -> Field {
    Field { name, kind, sensitivity }
}

pub const WAITING: &[&str] = &[Status::Paused.name(), Status::AwaitingReview.name()];
pub(crate) const ENDED: &[&str] =
    &[Status::Succeeded.name(), Status::NoChanges.name(), Status::Failed.name(), Status::Cancelled.name()];
pub const STATUSES: &[&str] = &[
    Status::Queued.name(),
    Status::Running.name(),
    Status::Paused.name(),
    Status::AwaitingReview.name(),
    Status::Succeeded.name(),
    Status::NoChanges.name(),
    Status::Failed.name(),
    Status::Cancelled.name(),
];

pub(crate) const PURPOSES: &[&str] = &[
    Purpose::Setup.name(),
    Purpose::Runner.name(),
    Purpose::Check.name(),
    Purpose::Tool.name(),
    Purpose::Trial.name(),
];

pub(crate) const OUTCOMES: &[&str] = &["finished", "failed", "interrupted", "postponed"];

pub const MISSION: Field = field("mission", Type::Id, Public);
pub const STATUS: Field = field("status", Type::OneOf(STATUSES), Public);
pub const RUNNER: Field = field("runner", Type::Name, Public);
pub(crate) const OUTCOME: Field = field("outcome", Type::OneOf(OUTCOMES), Public);
pub(crate) const PURPOSE: Field = field("purpose", Type::OneOf(PURPOSES), Public);
pub const SEVERITY: Field =
    field("severity", Type::OneOf(&["info", "low", "medium", "high", "critical"]), Public);
pub const ATTEMPT: Field = field("attempt", Type::Count, Public);
pub const FINDING: Field = field("finding", Type::Count, Public);
pub(crate) const EXIT_CODE: Field = field("exit_code", Type::Count, Public);
pub(crate) const DURATION_MS: Field = field("duration_ms", Type::Count, Public);
pub(crate) const INPUT_TOKENS: Field = field("input_tokens", Type::Count, Public);
pub const OUTPUT_TOKENS: Field = field("output_tokens", Type::Count, Public);
pub const PASSED: Field = field("passed", Type::Flag, Public);
pub(crate) const PUSHED: Field = field("pushed", Type::Flag, Public);
pub(crate) const TRANSCRIPTS: Field = field("transcripts", Type::Flag, Public);
pub const MESSAGES: Field = field("messages", Type::Flag, Public);
pub const WORKSPACE: Field = field("workspace", Type::Flag, Public);

pub(crate) const PRINCIPAL: Field = field("principal", Type::Name, Internal);
pub const REPO: Field = field("repo", Type::Name, Internal);
pub const MODEL: Field = field("model", Type::Name, Internal);
pub const TASK: Field = field("task", Type::Name, Internal);
pub const BASE: Field = field("base", Type::Id, Internal);
pub const COMMIT: Field = field("commit", Type::Id, Internal);
pub const NUMBER: Field = field("number", Type::Count, Internal);
pub(crate) const MICRO_USD: Field = field("micro_usd", Type::Count, Internal);
