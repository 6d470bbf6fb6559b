//! Work is never lost: workspaces that last, checkpoints, `skep take` and `skep rm`.

mod aside;
mod checkpoints;
mod homes;
mod keeping;
mod left_out;
mod stopped;
mod taking;

use serde_json::Value;
use skep_tests::{World, until};

use crate::mission::fixture::text;

/// A script that leaves the state folder as a brain finds it after the machine has restarted.
pub const AS_AFTER_A_RESTART: &str = r#"cd "$SKEP_HOME"; chmod -R u+rwX .; rm -rf layers
    sed -i 's/"boot":"[^"]*"/"boot":"earlier"/' workspaces/*/layout.json"#;

/// An operator for each kind of workspace.
fn worlds() -> [World; 2] {
    [("copy", World::new()), ("overlay", World::of_ordinary_user())].map(|(kind, mut world)| {
        world.set("SKEP_WORKSPACE", kind);
        world
    })
}

/// Starts a command, and returns once it has printed `ready`.
fn start(world: &World, flags: &[&str], script: &str) -> Value {
    let mission = world.run(&[&["--detach"], flags].concat(), script).exits(0).json();
    until("the runner is ready", || world.logs(&mission).contains("\nready\n").then_some(()));
    mission
}

fn diff(world: &World, mission: &Value) -> String {
    world.skep(&["diff", text(mission, "id")]).exits(0).stdout
}

/// The names of the branches that `skep take` makes, without the part that all of them share.
fn take(world: &World, mission: &Value) -> Vec<String> {
    let taken = world.skep(&["take", "--json", text(mission, "id")]).exits(0).json();
    let stem = unchecked(mission, "");
    let branches = taken["branches"].as_array().unwrap().iter();
    branches.map(|taken| text(taken, "branch").strip_prefix(&stem).unwrap().to_owned()).collect()
}

fn unchecked(mission: &Value, ending: &str) -> String {
    format!("skep/{}-unchecked{ending}", text(mission, "id"))
}

/// One `STATUS path` line for each path in which such a branch differs from its parent.
fn changed_on(world: &World, mission: &Value, ending: &str) -> String {
    let branch = unchecked(mission, ending);
    world.sh(&format!("git diff --no-renames --name-status {branch}~ {branch}")).replace('\t', " ")
}

/// What is on the shelf `workspaces` or `homes`, once the brain has gone.
fn shelved(world: &World, shelf: &str) -> usize {
    world.wait_until_brain_exits();
    world.skep_home.join(shelf).read_dir().map_or(0, Iterator::count)
}
