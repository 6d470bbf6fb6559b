//! `skep findings`, and a finding in words.

use serde::Serialize;
use skep_core::Result;
use skep_core::terminal::inert_line;
use skep_proto::v1::{ListRequest, Mission, MissionFinding};

use crate::connect::{Brain, Remote};
use crate::grid::{Cell, grid};
use crate::output::Output;
use crate::quote;
use crate::report::count;

#[derive(Serialize)]
struct Listed {
    mission: String,
    #[serde(flatten)]
    finding: MissionFinding,
}

fn listed(Mission { id, findings, .. }: Mission) -> impl Iterator<Item = Listed> {
    findings.into_iter().map(move |finding| Listed { mission: id.clone(), finding })
}

/// All of one mission's, with their evidence.
pub fn of_one(mission: Mission, output: Output) -> Result<u8> {
    let all: Vec<Listed> = listed(mission).collect();
    let whole = |Listed { finding, .. }: &Listed| {
        [brief(finding), vec!["  evidence:".to_owned()], quote::whole(&finding.evidence)].concat().join("\n")
    };
    output.result(&all, || match &all[..] {
        [] => "No findings.\n".to_owned(),
        all => all.iter().map(whole).collect::<Vec<_>>().join("\n\n") + "\n",
    })
}

/// Every mission's open ones, a line each.
pub async fn of_all(brain: &mut Brain, output: Output) -> Result<u8> {
    let mut missions = brain.list(ListRequest::default()).await.remote()?.into_inner();
    let mut open = Vec::new();
    while let Some(mission) = missions.message().await.remote()? {
        open.extend(listed(mission).filter(|it| it.finding.status == "open"));
    }
    let row = |Listed { mission, finding }: &Listed| {
        vec![
            Cell::text(mission),
            Cell::number(&finding.number.to_string()),
            Cell::text(&finding.severity),
            Cell::text(if finding.blocking { "yes" } else { "no" }),
            Cell::text(&inert_line(place(finding).unwrap_or_default(), 40)),
            Cell::text(&inert_line(&finding.title, 60)),
        ]
    };
    output.result(&open, || match &open[..] {
        [] => "No open findings.\n".to_owned(),
        open => grid(&["MISSION", "FINDING", "SEVERITY", "BLOCKS", "PLACE", "TITLE"], open.iter().map(row)),
    })
}

/// Skep's line about it, and then the bee's place and title.
pub fn brief(finding: &MissionFinding) -> Vec<String> {
    let state = match (finding.closed_by.as_deref(), finding.closed_event) {
        _ if finding.blocking => "blocking".to_owned(),
        (Some(kind), Some(event)) => format!("closed by a {kind} in event {event}"),
        _ => finding.status.clone(),
    };
    let repairs = (finding.repairs > 0).then(|| format!(", {}", count(finding.repairs.into(), "repair")));
    let MissionFinding { number, severity, task, title, .. } = finding;
    let heading =
        format!("finding {number}: {severity}, {state}{}, from task {task}", repairs.unwrap_or_default());
    let words = place(finding).map_or_else(|| title.clone(), |place| format!("{place}: {title}"));
    [vec![inert_line(heading, 300)], quote::whole(&words)].concat()
}

fn place(finding: &MissionFinding) -> Option<String> {
    let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
    finding.path.as_ref().map(|path| format!("{path}{line}"))
}
