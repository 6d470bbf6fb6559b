use super::*;
use crate::mission::event::{Failure, Outcome, Petition, Work};
use crate::mission::finding::{Report, Severity};
use crate::mission::state::{CheckResult, Plan, Swarm};
use crate::mission::task::{Conflict, Crew, Duty, TaskPlan};
use crate::untrusted::Untrusted;

pub fn crew(duty: Duty, attempts: u32) -> Crew {
    Crew { duty, attempts, ..Crew::default() }
}

pub fn plan(checks: &[&str]) -> Plan {
    let crews = [("builder", Duty::Writes), ("reviewer", Duty::Reviews)];
    Plan {
        base: "base".into(),
        checks: checks.iter().map(ToString::to_string).collect(),
        swarm: Swarm {
            parallel: 4,
            max_repairs: 2,
            max_depth: 2,
            max_children: 2,
            max_spawned: 4,
            ..Swarm::default()
        },
        crews: crews.map(|(role, duty)| (role.to_owned(), crew(duty, 2))).into(),
        ..Plan::default()
    }
}

/// Each task is `ID` or `ID:NEED,NEED`. One named `review` reviews.
fn mission(tasks: &[&str], attempts: u32) -> Mission {
    let task = |spelt: &&str| {
        let (id, needs) = spelt.split_once(':').unwrap_or((spelt, ""));
        let crew = crew(if id == "review" { Duty::Reviews } else { Duty::Writes }, attempts);
        TaskPlan {
            id: id.into(),
            crew,
            needs: needs.split_terminator(',').map(String::from).collect(),
            ..TaskPlan::default()
        }
    };
    let mission =
        Mission::new("m".into(), plan(&["test"]), tasks.iter().map(task).collect(), Timestamp::UNIX_EPOCH);
    after(mission, [Event::Started])
}

fn worked(task: usize, commit: Option<&str>) -> Event {
    let work = Work { commit: commit.map(String::from), changes: Some(Vec::new()), ..Work::default() };
    Event::Task(task, Outcome::Worked(work))
}

fn merged(task: usize, onto: &str, commit: &str) -> Event {
    Event::Task(
        task,
        Outcome::Merged { onto: onto.into(), commit: Some(commit.into()), changes: Some(Vec::new()) },
    )
}

fn checked(task: usize, commit: &str, exit_code: i32) -> Event {
    let result = CheckResult { command: "test".into(), exit_code, duration_ms: 0, output: None };
    Event::Task(task, Outcome::Checked { commit: commit.into(), results: vec![result] })
}

pub fn report(title: &str, severity: Severity) -> Petition {
    let (title, evidence) = (Untrusted::new(title), Untrusted::default());
    Petition::Report(Report { severity, title, path: None, line: None, evidence })
}

fn after(mission: Mission, events: impl IntoIterator<Item = Event>) -> Mission {
    events.into_iter().fold(mission, |mission, event| mission.apply(&event, Stamp::default()).unwrap())
}

fn statuses(mission: &Mission) -> Vec<(Status, u32)> {
    mission.tasks.iter().map(|task| (task.status, task.attempts)).collect()
}

#[test]
fn the_final_tree_is_checked_even_if_the_last_task_changed_nothing() {
    let mission = after(mission(&["a", "b"], 1), [worked(0, Some("one")), worked(1, None)]);
    assert_eq!(mission.effects(), [Effect::Check { task: 1, commit: "one".into() }]);
}

#[test]
fn after_a_failure_what_is_under_way_finishes_and_the_rest_is_skipped() {
    let failed = Event::Task(0, Outcome::Faltered(Work::default(), Failure::of("no")));
    let mission = after(mission(&["a", "b", "c:a", "d:b"], 1), [failed]);
    assert_eq!(mission.effects(), [Effect::Attempt { task: 1 }]);
    let mission = after(mission, [worked(1, Some("one"))]);
    assert_eq!((mission.status, mission.reason.as_deref()), (Status::Failed, Some("task a: no")));
    assert_eq!(
        statuses(&mission),
        [(Status::Failed, 1), (Status::Succeeded, 1), (Status::Skipped, 0), (Status::Skipped, 0)]
    );
}

#[test]
fn a_conflict_costs_no_attempt_and_holds_other_merges_until_it_is_resolved() {
    let conflicted = Outcome::Conflicted { onto: "one".into(), commit: None, conflict: Conflict::default() };
    let events = [
        worked(0, Some("one")),
        worked(1, Some("two")),
        Event::Task(1, conflicted),
        worked(2, Some("three")),
    ];
    let mission = after(mission(&["a", "b", "c"], 1), events);
    assert_eq!(mission.effects(), [Effect::Attempt { task: 1 }]);
    let mission = after(mission, [worked(1, Some("both")), merged(2, "both", "all")]);
    assert_eq!(mission.effects(), [Effect::Check { task: 2, commit: "all".into() }]);
}

#[test]
fn a_retry_after_a_failed_publication_only_publishes() {
    let (failed, retried) = (Event::Failed { reason: "disk".into() }, Event::Retried { timeout_ms: None });
    let mission = after(
        mission(&["a"], 3),
        [worked(0, Some("one")), checked(0, "one", 0), failed, retried, Event::Started],
    );
    assert_eq!(mission.effects(), [Effect::Seal { commit: "one".into() }]);
    assert_eq!(statuses(&mission), [(Status::Succeeded, 1)]);
}

#[test]
fn a_task_that_stops_the_brain_each_time_is_given_up_whatever_others_achieve() {
    let restarts = || (0..MAX_RESTARTS).map(|_| Event::Restarted);
    let mission =
        after(mission(&["a", "b", "c:b"], 1), restarts().chain([worked(1, Some("one")), Event::Restarted]));
    assert_eq!(statuses(&mission), [(Status::Failed, 1), (Status::Succeeded, 1), (Status::Running, 1)]);
}

#[test]
fn no_bee_can_lower_a_finding_crowd_it_out_or_judge_its_own_work() {
    let mut mission = mission(&["a", "review"], 1);
    let asks = |mission: &Mission, task, petition| {
        mission.clone().apply(&Event::Petition(task, petition), Stamp::default())
    };
    for number in 0.. {
        let Ok(next) = asks(&mission, 0, report(&format!("trifle {number}"), Severity::Info)) else { break };
        mission = next;
    }
    let mission = asks(&mission, 1, report("It leaks", Severity::Critical)).unwrap();
    let mission = asks(&mission, 0, report("it LEAKS!", Severity::Info)).unwrap();
    assert_eq!((mission.findings.len(), mission.blocks(&mission.findings[200])), (201, true));
    assert!(asks(&mission, 0, Petition::Verdict { pass: true, evidence: Untrusted::default() }).is_err());
    assert!(asks(&mission, 1, Petition::Spawn { prompt: "mine".into(), after_me: false }).is_err());
    assert!(asks(&mission, 0, Petition::Plan(Vec::new())).is_err());
}
