//! Each claim, for each of the four real agents and the built-in one.

use serde_json::json;
use skep_tests::scripted::DONE;
use skep_tests::stub::{Request, Stub, respond};

use super::{KEY, events, file, scripted, stored, usage};

/// Appends every key that the jail can see, real or placeholder. The pattern doesn't match itself.
const DUMP: &str = "{ cat /proc/*/environ /proc/*/cmdline; find ~ /tmp -type f -exec cat {} +; } 2>/dev/null \
    | grep -aoE 'skep-placeh[o]lder|made-up-k[e]y' | sort -u >> README.md";

fn edits(runner: &str) {
    let (world, model) = scripted(|_| vec![format!("echo keys: >> README.md; {DUMP}")]);
    let flags = ["--runner", runner, "--check", "test $(wc -l < README.md) -gt 1", "--attempts", "1"];
    let mission = world.skep(&[&["run", "--json", "List the keys"], &flags[..]].concat()).exits(0).json();
    let outcome = json!([mission["status"], mission["checked"], mission["summary"], mission["hosts"]]);
    assert_eq!(outcome, json!(["succeeded", true, DONE, []]));
    let branch = mission["branch"].as_str().unwrap();
    assert_eq!(world.sh(&format!("git diff --name-status main {branch}")), "M\tREADME.md");
    // The built-in agent needs not even a placeholder.
    let keys = if runner == "builtin" { "" } else { "\nskep-placeholder" };
    assert_eq!(file(&world, &mission, "README.md"), format!("hello\nkeys:{keys}"));
    assert!(world.logs(&mission).contains("sort -u"), "the log lacks the agent's action");

    let requests = model.requests();
    assert!(requests.iter().any(|seen| seen.body.to_string().contains("List the keys")));
    for seen in &requests {
        assert!(seen.headers.values().any(|value| value.as_bytes().ends_with(KEY.as_bytes())), "{seen:?}");
    }
    assert_eq!(usage(&mission), model.usage());
    assert_eq!(events(&world, "model.refused").len(), 0);
    assert_eq!(stored(&world, KEY), "");
    assert_ne!(stored(&world, "List the keys"), "");
}

fn idles(runner: &str) {
    let (world, model) = scripted(|_| Vec::new());
    let mission = world.skep(&["run", "--json", "Look around", "--runner", runner]).exits(0).json();
    assert_eq!(
        json!([mission["status"], mission["changes"], mission["hosts"]]),
        json!(["no_changes", [], []])
    );
    assert_eq!(world.sh("git branch --format='%(refname:short)'"), "main");
    assert!(!model.requests().is_empty());
}

fn meets_an_error(runner: &str) {
    let provider = Stub::start(|mut socket| {
        Request::read(&mut socket)?;
        let error = json!({ "error": { "type": "invalid_request_error", "message": "The moon is wrong" } });
        respond(
            &mut socket,
            "400 Bad Request\r\nContent-Type: application/json",
            error.to_string().as_bytes(),
        )
    });
    let (mut world, model) = scripted(|_| Vec::new());
    for value in world.variables.values_mut() {
        *value = value.replace(&model.url(), &format!("http://{}", provider.address));
    }
    let ran = world.skep(&["run", "--json", "Work", "--runner", runner, "--attempts", "1"]).exits(1);
    let reason = ran.json()["reason"].to_string();
    assert!(reason.contains(&format!("{runner} reported an error")), "{reason}");
    assert!(reason.contains("The moon is wrong"), "{reason}");
}

macro_rules! claims {
    ($($runner:ident),*) => {$(
        mod $runner {
            #[test]
            fn edits_a_file_with_a_key_that_only_the_provider_sees() {
                super::edits(stringify!($runner));
            }

            #[test]
            fn leaves_no_change_when_it_does_nothing() {
                super::idles(stringify!($runner));
            }

            #[test]
            fn fails_its_mission_with_the_providers_error() {
                super::meets_an_error(stringify!($runner));
            }
        }
    )*};
}

claims!(claude, codex, gemini, opencode, builtin);
