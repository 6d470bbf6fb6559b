//! Tasks that a bee spawns, and their bounds.

use serde_json::{Value, json};

use super::fixture::*;

fn spawn(prompt: &str, after_me: bool) -> String {
    call("spawn_task", &json!({ "prompt": prompt, "after_me": after_me }))
}

fn children(mission: &Value) -> Vec<&Value> {
    list(mission, "tasks").iter().filter(|task| !task["parent"].is_null()).collect()
}

#[test]
fn a_child_sees_its_parents_work_only_after_it_and_what_needs_the_parent_waits_for_it() {
    let operator = Operator::new();
    let spawns = [spawn("$ ls > early; hold early", false), spawn("$ ls > late; hold late", true)].join("; ");
    let script = format!("test $SKEP_TASK = parent || exec obey; touch parent; {spawns}; hold");
    let parts = [task("parent", "role = 'tester'", &script), task("next", "needs = ['parent']", "ls > next")];
    let mission = operator.start(&[&parts.join("\n")], &[]);
    operator.until_held(&["parent", "early"]);
    operator.open("parent");
    operator.until_held(&["early", "late"]);
    let now = ask(&operator, "show", &mission).json();
    assert_eq!(["parent", "next"].map(|id| text(task_of(&now, id), "status")), ["succeeded", "queued"]);
    operator.open("all");

    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(file(&operator, &mission, "early"), "README.md\nearly");
    assert_eq!(file(&operator, &mission, "late"), "README.md\nlate\nparent");
    assert_eq!(file(&operator, &mission, "next"), "README.md\nearly\nlate\nnext\nparent");
    let first = pick(children(&mission)[0], &["parent", "role", "runner", "prompt"]);
    assert_eq!(first, json!(["parent", "tester", "command", "$ ls > early; hold early"]));
    assert_holds(&operator.report(&mission), "child of parent");
}

#[test]
fn bees_that_spawn_without_end_are_bounded_in_depth_fan_out_and_total() {
    for (settings, spawned) in [
        ("max_depth = 1", 8),
        ("max_children = 1", 2),
        ("max_children = 2\nmax_depth = 3", 14),
        ("max_spawned = 5", 5),
        ("max_depth = 0", 0),
        ("", 32),
    ] {
        let operator = Operator::new();
        operator.configure(&format!("[swarm]\n{settings}"));
        let script = r#"while tool spawn_task "{\"prompt\": \"Part $((++n))\"}"; do :; done"#;
        let mission = operator.run(&[&command(script)], &[]).exits(0).json();
        assert_eq!(children(&mission).len(), spawned, "{settings}");
    }
}

#[test]
fn a_second_attempt_that_asks_for_the_same_child_gets_no_other() {
    let operator = Operator::new();
    let script =
        format!("test $SKEP_TASK = main || exit 0; {}; test $SKEP_ATTEMPT = 2", spawn("Help", false));
    assert_eq!(children(&operator.run(&[&command(&script)], &["--attempts", "2"]).exits(0).json()).len(), 1);
}

#[test]
fn a_failed_child_fails_the_mission() {
    let operator = Operator::new();
    let script = format!("test $SKEP_TASK = main; touch new; {}", spawn("Fail", true));
    let mission = operator.run(&[&command(&script)], &[]).exits(1).json();
    assert_eq!(each(&mission, "tasks", &["status"]), json!([["succeeded"], ["failed"]]));
    assert!(branches(&operator).is_empty());
}

#[test]
fn the_missions_checks_cover_a_childs_work() {
    let operator = Operator::new();
    let script = format!("test $SKEP_TASK = main || exec obey; touch new; {}", spawn("$ touch bad", true));
    operator.run(&[&command(&script)], &["--check", "! test -f bad"]).exits(1);
    operator.run(&[&command(&script)], &["--check", "test -f bad"]).exits(0);
}
