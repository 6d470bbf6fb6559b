//! A mission's bees: how their tasks hang together, what each is doing, and what each printed.

use std::collections::VecDeque;

use maud::{Markup, html};
use skep_core::mission::status::{ShownStatus, Status};
use skep_core::terminal::{inert, inert_line};
use skep_proto::v1::{LogsRequest, Mission, Task};

use crate::draw::graph;
use crate::draw::graph::MAX_DRAWN;
use crate::layout::{card, scroller};
use crate::problem::PageResult;
use crate::visit::Visit;
use crate::words::{address, count, pill, sentence, spend, tone};

const MAX_LOG_BYTES: usize = 256 << 10;

fn link(mission: &Mission, task: &str) -> String {
    address(&format!("/missions/{}/activity", mission.id), &[("task", task)])
}

pub fn graph(mission: &Mission) -> Markup {
    let aside = html! { @if mission.tasks.len() > MAX_DRAWN { "The first " (MAX_DRAWN) " tasks" } };
    let drawn = scroller("Task graph", graph::graph(&mission.tasks, |task| link(mission, &task.id)));
    html! { @if mission.tasks.len() > 1 { (card("graph", "Task graph", aside, drawn)) } }
}

pub fn list(mission: &Mission) -> Markup {
    let rows = html! { ul.rows { @for task in &mission.tasks { (row(mission, task)) } } };
    card("bees", "Bees", html! { (count(mission.tasks.len(), "task")) }, rows)
}

fn row(mission: &Mission, task: &Task) -> Markup {
    let doing: Vec<&str> = task.phase.iter().chain(&task.action).map(String::as_str).collect();
    html! {
        li id={ "task-" (task.id) } {
            div.what {
                a href=(link(mission, &task.id)) { (task.id) }
                p.meta {
                    span { (task.role) }
                    span title=[&task.model] { (task.runner) }
                    @if task.attempts > 1 { span { "attempt " (task.attempts) } }
                    @if task.conflicts > 0 { span { (count(task.conflicts as usize, "conflict")) } }
                    @if let Some(verdict) = &task.verdict { span { "verdict: " (verdict) } }
                    @if let Some(spend) = spend(task.usage) { span { (spend) } }
                }
                @if !doing.is_empty() {
                    p.doing.busy { (inert_line(doing.join(": "), 200)) }
                } @else if let Some(failure) = task.failures.last().filter(|_| task.has_status(Status::Failed)) {
                    p.failure { (sentence(&inert_line(failure, 200))) }
                }
            }
            (pill(&task.status))
        }
    }
}

/// The end of one task's log, or of all of them.
pub async fn log(visit: &Visit, mission: &Mission, task: Option<String>) -> PageResult<Markup> {
    let request = LogsRequest { id: mission.id.clone(), task: task.clone(), ..LogsRequest::default() };
    let mut chunks = visit.brain().logs(request).await?.into_inner();
    let mut tail = VecDeque::<u8>::new();
    let mut is_cut = false;
    while let Some(chunk) = chunks.message().await? {
        tail.extend(&chunk.data[..]);
        is_cut |= tail.len() > MAX_LOG_BYTES;
        tail.drain(..tail.len().saturating_sub(MAX_LOG_BYTES));
    }
    let chosen = mission.tasks.iter().find(|it| Some(&it.id) == task.as_ref());
    let aside = html! {
        @if is_cut { "The last " (MAX_LOG_BYTES >> 10) " KiB. " code { "skep logs " (mission.id) } " has it all." }
    };
    let text = html! {
        @if let Some(task) = chosen {
            ul.rows { (row(mission, task)) }
            @if let Some(prompt) = &task.prompt { div.padded { blockquote { (prompt) } } }
        }
        @if tail.is_empty() {
            p.padded.muted { "There is no output." }
        } @else {
            div.log #output role="region" aria-label="Log" tabindex="0" { pre { (inert(tail.make_contiguous())) } }
        }
    };
    Ok(card("log", "Log", aside, text))
}

/// The links that narrow the tab to one task.
pub fn chips(mission: &Mission, task: Option<&String>) -> Markup {
    html! {
        nav.chips aria-label="Task" {
            a href=(link(mission, "")) aria-current=[task.is_none().then_some("true")] { "All" }
            @for it in &mission.tasks {
                a href=(link(mission, &it.id)) aria-current=[(Some(&it.id) == task).then_some("true")] {
                    i class={ "dot " (tone(&it.status)) } {}
                    (it.id)
                }
            }
        }
    }
}
