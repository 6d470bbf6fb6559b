//! What a person is asked to judge: a plan, the criteria, and bees' questions and calls.

use console::style;
use skep_core::mission::state::Awaits;
use skep_core::terminal::inert_line;
use skep_proto::v1::{Criterion, Evidence, HeldCall, Mission, Proof, Question};

use crate::quote;

const MAX_EVIDENCE_LINES: usize = 20;
const MAX_DIFF_LINES: usize = 40;

/// Nothing of a plan is left out, because a person approves what they saw.
pub fn plan(mission: &Mission) -> Vec<String> {
    let mut lines = Vec::new();
    if Awaits::of(mission) != Some(Awaits::Plan) {
        return lines;
    }
    for (task, prompt) in mission.tasks.iter().filter_map(|task| Some((task, task.prompt.as_ref()?))) {
        let needs = if task.needs.is_empty() { "nothing".to_owned() } else { task.needs.join(", ") };
        lines.push(inert_line(format!("planned task {}: {}, needs {needs}", task.id, task.role), usize::MAX));
        lines.extend(quote::whole(prompt));
        for check in &task.checks {
            lines.push("  check:".to_owned());
            lines.extend(quote::whole(check));
        }
    }
    lines
}

/// The evidence against work that waits because of its tests, and what it does to them.
pub fn doubts(mission: &Mission) -> Vec<String> {
    let mut lines = Vec::new();
    let Some(proof) = mission.proof.as_ref().filter(|_| Awaits::of(mission) == Some(Awaits::Tests)) else {
        return lines;
    };
    if let Some(evidence) = &proof.evidence {
        let all = Vec::from_iter(evidence.lines());
        // The first line is the check itself.
        let last = all.iter().skip(1).skip(all.len().saturating_sub(MAX_EVIDENCE_LINES));
        lines.push("as the base judges it:".to_owned());
        lines.extend(quote::excerpt(all.iter().take(1).chain(last).copied()));
    }
    if let Some(diff) = &proof.diff {
        let is_label = |line: &&str| {
            ["diff --git ", "index ", "--- a/", "--- /dev"].iter().any(|it| line.starts_with(it))
        };
        let mut changed = diff.lines().filter(|line| !is_label(line));
        lines.push("what it changes in the tests:".to_owned());
        lines.extend(quote::excerpt(changed.by_ref().take(MAX_DIFF_LINES)));
        let id = inert_line(&mission.id, 100);
        lines.extend(changed.next().map(|_| format!("  … the rest comes first in `skep diff {id}`")));
    }
    lines
}

/// What was shown about the tests, for the end of the checks' list.
pub fn proof(proof: &Proof) -> Vec<String> {
    let mut lines = Vec::new();
    if proof.accepted && !proof.doubts.is_empty() {
        lines.push(format!(
            "  {}   {}, which you have accepted",
            style("tests").yellow(),
            inert_line(proof.doubts.join("; "), 500)
        ));
    }
    if !proof.shown.is_empty() {
        lines.push(format!("  tests   {}", inert_line(proof.shown.join("; "), 500)));
    }
    lines
}

pub fn criteria(mission: &Mission) -> Vec<String> {
    let lines = |criterion: &Criterion| {
        let status = style(inert_line(&criterion.status, 100));
        let status = match criterion.status.as_str() {
            "met" => status.green(),
            "unmet" => status.red(),
            _ => status.yellow(),
        };
        let grounds = criterion
            .evidence
            .as_ref()
            .map_or_else(|| format!("for a {} to settle", criterion.kind), evidence);
        [
            format!("criterion {}: {status}, {}", inert_line(&criterion.id, 64), inert_line(grounds, 300)),
            format!("  {}", inert_line(&criterion.text, usize::MAX)),
        ]
    };
    mission.criteria.iter().flat_map(lines).collect()
}

fn evidence(Evidence { settled_by, commit, event, task }: &Evidence) -> String {
    let task = task.as_ref().map(|task| format!(", task {task}")).unwrap_or_default();
    format!("settled by a {settled_by} on {commit:.12} (event {event}{task})")
}

pub fn question(question: &Question) -> Vec<String> {
    [vec![format!("task {} asks:", inert_line(&question.task, 100))], quote::whole(&question.text)].concat()
}

pub fn call(mission: &Mission, HeldCall { call, task, tool, arguments }: &HeldCall) -> Vec<String> {
    let heading = format!("task {} waits for approval to call {tool} with:", inert_line(task, 100));
    let commands = format!("skep approve {0} --call {call}, or skep reject {0} --call {call}", mission.id);
    [vec![heading], quote::whole(arguments), vec![format!("decide with: {commands}")]].concat()
}

pub fn answer_command(mission: &Mission, question: &Question) -> String {
    format!("skep answer {} --question {} \"YOUR ANSWER\"", mission.id, inert_line(&question.id, 100))
}
