//! One task, given to several bees.

use serde_json::json;

use super::fixture::*;

#[test]
fn the_first_racer_whose_checks_pass_wins_and_the_rest_are_cancelled() {
    let operator = Operator::new();
    let script = "hold; case $SKEP_TASK in *1) echo bad > new;; *2) ;; *) echo $SKEP_TASK > new;; esac";
    let mission = operator.start(&[&command(script)], &["--race", "6", "--check", "! grep bad new"]);
    operator.until_held(&["main#1", "main#2", "main#3", "main#4", "main#5", "main#6"]);
    for id in ["main#1", "main#2"] {
        operator.open(id);
        operator.once_task(&mission, id, "failed");
    }
    operator.tell("cancel", &mission, &["--task", "main#3"]).exits(0);
    operator.open("main#5");
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(
        states(&mission),
        "main#1 failed, main#2 failed, main#3 cancelled, main#4 cancelled, main#5 succeeded, main#6 cancelled"
    );
    assert_eq!((file(&operator, &mission, "new").as_str(), &mission["checked"]), ("main#5", &json!(true)));
    assert!(operator.held().is_empty());
}

#[test]
fn racers_that_finish_together_leave_one_commit() {
    let operator = Operator::new();
    let mission = operator.start(&[&command("hold; touch $SKEP_TASK")], &["--race", "3", "--check", "true"]);
    operator.until_held(&["main#1", "main#2", "main#3"]);
    operator.open("all");
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    let winners = operator.commits(&mission);
    assert_eq!((winners.len(), changed(&operator, &mission)), (1, format!("A {}", winners[0])));
}

#[test]
fn a_race_that_nobody_wins_fails_and_a_retry_runs_it_again() {
    let operator = Operator::new();
    let mission = operator
        .run(&[&command("echo $SKEP_ATTEMPT > new")], &["--race", "2", "--check", "grep 2 new"])
        .exits(1)
        .json();
    assert_eq!(states(&mission), "main#1 failed, main#2 failed");
    assert!(branches(&operator).is_empty());
    assert_eq!(operator.commits(&ask(&operator, "retry", &mission).exits(0).json()).len(), 1);
}

#[test]
fn what_needs_a_raced_task_gets_the_winners_work() {
    let operator = Operator::new();
    let raced = task("a", "race = 2\nchecks = ['test -s new']", "hold; echo $SKEP_TASK > new");
    let mission = operator.start(&[&raced, &task("b", "needs = ['a']", "cp new copy")], &[]);
    operator.until_held(&["a#1", "a#2"]);
    operator.open("a#2");
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(states(&mission), "a#1 cancelled, a#2 succeeded, b succeeded");
    assert_eq!(file(&operator, &mission, "copy"), "a#2");
}

#[test]
fn racers_take_the_runners_in_turn() {
    let (operator, _model) = Operator::with_model(|_| vec!["hold; touch new".to_owned()]);
    let flags = ["Work", "--race", "3", "--racer", "claude=anthropic/small", "--racer", "codex=openai/large"];
    let mission = operator.start(&["checks = ['test -f new']"], &flags);
    operator.open("main#2");
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(
        each(&mission, "tasks", &["runner", "model", "status"]),
        json!([
            ["claude", "anthropic/small", "cancelled"],
            ["codex", "openai/large", "succeeded"],
            ["claude", "anthropic/small", "cancelled"]
        ])
    );
}

#[test]
fn a_race_needs_a_check_and_at_most_sixteen_bees() {
    let operator = Operator::new();
    let work = command("touch new");
    operator.run(&[&work], &["--race", "2"]).exits(2).says("check");
    operator
        .run(&[&task("a", "race = 2", "true"), &task("b", "", "true")], &["--check", "true"])
        .exits(2)
        .says("check");
    for size in ["0", "17"] {
        operator.run(&[&work], &["--race", size, "--check", "true"]).exits(2).says("16");
    }
    operator
        .run(&[], &["Work", "--racer", "poet", "--racer", "poet", "--check", "true"])
        .exits(2)
        .says("poet");
    assert_eq!(operator.skep(&["ls", "--json"]).json(), json!([]));
}
