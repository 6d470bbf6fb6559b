//! The allowlist: every column that can cross into the fleet. There is no other way to make a row.
//!
//! A column may be added. None may be removed or change its kind, because peers run other versions.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::value::{Cell, Directive, Id, Kind, MicroUsd, Name, Word};

/// Every table's first column. No row carries it: it is the name to which the signer's key is pinned.
pub const BRAIN: Column =
    Column { name: "brain", kind: Kind::Name, meaning: "The brain that the row is from" };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    pub meaning: &'static str,
}

/// One cell for each of its lane's columns, each of that column's kind or null.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub(crate) lane: Lane,
    pub(crate) cells: Vec<Value>,
}

impl Row {
    pub fn lane(&self) -> Lane {
        self.lane
    }

    pub fn cells(&self) -> &[Value] {
        &self.cells
    }

    pub fn times(&self) -> impl Iterator<Item = Timestamp> {
        let times = self.lane.columns().iter().zip(&self.cells).filter(|(it, _)| it.kind == Kind::Time);
        times.filter_map(|(_, cell)| cell.as_str()?.parse().ok())
    }
}

macro_rules! lanes {
    ($($lane:ident $name:literal $row:ident [$($key:ident),*] $about:literal {
        $($column:ident: $type:ty, $meaning:literal;)*
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Lane {
            $(#[serde(rename = $name)] $lane,)*
        }

        impl Lane {
            pub const ALL: &[Self] = &[$(Self::$lane),*];

            /// Also its table's name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$lane => $name,)* }
            }

            /// What one row stands for.
            pub fn about(self) -> &'static str {
                match self { $(Self::$lane => $about,)* }
            }

            /// All but [`BRAIN`].
            pub fn columns(self) -> &'static [Column] {
                match self {
                    $(Self::$lane => &[$(
                        Column { name: stringify!($column), kind: <$type>::KIND, meaning: $meaning },
                    )*],)*
                }
            }

            /// Of one brain's rows that agree in these columns, the one in the latest segment holds.
            /// With none, rows are only ever added.
            pub fn key(self) -> &'static [&'static str] {
                match self { $(Self::$lane => &[$(stringify!($key)),*],)* }
            }
        }

        $(
            #[doc = $about]
            #[derive(Clone, Debug, Default)]
            pub struct $row {
                $(#[doc = $meaning] pub $column: Option<$type>,)*
            }

            impl From<$row> for Row {
                fn from(row: $row) -> Self {
                    let cells = vec![$(row.$column.map_or(Value::Null, Cell::into_value)),*];
                    Self { lane: Lane::$lane, cells }
                }
            }
        )*
    };
}

lanes! {
    Missions "missions" MissionRow [mission] "One row for each mission, as it stands now" {
        mission: Id, "The mission's id";
        repo: Name, "The repository: host/owner/name, or its folder's name";
        principal: Name, "Who started it";
        runner: Word, "claude, codex, gemini, opencode, builtin or command";
        model: Name, "PROVIDER/NAME, or null with no model";
        status: Word, "queued, running, paused, awaiting_review, succeeded, no_changes, failed or cancelled";
        checked: bool, "Whether its commit passed the checks";
        created: Timestamp, "When it was started";
        ended: Timestamp, "When it ended, or null";
        duration_ms: u64, "From its start to its end";
        attempts: u64, "Attempts begun, in all its tasks";
        checks_run: u64, "How many times a commit was checked";
        checks_failed: u64, "How many times a commit failed its checks";
        input_tokens: u64, "Tokens sent to the model";
        output_tokens: u64, "Tokens received from the model";
        usd: MicroUsd, "Cost in US dollars, or null with no known price";
        files_changed: u64, "Files that its latest commit changes";
        lines_added: u64, "Lines added in those files";
        lines_removed: u64, "Lines removed from those files";
        hosts_refused: u64, "How many hosts its bees tried and were refused";
        base: Id, "The commit that it started from";
        commit: Id, "The commit that it published";
        pull_request: u64, "Its pull request's number";
        directive: Directive, "The operator's directive, redacted and cut";
        person: Name, "Who started it, under one name for all their tokens";
    }
    Tasks "tasks" TaskRow [mission, task] "One row for each task of a mission, as it stands now" {
        mission: Id, "Its mission";
        task: Name, "The task's id in that mission, or planned:N if a planner chose it";
        repo: Name, "The repository";
        runner: Word, "Its runner";
        model: Name, "Its model";
        status: Word, "A mission's statuses, or skipped";
        attempts: u64, "Attempts begun";
        failures: u64, "Attempts that failed, for any reason";
        checks_run: u64, "How many times its commit was checked";
        checks_failed: u64, "How many times its commit failed the checks";
        role: Name, "Such as builder or reviewer";
        conflicts: u64, "How many times its work conflicted with another task's";
    }
    Findings "findings" FindingRow [mission, finding] "One row for each finding that a bee reported" {
        mission: Id, "Its mission";
        finding: u64, "Its number in that mission";
        task: Name, "The task that reported it";
        repo: Name, "The repository";
        model: Name, "The reporter's model";
        time: Timestamp, "When it was reported";
        severity: Word, "How grave it is";
        status: Word, "open or closed";
    }
    Actions "actions" ActionRow [] "One row for each event in a brain's ledger" {
        seq: u64, "The event's number in that ledger";
        time: Timestamp, "When it happened";
        mission: Id, "Its mission, or null";
        repo: Name, "The mission's repository";
        principal: Name, "Who acted, or for a bee who started its mission; brain for the brain itself";
        bee: Name, "The jail that acted: TASK/ATTEMPT, setup or check";
        task: Name, "The task that it concerns";
        attempt: u64, "That task's attempt, from 1";
        model: Name, "The model that was called, or else the task's or the mission's";
        kind: Word, "Such as mission.created, attempt.finished, commit.checked, jail.ended, model.answered, egress.closed or egress.refused";
        result: Word, "ok, failed, refused or cut; null for what only begins";
        status: Word, "The mission's status afterwards";
        exit_code: u64, "A jail's exit status";
        host: Name, "The operator's rule that allowed a connection; null for a refused one";
        sent_bytes: u64, "Bytes that a connection sent";
        received_bytes: u64, "Bytes that a connection received";
        commit: Id, "The commit that it concerns";
        entry: Id, "The knowledge entry of a knowledge.added, knowledge.vetted, knowledge.read or knowledge.removed";
        tool: Name, "The SERVER/NAME of a tool.called and its like";
    }
    Usage "usage" UsageRow [] "One row for each call to a model" {
        seq: u64, "The answer's number in the ledger";
        time: Timestamp, "When it was answered";
        mission: Id, "Its mission, or null for a question to the oracle";
        repo: Name, "The mission's repository";
        principal: Name, "Who started the mission or asked the question";
        bee: Name, "The jail that called: TASK/ATTEMPT";
        task: Name, "That bee's task";
        model: Name, "PROVIDER/NAME";
        input_tokens: u64, "Tokens sent";
        output_tokens: u64, "Tokens received";
        usd: MicroUsd, "Cost in US dollars, or null with no known price";
        estimated: bool, "Whether the provider gave no count, so that Skep estimated";
        http_status: u64, "The provider's status: 200 is success";
        person: Name, "The same principal, under one name for all their tokens";
    }
    Steps "steps" StepRow [mission, step] "One row for each call of a tool by a model: what an agent did" {
        mission: Id, "Its mission";
        step: u64, "Its number in that mission, from 1";
        time: Timestamp, "When the model called the tool";
        repo: Name, "The mission's repository";
        person: Name, "Who started the mission";
        task: Name, "The task whose agent called it";
        attempt: u64, "That task's attempt, from 1";
        runner: Word, "The agent: claude, codex, gemini, opencode, builtin or command";
        model: Name, "PROVIDER/NAME";
        kind: Word, "The kind of tool: command, read, edit, search, web, agent, plan, mcp or other";
        subagent: bool, "Whether a subagent called it";
        outcome: Word, "returned, failed or unanswered, as the agent reported it; null while it runs";
        duration_ms: u64, "From the call to its result";
        input_tokens: u64, "Tokens sent in the request that led to it; 0 for a reply's later calls";
        output_tokens: u64, "Tokens received in that reply; 0 for its later calls";
        files_changed: u64, "Files that it changed";
        hosts: u64, "How many hosts the jail reached or was refused meanwhile";
    }
}
