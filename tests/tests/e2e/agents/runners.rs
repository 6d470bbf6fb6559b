//! Which agent runs, what a second attempt is told, and when an agent has failed.

use std::sync::{Arc, Mutex};

use serde_json::json;
use skep_tests::World;

use super::{KEY, file, scripted};

#[test]
fn a_failed_check_goes_fenced_to_a_second_attempt_that_passes() {
    let prompts = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&prompts);
    let (world, model) = scripted(move |prompt| {
        seen.lock().unwrap().push(prompt.to_owned());
        vec![if prompt.contains("LACKS TWO") { "echo two >> count" } else { "echo one > count" }.to_owned()]
    });
    let check = "grep -q two count || { echo lacks two | tr a-z A-Z; exit 1; }";
    let mission = world.skep(&["run", "--json", "Count", "--check", check]).exits(0).json();
    assert_eq!(json!([mission["checked"], mission["tasks"][0]["attempts"]]), json!([true, 2]));
    assert_eq!(file(&world, &mission, "count"), "one\ntwo");
    assert_eq!(super::usage(&mission), model.usage());

    let last = prompts.lock().unwrap().pop().unwrap();
    let fenced = last.split_once("source=\"failed attempt\">\n").unwrap().1;
    let fenced = fenced.split_once("</untrusted-").unwrap().0;
    assert!(fenced.contains("\n| LACKS TWO\n") && last.matches("LACKS TWO").count() == 1, "{last}");
}

#[test]
fn the_first_agent_with_a_key_is_chosen_and_announced() {
    let (mut world, model) = scripted(|_| Vec::new());
    world.variables.remove("ANTHROPIC_API_KEY");
    let ran = world.skep(&["run", "--json", "Look around"]).exits(0);
    assert_eq!(ran.json()["runner"], "codex");
    assert!(
        ran.stderr.contains("codex") && ran.stderr.contains(ran.json()["model"].as_str().unwrap()),
        "{ran:?}"
    );
    assert!(model.requests().iter().all(|seen| seen.path == "/v1/responses"));

    world.variables.retain(|_, value| value != KEY);
    world.skep(&["run", "Look around"]).exits(2).says("export ANTHROPIC_API_KEY");
}

#[test]
fn an_agent_that_exits_0_without_reporting_success_has_failed() {
    let (mut world, _model) = scripted(|_| Vec::new());
    world.put_first_on_path(&world.path("bin"));
    let run = |world: &World, last_words: &str| {
        world.sh("mkdir -p ../bin && touch ../bin/claude && chmod 755 ../bin/claude");
        let agent = format!("#!/bin/sh\necho half > work\necho '{last_words}'\nexit 0\n");
        std::fs::write(world.path("bin/claude"), agent).unwrap();
        world.skep(&["run", "Work", "--runner", "claude", "--check", "test -f work", "--attempts", "1"])
    };
    let error = r#"{"type": "result", "is_error": true, "result": "Overloaded"}"#;
    run(&world, error).exits(1).says("claude reported an error: Overloaded");
    run(&world, "").exits(1).says("claude stopped before it had finished");
    assert_eq!(world.sh("git branch --list 'skep/*'"), "");
    run(&world, r#"{"type": "result", "is_error": false}"#).exits(0).says("branch: skep/");
}

#[test]
fn opencode_also_speaks_responses_chat_completions_and_gemini() {
    let (world, model) = scripted(|_| vec!["echo made > new".to_owned()]);
    world.configure(&format!(
        "[providers.local]\napi = 'openai'\nurl = '{}/v1'\nkey_env = 'OPENAI_API_KEY'",
        model.url()
    ));
    for (name, path) in [
        ("openai/small", "/v1/responses"),
        ("local/small", "/v1/chat/completions"),
        ("gemini/small", "/v1beta/models/small:streamGenerateContent?alt=sse"),
    ] {
        let before = model.usage();
        let flags = ["--runner", "opencode", "--model", name, "--attempts", "1"];
        let mission = world.skep(&[&["run", "--json", "Work"], &flags[..]].concat()).exits(0).json();
        assert_eq!(file(&world, &mission, "new"), "made");
        assert_eq!(model.requests().pop().unwrap().path, path);
        assert_eq!(super::usage(&mission), (model.usage().0 - before.0, model.usage().1 - before.1));
    }
}
