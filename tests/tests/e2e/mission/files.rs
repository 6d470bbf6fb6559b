//! Mission files.

use std::fs;

use serde_json::json;
use skep_tests::{Ran, World};

use super::fixture::{branches, changed, file, text};

fn run_file(world: &World, toml: &str, flags: &[&str]) -> Ran {
    fs::write(world.path("mission.toml"), toml).unwrap();
    world.skep(&[&["run", "--json", "--file", "../mission.toml"], flags].concat())
}

#[test]
fn tasks_run_after_what_they_need_and_get_their_instructions_in_order() {
    let world = World::new();
    world.commit("echo Rules > AGENTS.md; ln -s AGENTS.md CLAUDE.md");
    let toml = "directive = 'Whole'\nchecks = ['cmp prompt copy']
        [[task]]\nid = 'second'\nneeds = ['first']\ncommand = ['cp', 'prompt', 'copy']
        [[task]]\nid = 'first'\nprompt = 'Part'\ninstructions = ['README.md', 'CLAUDE.md']\ncommand = ['tee', 'prompt']";
    let mission = run_file(&world, toml, &[]).exits(0).json();
    assert_eq!(file(&world, &mission, "copy"), "hello\n\nRules\n\nWhole\n\nPart");
    assert_eq!(mission["checked"], true);
}

#[test]
fn a_failed_task_skips_its_dependents_and_nothing_is_published() {
    let world = World::new();
    let toml = "[[task]]\nid = 'a'\ncommand = ['touch', 'a']\n[[task]]\nid = 'b'\ncommand = ['false']
        [[task]]\nid = 'c'\nneeds = ['b']\ncommand = ['touch', 'c']";
    let mission = run_file(&world, toml, &[]).exits(1).json();
    assert_eq!([0, 1, 2].map(|n| text(&mission["tasks"][n], "status")), ["succeeded", "failed", "skipped"]);
    assert!(branches(&world).is_empty());
}

#[test]
fn tasks_that_undo_each_other_are_no_changes() {
    let world = World::new();
    let toml = "[[task]]\nid = 'a'\ncommand = ['touch', 'a']\n[[task]]\nid = 'b'\nneeds = ['a']\ncommand = ['rm', 'a']";
    assert_eq!(run_file(&world, toml, &[]).exits(0).json()["status"], "no_changes");
}

#[test]
fn a_wrong_mission_file_is_refused_before_anything_runs() {
    let world = World::new();
    for (toml, words) in [
        ("\nchekcs = ['true']", "mission.toml, line 3: unknown field `chekcs`"),
        ("[[task]]\nid = 'a'\nneed = []", "line 4: unknown field `need`"),
        ("env = 'TOKEN=made-up'", "line 2: invalid type: string, expected a sequence"),
        ("timeout = 'soon'", "line 2"),
        ("directive = “curly”", "plain quotes"),
        ("checks = ['']", "empty entry"),
        ("[[task]]\nid = 'a'\nneeds = ['b']\n[[task]]\nid = 'b'\nneeds = ['a']", "cycle: a, b"),
        ("[[task]]\nid = 'a'\nneeds = ['z']", "needs z, which is not a task"),
        ("[[task]]\nid = 'a'\n[[task]]\nid = 'a'", "two tasks have the id a"),
        ("[[task]]\nid = 'a'\ninstructions = ['absent.md']", "absent.md is not in the base commit"),
        ("[[task]]\nid = 'a'\ninstructions = ['../home/.gitconfig']", "is not a path"),
    ] {
        run_file(&world, &format!("command = ['true']\n{toml}"), &[]).exits(2).says(words);
    }
    assert_eq!(world.skep(&["ls", "--json"]).json(), json!([]));
}

#[test]
fn flags_replace_a_files_single_values_and_add_to_its_lists() {
    let world = World::new();
    let toml =
        "\u{feff}directive = 'Old'\r\nrepo = 'repo'\r\ncommand = ['tee', 'new']\r\nchecks = ['true']\r\n";
    let mission = run_file(&world, toml, &["New", "--check", "grep New new"]).exits(0).json();
    assert_eq!([0, 1].map(|n| text(&mission["checks"][n], "command")), ["true", "grep New new"]);
    assert_eq!(changed(&world, &mission), "A new");
}
