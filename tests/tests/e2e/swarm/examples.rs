//! The swarm's mission files in `examples/`, run by real agents on a scripted model.

use serde_json::json;
use skep_tests::Ran;
use skep_tests::scripted::ScriptedModel;

use super::fixture::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
const FIX: &str =
    r"sed -i 's|m: 60|m: 60, h: 3600|; s|text.match(\(.*\))|...text.matchAll(\1g)|' durations.js";

/// An operator in a copy of `examples/durations`. The first rule whose words are in a prompt gives its step.
/// Claude Code adds the latest commits' subjects to a prompt, so the later tasks' rules come first.
fn in_durations(rules: &'static [(&str, &str)]) -> (Operator, ScriptedModel) {
    let (operator, model) = Operator::with_model(|prompt| {
        rules
            .iter()
            .filter(|(words, _)| prompt.contains(words))
            .map(|(_, step)| step.to_string())
            .take(1)
            .collect()
    });
    operator.commit(&format!("cp -R '{EXAMPLES}/durations/.' ."));
    (operator, model)
}

fn run(operator: &Operator, name: &str, rest: &[&str]) -> Ran {
    operator.skep(&[&["run", "--json", "--file", &format!("{EXAMPLES}/{name}")], rest].concat())
}

#[test]
fn the_swarm_example_builds_tests_reviews_and_accepts() {
    let (operator, _model) = in_durations(&[
        ("You are a reviewer", PASS),
        (
            "Write edges.js",
            r#"echo 'process.exit(require("./durations.js").seconds("1h1m1s") - 3661)' > edges.js"#,
        ),
        ("Write USAGE.md", "echo '1h30m is 5400 seconds.' > USAGE.md"),
        ("Fix the failing test", FIX),
    ]);
    let mission = run(&operator, "swarm.toml", &[]).exits(0).json();
    assert_eq!(changed(&operator, &mission), "A USAGE.md\nM durations.js\nA edges.js");
    assert_eq!(
        states(&mission),
        "parser succeeded, manual succeeded, edges succeeded, review succeeded, accept:1 succeeded"
    );
    assert_eq!(each(&mission, "criteria", &["status"]), json!([["met"], ["met"]]));
}

#[test]
fn the_plan_example_waits_for_a_person_twice() {
    let (operator, _model) = in_durations(&[
        (
            "You are the planner",
            r#"tool submit_plan {"tasks": [{"id": "fix", "prompt": "Mend durations.js"}]}"#,
        ),
        ("You are a security reviewer", PASS),
        ("Mend durations.js", FIX),
    ]);
    let held = run(&operator, "plan.toml", &["Understand hours", "--check", "node test.js"]).exits(3).json();
    assert_eq!(held["awaits"], "plan");
    assert_eq!(ask(&operator, "approve", &held).exits(3).json()["awaits"], "commit");
    let mission = ask(&operator, "approve", &held).exits(0).json();
    assert_eq!(changed(&operator, &mission), "M durations.js");
    assert_eq!(each(&mission, "tasks", &["role"]), json!([["planner"], ["builder"], ["security-reviewer"]]));
}

#[test]
fn the_race_example_has_one_winner() {
    let (operator, _model) = in_durations(&[("Fix the failing test", FIX)]);
    let mission = run(&operator, "race.toml", &[]).exits(0).json();
    assert_eq!(each(&mission, "tasks", &["runner"]), json!([["claude"], ["codex"]]));
    assert_eq!((operator.commits(&mission).len(), &mission["checked"]), (1, &json!(true)));
}
