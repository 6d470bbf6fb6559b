//! Which of Skep's tools each bee has, and what they refuse.

use serde_json::json;

use super::fixture::*;

#[test]
fn a_bee_has_no_call_that_closes_a_finding_approves_vets_or_drops_a_check() {
    let operator = Operator::new();
    let absent = ["close_finding", "resolve_finding", "approve", "vet", "drop_check", "set_checks"];
    let tries = absent.map(|name| refused(&call(name, &json!({ "number": 1 })))).join("\n");
    let repair = format!("{tries}\n{}\ntouch repaired", refused("verdict true"));
    let parts = [
        role("builder", &repair),
        role("reviewer", "verdict false"),
        task("a", "", "finding high Bug; touch new"),
    ];
    let paused = operator.run(&[&parts.join("\n")], &["--max-repairs", "1"]).exits(3).json();
    assert_eq!(task_of(&paused, "repair:1")["status"], "succeeded");
    assert_eq!(each(&paused, "findings", &["status", "blocking"]), json!([["open", true]]));
}

#[test]
fn each_role_has_only_its_own_tools() {
    let operator = Operator::new();
    let planned = ["builder", "reviewer"].map(|role| json!({ "id": role, "prompt": "Try", "role": role }));
    let calls = [
        ("report_progress", json!({ "message": "Here" })),
        ("submit_plan", json!({ "tasks": planned })),
        ("report_finding", json!({ "severity": "low", "title": "Small", "evidence": "Seen" })),
        ("give_verdict", json!({ "pass": true, "evidence": "Looked" })),
        ("spawn_task", json!({ "prompt": "Stop" })),
    ];
    let tries = calls.map(|(name, arguments)| {
        format!("if {} > /dev/null 2>&1; then echo Has {name}; fi", call(name, &arguments))
    });
    let script = command(&format!("if grep -qx Stop; then exit; fi\n{}\ntouch new", tries.join("\n")));
    let tools = |mission, task: &str| {
        let log = operator.log_of(mission, task);
        log.lines().filter_map(|line| line.strip_prefix("Has ")).collect::<Vec<_>>().join(" ")
    };
    let mission = operator.run(&[&script], &["Work", "--plan"]).exits(0).json();
    assert_eq!(tools(&mission, text(&mission["tasks"][0], "id")), "report_progress submit_plan");
    assert_eq!(tools(&mission, "builder"), "report_progress report_finding spawn_task");
    assert_eq!(tools(&mission, "reviewer"), "report_progress report_finding give_verdict");
    let race = operator.run(&[&script], &["--race", "2", "--check", "true"]).exits(0).json();
    assert_eq!(tools(&race, &operator.commits(&race)[0]), "report_progress report_finding");
}

#[test]
fn a_check_and_setup_have_no_tools() {
    let operator = Operator::new();
    let probe = refused("finding low Small");
    let mission =
        operator.run(&[&command("finding low Mine; touch new")], &["--setup", &probe, "--check", &probe]);
    assert_eq!(each(&mission.exits(0).json(), "findings", &["title"]), json!([["Mine"]]));
}

#[test]
fn wrong_or_oversized_arguments_are_refused_and_leave_nothing() {
    let operator = Operator::new();
    let found = |key: &str, value| {
        let mut arguments = json!({ "severity": "high", "title": "Bug", "evidence": "Seen" });
        arguments[key] = value;
        ("report_finding", arguments)
    };
    let calls = [
        found("severity", json!("dire")),
        found("title", json!("")),
        found("evidence", json!("x".repeat(8193))),
        found("line", json!(-1)),
        ("report_finding", json!({})),
        ("ask_operator", json!({ "question": "x".repeat(4097) })),
        ("spawn_task", json!({ "prompt": "x".repeat(32 * 1024 + 1) })),
        ("spawn_task", json!({ "prompt": "Work", "role": "reviewer" })),
    ];
    let script = calls.map(|(name, arguments)| refused(&call(name, &arguments))).join("\n");
    let mission = operator.run(&[&command(&script)], &[]).exits(0).json();
    assert_eq!(
        (pick(&mission, &["findings", "questions"]), list(&mission, "tasks").len()),
        (json!([[], []]), 1)
    );
}

#[test]
fn an_attempt_gets_five_hundred_calls() {
    let operator = Operator::new();
    let progress = call("report_progress", &json!({ "message": "Here" }));
    let script = format!(
        "n=0; while test $n -lt 600 && {progress} > /dev/null; do n=$((n + 1)); done; echo $n > calls"
    );
    assert_eq!(file(&operator, &operator.run(&[&command(&script)], &[]).exits(0).json(), "calls"), "500");
}

#[test]
fn a_passed_value_is_redacted_from_what_a_bee_reports() {
    let operator = Operator::new();
    let script = r#"finding low "Title $PASSED" "Evidence $PASSED"
        tool report_progress "{\"message\": \"Progress $PASSED\"}"; tool ask_operator "{\"question\": \"Question $PASSED\"}""#;
    let mission = operator.start(&[&command(script)], &["--env", "PASSED=made-up-value"]);
    let shown = operator.once(&mission, |now| !list(now, "questions").is_empty()).to_string();
    assert!(shown.contains("Evidence ") && !shown.contains("made-up-value"), "{shown}");
    ask(&operator, "cancel", &mission).exits(0);
    assert_eq!(crate::agents::stored(&operator, "made-up-value"), "");
}
