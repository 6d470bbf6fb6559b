//! What is kept of an entry: in the files, in the ledger and in the fleet.

use serde_json::json;
use skep_tests::World;

use super::{add, knowledge, lesson, listed, on, vetted};
use crate::swarm::fixture::text;

const SEARCH: &str = r#"/skep/bee tool search_knowledge '{"query": "walrus"}' > /dev/null"#;

fn files_with(world: &World, folder: &str, word: &str) -> String {
    world.sh(&format!("grep -rlaiF -D skip -- {word} {folder} || test $? = 1"))
}

#[test]
fn rm_erases_the_text_from_the_files_and_lists_the_missions_that_read_it() {
    let world = World::new();
    // A brain that stays has not folded its write-ahead log into the database by leaving.
    let mut brain = crate::mission::fixture::spawn(&world, &["serve"]);
    skep_tests::until("the brain is there", || world.brain());
    add(&world, "a.md", "Walrus yyearlier", &[]);
    let entry = vetted(&world, "a.md", &"Walrus zzsecret, and more words.\n".repeat(300));
    let kept = add(&world, "b.md", "Seal", &[]);
    let readers =
        [world.run(&["Walrus"], "true"), world.run(&[], SEARCH)].map(|ran| ran.exits(0).json()["id"].take());
    world.run(&["Unrelated"], "true").exits(0);
    // grep fails on a file that goes while it looks.
    skep_tests::until("the workspaces are removed", || {
        world.sh("ls -A $SKEP_HOME/scratch").is_empty().then_some(())
    });
    assert_ne!(files_with(&world, "$SKEP_HOME", "zsecret"), "");

    assert_eq!(on(&world, "rm", &entry), json!({ "id": entry["id"], "missions": readers }));
    // The index stores a word without the start that it shares with the one before.
    for word in ["zsecret", "yearli"] {
        assert_eq!(files_with(&world, "$SKEP_HOME", word), "");
    }
    assert_eq!(listed(&world, &["search", "walrus seal"], "id"), json!([kept["id"]]));
    knowledge(&world, &["rm", text(&entry, "id")]).exits(2).says("no entry's id starts with");
    world.skep(&["audit", "verify"]).exits(0);
    world.kill_brain();
    brain.wait().unwrap();
}

#[test]
fn the_fleet_gets_who_added_vetted_and_read_an_entry_and_none_of_its_text() {
    let world = World::new();
    world.sh("mkdir ../store");
    let lanes = "['missions', 'tasks', 'findings', 'actions', 'usage']";
    world.configure(&format!("[fleet]\nstore = '../store'\npublish = {lanes}"));
    let entry = add(&world, "canary-name.md", "Walrus canary-text", &[]);
    let mission = world.run(&[], &format!("{SEARCH}; {}", lesson("canary-lesson"))).exits(0).json();
    on(&world, "vet", &entry);
    world.skep(&["fleet", "sync"]).exits(0);

    let sql = "SELECT kind, entry, principal, mission, bee FROM actions WHERE entry IS NOT NULL ORDER BY seq";
    let id = &entry["id"];
    let who = &entry["author"];
    let lesson = &listed(&world, &["ls"], "id")[0];
    assert_eq!(
        world.skep(&["sql", "--json", sql]).exits(0).json()["rows"],
        json!([
            ["knowledge.added", id, who, null, null],
            ["knowledge.read", id, who, mission["id"], "main/1"],
            ["knowledge.added", lesson, who, mission["id"], "main/1"],
            ["knowledge.read", id, who, null, null],
            ["knowledge.vetted", id, who, null, null],
        ])
    );
    assert_ne!(files_with(&world, "../store", text(&entry, "id")), "");
    assert_eq!(files_with(&world, "../store $SKEP_HOME/fleet", "canary"), "");
    assert!(!world.skep(&["audit", "export"]).exits(0).stdout.contains("canary"));
}
