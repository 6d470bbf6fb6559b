//! Keys that a command prints, and bearer tokens.

use std::sync::{Arc, Mutex};

use serde_json::json;
use skep_tests::World;
use skep_tests::stub::{Request, Stub, respond};

use crate::agents::{ASK, KEY, MODEL, scripted};
use crate::mission::fixture::{assert_holds, file};
use crate::tools::mock::{Mock, TOKEN, configuration};

#[test]
fn a_commands_key_is_kept_until_it_expires_and_then_fetched_anew() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    // Each key is good for two requests, and every answer echoes it.
    let provider = Stub::start(move |mut socket| {
        let key = Request::read(&mut socket)?.header("authorization").unwrap().replace("Bearer ", "");
        let mut seen = log.lock().unwrap();
        seen.push(key.clone());
        let status =
            if seen.iter().filter(|it| **it == key).count() > 2 { "401 Unauthorized" } else { "200 OK" };
        let answer = json!({ "echo": key, "usage": { "prompt_tokens": 1, "completion_tokens": 1 } });
        respond(
            &mut socket,
            &format!("{status}\r\nContent-Type: application/json"),
            answer.to_string().as_bytes(),
        )
    });
    let world = World::new();
    world.configure(&format!(
        "[providers.openai]\napi = 'openai'\nurl = 'http://{}/v1'\n\
         key_command = 'echo >> runs; echo made-up-key-$(wc -l < runs)'",
        provider.address
    ));
    let mission = world.run(&MODEL, &format!("for n in 1 2 3 4; do {ASK} >> new; done")).exits(0).json();
    assert_eq!(seen.lock().unwrap().concat().replace("made-up-key-", ""), "11122");
    let answers = file(&world, &mission, "new");
    assert_eq!((answers.matches("[redacted]").count(), answers.contains("made-up")), (4, false));
    assert_eq!(mission["usage"]["input_tokens"], 4);
}

#[test]
fn a_command_that_gives_no_key_stops_the_mission_before_it_starts() {
    let world = World::new();
    for (setting, why) in [
        ("'echo locked >&2; exit 3'", "it said: locked"),
        ("'echo made-up-key; echo not made-up-key >&2; exit 3'", "it said: not [redacted]"),
        ("'true'", "printed nothing"),
        ("'yes'", "over 64 KiB"),
        ("['absent-program']", "could not start it"),
        ("'echo two words'", "holds a space"),
        ("7", "a shell line, or a list"),
        ("'echo made-up-key'\nkey_env = 'KEY'", "and another key"),
    ] {
        world.configure(&format!(
            "[providers.openai]\napi = 'openai'\nurl = 'http://127.0.0.1:1'\nkey_command = {setting}"
        ));
        assert_ne!(world.run(&MODEL, "touch new").says(why).code, 0);
    }
    assert_eq!(world.skep(&["ls", "--json"]).json(), json!([]));
}

#[test]
fn a_bee_is_not_told_what_a_failing_key_command_said() {
    let world = World::new();
    let server = Stub::start(|mut socket| {
        Request::read(&mut socket)?;
        respond(&mut socket, "401 Unauthorized", b"{}")
    });
    world.configure(&format!(
        "[providers.openai]\napi = 'openai'\nurl = 'http://{}/v1'\n\
         key_command = 'if mkdir ran; then echo made-up-key; else echo no vault for sesame >&2; exit 3; fi'",
        server.address
    ));
    let ran = world.run(&MODEL, ASK).says("it said: no vault for sesame");
    assert!(!world.logs(&ran.json()).contains("sesame"));
    // The jail may be stopped before it logs the answer. The ledger has that answer's digest.
    let told = "providers.openai.key_command gave no secret: it ended with exit status: 3";
    let digest = world.sh(&format!("printf %s '{told}' | sha256sum | cut -c -64"));
    assert_eq!(crate::agents::events(&world, "model.refused")[0]["reason_sha256"], digest);
}

#[test]
fn a_tool_servers_token_can_come_from_a_command() {
    let mock = Mock::start();
    let world = World::new();
    let command = format!("token_command = ['echo', '{TOKEN}']");
    world.configure(&configuration(&mock.url(), "").replace("token_env = 'TEAM_TOKEN'", &command));
    world.skep(&["tool", "ls"]).exits(0).says("team/say");
    assert_holds(&mock.state.lock().unwrap().heads[0], TOKEN);
}

#[test]
fn claude_code_works_with_either_bearer_token_and_never_holds_it() {
    for variable in ["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"] {
        let (mut world, model) = scripted(|_| vec!["env | grep -c made-up-ke[y] > new || true".to_owned()]);
        world.variables.remove("ANTHROPIC_API_KEY");
        world.set(variable, KEY);
        let mission = world.skep(&["run", "--json", "Look", "--runner", "claude"]).exits(0).json();
        assert_eq!(file(&world, &mission, "new"), "0");
        let is_subscription = variable.starts_with("CLAUDE");
        for seen in model.requests() {
            assert_eq!(seen.headers["authorization"], format!("Bearer {KEY}"));
            assert!(!seen.headers.contains_key("x-api-key"));
            let betas = seen.headers.get("anthropic-beta").map_or("", |it| it.to_str().unwrap());
            assert_eq!(betas.contains("oauth"), is_subscription, "{betas}");
        }
        let other = world.skep(&["run", "Look", "--runner", "builtin", "--model", "anthropic/small"]);
        assert_eq!(other.stderr.contains("for Claude Code alone"), is_subscription, "{other:?}");
    }
}
