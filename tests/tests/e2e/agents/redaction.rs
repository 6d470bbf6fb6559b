//! Which keys are secrets, and what a bee gets of a reply that holds one.

use std::sync::{Arc, Mutex};

use serde_json::json;
use skep_tests::World;
use skep_tests::stub::{Request, Stub, respond};

use super::{ASK, MODEL, file, scripted};

/// A server that answers `words` to everything, and the `Authorization` header of each request.
fn saying(words: &str) -> (Stub, Arc<Mutex<Vec<Option<String>>>>) {
    let offered = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&offered);
    let reply = json!({ "words": words }).to_string();
    let server = Stub::start(move |mut socket| {
        let request = Request::read(&mut socket)?;
        log.lock().unwrap().push(request.header("authorization").map(str::to_owned));
        respond(&mut socket, "200 OK\r\nContent-Type: application/json", reply.as_bytes())
    });
    (server, offered)
}

#[test]
fn a_server_that_needs_no_key_is_given_none_and_one_that_wants_a_key_pauses_the_mission() {
    let (server, offered) = saying("Hello");
    let mut world = World::new();
    world.set("OPENAI_BASE_URL", format!("http://{}/v1", server.address));
    world.run(&["--model", "small"], ASK).exits(0);
    assert_eq!(*offered.lock().unwrap(), [None]);
    world.set("OPENAI_BASE_URL", "https://hosted.invalid/v1");
    world.run(&MODEL, ASK).exits(2).says("export OPENAI_API_KEY");

    let (mut world, model) = scripted(|_| Vec::new());
    world.variables.retain(|name, _| !name.ends_with("_API_KEY"));
    world.skep(&["run", "Work", "--runner", "codex"]).exits(2).says("use --model openai/NAME");
    let paused = world.run(&MODEL, ASK).exits(3).says("OPENAI_API_KEY is not set").json();
    world.variables.extend(model.variables());
    world.skep(&["resume", paused["id"].as_str().unwrap()]).exits(0);
}

#[test]
fn with_key_command_a_reply_loses_the_brains_other_secrets_too() {
    let (server, _) = saying("made-up-key-printed made-up-forge-token made-up-other-key harmless");
    let mut world = World::new();
    world.set("GITHUB_TOKEN", "made-up-forge-token");
    world.set("ANTHROPIC_API_KEY", "made-up-other-key");
    world.configure(&format!(
        "[providers.openai]\napi = 'openai'\nurl = 'http://{}/v1'\nkey_command = 'echo made-up-key-printed'",
        server.address
    ));
    // In capitals, a secret would get past the scan and the log's redactor.
    let mission = world.run(&MODEL, &format!("{ASK} | tr a-z A-Z > heard")).exits(0).json();
    assert_eq!(file(&world, &mission, "heard"), r#"{"WORDS":"[REDACTED] [REDACTED] [REDACTED] HARMLESS"}"#);
}

#[test]
fn a_placeholder_key_alters_no_work() {
    for key in ["anything", "whatever", "lm-studio", "sk-no-key-required"] {
        let code = format!("expect.{key}()");
        let (server, offered) = saying(&code);
        let mut world = World::new();
        world.set("OPENAI_BASE_URL", format!("http://{}/v1", server.address));
        world.set("OPENAI_API_KEY", key);
        let mission = world.run(&[&code, MODEL[0], MODEL[1]], &format!("{ASK} > new")).exits(0).json();
        assert_eq!(file(&world, &mission, "new"), json!({ "words": code }).to_string());
        assert_eq!(json!([mission["directive"], mission["notes"]]), json!([code, []]));
        // A server may have been started with that very word.
        assert_eq!(*offered.lock().unwrap(), [Some(format!("Bearer {key}"))]);
    }
}

#[test]
fn a_key_in_a_servers_url_is_redacted_and_the_rest_of_the_url_is_not() {
    let (server, _) = saying("made-up-key-one made-up-key-two 2026-01-01-preview");
    let world = World::new();
    world.configure(&format!(
        "[providers.openai]\napi = 'openai'\nurl = 'http://{0}/v1?key=made-up-key-one&api-version=2026-01-01-preview'\n\
         [mcp.team]\nurl = 'http://{0}/mcp?apiKey=made-up-key-two'",
        server.address
    ));
    let mission = world.run(&MODEL, &format!("{ASK} > heard")).exits(0).json();
    assert_eq!(file(&world, &mission, "heard"), r#"{"words":"[redacted] [redacted] 2026-01-01-preview"}"#);
}

#[test]
fn the_report_names_a_file_into_which_an_agent_copied_a_redaction() {
    let (server, _) = saying("let key = made-up-key-in-code;");
    let mut world = World::new();
    world.commit("echo 'It prints [redacted]' > old");
    world.set("OPENAI_BASE_URL", format!("http://{}/v1", server.address));
    world.set("OPENAI_API_KEY", "made-up-key-in-code");
    let ran = world.run(&MODEL, &format!("{ASK} > new; echo more >> old")).exits(0);
    let notes = ran.json()["notes"].to_string();
    assert!(notes.contains("new now holds [redacted]") && !notes.contains("old now holds"), "{notes}");
}

#[test]
fn a_token_in_the_directive_stays_out_of_the_commits_message() {
    let world = World::new();
    let directive = format!("Publish with npm_{}", "q7Zk2LpX9vB4".repeat(3));
    let mission = world.run(&[&directive], "touch new").exits(0).json();
    let subject = world.sh(&format!("git log -1 --format=%s {}", mission["commit"].as_str().unwrap()));
    assert_eq!(subject, "Publish with [redacted]");
}
