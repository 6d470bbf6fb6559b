//! Tasks, their needs, and the one branch that they make.

use serde_json::json;

use super::fixture::*;

#[test]
fn independent_tasks_run_at_once_and_become_a_straight_line_in_the_order_that_they_finish() {
    let operator = Operator::new();
    let [a, b, c] = ["a", "b", "c"].map(|id| task(id, "", "hold; ls > $SKEP_TASK"));
    let last = task("last", "needs = ['a', 'b', 'c']", "ls > last");
    let mission = operator.start(&[&a, &b, &c, &last], &["--check", "test -f a -a -f last"]);
    operator.until_held(&["a", "b", "c"]);
    assert_eq!(
        states(&ask(&operator, "show", &mission).json()),
        "a running, b running, c running, last queued"
    );
    for id in ["c", "a", "b"] {
        operator.open(id);
        operator.once_task(&mission, id, "succeeded");
    }
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(operator.commits(&mission), ["c", "a", "b", "last"]);
    assert_eq!(file(&operator, &mission, "b"), "README.md\nb");
    assert_eq!(file(&operator, &mission, "last"), "README.md\na\nb\nc\nlast");
    assert_eq!(
        pick(task_of(&mission, "last"), &["label", "role", "runner", "needs", "parent", "conflicts"]),
        json!(["last", "builder", "command", ["a", "b", "c"], null, 0])
    );
    assert_eq!((&mission["checked"], branches(&operator).len()), (&json!(true), 1));
    operator.skep(&["audit", "verify"]).exits(0);
}

#[test]
fn tasks_that_pass_alone_and_fail_together_do_not_succeed() {
    let operator = Operator::new();
    let check = "checks = ['! test -f a -a -f b']";
    let [a, b] = ["a", "b"].map(|id| task(id, check, "hold; touch $SKEP_TASK"));
    let mission = operator.start(&[check, &a, &b], &[]);
    operator.until_held(&["a", "b"]);
    operator.open("all");
    let mission = ask(&operator, "watch", &mission).exits(1).json();
    assert_eq!(pick(&mission, &["status", "checked", "branch"]), json!(["failed", false, null]));
    assert!(branches(&operator).is_empty());
    operator.run(&[check, &a], &[]).exits(0);
}

#[test]
fn the_last_writer_is_tried_again_on_the_merged_tree_and_a_reviewer_sees_checked_work() {
    let operator = Operator::new();
    let first = task("first", "", "touch first");
    let last = task("last", "attempts = 2", "hold; if test -f first; then cat > fixed; else touch last; fi");
    let review =
        task("review", "role = 'reviewer'\nneeds = ['first', 'last']", "test -f fixed; verdict true");
    let check = "test -f fixed || { echo Not' 'fixed; false; }";
    let mission = operator.start(&[&first, &last, &review], &["--check", check]);
    operator.once_task(&mission, "first", "succeeded");
    operator.open("last");
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(each(&mission, "tasks", &["attempts"]), json!([[1], [2], [1]]));
    assert_eq!(changed(&operator, &mission), "A first\nA fixed\nA last");
    assert_eq!(operator.commits(&mission), ["first", "last"]);
    assert_fenced(&file(&operator, &mission, "fixed"), "Not fixed");
}

#[test]
fn a_tasks_own_checks_must_pass_before_its_work_is_merged() {
    let operator = Operator::new();
    let after = task("after", "needs = ['a']", "cp a copy");
    let a = |attempts| {
        task("a", &format!("checks = ['grep 2 a']\nattempts = {attempts}"), "echo $SKEP_ATTEMPT > a")
    };
    assert_eq!(states(&operator.run(&[&a(1), &after], &[]).exits(1).json()), "a failed, after skipped");
    assert_eq!(file(&operator, &operator.run(&[&a(2), &after], &[]).exits(0).json(), "copy"), "2");
}

#[test]
fn when_a_task_fails_those_under_way_finish_the_rest_are_skipped_and_retry_keeps_the_finished() {
    let operator = Operator::new();
    let tasks = [
        task("bad", "", "hold; test $SKEP_ATTEMPT = 2; touch bad"),
        task("slow", "", "hold; echo once >> slow"),
        task("after-bad", "needs = ['bad']", "touch after-bad"),
        task("after-slow", "needs = ['slow']", "touch after-slow"),
    ];
    let mission = operator.start(&[&tasks.join("\n")], &[]);
    operator.until_held(&["bad", "slow"]);
    operator.open("bad");
    assert_eq!(operator.once_task(&mission, "bad", "failed")["status"], "running");
    operator.open("slow");
    let failed = ask(&operator, "watch", &mission).exits(1).json();
    assert_eq!(states(&failed), "bad failed, slow succeeded, after-bad skipped, after-slow skipped");
    assert_holds(text(&failed, "reason"), "bad");
    assert!(branches(&operator).is_empty());

    let retried = ask(&operator, "retry", &mission).exits(0).json();
    assert_eq!(each(&retried, "tasks", &["attempts"]), json!([[2], [1], [1], [1]]));
    assert_eq!(changed(&operator, &retried), "A after-bad\nA after-slow\nA bad\nA slow");
}

#[test]
fn a_cancelled_task_skips_its_dependents_and_nothing_is_published() {
    let operator = Operator::new();
    let [a, b] = ["a", "b"].map(|id| task(id, "", "touch $SKEP_TASK; hold"));
    let mission = operator.start(&[&a, &b, &task("c", "needs = ['a']", "touch c")], &[]);
    operator.until_held(&["a", "b"]);
    operator.tell("cancel", &mission, &["--task", "z"]).exits(2).says("no task z");
    let cancelled = operator.tell("cancel", &mission, &["--task", "a"]).exits(0).json();
    assert_eq!(task_of(&cancelled, "a")["status"], "cancelled");
    operator.until_held(&["b"]);
    operator.open("b");
    let mission = ask(&operator, "watch", &mission).exits(1).json();
    assert_eq!(states(&mission), "a cancelled, b succeeded, c skipped");
    assert_eq!((text(&mission, "status"), branches(&operator)), ("failed", Vec::new()));
}

#[test]
fn each_task_has_a_log_of_its_own() {
    let operator = Operator::new();
    let script = "echo $SKEP_TASK-begins; hold; echo $SKEP_TASK-ends";
    let mission = operator.start(&[&task("a", "", script), &task("b", "", script)], &[]);
    operator.until_held(&["a", "b"]);
    operator.open("all");
    ask(&operator, "watch", &mission).exits(0);
    let said = |log: String| {
        log.lines()
            .filter(|line| line.starts_with("a-") || line.starts_with("b-"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(said(operator.log_of(&mission, "b")), "b-begins b-ends");
    assert_eq!(said(operator.logs(&mission)), "a-begins a-ends b-begins b-ends");
    for unknown in ["z", "../../../config.toml"] {
        operator.tell("logs", &mission, &["--task", unknown]).exits(2);
    }
}

#[test]
fn wrong_settings_are_refused_before_anything_runs() {
    let operator = Operator::new();
    let too_many: String = (0..=1000).map(|n| format!("[[task]]\nid = 't{n}'\n")).collect();
    for (toml, words) in [
        ("[[task]]\nid = 'a'\nneeds = ['a']", "cycle"),
        ("[[task]]\nid = 'a'\nrole = 'poet'", "poet"),
        ("[roles.poet]\ncommand = ['true']", "poet"),
        ("[[task]]\nid = 'repair:1'", "letters, digits"),
        ("[[task]]\nid = 'a'\nchecks = [' ']", "empty entry"),
        ("[[task]]\nid = 'a'\nattempts = 0", "attempts"),
        ("[[task]]\nid = 'a'\nmax_tokens = 0", "tokens"),
        ("[[task]]\nid = 'a'\ntimeout = '0s'", "timeout"),
        ("threshold = 'dire'", "critical"),
        ("parallel = 0", "parallel"),
        ("max_repairs = 101", "100"),
        ("silence = '0s'", "silence"),
        (&too_many, "1000"),
    ] {
        operator.run(&["command = ['true']", toml], &[]).exits(2).says(words);
    }
    operator.run(&["command = ['true']"], &["--threshold", "dire"]).exits(2).says("critical");
    assert_eq!(operator.skep(&["ls", "--json"]).json(), json!([]));
}
