//! `skep audit` finds any change to the ledger or to an export.

use std::fs;

use serde_json::Value;
use skep_tests::{Ran, World};

use super::fixture::{branches, text};

/// A world with one finished mission, no brain, and a copy of the ledger in `../saved`.
fn recorded() -> World {
    let world = World::new();
    world.run(&["Private words", "--check", "true"], "touch new").exits(0);
    world.wait_until_brain_exits();
    world.sh("mkdir ../saved; cp \"$SKEP_HOME\"/ledger.* ../saved");
    world
}

fn restore(world: &World, files: &str) {
    world.wait_until_brain_exits();
    world.sh(&format!("rm -f \"$SKEP_HOME\"/{files}; cp ../saved/{files} \"$SKEP_HOME\""));
}

fn tamper(world: &World, sql: &str) {
    restore(world, "ledger.*");
    rusqlite::Connection::open(world.skep_home.join("ledger.db")).unwrap().execute_batch(sql).unwrap();
}

fn verify(world: &World, flags: &[&str]) -> Ran {
    world.skep(&[&["audit", "verify", "--json"], flags].concat())
}

fn verify_export(world: &World, export: &str, flags: &[&str]) -> Ran {
    fs::write(world.path("export"), export).unwrap();
    verify(world, &[&["--file", "../export"], flags].concat())
}

#[test]
fn every_step_is_an_event_with_a_principal_and_no_free_text() {
    let export = recorded().skep(&["audit", "export"]).exits(0).stdout;
    let lines: Vec<Value> = export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (head, events) = lines.split_last().unwrap();
    assert_eq!(
        events.iter().map(|event| text(event, "kind")).collect::<Vec<_>>().join(" "),
        "mission.created mission.started jail.starting jail.ended attempt.finished \
         jail.starting jail.ended commit.checked receipt.signed mission.published"
    );
    assert_eq!((&head["head"], text(&events[9]["data"], "status")), (&events[9]["hash"], "succeeded"));
    assert!(events.iter().all(|event| !text(event, "principal").is_empty()) && !export.contains("Private"));
}

#[test]
fn an_edited_removed_or_reordered_event_and_a_cut_tail_are_found_in_the_database() {
    let world = recorded();
    let swap = "UPDATE events SET seq = 0 WHERE seq = 3; UPDATE events SET seq = 3 WHERE seq = 4;
        UPDATE events SET seq = 4 WHERE seq = 0";
    for (sql, problem) in [
        ("UPDATE events SET principal = 'other' WHERE seq = 3", "event 3 was edited"),
        ("UPDATE events SET data = 'junk' WHERE seq = 9", "event 9 was edited"),
        ("DELETE FROM events WHERE seq = 3", "event 3 was removed"),
        (swap, "event 3 "),
        ("DELETE FROM events WHERE seq > 7", "the tail was cut"),
        ("DELETE FROM events", "the tail was cut"),
        ("DELETE FROM checkpoint", "checkpoint is missing"),
        ("UPDATE texts SET text = 'Other words' WHERE text = 'Private words'", "was edited"),
    ] {
        tamper(&world, sql);
        verify(&world, &[]).exits(1).says(problem);
    }
    tamper(&world, "DELETE FROM texts");
    verify(&world, &[]).exits(0);
}

#[test]
fn an_edited_removed_or_reordered_event_and_a_cut_tail_are_found_in_an_export() {
    let world = recorded();
    let export = world.skep(&["audit", "export"]).exits(0).stdout;
    let lines: Vec<&str> = export.lines().collect();
    let pick = |numbers: &[usize]| numbers.iter().map(|n| lines[n - 1]).collect::<Vec<_>>().join("\n");
    for (altered, problem) in [
        (export.replace("\"passed\":true", "\"passed\":false"), "event 8 was edited"),
        (export.replace("\"passed\":true", "\"passed\":false,\"passed\":true"), "line 8"),
        (pick(&[1, 2, 4, 5, 6, 7, 8, 9, 10]), "event 3 was removed"),
        (pick(&[1, 2, 4, 3, 5, 6, 7, 8, 9, 10]), "event 3 was removed or moved"),
        (pick(&[1, 2, 3, 11]), "the tail was cut"),
        (pick(&[1, 2, 3]), "the tail was cut"),
        (String::new(), "the tail was cut"),
        (world.skep(&["audit", "export", "--json"]).stdout, "without --json"),
        (export.repeat(2), "after the signed head"),
    ] {
        verify_export(&world, &altered, &[]).exits(1).says(problem);
    }
    let sorted = lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap().to_string() + "\n");
    verify_export(&world, &sorted.collect::<String>(), &[]).exits(0);
    verify_export(&world, &format!("\u{feff}{}", export.replace('\n', "\r\n")), &[]).exits(0);
}

#[test]
fn a_rolled_back_database_is_found_by_the_head_beside_it_or_by_a_noted_one() {
    let world = recorded();
    let old = verify(&world, &[]).exits(0).json();
    world.run(&[], "touch other").exits(0);
    let new = verify(&world, &["--head", text(&old, "head")]).exits(0).json();
    restore(&world, "ledger.db*");
    verify(&world, &[]).exits(1).says("the tail was cut");
    verify_export(&world, &world.skep(&["audit", "export"]).stdout, &[]).exits(1).says("the tail was cut");
    restore(&world, "ledger.*");
    verify(&world, &[]).exits(0);
    verify(&world, &["--head", text(&new, "head")]).exits(1).says("no event has the hash");
}

#[test]
fn another_brains_export_verifies_only_with_its_key() {
    let theirs = recorded();
    let ours = World::new();
    let export = theirs.skep(&["audit", "export"]).stdout;
    let key = theirs.skep(&["peer", "id"]).stdout;
    verify_export(&ours, &export, &[]).exits(1).says("--key");
    verify_export(&ours, &export, &["--head", text(&verify(&theirs, &[]).json(), "head")]).exits(0);
    let own = ours.skep(&["peer", "id"]).exits(0).stdout;
    verify_export(&ours, &export, &["--key", &own]).exits(1).says("not signed by");
    verify_export(&ours, &export, &["--key", &key]).exits(0);
    ours.sh(&format!("cp {}/ledger.* \"$SKEP_HOME\"", theirs.path("saved").display()));
    verify(&ours, &[]).exits(1).says("not signed by");
}

#[test]
fn nothing_runs_on_a_damaged_ledger_until_it_is_restored() {
    let world = recorded();
    let cut = || tamper(&world, "DELETE FROM events WHERE seq > 7");
    let with = |script: &str| drop(world.sh(&format!("cd \"$SKEP_HOME\"; {script}")));
    let damages: [&dyn Fn(); 4] = [&cut, &|| with("rm ledger.head"), &|| with("rm ledger.db*"), &|| {
        with("rm ledger.db*; yes | head -c 8192 > ledger.db")
    }];
    for damage in damages {
        damage();
        world.run(&[], "touch other").exits(1).says("the ledger is damaged").says("restore");
        world.skep(&["jail", "true"]).exits(1).says("the ledger is damaged");
        verify(&world, &[]).exits(1);
        restore(&world, "ledger.*");
    }
    assert_eq!(branches(&world).len(), 1);
    world.run(&[], "touch other").exits(0);
}
