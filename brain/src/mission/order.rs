//! The checks on an order that need nothing but the order.

use skep_proto::v1::{Order, TaskOrder};

use super::state::TaskPlan;
use crate::terminal::inert_line;
use crate::{Error, Result};

const MAX_ITEMS: usize = 200;
const MAX_ATTEMPTS: u32 = 100;
const MAX_TIMEOUT_MS: u64 = 30 * 24 * 3600 * 1000;
const MAX_PROMPT_BYTES: usize = 512 * 1024;
const MAX_LINES_BYTES: usize = 64 * 1024;
const AGENT_ATTEMPTS: u32 = 3;

fn require(holds: bool, problem: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::usage(problem)) }
}

/// A list of shell lines, globs or names.
pub fn validate_list(name: &str, items: &[String]) -> Result<()> {
    let bytes: usize = items.iter().map(String::len).sum();
    require(
        items.len() <= MAX_ITEMS && bytes <= MAX_LINES_BYTES,
        format!("{name} takes up to {MAX_ITEMS} entries, in 64 KiB"),
    )?;
    // A blank check would pass, and make unchecked work look checked.
    require(
        items.iter().all(|item| !item.trim().is_empty() && !item.contains('\0')),
        format!("{name} has an empty entry"),
    )
}

pub fn validate(order: &Order) -> Result<()> {
    let lists = [
        ("--setup", &order.setup),
        ("--check", &order.checks),
        ("--protect", &order.protect),
        ("--unprotect", &order.unprotect),
        ("--allow-secret", &order.allow_secret),
        ("--mount", &order.mount),
        ("--env", &order.env),
        ("--allow", &order.allow),
        ("--allow-setup", &order.allow_setup),
        ("--submodule", &order.submodules),
        ("--label", &order.labels),
        ("--reviewer", &order.reviewers),
    ];
    lists.into_iter().try_for_each(|(name, items)| validate_list(name, items))?;
    let prompts = order.tasks.iter().flat_map(|task| task.prompt.iter().chain(&task.command));
    let bytes: usize = order.directive.iter().chain(&order.command).chain(prompts).map(String::len).sum();
    require(bytes <= MAX_PROMPT_BYTES, "the directive, prompts and commands are over the limit of 512 KiB")?;
    require(
        order.attempts.is_none_or(|n| (1..=MAX_ATTEMPTS).contains(&n)),
        format!("--attempts must be from 1 to {MAX_ATTEMPTS}"),
    )?;
    require(
        order.timeout_ms.is_none_or(|ms| (1..=MAX_TIMEOUT_MS).contains(&ms)),
        "--timeout must be above zero and at most 30 days",
    )?;
    require(
        order.rounds.is_none_or(|n| n <= MAX_ATTEMPTS),
        format!("--rounds must be at most {MAX_ATTEMPTS}"),
    )?;
    require(order.max_tokens != Some(0), "--max-tokens must be above zero")?;
    require(
        order.max_usd.is_none_or(|usd| usd > 0.0 && usd <= 1e9),
        "--max-usd must be above zero, and at most a billion",
    )?;
    for name in &order.env {
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !name.starts_with(|c: char| c.is_ascii_digit());
        require(is_name, "--env takes NAME or NAME=VALUE, with letters, digits and _ in the name")?;
        require(
            !["PATH", "HOME"].contains(&name.as_str()),
            format!("a jail has a {name} of its own; use --mount instead of --env {name}"),
        )?;
    }
    Ok(())
}

/// The order's tasks, each after all that it needs.
pub fn tasks(order: &Order) -> Result<Vec<TaskPlan>> {
    let only = [TaskOrder { id: "main".to_owned(), ..TaskOrder::default() }];
    let mut waiting: Vec<&TaskOrder> =
        if order.tasks.is_empty() { &only } else { &order.tasks[..] }.iter().collect();
    require(waiting.len() <= MAX_ITEMS, format!("a mission has at most {MAX_ITEMS} tasks"))?;
    for task in &waiting {
        let id = inert_line(&task.id, 80);
        let is_id = (1..=64).contains(&task.id.len())
            && task.id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        require(
            is_id,
            format!("the task id \"{id}\" must be 1 to 64 letters, digits, dots, dashes or underscores"),
        )?;
        require(
            waiting.iter().filter(|other| other.id == task.id).count() == 1,
            format!("two tasks have the id {id}"),
        )?;
        validate_list("instructions", &task.instructions)?;
        for need in &task.needs {
            require(
                waiting.iter().any(|other| other.id == *need),
                format!("task {id} needs {}, which is not a task", inert_line(need, 80)),
            )?;
        }
    }
    let mut sorted: Vec<TaskPlan> = Vec::new();
    while let Some(ready) = waiting
        .iter()
        .position(|task| task.needs.iter().all(|need| sorted.iter().any(|done| done.id == *need)))
    {
        sorted.push(plan(order, waiting.remove(ready))?);
    }
    let stuck: Vec<&str> = waiting.iter().map(|task| task.id.as_str()).collect();
    require(stuck.is_empty(), format!("these tasks wait for each other in a cycle: {}", stuck.join(", ")))?;
    Ok(sorted)
}

fn plan(order: &Order, task: &TaskOrder) -> Result<TaskPlan> {
    let command = if task.command.is_empty() { &order.command } else { &task.command }.clone();
    if command.is_empty() && order.directive.iter().chain(&task.prompt).all(|words| words.trim().is_empty()) {
        return Err(Error::usage("there is nothing to do")
            .hint("give a directive, as in: skep run \"Fix the failing test\""));
    }
    Ok(TaskPlan {
        id: task.id.clone(),
        prompt: task.prompt.clone(),
        needs: task.needs.clone(),
        instructions: task.instructions.clone(),
        attempts: order.attempts.unwrap_or(if command.is_empty() { AGENT_ATTEMPTS } else { 1 }),
        command,
    })
}
