//! Writes a task's prompt. Only the operator's words and named files instruct; the rest is fenced.

use super::state::{Mission, Task};
use crate::untrusted::Untrusted;

/// `instructions` are the contents of the files that the task names.
pub fn write(mission: &Mission, task: &Task, instructions: Vec<String>) -> String {
    let mut parts = instructions;
    parts.push(mission.plan.directive.clone());
    parts.extend(task.plan.prompt.clone());
    if task.plan.command.is_empty() {
        parts.push(include_str!("prompt/agent.md").to_owned());
        // A repository can supply any of these.
        let lists = [
            (
                "Your work is accepted if these commands pass on a fresh checkout:",
                "checks",
                &mission.plan.checks,
            ),
            (
                "A change to a path that matches one of these is refused:",
                "protected paths",
                &mission.plan.protect,
            ),
        ];
        for (lead, source, lines) in lists.into_iter().filter(|(.., lines)| !lines.is_empty()) {
            parts.push(format!("{lead}\n{}", Untrusted::new(lines.join("\n")).fence(source)));
        }
    }
    parts.extend(
        task.review
            .iter()
            .map(|review| include_str!("prompt/review.md").to_owned() + &review.fence("review")),
    );
    if let Some(feedback) = &task.feedback {
        parts.push(
            include_str!("prompt/again.md").replace("{head}", &mission.head)
                + &feedback.fence("failed attempt"),
        );
    }
    let parts: Vec<&str> = parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
    parts.join("\n\n") + "\n"
}
