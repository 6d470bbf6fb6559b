use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::authority::{Authority, Grant};
use crate::mission::state::{Plan, PullPlan, PullRequest, TaskPlan};
use crate::repo::Author;

fn mission(tasks: &[&str], attempts: u32) -> Mission {
    let plan = Plan {
        directive: "work".into(),
        repo: "/repo".into(),
        url: None,
        pull: None,
        review: false,
        base: "base".into(),
        runner: "command".into(),
        setup: Vec::new(),
        checks: vec!["test".into()],
        protect: Vec::new(),
        unprotect: Vec::new(),
        allow_secret: Vec::new(),
        timeout_ms: 1000,
        author: Author::or_skep(None, None),
        authority: Authority::from_operator(Grant::default()),
        settings: BTreeMap::new(),
        repo_names: Vec::new(),
        subject: None,
    };
    let task = |(number, id): (usize, &&str)| TaskPlan {
        id: id.to_string(),
        prompt: None,
        command: vec!["true".into()],
        needs: tasks[..number].iter().map(ToString::to_string).collect(),
        instructions: Vec::new(),
        attempts,
    };
    Mission::new("m".into(), plan, tasks.iter().enumerate().map(task).collect(), Timestamp::UNIX_EPOCH)
}

fn worked(commit: Option<&str>) -> Event {
    Event::Worked(Work { commit: commit.map(String::from), ..Work::default() })
}

fn checked(commit: &str, exit_code: i32) -> Event {
    let result = CheckResult { command: "test".into(), exit_code, duration_ms: 0, output: None };
    Event::Checked { commit: commit.into(), results: vec![result] }
}

fn after(mission: Mission, events: impl IntoIterator<Item = Event>) -> Mission {
    events.into_iter().fold(mission, |mission, event| mission.apply(&event, Timestamp::UNIX_EPOCH).unwrap())
}

fn statuses(mission: &Mission) -> Vec<(Status, u32)> {
    mission.tasks.iter().map(|task| (task.status, task.attempts)).collect()
}

#[test]
fn the_final_tree_is_checked_even_if_the_last_task_changed_nothing() {
    let mission = after(mission(&["a", "b"], 1), [Event::Started, worked(Some("one")), worked(None)]);
    assert_eq!(mission.effect(), Some(Effect::Check { commit: "one".into() }));
}

#[test]
fn dependents_of_a_failed_task_are_skipped() {
    let failure = Failure { reason: "no".into(), detail: Untrusted::default() };
    let mission = after(mission(&["a", "b"], 1), [Event::Started, Event::Faltered(Work::default(), failure)]);
    assert_eq!((mission.status, mission.effect()), (Status::Failed, None));
    assert_eq!(statuses(&mission), [(Status::Failed, 1), (Status::Skipped, 0)]);
}

#[test]
fn a_retry_after_a_failed_publication_only_publishes() {
    let failed = Event::Failed { reason: "disk".into() };
    let events = [
        Event::Started,
        worked(Some("one")),
        checked("one", 0),
        failed,
        Event::Retried { timeout_ms: None },
        Event::Started,
    ];
    let mission = after(mission(&["a"], 3), events);
    assert_eq!(mission.effect(), Some(Effect::Seal { commit: "one".into() }));
    assert_eq!(statuses(&mission), [(Status::Succeeded, 1)]);
}

#[test]
fn a_step_that_stops_the_brain_each_time_is_given_up() {
    let restarts = || (0..MAX_RESTARTS).map(|_| Event::Restarted);
    let events =
        [Event::Started].into_iter().chain(restarts()).chain([worked(Some("one"))]).chain(restarts());
    let mission = after(mission(&["a"], 1), events);
    assert_eq!(mission.status, Status::Running);
    assert_eq!(after(mission, [Event::Restarted]).status, Status::Failed);
}

fn any_event(choice: u8, commit: &str) -> Event {
    let failure = Failure { reason: "no".into(), detail: Untrusted::default() };
    match choice {
        0 => Event::Started,
        1 => Event::Restarted,
        2 => worked(None),
        3 => Event::Faltered(Work { commit: Some(commit.into()), ..Work::default() }, failure),
        4 => checked(commit, 1),
        5 => Event::Checked { commit: commit.into(), results: Vec::new() },
        6 => Event::BaseChecked { fails: true },
        7 => Event::Failed { reason: "no".into() },
        8 => Event::Paused { reason: "key".into() },
        9 => Event::Resumed,
        10 => Event::Cancelled,
        11 => Event::Retried { timeout_ms: None },
        12..16 => worked(Some(commit)),
        16..20 => checked(commit, 0),
        20 => Event::Approved { commit: commit.into() },
        21 => Event::Rejected,
        22 => Event::Overtaken,
        23 => Event::Rework {
            tip: "theirs".into(),
            answers: Vec::new(),
            review: Untrusted::default(),
            notes: Vec::new(),
        },
        24 => Event::Interrupted(Work { commit: Some(commit.into()), ..Work::default() }),
        25..27 => Event::Sealed { commit: commit.into(), receipt: String::new() },
        27..30 => Event::Published,
        _ => {
            let pull = PullRequest { number: 1, url: String::new(), opened: Timestamp::UNIX_EPOCH };
            Event::Announced { pull, is_open: true, warnings: Vec::new() }
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_happens_only_a_commit_that_passed_and_was_approved_is_published(
        events in prop::collection::vec((0..32_u8, prop::sample::select(vec!["one", "two"])), 0..600),
        (review, on_forge) in any::<(bool, bool)>(),
    ) {
        let mut mission = mission(&["a", "b"], 2);
        let (url, target, draft, labels, reviewers) = Default::default();
        let pull = PullPlan { url, target, draft, labels, reviewers, follow: true, rounds: 5 };
        (mission.plan.review, mission.plan.pull) = (review, on_forge.then_some(pull));
        for (choice, commit) in events {
            let was_done = mission.status.is_done() && !mission.following;
            if let Ok(next) = mission.clone().apply(&any_event(choice, commit), Timestamp::UNIX_EPOCH) {
                prop_assert!(!was_done);
                mission = next;
            }
            if let Some(Effect::Publish { commit }) = mission.effect() {
                prop_assert!(!review || mission.approved.as_ref() == Some(&commit));
                prop_assert_eq!(Some(commit), mission.passed.clone());
                prop_assert!(mission.tasks.iter().all(|task| task.status.is_done()));
            }
            prop_assert!(mission.tasks.iter().all(|task| task.attempts <= task.last_attempt));
        }
    }
}
