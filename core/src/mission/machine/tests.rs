use super::*;
use crate::mission::event::{BeeRequest, Failure, Outcome, Work};
use crate::mission::finding::{Report, Severity};
use crate::mission::state::{CheckResult, Plan, Swarm};
use crate::mission::task::{Conflict, Duty, TaskPlan, Worker};
use crate::untrusted::Untrusted;

pub fn worker(duty: Duty, attempts: u32) -> Worker {
    Worker { duty, attempts, ..Worker::default() }
}

pub fn plan(checks: &[&str]) -> Plan {
    let workers = [("builder", Duty::Writes), ("reviewer", Duty::Reviews)];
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
        workers: workers.map(|(role, duty)| (role.to_owned(), worker(duty, 2))).into(),
        ..Plan::default()
    }
}

/// Each task is `ID` or `ID:NEED,NEED`. One named `review` reviews, and one named `ID#N` races.
fn mission(tasks: &[&str], attempts: u32) -> Mission {
    let task = |spelt: &&str| {
        let (id, needs) = spelt.split_once(':').unwrap_or((spelt, ""));
        let worker = worker(if id == "review" { Duty::Reviews } else { Duty::Writes }, attempts);
        TaskPlan {
            id: id.into(),
            race: id.split_once('#').map(|(race, _)| race.into()),
            worker,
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
    let result = CheckResult {
        command: "test".into(),
        exit_code,
        duration_ms: 0,
        output: None,
        passed_on_base: None,
        difference: None,
    };
    Event::Task(task, Outcome::Checked { commit: commit.into(), results: vec![result], proof: None })
}

pub fn report(title: &str, severity: Severity) -> BeeRequest {
    let title = Untrusted::new(title);
    let evidence = Untrusted::default();
    BeeRequest::Report(Report { severity, title, path: None, line: None, evidence })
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
    let failed = Event::Task(0, Outcome::AttemptFailed(Work::default(), Failure::of("no")));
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
    let failed = Event::Failed { reason: "disk".into() };
    let retried = Event::Retried { timeout_ms: None };
    let mission = after(
        mission(&["a"], 3),
        [worked(0, Some("one")), checked(0, "one", 0), failed, retried, Event::Started],
    );
    assert_eq!(mission.effects(), [Effect::SignReceipt { commit: "one".into() }]);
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
    let asks = |mission: &Mission, task, bee_request| {
        mission.clone().apply(&Event::BeeRequest(task, bee_request), Stamp::default())
    };
    for number in 0.. {
        let Ok(next) = asks(&mission, 0, report(&format!("trifle {number}"), Severity::Info)) else { break };
        mission = next;
    }
    let mission = asks(&mission, 1, report("It leaks", Severity::Critical)).unwrap();
    let mission = asks(&mission, 0, report("it LEAKS!", Severity::Info)).unwrap();
    assert_eq!((mission.findings.len(), mission.blocks(&mission.findings[200])), (201, true));
    assert!(asks(&mission, 0, BeeRequest::Verdict { pass: true, evidence: Untrusted::default() }).is_err());
    assert!(asks(&mission, 1, BeeRequest::Spawn { prompt: "mine".into(), after_me: false }).is_err());
    assert!(asks(&mission, 0, BeeRequest::Plan(Vec::new())).is_err());
}

fn verdict(pass: bool) -> BeeRequest {
    BeeRequest::Verdict { pass, evidence: Untrusted::default() }
}

fn is_refused(mission: &Mission, task: usize, bee_request: BeeRequest) -> bool {
    mission.clone().apply(&Event::BeeRequest(task, bee_request), Stamp::default()).is_err()
}

fn with_own_check(mut mission: Mission) -> Mission {
    mission.plan.checks.clear();
    for task in 0..mission.tasks.len() {
        mission.task_mut(task).plan.checks = vec!["test".into()];
    }
    mission
}

#[test]
fn a_writer_can_neither_reword_a_finding_nor_reopen_it_as_a_trifle() {
    let says = |task, title, severity| Event::BeeRequest(task, report(title, severity));
    let found = [worked(0, Some("one")), checked(0, "one", 0), says(1, "It leaks", Severity::High)];
    let mission = after(after(mission(&["a", "review:a"], 1), found), [worked(1, None)]);
    let mission = after(mission, [says(2, "IT LEAKS", Severity::Critical)]);
    let words = |mission: &Mission| {
        let finding = &mission.findings[0];
        (finding.report.title.raw().to_owned(), finding.report.severity, finding.last)
    };
    assert_eq!(words(&mission), ("It leaks".into(), Severity::Critical, 1));

    let mission = after(mission, [worked(2, Some("two")), checked(2, "two", 0)]);
    let verified = [says(3, "Other", Severity::High), Event::BeeRequest(3, verdict(true))];
    let mission = after(after(mission, verified), [worked(3, None)]);
    assert!(mission.findings[0].closed.is_some());
    let mission = after(mission, [says(4, "it leaks", Severity::Info)]);
    assert_eq!(words(&mission), ("It leaks".into(), Severity::Critical, 1));
}

#[test]
fn raising_trifles_does_not_pass_the_limit_on_findings() {
    let grave = (0..200).map(|n| Event::BeeRequest(0, report(&format!("grave {n}"), Severity::High)));
    let mission = after(mission(&["a"], 1), grave.chain([Event::BeeRequest(0, report("x", Severity::Low))]));
    assert!(is_refused(&mission, 0, report("x", Severity::High)));
    assert!(!is_refused(&mission, 0, report("grave 1", Severity::Critical)));
}

#[test]
fn a_failing_verdict_is_final() {
    let mission =
        after(mission(&["a", "review"], 1), [true, false].map(|it| Event::BeeRequest(1, verdict(it))));
    assert!(is_refused(&mission, 1, verdict(true)));
}

#[test]
fn a_lost_pods_verdict_does_not_speak_for_the_next_bee() {
    let lost = Event::Fact(Some(1), Fact::PodLost { reason: String::new() });
    let mission = after(mission(&["a", "review"], 1), [Event::BeeRequest(1, verdict(false)), lost]);
    assert!(mission.tasks[1].told == Told::default() && !is_refused(&mission, 1, verdict(true)));
}

#[test]
fn a_racer_that_reports_a_finding_must_still_pass_to_win() {
    let events = [Event::BeeRequest(0, report("Look there", Severity::High)), worked(0, Some("junk"))];
    let mission = after(mission(&["a#1", "a#2"], 1), events);
    assert_eq!(
        mission.effects(),
        [Effect::Check { task: 0, commit: "junk".into() }, Effect::Attempt { task: 1 }]
    );
}

#[test]
fn a_losers_summary_and_failed_check_are_not_the_missions() {
    let work = |task, name: &str| {
        let commit = Some(name.to_owned());
        let summary = Some(Untrusted::new(name));
        Event::Task(task, Outcome::Worked(Work { commit, summary, ..Work::default() }))
    };
    let events = [work(0, "good"), work(1, "bad"), checked(1, "bad", 1), checked(0, "good", 0)];
    let mission = after(with_own_check(mission(&["a#1", "a#2"], 1)), events);
    assert_eq!((mission.summary, mission.checks.len()), (Some(Untrusted::new("good")), 0));
}

#[test]
fn work_handed_to_a_child_must_pass_its_parents_checks() {
    let spawn = Event::BeeRequest(0, BeeRequest::Spawn { prompt: "Do it".into(), after_me: false });
    let events = [spawn, worked(0, Some("one")), checked(0, "one", 0), worked(1, Some("two"))];
    let mission = after(with_own_check(mission(&["a"], 1)), events);
    assert_eq!(mission.effects(), [Effect::Check { task: 1, commit: "two".into() }]);
    assert_eq!(mission.tasks[1].from, "one");
}

#[test]
fn an_answer_goes_to_the_question_of_the_bee_that_is_waiting() {
    let asks = |text| Event::BeeRequest(0, BeeRequest::Question(Untrusted::new(text)));
    let answered = Event::Answered { task: 0, question: None, answer: "Blue".into() };
    let mission = after(mission(&["a"], 1), [asks("Which?"), Event::Restarted, asks("Which one?"), answered]);
    let [question] = &mission.tasks[0].questions[..] else { panic!("{:?}", mission.tasks[0].questions) };
    assert_eq!((question.text.raw(), question.answer.as_deref()), ("Which one?", Some("Blue")));
}
