//! What a mission's agents did, step by step, with each step's diff.

use maud::{Markup, html};
use skep_core::terminal::{inert, inert_line};
use skep_core::wording::cut;
use skep_proto::v1::{Mission, Step, TraceRequest};

use super::diff;
use crate::layout::card;
use crate::problem::PageResult;
use crate::visit::Visit;
use crate::words::{address, compact, count, exact, pill, span, when};

const STEPS_PER_PAGE: usize = 50;
const MAX_SHOWN_BYTES: usize = 8 * 1024;

/// The steps after `after`, of one task or of all.
pub async fn page(visit: &Visit, mission: &Mission, task: Option<String>, after: u64) -> PageResult<Markup> {
    let request = TraceRequest {
        id: Some(mission.id.clone()),
        task: task.clone(),
        after: Some(after),
        limit: Some(STEPS_PER_PAGE as u32 + 1),
        ..TraceRequest::default()
    };
    let mut stream = visit.brain().trace(request).await?.into_inner();
    let mut steps = Vec::new();
    while let Some(step) = stream.message().await? {
        steps.push(step);
    }
    let has_more = steps.len() > STEPS_PER_PAGE;
    steps.truncate(STEPS_PER_PAGE);
    let mut rows = Vec::new();
    for step in &steps {
        let has_diff = step.changed_count > 0 && !step.is_shape;
        rows.push(row(
            mission,
            step,
            if has_diff {
                diff::of_step(visit, step).await
            } else {
                html! {}
            },
        ));
    }
    let link = |after: u64| {
        address("", &[("task", task.as_deref().unwrap_or_default()), ("after", &after.to_string())])
    };
    let aside = html! {
        @if steps.iter().any(|step| step.is_shape) { "Only their shape is shown" } @else { "As they passed the gateway" }
    };
    Ok(html! {
        @if !steps.is_empty() { (card("steps", "Steps", aside, html! { ol.timeline { @for row in rows { (row) } } })) }
        @if after > 0 || has_more {
            nav.pager aria-label="Pages" {
                @if after > 0 { a.button href=(link(0)) { "First" } }
                @if let Some(last) = steps.last().filter(|_| has_more) { a.button rel="next" href=(link(last.step)) { "Later" } }
            }
        }
    })
}

fn row(mission: &Mission, step: &Step, diff: Markup) -> Markup {
    let tokens = step.input_tokens.saturating_add(step.output_tokens);
    html! {
        li.inner[step.parent.is_some()] id={ "step-" (step.step) } {
            @if let Some(said) = &step.said { p.muted { (inert_line(said, 400)) } }
            details id={ "step-" (step.step) "-whole" } {
                summary {
                    span.muted { (step.step) }
                    b { (exact(&step.tool)) }
                    code { (exact(&cut(step.subject.lines().next().unwrap_or_default(), 200))) }
                    @if step.outcome != "returned" { (pill(&step.outcome)) }
                }
                @if let Some(input) = &step.input {
                    p.meta { "The model's input" }
                    pre.excerpt tabindex="0" { (exact(&cut(input, MAX_SHOWN_BYTES))) }
                }
                @if let Some(result) = &step.result {
                    p.meta { "The result, as the agent reported it" }
                    pre.excerpt tabindex="0" { (inert(skep_core::step::both_ends(result, MAX_SHOWN_BYTES))) }
                }
            }
            p.meta {
                span { (when(&step.time)) }
                @if mission.tasks.len() > 1 { span { (step.task) } }
                @if step.attempt > 1 { span { "attempt " (step.attempt) } }
                @if let Some(parent) = step.parent { span { "subagent of step " (parent) } }
                @if let Some(ms) = step.duration_ms { span { (span(ms)) } }
                @if tokens > 0 { span { (compact(tokens as f64)) " tokens" } }
                @for host in &step.hosts { code { (exact(host)) } }
                @if step.changed_count > 0 { span { (count(step.changed_count as usize, "file")) " changed" } }
            }
            (diff)
        }
    }
}
