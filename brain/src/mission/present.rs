//! A mission as the API shows it.

use skep_proto::v1;

use super::live::Live;
use super::state::{Mission, Status};
use crate::terminal::inert;

pub fn present(mission: Mission, live: Live) -> v1::Mission {
    let (model, directive, branch) = (mission.model().cloned(), mission.purpose(), mission.branch_name());
    let (budget_spent, (checked, commit)) = (mission.is_budget_spent(), mission.result().unzip());
    let Mission { plan, tally, tasks, mut notes, delivered, .. } = mission;
    let following = mission.following && live.stalled.is_none();
    if mission.following && !mission.status.is_active() {
        notes.extend(live.stalled.iter().map(|why| format!("following waits for `skep resume`: {why}")));
        notes
            .extend(live.action.iter().map(|why| format!("following the pull request fails for now (`skep resume` gives it this terminal's token): {why}")));
    }
    let stalled = live.stalled.filter(|_| mission.status.is_active());
    let is_running = mission.status.is_active() && stalled.is_none();
    v1::Mission {
        id: mission.id,
        status: if stalled.is_some() { Status::Paused } else { mission.status }.name().to_owned(),
        reason: stalled.or(mission.reason).filter(|_| !is_running),
        checked: checked.unwrap_or_default(),
        base: plan.base,
        commit,
        branch: delivered.map(|_| branch),
        pr_url: mission.pull.map(|pull| pull.url),
        following,
        budget_spent,
        mirror: plan.url.as_ref().map(|_| plan.repo.display().to_string()),
        usage: Some(v1::Usage {
            input_tokens: tally.usage.input_tokens,
            output_tokens: tally.usage.output_tokens,
            usd: tally.usage.micro_usd.map(|micro| micro as f64 / 1e6),
            requests: tally.requests,
        }),
        directive,
        tasks: tasks
            .into_iter()
            .map(|task| v1::Task {
                id: task.plan.id,
                status: task.status.name().to_owned(),
                attempts: task.attempts,
                failures: task.failures,
            })
            .collect(),
        repo: plan.url.unwrap_or_else(|| plan.repo.display().to_string()),
        runner: plan.runner,
        model,
        created: format!("{:.3}", mission.created),
        ended: mission.ended.map(|time| format!("{time:.3}")),
        checks: mission
            .checks
            .into_iter()
            .map(|check| v1::Check {
                command: check.command,
                passed: check.exit_code == 0,
                exit_code: check.exit_code,
                duration_ms: check.duration_ms,
                output: check.output.map(|output| inert(output.raw())),
            })
            .collect(),
        base_fails_checks: mission.base_fails_checks,
        changes: mission
            .changes
            .into_iter()
            .map(|it| v1::FileChange { path: it.path, added: it.added, removed: it.removed })
            .collect(),
        hosts: tally
            .hosts
            .into_iter()
            .map(|(host, used)| v1::Host {
                host,
                allowed: used.connections > 0,
                connections: used.connections,
                sent_bytes: used.sent,
                received_bytes: used.received,
                refusal: used.refusal,
            })
            .collect(),
        limits: tally.limits.into_iter().collect(),
        notes: notes.into_iter().collect(),
        summary: mission.summary.map(|summary| inert(summary.raw())),
        phase: live.phase.filter(|_| is_running),
        action: live.action.filter(|_| is_running),
        env: plan.authority.grant().variables.iter().cloned().collect(),
    }
}
