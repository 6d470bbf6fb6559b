//! What can happen to a mission, and how the ledger spells it.

use std::collections::BTreeMap;

use serde_json::json;

use super::state::{CheckResult, FileChange, Mission, PullRequest};
use crate::egress::EgressFact;
use crate::ledger::Record;
use crate::ledger::chain::digest;
use crate::model::ModelFact;
use crate::redact::Redactor;
use crate::untrusted::Untrusted;

/// What an attempt left behind.
#[derive(Clone, Debug, Default)]
pub struct Work {
    /// Absent if the tree is that of the mission's head, or the changes could not be taken in.
    pub commit: Option<String>,
    pub changes: Vec<FileChange>,
    pub summary: Option<Untrusted>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// One inert line, for people.
    pub reason: String,
    /// For the next attempt.
    pub detail: Untrusted,
}

pub enum Event {
    Started,
    Restarted,
    Worked(Work),
    Faltered(Work, Failure),
    /// What there was when a cancel, the time-out or the budget stopped the attempt.
    Interrupted(Work),
    Checked {
        commit: String,
        results: Vec<CheckResult>,
    },
    BaseChecked {
        fails: bool,
    },
    Approved {
        commit: String,
    },
    Rejected,
    Sealed {
        commit: String,
        receipt: String,
    },
    /// The branch holds the head, locally or on the forge.
    Published,
    /// Someone pushed to the branch, or ended the pull request, during a rework.
    Overtaken,
    Announced {
        pull: PullRequest,
        is_open: bool,
        warnings: Vec<String>,
    },
    Rework {
        tip: String,
        answers: Vec<String>,
        review: Untrusted,
        notes: Vec<String>,
    },
    Unfollowed {
        reason: String,
    },
    Failed {
        reason: String,
    },
    Paused {
        reason: String,
    },
    Resumed,
    Cancelled,
    Retried {
        timeout_ms: Option<u64>,
    },
    /// A peer claims the same subject or, with no peer, the mission's own claim could not be published.
    Advised {
        peer: Option<String>,
        note: String,
    },
    Fact(Fact),
}

/// Something that a jail did. It changes only the tally.
pub enum Fact {
    JailStarting {
        purpose: &'static str,
        command: String,
        hosts: Vec<String>,
        bwrap: String,
        program: String,
    },
    JailEnded {
        purpose: &'static str,
        exit_code: i32,
        limits: BTreeMap<String, String>,
    },
    Model(ModelFact),
    Egress(EgressFact),
}

fn record(kind: &'static str, data: serde_json::Value) -> Record {
    Record::new("", kind, data)
}

fn with_text(name: &'static str, text: &str, record: Record) -> Record {
    record.with_text(name, text)
}

pub fn created(mission: &Mission) -> Record {
    let plan = &mission.plan;
    let data = json!({
        "base": plan.base,
        "runner": plan.runner,
        "authority": plan.authority,
        "tasks": mission.tasks.iter().map(|task| &task.plan.id).collect::<Vec<_>>(),
        "checks_sha256": plan.checks.iter().map(digest).collect::<Vec<_>>(),
    });
    let whole =
        json!({ "plan": plan, "tasks": mission.tasks.iter().map(|task| &task.plan).collect::<Vec<_>>() });
    with_text(
        "plan",
        &whole.to_string(),
        with_text("directive", &plan.directive, record("mission.created", data)),
    )
}

impl Event {
    /// `mission` is the state before the event.
    pub fn record(&self, mission: &Mission) -> Record {
        let task = mission.running_task().map(|number| &mission.tasks[number]);
        let attempt = |kind, work: &Work| {
            let data = json!({ "task": task.map(|task| &task.plan.id), "attempt": task.map(|task| task.attempts), "commit": work.commit });
            work.summary
                .iter()
                .fold(record(kind, data), |record, text| with_text("summary", text.raw(), record))
        };
        match self {
            Self::Started => record("mission.started", json!({})),
            Self::Restarted => record("mission.restarted", json!({})),
            Self::Worked(work) => attempt("attempt.finished", work),
            Self::Interrupted(work) => attempt("attempt.interrupted", work),
            Self::Faltered(work, failure) => {
                with_text("reason", &failure.reason, attempt("attempt.failed", work))
            }
            Self::Checked { commit, results } => {
                let each = |result: &CheckResult| json!({ "command_sha256": digest(&result.command), "exit_code": result.exit_code });
                let passed = results.iter().all(|result| result.exit_code == 0);
                let results: Vec<_> = results.iter().map(each).collect();
                let (task, attempt) = task.map(|task| (&task.plan.id, task.attempts)).unzip();
                let data = json!({ "task": task, "attempt": attempt, "commit": commit, "passed": passed, "results": results });
                record("commit.checked", data)
            }
            Self::BaseChecked { fails } => record("base.checked", json!({ "passed": !fails })),
            Self::Approved { commit } => record("mission.approved", json!({ "commit": commit })),
            Self::Rejected => record("mission.rejected", json!({ "commit": mission.head })),
            Self::Sealed { commit, receipt } => {
                with_text("receipt", receipt, record("receipt.signed", json!({ "commit": commit })))
            }
            Self::Published => {
                let data = json!({ "branch": mission.branch_name(), "commit": mission.head, "pushed": mission.plan.pull.is_some() });
                record("mission.published", data)
            }
            Self::Overtaken => record("rework.overtaken", json!({ "commit": mission.head })),
            Self::Announced { pull, .. } => {
                let kind = if mission.pull.is_some() { "pull.updated" } else { "pull.opened" };
                with_text("url", &pull.url, record(kind, json!({ "number": pull.number })))
            }
            Self::Rework { tip, answers, review, .. } => with_text(
                "feedback",
                review.raw(),
                record("rework.started", json!({ "from": tip, "answers": answers })),
            ),
            Self::Unfollowed { reason } => with_text("reason", reason, record("pull.unfollowed", json!({}))),
            Self::Failed { reason } => with_text("reason", reason, record("mission.failed", json!({}))),
            Self::Paused { reason } => with_text("reason", reason, record("mission.paused", json!({}))),
            Self::Resumed => record("mission.resumed", json!({})),
            Self::Cancelled => record("mission.cancelled", json!({})),
            Self::Retried { timeout_ms } => record("mission.retried", json!({ "timeout_ms": timeout_ms })),
            Self::Advised { peer: Some(peer), .. } => record("intent.contested", json!({ "peer": peer })),
            Self::Advised { note, .. } => with_text("reason", note, record("intent.failed", json!({}))),
            Self::Fact(fact) => fact.record(),
        }
    }
}

impl Fact {
    /// A bee can put what it knows into a host's name, or into a request that is refused.
    #[must_use]
    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        match &mut self {
            Self::Model(ModelFact::Refused { reason }) => {
                *reason = Untrusted::new(redactor.text(reason.raw()))
            }
            Self::Egress(EgressFact::Opened { host, .. } | EgressFact::Closed { host, cut: None, .. }) => {
                *host = redactor.text(host)
            }
            Self::Egress(
                EgressFact::Closed { host, cut: Some(why), .. }
                | EgressFact::Refused { host, refusal: why, .. },
            ) => {
                (*host, *why) = (redactor.text(host), redactor.text(why));
            }
            _ => {}
        }
        self
    }

    pub fn record(&self) -> Record {
        match self {
            Self::JailStarting { purpose, command, hosts, bwrap, .. } => with_text(
                "command",
                command,
                record("jail.starting", json!({ "purpose": purpose, "hosts": hosts, "bwrap": bwrap })),
            ),
            Self::JailEnded { purpose, exit_code, limits } => {
                record("jail.ended", json!({ "purpose": purpose, "exit_code": exit_code, "limits": limits }))
            }
            Self::Model(ModelFact::Requested { model, endpoint, .. }) => {
                record("model.requested", json!({ "model": model, "endpoint": endpoint }))
            }
            Self::Model(ModelFact::Answered { model, status, usage, estimated, .. }) => record(
                "model.answered",
                json!({ "model": model, "http_status": status, "usage": usage, "estimated": estimated }),
            ),
            Self::Model(ModelFact::Refused { reason }) => {
                with_text("reason", reason.raw(), record("model.refused", json!({})))
            }
            Self::Egress(EgressFact::Opened { host, port, address }) => record(
                "egress.opened",
                json!({ "host": host, "port": port, "verdict": "allowed", "address": address }),
            ),
            Self::Egress(EgressFact::Closed { host, port, sent, received, cut }) => {
                let verdict = if cut.is_some() { "cut" } else { "allowed" };
                let data = json!({ "host": host, "port": port, "verdict": verdict, "sent_bytes": sent, "received_bytes": received });
                cut.iter().fold(record("egress.closed", data), |record, why| with_text("reason", why, record))
            }
            Self::Egress(EgressFact::Refused { host, port, refusal }) => {
                let data = json!({ "host": host, "port": port, "verdict": "refused", "sent_bytes": 0, "received_bytes": 0 });
                with_text("reason", refusal, record("egress.refused", data))
            }
        }
    }
}
