//! What differs in the order for a session.

use skep_core::mission::task::{Duty, TaskPlan};
use skep_core::{Error, Result};
use skep_proto::v1::Order;

use crate::runner::Runners;

const DEFAULT_TIMEOUT_MS: u64 = 24 * 3600 * 1000;

/// A first prompt is one argument, and Linux takes 128 KiB of that.
const MAX_PROMPT_BYTES: usize = 120 * 1024;

/// Fills in what differs for a session, and refuses what one can't be.
pub fn prepare(order: &mut Order) -> Result<()> {
    if !order.session {
        return Ok(());
    }
    if order.plan || order.tasks.len() > 1 {
        return Err(one_runner());
    }
    require_short(order.directive.as_deref().unwrap_or_default())?;
    order.timeout_ms.get_or_insert(DEFAULT_TIMEOUT_MS);
    if order.tasks.iter().map(|task| &task.command).chain([&order.command]).any(|words| !words.is_empty()) {
        if order.follow == Some(true) {
            return Err(Error::usage("--follow would run the session's command again, with nobody at it")
                .hint("leave it out, or hold the session with an agent"));
        }
        order.follow = Some(false);
    }
    Ok(())
}

/// Makes a session's one task interactive. The tasks that are added later run unattended.
pub(crate) fn make_interactive(
    runners: &Runners,
    order: &Order,
    mut tasks: Vec<TaskPlan>,
) -> Result<Vec<TaskPlan>> {
    if !order.session {
        return Ok(tasks);
    }
    let [task] = &mut tasks[..] else { return Err(one_runner()) };
    if task.worker.duty != Duty::Writes {
        return Err(Error::usage(format!("the role {} keeps no changes", task.worker.role))
            .hint("leave the session's task a builder's"));
    }
    let runner = runners.named(&task.worker.runner)?;
    runner.interface(&[], None, None).ok_or_else(|| no_interface(runner.name()))?;
    let own = order.tasks.first();
    task.interactive = true;
    task.worker.attempts = own.and_then(|it| it.attempts).or(order.attempts).unwrap_or(1);
    task.worker.silence_ms = own.and_then(|it| it.silence_ms).or(order.silence_ms);
    Ok(tasks)
}

fn one_runner() -> Error {
    Error::usage("a session has one terminal, so it can have no plan, race or graph of tasks")
        .hint("use `skep run` for those")
}

pub(crate) fn no_interface(runner: &str) -> Error {
    Error::usage(format!("the runner `{runner}` has no interactive interface")).hint(
        "use Claude Code, Codex, Gemini CLI or OpenCode, or name a program, as in: skep session -- bash",
    )
}

pub(crate) fn require_short(prompt: &str) -> Result<()> {
    if prompt.len() > MAX_PROMPT_BYTES {
        return Err(Error::usage("a session's first prompt is over the limit of 120 KiB")
            .hint("put the text in a file of the repository, and name that"));
    }
    Ok(())
}
