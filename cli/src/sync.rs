//! `skep fleet sync`, and its dry run.

use serde::Serialize;
use serde_json::value::RawValue;
use skep_core::Result;
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::terminal::inert_line;
use skep_proto::v1::outgoing::Part;
use skep_proto::v1::{Outgoing, SyncReport, SyncRequest};
use tonic::Streaming;

use crate::arguments::Fleet;
use crate::connect::{self, Remote};
use crate::live::Live;
use crate::order;
use crate::output::{self, Output, json_line, note, tell, warn};
use crate::report::count;

#[derive(Default, Serialize)]
struct Preview {
    rows: Vec<Box<RawValue>>,
    intents: Vec<Box<RawValue>>,
    removed: Vec<String>,
    notes: Vec<String>,
}

pub async fn dispatch(home: &Home, Fleet::Sync { dry_run }: Fleet, output: Output) -> Result<u8> {
    let request = SyncRequest { environment: Some(order::environment(home, &[])?) };
    let mut fleet = connect::fleet(home).await?;
    if dry_run {
        return preview(fleet.preview(request).await.remote()?.into_inner(), output).await;
    }
    let live = Live::doing("syncing");
    let report = fleet.sync(request).await.remote()?.into_inner();
    drop(live);
    report.problems.iter().for_each(|problem| warn(problem));
    output.result(&report, || describe(&report))
}

fn describe(report: &SyncReport) -> String {
    let Some(store) = &report.store else {
        return "No fleet.store is set, so nothing leaves: the fleet is this brain's own rows.\n".to_owned();
    };
    let amount = |rows, segments| match segments {
        0 => "nothing new".to_owned(),
        _ => format!("{} in {}", count(rows, "row"), count(segments, "segment")),
    };
    let peers = if report.peers.is_empty() { "none".to_owned() } else { report.peers.join(", ") };
    let lines = [
        Some(format!("store: {store}")),
        Some(format!("published: {}", amount(report.published_rows, report.published_segments))),
        (report.removed_segments > 0)
            .then(|| format!("removed: {}", count(report.removed_segments, "segment"))),
        Some(format!("fetched: {}", amount(report.fetched_rows, report.fetched_segments))),
        Some(format!("peers: {peers}")),
    ];
    lines.iter().flatten().map(|line| inert_line(line, usize::MAX) + "\n").collect()
}

/// Without `--json`, rows are printed as they come, and none is kept.
async fn preview(mut parts: Streaming<Outgoing>, output: Output) -> Result<u8> {
    let mut all = Preview::default();
    let mut rows = 0;
    let mut intents = 0;
    let show = |json: String, kept: &mut Vec<Box<RawValue>>, counted: &mut u64| {
        *counted += 1;
        if output.json {
            RawValue::from_string(json).map(|value| kept.push(value)).context("read what would leave")
        } else {
            output::write(json_line(&json).as_bytes())
        }
    };
    while let Some(Outgoing { part }) = parts.message().await.remote()? {
        match part {
            Some(Part::Row(json)) => show(json, &mut all.rows, &mut rows)?,
            Some(Part::Intent(json)) => show(json, &mut all.intents, &mut intents)?,
            Some(Part::Removed(digest)) => all.removed.push(digest),
            Some(Part::Note(text)) => all.notes.push(text),
            None => warn("the brain would send something that this version of skep can't show"),
        }
    }
    all.removed.iter().for_each(|digest| tell(&format!("would remove segment {}", inert_line(digest, 64))));
    all.notes.iter().for_each(|text| note(text));
    tell(&match (rows, intents) {
        (0, 0) => "dry run: nothing would leave".to_owned(),
        _ => format!("dry run: {} and {} would leave", count(rows, "row"), count(intents, "intent")),
    });
    output.result(&all, String::new)
}
