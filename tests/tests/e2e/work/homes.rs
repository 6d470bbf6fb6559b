//! Who gets a runner's home.

use std::time::Duration;

use serde_json::Value;
use skep_tests::World;

use super::{shelved, worlds};
use crate::agents::scripted;
use crate::mission::fixture::{file, text};

const REMEMBER: &str = "mkdir -p ~/talk; echo turn >> ~/talk/memory; cat ~/talk/* > seen";

fn run_agent(world: &World, flags: &[&str]) -> Value {
    world.skep(&[&["run", "Work", "--runner", "builtin", "--json"], flags].concat()).exits(0).json()
}

#[test]
fn the_next_attempt_has_the_same_ignored_files_and_home_and_no_check_has_either() {
    for world in worlds() {
        world.commit("echo /built > .gitignore");
        let script = "echo $SKEP_ATTEMPT >> built; echo $SKEP_ATTEMPT >> ~/memory; cat built ~/memory > seen";
        let flags = ["--attempts", "2", "--check", "test ! -e built -a ! -e ~/memory && grep -q 2 seen"];
        let mission = world.run(&flags, script).exits(0).json();
        assert_eq!(file(&world, &mission, "seen"), "1\n2\n1\n2");
        assert_eq!([shelved(&world, "workspaces"), shelved(&world, "homes")], [0; 2]);
    }
}

#[test]
fn a_home_returns_to_a_continuation_over_what_setup_left_and_to_no_other_mission() {
    for kind in ["copy", "overlay"] {
        let (mut world, _model) = scripted(|_| vec![REMEMBER.to_owned()]);
        world.set("SKEP_WORKSPACE", kind);
        let flags =
            ["--setup", "mkdir -p ~/talk; echo setup > ~/talk/setup", "--check", "test ! -e ~/talk/memory"];
        let first = run_agent(&world, &flags);
        for turns in [2, 3] {
            world.skep(&["continue", text(&first, "id"), "More"]).exits(0);
            assert_eq!(file(&world, &first, "seen"), "turn\n".repeat(turns) + "setup");
        }
        assert_eq!(file(&world, &run_agent(&world, &flags), "seen"), "turn\nsetup");
        assert_eq!([shelved(&world, "workspaces"), shelved(&world, "homes")], [0, 2]);

        world.configure("[retention]\ntranscripts = '1s'");
        std::thread::sleep(Duration::from_millis(1100));
        world.skep(&["gc"]).exits(0);
        assert_eq!(shelved(&world, "homes"), 0);
    }
}

#[test]
fn a_home_does_not_return_under_a_narrower_authority() {
    let (world, _model) = scripted(|_| vec![REMEMBER.to_owned()]);
    let mission = run_agent(&world, &[]);
    let id = text(&mission, "id");
    world.skep(&["continue", id, "More"]).exits(0);
    assert_eq!(file(&world, &mission, "seen"), "turn\nturn");
    // As if the earlier round had been able to reach a host that this one can't.
    world.wait_until_brain_exits();
    world.sh(r#"sed -i 's/"hosts":\[\]/"hosts":["wider.example"]/' "$SKEP_HOME"/homes/*/note.json"#);
    world.skep(&["continue", id, "More"]).exits(0);
    assert_eq!(file(&world, &mission, "seen"), "turn");
}

#[test]
fn a_reviewer_gets_no_writers_home() {
    let world = World::new();
    let tasks = "[[tasks]]\nid = 'write'\ncommand = ['sh', '-c', 'touch ~/memory new']
        [[tasks]]\nid = 'read'\nrole = 'reviewer'\nneeds = ['write']\ncommand = ['sh', '-c', 'test -e new -a ! -e ~/memory']";
    std::fs::write(world.path("m.toml"), tasks).unwrap();
    world.skep(&["run", "--file", "../m.toml", "--repo", "."]).exits(0);
}
