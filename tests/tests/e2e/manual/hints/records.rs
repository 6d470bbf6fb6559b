//! Hints on the ledger, receipts, knowledge, retention and the fleet.

use std::time::Duration;

use serde_json::json;
use skep_tests::World;

use super::*;
use crate::oracle::rows;

#[test]
fn an_export_and_a_receipt_are_verified_as_the_hints_say() {
    let [world, other] = [World::new(), World::new()];
    world.run(&[], "touch new").exits(0);
    let folder = world.repo.display();
    shell(&world, "skep audit export --json > array; skep audit export > export").exits(0);
    let array = world.skep(&["audit", "verify", "--file", "array"]).exits(1);
    assert_eq!(array.hint("export without --json, for one event a line").flag(0), "--json");
    world.skep(&["audit", "verify", "--file", "export"]).exits(0);

    let wrong = world.skep(&["receipt", "verify", "export"]).exits(1);
    let show = wrong.hint("the envelope that `skep receipt show ID --json` prints");
    show.fill("ID", &newest(&world)).run_with(&world, "> receipt").exits(0);
    let unsigned = shell(&other, &format!("skep receipt verify {folder}/receipt")).exits(2);
    let unsigned = unsigned.hint("give --key, with what `skep peer id` prints on that brain");
    let key = format!("{} {}", unsigned.flag(0), unsigned.run(&world).exits(0).stdout);
    shell(&other, &format!("skep receipt verify {folder}/receipt {key}")).exits(0);

    let verify = format!("skep audit verify --file {folder}/export");
    assert_eq!(
        shell(&other, &verify).exits(1).hint("vouches for its signer {}: give --key").flag(0),
        unsigned.flag(0)
    );
    other.skep(&["ls"]).exits(0);
    assert_eq!(
        shell(&other, &verify).exits(1).hint("brain's export, give its --key").flag(0),
        unsigned.flag(0)
    );
    shell(&other, &format!("{verify} {key}")).exits(0);
}

#[test]
fn damage_to_the_ledger_is_shown_by_the_command_that_is_named() {
    let world = World::new();
    world.run(&[], "touch new").exits(0);
    let id = newest(&world);
    let alter = |sql: &str| {
        world.wait_until_brain_exits();
        rusqlite::Connection::open(world.skep_home.join("ledger.db")).unwrap().execute_batch(sql).unwrap();
    };
    alter("UPDATE missions SET state = ''; UPDATE events SET principal = 'another' WHERE seq = 2");
    world
        .skep(&["show", &id])
        .hint("still in `skep audit list {}`")
        .run(&world)
        .exits(0)
        .says("mission.published");
    let backup = world.skep(&["backup", world.path("backup").to_str().unwrap()]).exits(1);
    backup.hint("see `skep audit verify`").run(&world).exits(1).says("event 2");
    alter("UPDATE events SET hash = 'another' WHERE seq = (SELECT max(seq) FROM events)");
    world
        .run(&[], "true")
        .exits(1)
        .hint("see `skep audit verify`; restore")
        .run(&world)
        .exits(1)
        .says("event 2");
}

#[test]
fn knowledge_is_added_listed_and_vetted_as_the_hints_say() {
    let world = World::new();
    let added = world
        .skep(&["knowledge", "ls"])
        .hint("with: skep knowledge add FILE")
        .fill("FILE", "README.md")
        .run(&world);
    let listed = world.skep(&["knowledge", "show", "ffff"]).hint("`skep knowledge ls` lists them");
    let id = text(&listed.run_with(&world, "--json").exits(0).json()[0], "id").to_owned();
    added.exits(0).hint("prompts: skep knowledge vet ID").fill("ID", &id).run(&world).exits(0);
    assert_eq!(listed.run_with(&world, "--json").json()[0]["tier"], "vetted");
}

#[test]
fn what_retention_keeps_or_has_removed_is_reached_as_the_notes_say() {
    let world = World::new();
    world.run(&[], "touch new").exits(0);
    let done = newest(&world);
    world.run(&["--review"], "echo only > new").exits(3);
    let unpublished = newest(&world);
    world.sh(&format!("git branch skep/{unpublished}"));
    world.skep(&["approve", &unpublished]).exits(1);
    let [holding, damaged, unknown] = [("remotes", "a"), ("remotes", "b"), ("missions", "c")]
        .map(|(folder, digit)| format!("{folder}/{}", digit.repeat(if digit == "c" { 12 } else { 32 })));
    world.sh(&format!(
        "git clone -q --mirror . \"$SKEP_HOME/{holding}\"; cd \"$SKEP_HOME\"; git init -q --bare {damaged}
        echo junk > {damaged}/packed-refs; cp -r missions/{unpublished} {unknown}
        find remotes {unknown} -exec touch -d '2 days ago' {{}} +"
    ));
    world.configure("[retention]\nworkspaces = '1s'\ntranscripts = '1s'");
    std::thread::sleep(Duration::from_millis(1100));

    let kept = world.skep(&["gc"]);
    let work = kept.hint("`skep diff {}` prints the change, and `skep rm {}` removes it");
    work.run(&world).exits(0).says("+only");
    let others = [
        kept.hint("may hold results is kept: {}; `skep gc --force` removes it"),
        kept.hint("fetch what you want, and `skep gc --force` removes it"),
        kept.hint("is not in this ledger; `skep gc --force` removes it"),
    ];
    assert!(others.iter().all(|other| other.command() == others[0].command()));
    work.nth(1).run(&world).exits(0);
    others[0].run(&world).exits(0);
    assert_eq!(world.sh("cd \"$SKEP_HOME\"; find missions remotes -mindepth 1 -maxdepth 1"), "");

    let left =
        world.skep(&["logs", &done]).hint("`skep show {}` and `skep audit list {}` still say what it did");
    left.run(&world).exits(0).says("succeeded");
    left.nth(1).run(&world).exits(0).says("mission.published");

    world.configure("retention.messages = '1s'");
    let reader = rusqlite::Connection::open(world.skep_home.join("ledger.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM events").unwrap();
    let again = world.skep(&["gc"]).exits(1).hint("from being cut; run `skep gc` again");
    reader.execute_batch("COMMIT").unwrap();
    again.run(&world).exits(0);
}

#[test]
fn a_fleets_peers_and_rows_are_found_as_the_notes_say() {
    let store = tempfile::tempdir().unwrap();
    let [lab, desk] = [World::new(), World::new()];
    let join = |world: &World, name: &str| {
        let fleet = format!("store = {}\npublish = ['missions']\nintents = true", json!(store.path()));
        world.configure(&format!("name = '{name}'\n[fleet]\n{fleet}"));
    };
    join(&lab, "lab");
    join(&desk, "desk");
    lab.run(&[], "touch new").exits(0);
    shell(&lab, "skep fleet sync && skep intent claim notes").exits(0);
    let key = lab.skep(&["peer", "id"]).stdout;
    let brains = || rows(&desk, "SELECT brain FROM missions");

    let none = desk
        .skep(&["peer", "ls"])
        .hint("`skep fleet sync` finds those in fleet.store; to pin one first: skep peer trust NAME KEY");
    none.nth(1).fill("NAME", "lab").fill("KEY", key.trim()).run(&desk).exits(0);
    none.run(&desk).exits(0);
    desk.skep(&["peer", "revoke", "nobody"]).hint("`skep peer ls` lists them").run(&desk).says("trusted");
    desk.skep(&["intent", "release", "other"])
        .hint("`skep intent ls` lists the claims")
        .run(&desk)
        .says("notes");

    desk.sh("cd \"$SKEP_HOME/fleet\"; rm -r database loaded.json; sed -i s/succeeded/SUCCEEDED/ segments/peers/*/*");
    let restore = desk.skep(&["sql", "FROM missions"]).hint("`skep fleet sync` restores them");
    let fetch = desk.skep(&["sql", "FROM missions"]).hint("`skep fleet sync` fetches them");
    assert_eq!(restore.command(), fetch.command());
    fetch.run(&desk).exits(0);
    assert_eq!(brains(), json!([["lab"]]));

    join(&lab, "shop");
    lab.skep(&["fleet", "sync"]).exits(0);
    desk.skep(&["fleet", "sync"]).hint("to use that name: skep peer trust {} {}").run(&desk).exits(0);
    assert_eq!(brains(), json!([["shop"]]));
    lab.sh(&format!("rm {}/v1/*/manifest.skep", store.path().display()));
    desk.skep(&["fleet", "sync"]).hint("or `skep peer revoke {}`").run(&desk).exits(0);
    assert_eq!(brains(), json!([]));
}
