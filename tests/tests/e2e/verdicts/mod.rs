//! A check gives the verdict of a clean clone, and the report says only what was seen.

mod clean;
mod differential;
mod lines;
mod projects;
mod protect;
mod registry;
mod reports;

use serde_json::Value;
use skep_tests::World;

/// A world with each kind of workspace.
fn both_kinds() -> [World; 2] {
    ["overlay", "copy"].map(|kind| {
        let mut world = World::new();
        world.set("SKEP_WORKSPACE", kind);
        world
    })
}

fn notes(mission: &Value) -> String {
    let notes = mission["notes"].as_array().unwrap().iter().map(|note| note.as_str().unwrap());
    notes.collect::<Vec<_>>().join("\n")
}
