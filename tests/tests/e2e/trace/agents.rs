//! The real agents' steps.

use serde_json::json;

use super::*;

fn unattended(runner: &str) {
    let (world, _model) = scripted(|_| COMMANDS.map(String::from).into());
    world.skep(&["run", "Work", "--runner", runner]).exits(0);
    assert_commands(&world);
}

/// `call` starts a subagent with the task "Count the zebras".
fn delegates(runner: &str, call: String) {
    let (world, _model) = scripted(move |prompt| match prompt.contains("Delegate") {
        true => vec![call.clone(), "touch by-the-parent".to_owned()],
        false => vec!["touch by-the-subagent".to_owned()],
    });
    world.skep(&["run", "Delegate", "--runner", runner]).exits(0);
    let steps = steps(&world);
    let parent_of =
        |file: &str| steps.iter().find(|step| text(step, "subject").contains(file)).map(|it| &it["parent"]);
    assert_eq!(
        json!([steps[0]["kind"], parent_of("subagent"), parent_of("the-parent")]),
        json!(["agent", 1, null]),
        "{steps:#?}"
    );
    world.skep(&["trace"]).says("subagent of 1");
}

#[test]
fn a_subagent_of_claude_code_is_told_apart() {
    let task =
        json!({ "description": "Count", "prompt": "Count the zebras", "subagent_type": "general-purpose" });
    delegates("claude", format!("tool Agent {task}"));
}

#[test]
fn a_subagent_of_opencode_is_told_apart() {
    let task = json!({ "description": "Count", "prompt": "Count the zebras", "subagent_type": "general" });
    delegates("opencode", format!("tool task {task}"));
}

macro_rules! claims {
    ($($runner:ident),*) => {$(
        mod $runner {
            #[test]
            fn the_trace_holds_exactly_the_commands_that_the_model_gave() {
                super::unattended(stringify!($runner));
            }
        }
    )*};
}

claims!(claude, codex, gemini, opencode, builtin);
