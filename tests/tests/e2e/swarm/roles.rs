//! Roles: whose changes are kept, and who does each task.

use std::fs;

use serde_json::json;

use super::fixture::*;
use crate::agents::ASK;

#[test]
fn only_a_builders_and_a_testers_changes_are_kept() {
    let operator = Operator::new();
    let script = "touch $SKEP_ROLE; case $SKEP_ROLE in *reviewer) verdict true;; esac";
    let tasks = ["builder", "tester", "reviewer", "security-reviewer"]
        .map(|it| task(it, &format!("role = '{it}'"), script));
    let mission = operator.run(&[&tasks.join("\n")], &[]).exits(0).json();
    assert_eq!(changed(&operator, &mission), "A builder\nA tester");
}

#[test]
fn the_configuration_replaces_a_role_and_adds_one_each_with_its_own_runner() {
    let (operator, model) = Operator::with_model(|prompt| {
        match (prompt.contains("Build with care"), prompt.contains("Mind the contrast")) {
            (true, false) => vec!["touch built".to_owned()],
            (false, true) => vec!["touch scribble".to_owned(), PASS.to_owned()],
            _ => Vec::new(),
        }
    });
    operator.configure(
        "[roles.builder]\nprompt = 'builder.md'\nrunner = 'claude'
        [roles.accessibility]\nprompt = 'access.md'\nreviews = true\nrunner = 'codex'\nmodel = 'openai/large'",
    );
    fs::write(operator.skep_home.join("builder.md"), "Build with care").unwrap();
    fs::write(operator.skep_home.join("access.md"), "Mind the contrast").unwrap();
    let tasks = "[[task]]\nid = 'a'\n[[task]]\nid = 'b'\nrole = 'accessibility'\nneeds = ['a']";
    let mission = operator.run(&[tasks], &["Paint"]).exits(0).json();
    assert_eq!(changed(&operator, &mission), "A built");
    assert_eq!(each(&mission, "tasks", &["runner", "verdict"]), json!([["claude", null], ["codex", "pass"]]));
    assert!(model.requests().iter().any(|seen| seen.body["model"] == "large"));
}

#[test]
fn the_most_specific_model_wins_and_a_bee_can_call_no_other() {
    let (operator, _model) = Operator::with_model(|_| Vec::new());
    operator.configure(
        "[roles.builder]\nmodel = 'openai/configured'\n[roles.tester]\nmodel = 'openai/configured'
        [roles.reviewer]\nmodel = 'openai/configured'",
    );
    let ask = ASK.replace("\"small\"", "\"'$name'\"");
    let script = format!(
        "for name in mission configured filed own; do if {ask} > /dev/null; then echo; echo Reached $name; fi; done
        case $SKEP_ROLE in *reviewer) verdict true;; esac"
    );
    let tasks = [
        ("role = 'tester'\nmodel = 'openai/own'", "own"),
        ("role = 'tester'", "filed"),
        ("role = 'reviewer'", "configured"),
        ("role = 'security-reviewer'", "mission"),
        ("role = 'builder'", "mission"),
    ];
    let tables: String =
        (0..).zip(tasks).map(|(n, (keys, _))| format!("[[task]]\nid = 't{n}'\n{keys}\n")).collect();
    let parts =
        [&command(&script), "model = 'openai/mission'\n[roles.tester]\nmodel = 'openai/filed'", &tables];
    let mission = operator.run(&parts, &[]).exits(0).json();
    for (task, (_, model)) in list(&mission, "tasks").iter().zip(tasks) {
        let log = operator.log_of(&mission, text(task, "id"));
        let reached: Vec<&str> = log.lines().filter_map(|line| line.strip_prefix("Reached ")).collect();
        assert_eq!((text(task, "model"), reached), (format!("openai/{model}").as_str(), vec![model]));
    }
}

#[test]
fn a_new_role_needs_a_prompt_that_can_be_read() {
    let operator = Operator::new();
    for (settings, words) in [("reviews = true", "prompt"), ("prompt = 'absent.md'", "absent.md")] {
        operator.configure(&format!("[roles.poet]\n{settings}"));
        operator.run(&[&task("a", "role = 'poet'", "true")], &[]).exits(2).says(words);
    }
}
