//! A mission beside the user's own git: its configuration, its filters, and where its repository lies.

mod caches;
mod configuration;
mod differential;
mod filters;
mod lfs;
mod lfs_forge;
mod markers;
mod moves;
mod submodules;
mod uncommitted;

use serde_json::Value;
use skep_tests::{Ran, World};

use crate::mission::fixture::text;

/// A made-up token in a form that the scan knows.
const TOKEN: &str = concat!("ghp_", "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0123456");

/// `skep VERB ID --json -- bash -ec SCRIPT`, for `continue` and `update`.
fn go_on(world: &World, verb: &str, mission: &Value, script: &str) -> Ran {
    world.skep(&[verb, "--json", text(mission, "id"), "--", "bash", "-ec", script])
}
