//! The two brains' rows that the results in honest.sql are about.

use jiff::Timestamp;
use skep_fleet::Row;
use skep_fleet::lane::{ActionRow, FindingRow, MissionRow, TaskRow, UsageRow};
use skep_fleet::oracle::Live;
use skep_fleet::value::{Directive, Id, MicroUsd, Name, Word};

use crate::fleet::Fleet;

pub fn fleet() -> Fleet {
    let fleet = Fleet::new();
    fleet.load(&segments(&fleet).each_ref());
    fleet
}

pub fn segments(fleet: &Fleet) -> [Live; 2] {
    [fleet.segment("lab", 12, &lab()), fleet.segment("ops", 1, &ops())]
}

fn lab() -> Vec<Row> {
    let first = MissionRow {
        ended: march(1, "11:30"),
        checked: Some(true),
        pull_request: Some(7),
        directive: Directive::from_operator("Split the parser"),
        ..mission("a1", "ada", "x/large", "succeeded", march(1, "10:00"), [1, 1, 0])
    };
    let second = MissionRow {
        ended: march(2, "12:00"),
        ..mission("a2", "ada", "x/small", "failed", march(2, "10:00"), [3, 3, 3])
    };
    vec![
        first.into(),
        second.into(),
        mission("a3", "ada", "x/small", "running", march(3, "10:00"), [1, 0, 0]).into(),
        task("a1", "build"),
        task("a1", "docs"),
        task("a2", "build"),
        finding(1, "high"),
        finding(2, "low"),
        action(1, "a1", "ok", march(1, "10:00")),
        action(2, "a1", "refused", march(1, "10:20")),
        action(3, "a1", "ok", march(1, "11:30")),
        action(4, "a2", "refused", march(2, "10:00")),
        usage(10, "a1", 1, 250_000, march(1, "10:10")),
        usage(11, "a1", 2, 500_000, march(1, "10:40")),
        usage(12, "a2", 3, 1_000_000, march(2, "10:10")),
    ]
}

fn ops() -> Vec<Row> {
    vec![
        mission("b1", "bo", "x/large", "failed", march(4, "10:00"), [2, 1, 1]).into(),
        action(1, "b1", "ok", Some(Timestamp::now())),
    ]
}

fn march(day: u8, clock: &str) -> Option<Timestamp> {
    Some(format!("2024-03-{day:02}T{clock}Z").parse().unwrap())
}

fn mission(
    id: &str,
    principal: &str,
    model: &str,
    status: &str,
    created: Option<Timestamp>,
    [attempts, checks_run, checks_failed]: [u64; 3],
) -> MissionRow {
    MissionRow {
        mission: Id::new(id),
        repo: Name::from_operator("app"),
        principal: Name::from_operator(principal),
        model: Name::from_operator(model),
        status: Word::new(status),
        created,
        attempts: Some(attempts),
        checks_run: Some(checks_run),
        checks_failed: Some(checks_failed),
        ..MissionRow::default()
    }
}

fn task(mission: &str, task: &str) -> Row {
    TaskRow { mission: Id::new(mission), task: Name::from_operator(task), ..TaskRow::default() }.into()
}

fn finding(number: u64, severity: &str) -> Row {
    let mission = Id::new("a2");
    let severity = Word::new(severity);
    let status = Word::new("open");
    FindingRow { mission, finding: Some(number), severity, status, ..FindingRow::default() }.into()
}

fn action(seq: u64, mission: &str, result: &str, time: Option<Timestamp>) -> Row {
    let mission = Id::new(mission);
    let result = Word::new(result);
    ActionRow { seq: Some(seq), mission, result, time, ..ActionRow::default() }.into()
}

fn usage(seq: u64, mission: &str, size: u64, cost: u64, time: Option<Timestamp>) -> Row {
    Row::from(UsageRow {
        seq: Some(seq),
        mission: Id::new(mission),
        input_tokens: Some(size * 100),
        output_tokens: Some(size * 10),
        usd: Some(MicroUsd(cost)),
        time,
        ..UsageRow::default()
    })
}
