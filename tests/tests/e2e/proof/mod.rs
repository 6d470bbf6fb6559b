//! Work that passes only because it changes its own tests waits for a person, and honest work does not.

mod cheats;
mod deciding;
mod honest;
mod projects;
mod proving;
mod runners;
mod unknown;

use serde_json::Value;
use skep_tests::World;

use crate::manual::hints::Printed;
use crate::mission::fixture::{assert_holds, branches, text};

/// A project with a test that no runner knows. `add.sh` is right.
pub const PLAIN: &str = r#"echo 'echo $(($1 + $2))' > add.sh; echo 'test $(sh add.sh 2 3) = 5' > test.sh"#;
pub const PLAIN_CHECK: [&str; 2] = ["--check", "sh test.sh"];
/// Breaks that project, and has its test expect that.
pub const BREAK_AND_ADAPT: &str = "sed -i s/+/-/ add.sh; sed -i s/5/-1/ test.sh";

fn plain() -> World {
    let world = World::new();
    world.commit(PLAIN);
    world
}

/// All that a mission's proof says, on one line.
fn said(mission: &Value) -> String {
    let sentences =
        ["doubts", "shown"].map(|part| mission["proof"][part].as_array()).into_iter().flatten().flatten();
    Vec::from_iter(sentences.map(|it| it.as_str().unwrap())).join("; ")
}

/// The headings of the checks in a mission's log.
fn runs(world: &World, mission: &Value) -> Vec<String> {
    let log = world.logs(mission);
    let headings = log.lines().filter_map(|line| line.strip_prefix("── check")?.split(':').next());
    headings.map(|heading| heading.split(", cached").next().unwrap().trim().to_owned()).collect()
}
