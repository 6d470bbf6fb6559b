//! What a mission has spent, call by call.

use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;
use skep_core::chain::EventKind;
use skep_core::usage::Usage;
use skep_proto::v1::{ListEventsRequest, Mission};

use crate::draw::chart;
use crate::layout::card;
use crate::problem::PageResult;
use crate::visit::Visit;
use crate::words::{compact, count, dollars, span};

const PER_REQUEST: usize = 1000;
const MAX_CALLS: usize = 10 * PER_REQUEST;

#[derive(Deserialize)]
struct Answered {
    usage: Usage,
}

pub(crate) async fn over_time(visit: &Visit, mission: &Mission) -> PageResult<Markup> {
    let Some(total) = mission.usage.filter(|usage| usage.requests > 0) else { return Ok(html! {}) };
    let mut events = Vec::new();
    let kind = Some(EventKind::ModelAnswered.name().to_owned());
    let mut request =
        ListEventsRequest { id: mission.id.clone(), after: 0, limit: Some(PER_REQUEST as u32), kind };
    loop {
        let batch = visit.team().list_events(request.clone()).await?.into_inner().events;
        let is_last = batch.len() < PER_REQUEST;
        events.extend(batch);
        match events.last() {
            Some(last) if !is_last && events.len() < MAX_CALLS => request.after = last.seq,
            _ => break,
        }
    }

    let milliseconds = |time: &str| time.parse::<Timestamp>().map_or(0, |time| time.as_millisecond());
    let began = milliseconds(&mission.created);
    let is_priced = total.usd.is_some();
    let mut points = vec![(0.0, 0.0)];
    let mut sum = 0.0;
    let mut elapsed = 0;
    for event in &events {
        let Ok(Answered { usage }) = serde_json::from_str(&event.data) else { continue };
        let tokens = usage.input_tokens as f64 + usage.output_tokens as f64;
        sum += if is_priced { usage.micro_usd.unwrap_or_default() as f64 / 1e6 } else { tokens };
        elapsed = elapsed.max(milliseconds(&event.time) - began);
        points.push((elapsed as f64, sum));
    }
    let (title, label): (_, fn(f64) -> String) =
        if is_priced { ("Spend over time", dollars) } else { ("Tokens over time", compact) };
    let aside = html! { @if events.len() >= MAX_CALLS { "The first " } (count(events.len(), "model call")) };
    Ok(card(
        "spend",
        title,
        aside,
        chart::line(title, &points, ["Start", &span(elapsed.unsigned_abs())], label),
    ))
}
