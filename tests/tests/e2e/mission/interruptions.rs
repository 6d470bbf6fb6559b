//! Work that is cut short, and outcomes that must not mislead.

use serde_json::json;
use skep_tests::scripted::ScriptedModel;
use skep_tests::{World, tool, until};

#[test]
fn a_time_out_keeps_the_work_for_diff_and_a_retried_command_starts_over() {
    let world = World::new();
    let script = "echo line >> new; echo written; test $SKEP_ATTEMPT = 2 || sleep 600";
    let timed_out = world.run(&["--timeout", "8s"], script).exits(1).says("timed out").json();
    let id = timed_out["id"].as_str().unwrap();
    world.skep(&["diff", id]).exits(0).says("+line");
    world.skep(&["retry", id, "--timeout", "0s"]).exits(2);
    world.skep(&["retry", id, "--timeout", "10m"]).exits(0);
    assert_eq!(world.sh(&format!("git show skep/{id}:new")), "line");
}

#[test]
fn a_cancelled_agent_goes_on_from_its_work_and_sees_passed_values_as_they_are() {
    let model = ScriptedModel::start("sk-made-up-key", |prompt| {
        let is_retry = prompt.contains("stopped before it had finished");
        let steps: &[&str] = if is_retry {
            &["test production = \"$MODE\" && touch second"]
        } else {
            &["touch first", "sleep 600"]
        };
        steps.iter().map(ToString::to_string).collect()
    });
    let mut world = World::new();
    world.variables.extend(model.variables());
    world.set("MODE", "production");
    world.put_first_on_path(&tool("agents/node_modules/.bin"));
    let started = world.skep(&["run", "Work", "--runner", "claude", "--env", "MODE", "--detach"]).exits(0);
    let id = started.stdout.trim();
    until("the agent sleeps", || world.skep(&["logs", id]).stdout.contains("sleep 600").then_some(()));
    world.skep(&["cancel", id]).exits(0);
    world.skep(&["retry", id]).exits(0);
    assert_eq!(world.sh(&format!("git diff --name-only main skep/{id}")), "first\nsecond");
}

#[test]
fn the_resume_that_starts_a_new_brain_brings_its_secrets() {
    let mut world = World::new();
    world.set("PASSED", "first-made-up-value");
    let script = "echo begun; test $PASSED = second-made-up-value || sleep 600; touch new";
    let mission = world.run(&["--env", "PASSED", "--detach"], script).exits(0).json();
    until("the command runs", || world.logs(&mission).contains("begun\n").then_some(()));
    world.kill_brain();
    world.set("PASSED", "second-made-up-value");
    world.skep(&["resume", mission["id"].as_str().unwrap()]).exits(0).says("succeeded");
}

#[test]
fn a_mission_that_changes_nothing_says_whether_the_checks_fail_on_the_base() {
    let world = World::new();
    for (check, fails, status) in [("false", true, "failed"), ("true", false, "no_changes")] {
        let mission = world.run(&["--check", check], "true").exits(fails.into()).json();
        assert_eq!(
            json!([mission["status"], mission["checked"], mission["base_fails_checks"]]),
            json!([status, false, fails])
        );
        assert_eq!(mission["reason"].to_string().contains("nothing was changed, and `false` failed"), fails);
    }
}

#[test]
fn a_tool_that_a_script_misses_is_named_with_the_remedy() {
    let world = World::new();
    world.commit("echo 'absent-tool --test' > t.sh");
    for shell in ["sh", "bash"] {
        let failed = world.run(&["--check", &format!("{shell} t.sh")], "touch new").exits(1).json();
        assert!(
            failed["reason"].to_string().contains("absent-tool is not available inside the jail: --mount"),
            "{failed}"
        );
    }
}

#[test]
fn too_many_protected_paths_are_refused_before_any_work() {
    let world = World::new();
    world.commit("touch {1..2600}_test.go");
    world
        .run(&["--protect", "*_test.go", "--check", "true"], "touch new")
        .exits(1)
        .says("protect whole folders");
    assert_eq!(world.skep(&["ls", "--json"]).json(), json!([]));
}
