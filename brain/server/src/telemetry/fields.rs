//! Every field that a lifecycle event can have, with its type and its sensitivity. No type holds free text.

use serde_json::Value;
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

pub const WAITING: &[&str] = &["paused", "awaiting_review"];
pub const ENDED: &[&str] = &["succeeded", "no_changes", "failed", "cancelled"];
pub const STATUSES: &[&str] =
    &["queued", "running", "paused", "awaiting_review", "succeeded", "no_changes", "failed", "cancelled"];
pub const PURPOSES: &[&str] = &["setup", "runner", "check", "tool", "trial"];
pub const OUTCOMES: &[&str] = &["finished", "failed", "interrupted", "postponed"];

pub const MISSION: Field = field("mission", Type::Id, Public);
pub const STATUS: Field = field("status", Type::OneOf(STATUSES), Public);
pub const RUNNER: Field = field("runner", Type::Name, Public);
pub const OUTCOME: Field = field("outcome", Type::OneOf(OUTCOMES), Public);
pub const PURPOSE: Field = field("purpose", Type::OneOf(PURPOSES), Public);
pub const SEVERITY: Field =
    field("severity", Type::OneOf(&["info", "low", "medium", "high", "critical"]), Public);
pub const ATTEMPT: Field = field("attempt", Type::Count, Public);
pub const FINDING: Field = field("finding", Type::Count, Public);
pub const EXIT_CODE: Field = field("exit_code", Type::Count, Public);
pub const DURATION_MS: Field = field("duration_ms", Type::Count, Public);
pub const INPUT_TOKENS: Field = field("input_tokens", Type::Count, Public);
pub const OUTPUT_TOKENS: Field = field("output_tokens", Type::Count, Public);
pub const PASSED: Field = field("passed", Type::Flag, Public);
pub const PUSHED: Field = field("pushed", Type::Flag, Public);
pub const TRANSCRIPTS: Field = field("transcripts", Type::Flag, Public);
pub const MESSAGES: Field = field("messages", Type::Flag, Public);
pub const WORKSPACE: Field = field("workspace", Type::Flag, Public);

pub const PRINCIPAL: Field = field("principal", Type::Name, Internal);
pub const REPO: Field = field("repo", Type::Name, Internal);
pub const MODEL: Field = field("model", Type::Name, Internal);
pub const TASK: Field = field("task", Type::Name, Internal);
pub const BASE: Field = field("base", Type::Id, Internal);
pub const COMMIT: Field = field("commit", Type::Id, Internal);
pub const NUMBER: Field = field("number", Type::Count, Internal);
pub const MICRO_USD: Field = field("micro_usd", Type::Count, Internal);
