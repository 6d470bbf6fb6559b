//! The record of what an agent did, as it passed the gateway.

mod agents;
mod formats;
mod keeping;
mod reading;

use serde_json::Value;
use skep_tests::World;
use skep_tests::scripted::ScriptedModel;

use crate::agents::scripted;
use crate::manual::hints::Printed;
use crate::mission::fixture::{assert_holds, text};

/// The first and the last change a file each, and the second fails.
pub const COMMANDS: [&str; 3] = ["echo one-$((6 * 7)) | tee first", "ls absent", "echo two > second"];

pub fn steps(world: &World) -> Vec<Value> {
    world.skep(&["trace", "--json"]).exits(0).json().as_array().unwrap().clone()
}

/// A mission in which the built-in agent has run `commands`.
fn worked(commands: &[&str]) -> (World, ScriptedModel, Value) {
    let commands = Vec::from_iter(commands.iter().map(|command| (*command).to_owned()));
    let (world, model) = scripted(move |_| commands.clone());
    let mission = world.skep(&["run", "--json", "Work", "--runner", "builtin"]).exits(0).json();
    (world, model, mission)
}

/// Asserts that the newest mission's steps are [`COMMANDS`], each with its own result and its own files.
#[track_caller]
pub fn assert_commands(world: &World) {
    let steps = steps(world);
    assert_eq!(steps.len(), COMMANDS.len(), "{steps:#?}");
    for ((step, command), changed) in steps.iter().zip(COMMANDS).zip([&["first"][..], &[], &["second"]]) {
        assert_holds(&step["input"].to_string(), command);
        assert_eq!((&step["changed"], text(step, "kind")), (&Value::from(changed), "command"), "{step:#}");
        assert!(step["input_tokens"].as_u64() > Some(0) && step["parent"].is_null(), "{step:#}");
    }
    assert_holds(text(&steps[0], "result"), "one-42");
    assert_holds(text(&steps[1], "result"), "No such file");
}
