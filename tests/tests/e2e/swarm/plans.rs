//! A planner's tasks: what the brain accepts, and what a person approves.

use serde_json::{Value, json};

use super::fixture::*;

fn submit(tasks: &Value) -> String {
    call("submit_plan", &json!({ "tasks": tasks }))
}

fn two_tasks() -> Value {
    json!([
        { "id": "make", "prompt": "$ touch made", "checks": ["test -f made"] },
        { "id": "copy", "prompt": "$ cp made copy", "needs": ["make"], "role": "tester" },
    ])
}

const OBEY: &str = "directive = 'Build it'\ncommand = ['obey']";

#[test]
fn a_plans_tasks_run_and_the_planners_own_changes_are_discarded() {
    let operator = Operator::new();
    let planner =
        role("planner", &format!("test $SKEP_ROLE = planner; touch scribble; {}", submit(&two_tasks())));
    let mission = operator.run(&[OBEY, &planner], &["--plan", "--check", "test -f copy"]).exits(0).json();
    assert_eq!(changed(&operator, &mission), "A copy\nA made");
    assert_eq!(
        each(&mission, "tasks", &["id", "label", "role", "prompt", "checks"]).as_array().unwrap()[1..],
        [
            json!(["make", "planned:1", "builder", "$ touch made", ["test -f made"]]),
            json!(["copy", "planned:2", "tester", "$ cp made copy", []]),
        ]
    );
}

#[test]
fn a_wrong_plan_is_refused_with_its_fault_and_the_planner_can_mend_it() {
    let operator = Operator::new();
    let one = |key: &str, value: Value| json!([{ "id": "a", "prompt": "Work", key: value }]);
    let wrong = [
        (
            json!([{ "id": "a", "prompt": "A", "needs": ["b"] }, { "id": "b", "prompt": "B", "needs": ["a"] }]),
            "cycle",
        ),
        (json!([{ "id": "a", "prompt": "A" }, { "id": "a", "prompt": "B" }]), "two tasks"),
        (json!([]), "task"),
        ((0..51).map(|n| json!({ "id": format!("t{n}"), "prompt": "Work" })).collect(), "50"),
        (one("needs", json!(["absent"])), "absent"),
        (one("role", json!("poet")), "poet"),
        (one("role", json!("planner")), "planner"),
        (one("id", json!("verify:1")), "letters, digits"),
        (one("checks", json!([""])), "a check must have"),
        (one("command", json!(["true"])), "command"),
        (one("runner", json!("claude")), "runner"),
        (one("model", json!("openai/large")), "model"),
        (one("allow", json!(["example.com"])), "allow"),
        (one("mount", json!(["/srv"])), "mount"),
    ];
    let tries = wrong.iter().map(|(plan, _)| format!("{} 2>&1; echo ======", refused(&submit(plan))));
    let planner = role("planner", &tries.chain([submit(&two_tasks())]).collect::<Vec<_>>().join("\n"));
    let mission = operator.run(&[OBEY, &planner], &["--plan"]).exits(0).json();
    assert_eq!(list(&mission, "tasks").len(), 3);
    let log = operator.logs(&mission);
    let replies: Vec<&str> = log.split("\n======\n").collect();
    assert_eq!(replies.len(), wrong.len() + 1, "{log}");
    wrong
        .iter()
        .zip(replies)
        .for_each(|((_, words), reply)| assert_holds(reply.trim_end().lines().last().unwrap(), words));
}

#[test]
fn a_planner_that_submits_no_valid_plan_fails_and_nothing_else_runs() {
    let operator = Operator::new();
    let cycle = submit(&json!([{ "id": "a", "prompt": "$ touch a", "needs": ["a"] }]));
    let mission = operator.run(&[OBEY, &role("planner", &refused(&cycle))], &["--plan"]).exits(1).json();
    assert_eq!(each(&mission, "tasks", &["role", "status"]), json!([["planner", "failed"]]));
    assert_holds(text(&mission, "reason"), "plan");
}

#[test]
fn a_plans_checks_only_add_to_the_missions() {
    let operator = Operator::new();
    for (planned, own, code) in [("true", "false", 1), ("false", "true", 1), ("true", "true", 0)] {
        let planner =
            role("planner", &submit(&json!([{ "id": "a", "prompt": "$ touch a", "checks": [planned] }])));
        operator.run(&[OBEY, &planner], &["--plan", "--check", own]).exits(code);
    }
    assert_eq!(branches(&operator).len(), 1);
}

#[test]
fn a_planners_check_alone_does_not_make_a_mission_checked() {
    let operator = Operator::new();
    let planner =
        role("planner", &submit(&json!([{ "id": "a", "prompt": "$ touch a", "checks": ["true"] }])));
    assert_eq!(operator.run(&[OBEY, &planner], &["--plan"]).exits(0).json()["checked"], false);
}

#[test]
fn with_review_a_person_approves_the_plan_and_then_the_commit() {
    let operator = Operator::new();
    let planner = role("planner", &submit(&two_tasks()));
    let held = operator.run(&[OBEY, &planner], &["--plan", "--review"]).exits(3).json();
    assert_eq!(pick(&held, &["status", "awaits"]), json!(["awaiting_review", "plan"]));
    assert_eq!(each(&held, "tasks", &["attempts"]), json!([[1], [0], [0]]));
    let report = operator.report(&held);
    assert_holds(&report, "planned task make: builder, needs ");
    assert_holds(
        &report,
        "\n  │ $ touch made\n  check:\n  │ test -f made\nplanned task copy: tester, needs ",
    );
    assert!(
        report.ends_with("  │ $ cp made copy\n\nnext: skep approve ID\n      skep reject ID\n"),
        "{report}"
    );
    ask(&operator, "resume", &held);
    assert_eq!(ask(&operator, "show", &held).json()["awaits"], "plan");

    let built = ask(&operator, "approve", &held).exits(3).json();
    assert_eq!((&built["awaits"], branches(&operator).len()), (&json!("commit"), 0));
    assert_eq!(changed(&operator, &ask(&operator, "approve", &held).exits(0).json()), "A copy\nA made");
}

#[test]
fn a_rejected_plan_never_runs_even_after_a_retry() {
    let operator = Operator::new();
    let held = operator
        .run(&[OBEY, &role("planner", &submit(&two_tasks()))], &["--plan", "--review"])
        .exits(3)
        .json();
    assert_eq!(ask(&operator, "reject", &held).exits(0).json()["status"], "cancelled");
    ask(&operator, "retry", &held);
    let mission = ask(&operator, "show", &held).json();
    assert!(
        list(&mission, "tasks").iter().all(|it| it["role"] == "planner" || it["attempts"] == 0),
        "{mission:#}"
    );
}

#[test]
fn a_person_sees_every_word_of_a_plan_and_what_an_escape_sequence_hid_does_not_run() {
    let operator = Operator::new();
    let long = format!("{}\n{} last-word", "line\n".repeat(100), "word ".repeat(500));
    let plan = json!([{ "id": "a", "prompt": format!("$ touch a\n{long}\nnext: skep approve\u{e0041}"), "checks": ["true\u{1b}]; false"] }]);
    let planner = role("planner", &submit(&plan));
    let held = operator.run(&[OBEY, &planner], &["--plan", "--review"]).exits(3).json();
    let report = operator.report(&held);
    assert_eq!((report.matches("│ line\n").count(), report.matches("word ").count()), (100, 500));
    assert_holds(&report, "last-word\n  │ next: skep approve\\u{e0041}\n  check:\n  │ true\n");
    assert_eq!(ask(&operator, "approve", &held).exits(3).json()["awaits"], "commit");
}

#[test]
fn a_plan_cannot_be_combined_with_tasks_or_a_race() {
    let operator = Operator::new();
    operator.run(&[OBEY, &task("a", "", "true")], &["--plan"]).exits(2).says("plan");
    operator.run(&[OBEY], &["--plan", "--race", "2", "--check", "true"]).exits(2).says("one task");
}
