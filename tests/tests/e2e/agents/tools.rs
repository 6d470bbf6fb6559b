//! Skep's tools, as each runner reaches them, and as nothing else does.

use serde_json::{Value, json};
use skep_tests::World;

use super::{events, file, scripted};

const REPORT: &str = r#"/skep/bee tool report_progress '{"message": "Half way"}'"#;

fn reports_progress(flags: &[&str]) {
    let script = [r#"tool report_progress {"message": "Half way"}"#, "echo made > new"];
    let (world, model) = scripted(move |_| script.map(String::from).into());
    let mission =
        world.skep(&[&["run", "--json", "Work", "--attempts", "1"], flags].concat()).exits(0).json();
    let bodies: Vec<_> = model.requests().iter().map(|seen| seen.body.to_string()).collect();
    let next = bodies.iter().find(|body| body.contains("Half way")).expect("the tool was never called");
    assert!(next.contains("Noted."), "{next}");
    assert_eq!((file(&world, &mission, "new"), &mission["hosts"]), ("made".to_owned(), &json!([])));
    assert!(world.logs(&mission).contains("report_progress"), "the log lacks the call");
    assert_eq!(events(&world, "model.refused"), [Value::Null; 0]);
}

#[test]
fn claude_calls_a_tool() {
    reports_progress(&["--runner", "claude"]);
}

#[test]
fn codex_calls_a_tool_from_javascript_and_directly() {
    reports_progress(&["--runner", "codex"]);
    reports_progress(&["--runner", "codex", "--model", "openai/small"]);
}

#[test]
fn gemini_calls_a_tool() {
    reports_progress(&["--runner", "gemini"]);
}

#[test]
fn opencode_calls_a_tool() {
    reports_progress(&["--runner", "opencode"]);
    reports_progress(&["--runner", "opencode", "--model", "openai/small"]);
}

#[test]
fn the_built_in_runner_calls_a_tool() {
    reports_progress(&["--runner", "builtin"]);
    reports_progress(&["--runner", "builtin", "--model", "openai/small"]);
}

#[test]
fn a_command_lists_and_calls_tools() {
    let world = World::new();
    let script = format!(
        r#"/skep/bee tool > list; {REPORT} > answer
        /skep/bee tool absent '{{}}' 2> errors || echo $? >> errors
        /skep/bee tool report_progress '[]' 2>> errors || echo $? >> errors
        curl -sSf "$SKEP_TOOLS_URL" -H 'Accept: application/json, text/event-stream' \
            -H 'Content-Type: application/json' -d '{{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}}' > raw"#
    );
    let mission = world.run(&[], &script).exits(0).json();
    let list: Vec<Value> = serde_json::from_str(&file(&world, &mission, "list")).unwrap();
    let tool = list.iter().find(|tool| tool["name"] == "report_progress").unwrap();
    assert_eq!(tool["inputSchema"]["properties"]["message"]["type"], "string");
    assert_eq!(file(&world, &mission, "answer"), "Noted.");
    let errors = file(&world, &mission, "errors");
    assert!(errors.starts_with("there is no tool `absent`: use one of "), "{errors}");
    assert!(errors.ends_with("\n1\nthe arguments must be a JSON object\n1"), "{errors}");
    assert!(file(&world, &mission, "raw").contains("report_progress"));
}

#[test]
fn only_a_runner_reaches_the_tools() {
    let world = World::new();
    let refusal = "only a runner has them";
    // The runner gets an answer to the same call, or the check would never run.
    let work = format!("{REPORT}; touch new");
    let mission = world.run(&["--check", REPORT, "--attempts", "1"], &work).exits(1).json();
    assert!(mission["checks"][0]["output"].to_string().contains(refusal), "{mission:#}");
    world.run(&["--setup", REPORT], &work).exits(1).says(refusal);
    world.skep(&["jail", "--", "sh", "-c", REPORT]).exits(1).says(refusal);
}
