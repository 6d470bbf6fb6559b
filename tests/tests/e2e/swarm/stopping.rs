//! Pause, silence, a task's time-out, and a killed brain.

use serde_json::{Value, json};

use super::fixture::*;

/// Starts four tasks, and returns once one has finished and two are held.
fn half_done(operator: &Operator) -> Value {
    let [a, b] = ["a", "b"].map(|id| task(id, "needs = ['done']", "echo once >> $SKEP_TASK; hold"));
    let done = task("done", "", "echo once >> done");
    let last = task("last", "needs = ['a', 'b']", "cat done a b > last");
    let mission = operator.start(&[&done, &a, &b, &last], &["--check", "test -f last"]);
    operator.until_held(&["a", "b"]);
    mission
}

#[track_caller]
fn assert_each_worked_once(operator: &Operator, mission: &Value) {
    assert_eq!(file(operator, mission, "last"), "once\nonce\nonce");
    assert_eq!(operator.commits(mission).len(), 4);
    let began = |it: &&Value| it["kind"] == "jail.starting" && text(it, "principal").contains("/done/");
    assert_eq!(operator.events().iter().filter(began).count(), 1);
    operator.skep(&["audit", "verify"]).exits(0);
}

#[test]
fn pause_stops_every_task_and_resume_goes_on_in_a_new_brain() {
    let operator = Operator::new();
    let mission = half_done(&operator);
    for _ in 0..2 {
        assert_eq!(ask(&operator, "pause", &mission).exits(0).json()["status"], "paused");
    }
    assert!(operator.held().is_empty());
    operator.wait_until_brain_exits();
    assert_eq!(task_of(&ask(&operator, "watch", &mission).exits(3).json(), "done")["status"], "succeeded");
    assert_holds(&operator.report(&mission), "next: skep resume ID\n");
    operator.open("all");
    assert_each_worked_once(&operator, &ask(&operator, "resume", &mission).exits(0).json());
    ask(&operator, "pause", &mission).exits(1);
}

#[test]
fn a_paused_agent_goes_on_from_its_work_with_no_attempt_lost() {
    let script = "if test -f first; then touch second; else touch first; hold; fi";
    let (operator, _model) = Operator::with_model(move |_| vec![script.to_owned()]);
    let mission = operator.start(&[], &["Work", "--runner", "claude", "--attempts", "1"]);
    operator.until_held(&["main"]);
    ask(&operator, "pause", &mission).exits(0);
    assert_eq!(changed(&operator, &ask(&operator, "resume", &mission).exits(0).json()), "A first\nA second");
}

#[test]
fn cancel_stops_every_task_and_retry_keeps_the_finished() {
    let operator = Operator::new();
    let mission = half_done(&operator);
    let cancelled = ask(&operator, "cancel", &mission).exits(0).json();
    assert_eq!(states(&cancelled), "done succeeded, a cancelled, b cancelled, last skipped");
    assert!(operator.held().is_empty());
    operator.open("all");
    assert_each_worked_once(&operator, &ask(&operator, "retry", &mission).exits(0).json());
}

#[test]
fn a_killed_brain_keeps_every_finished_task() {
    let operator = Operator::new();
    let mission = half_done(&operator);
    operator.kill_brain();
    operator.until_held(&[]);
    operator.open("all");
    assert_each_worked_once(&operator, &ask(&operator, "watch", &mission).exits(0).json());
}

#[test]
fn a_task_that_is_under_way_whenever_the_brain_dies_fails_at_the_fourth_restart() {
    let operator = Operator::new();
    let mission = half_done(&operator);
    for _ in 0..4 {
        assert_eq!(ask(&operator, "show", &mission).json()["status"], "running");
        operator.until_held(&["a", "b"]);
        operator.kill_brain();
        operator.until_held(&[]);
    }
    let failed = ask(&operator, "watch", &mission).exits(1).json();
    assert_eq!(states(&failed), "done succeeded, a failed, b failed, last skipped");
    assert_holds(text(&failed, "reason"), "brain");
    operator.open("all");
    assert_each_worked_once(&operator, &ask(&operator, "retry", &mission).exits(0).json());
}

#[test]
fn a_silent_runner_is_stopped_and_one_that_prints_or_calls_is_not() {
    let operator = Operator::new();
    let busy = |id, line: &str| task(id, "", &format!("while sleep 0.2; do {line}; done & hold; touch {id}"));
    let tasks = [
        busy("prints", "echo here"),
        busy(
            "calls",
            &format!("{} > /dev/null 2>&1", call("report_progress", &json!({ "message": "Here" }))),
        ),
        task("patient", "silence = '1h'", "hold; touch patient"),
        task("silent", "attempts = 2", "hold"),
    ];
    let mission = operator.start(&[&tasks.join("\n")], &["--silence", "4s"]);
    operator.once_task(&mission, "silent", "failed");
    operator.open("all");
    let mission = ask(&operator, "watch", &mission).exits(1).json();
    assert_eq!(states(&mission), "prints succeeded, calls succeeded, patient succeeded, silent failed");
    assert_holds(text(&mission, "reason"), "silen");
    assert_eq!(task_of(&mission, "silent")["attempts"], 2);
}

#[test]
fn a_tasks_time_out_fails_only_the_attempt() {
    let operator = Operator::new();
    let slow = task("slow", "timeout = '1s'\nattempts = 2", "hold");
    let mission = operator.run(&[&slow], &[]).exits(1).json();
    assert_eq!(pick(task_of(&mission, "slow"), &["status", "attempts"]), json!(["failed", 2]));
    assert_holds(text(&mission, "reason"), "1s");
    assert!(operator.held().is_empty());
}

#[test]
fn a_brain_killed_at_any_moment_merges_each_task_once() {
    let operator = Operator::new();
    let tasks = ["a", "b", "c"].map(|id| task(id, "", "echo $SKEP_TASK >> README.md")).join("\n");
    for delay in 0..8 {
        let mission = operator.start(&[&tasks], &["--check", "true"]);
        std::thread::sleep(std::time::Duration::from_millis(delay * delay * 15));
        operator.kill_brain();
        let mission = ask(&operator, "watch", &mission).exits(0).json();
        let mut merged = operator.commits(&mission);
        assert_eq!(file(&operator, &mission, "README.md"), format!("hello\n{}", merged.join("\n")));
        merged.sort();
        assert_eq!(merged, ["a", "b", "c"]);
    }
    operator.skep(&["audit", "verify"]).exits(0);
}
