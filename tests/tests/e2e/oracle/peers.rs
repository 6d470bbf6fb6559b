//! What `skep fleet`, `skep peer` and `skep intent` print, and where.

use std::fs;

use serde_json::{Value, json};
use skep_tests::World;

/// `lab` and `ops`, which share a folder.
fn pair() -> [World; 2] {
    let worlds = [World::new(), World::new()];
    let store = worlds[0].path("store");
    fs::create_dir(&store).unwrap();
    for (world, name) in worlds.iter().zip(["lab", "ops"]) {
        world.configure(&format!(
            "name = \"{name}\"\n[fleet]\nstore = {store:?}\npublish = [\"missions\"]\nintents = true"
        ));
    }
    worlds
}

/// Two fields of each item that a command lists.
#[track_caller]
fn listed(world: &World, words: &[&str], [first, second]: [&str; 2]) -> Value {
    let list = world.skep(&[words, &["--json"]].concat()).exits(0).json();
    list.as_array().unwrap().iter().map(|item| json!([item[first], item[second]])).collect()
}

#[test]
fn with_no_store_nothing_leaves_and_listings_are_empty() {
    let world = World::new();
    world.run(&[], "touch new").exits(0);
    world.skep(&["fleet", "sync"]).exits(0).says("nothing leaves");
    assert_eq!(world.skep(&["fleet", "sync", "--json"]).exits(0).json()["store"], Value::Null);
    assert_eq!(world.skep(&["fleet", "sync", "--dry-run"]).exits(0).says("nothing would leave").stdout, "");
    world.skep(&["peer", "ls"]).exits(0).says("No peers yet");
    assert_eq!(world.skep(&["peer", "ls", "--json"]).exits(0).json(), json!([]));
    world.skep(&["intent", "claim", "parser"]).exits(2).says("intents = true");
}

#[test]
fn a_dry_run_prints_only_rows_on_standard_output_and_a_sync_counts_them() {
    let [lab, ops] = pair();
    let sharing = fs::read_to_string(lab.skep_home.join("config.toml")).unwrap();
    lab.configure("name = \"lab\"");
    let mission = lab.run(&[], "touch new").exits(0).json();
    lab.wait_until_brain_exits();
    lab.configure(&sharing);

    let ran = lab.skep(&["fleet", "sync", "--dry-run"]).exits(0).says("1 row and 0 intents would leave");
    let row = ran.json();
    assert_eq!(
        (&row["lane"], &row["mission"], ran.stdout.lines().count()),
        (&json!("missions"), &mission["id"], 1)
    );
    let whole = lab.skep(&["fleet", "sync", "--dry-run", "--json"]).exits(0).json();
    assert_eq!(json!([whole["rows"], whole["intents"], whole["removed"]]), json!([[row], [], []]));
    lab.wait_until_brain_exits();
    assert_eq!(lab.sh("find ../store -type f"), "");

    lab.skep(&["fleet", "sync"]).exits(0).says("published: 1 row in 1 segment\n");
    ops.skep(&["fleet", "sync"]).exits(0).says("fetched: 1 row in 1 segment\npeers: lab\n");
}

#[test]
fn a_refused_key_is_a_warning_and_trust_and_revoke_list_the_peers() {
    let [lab, ops] = pair();
    let other_key = World::new().skep(&["peer", "id"]).stdout;
    let fields = ["name", "status"];
    assert_eq!(listed(&ops, &["peer", "trust", "lab", &other_key], fields), json!([["lab", "trusted"]]));
    ops.skep(&["peer", "ls"]).exits(0).says("lab   trusted").says(&other_key);
    lab.run(&[], "touch new").exits(0);
    lab.skep(&["fleet", "sync"]).exits(0);

    let ran = ops.skep(&["fleet", "sync", "--json"]).exits(0);
    let problem = ran.json()["problems"][0].as_str().unwrap().to_owned();
    assert!(
        problem.contains("another key") && ran.stderr.contains(&format!("warning: {problem}")),
        "{ran:?}"
    );
    assert!(
        listed(&ops, &["peer", "revoke", "lab"], fields)
            .as_array()
            .unwrap()
            .contains(&json!(["lab", "revoked"]))
    );
    ops.skep(&["peer", "trust", "lab", "not-a-key"]).exits(2);
}

#[test]
fn a_contested_claim_warns_with_the_peers_name_and_still_stands() {
    let [lab, ops] = pair();
    assert_eq!(lab.skep(&["intent", "claim", "parser", "--ttl", "2h"]).exits(0).stderr, "");
    let ran = ops.skep(&["intent", "claim", "parser"]).exits(0).says("ops (this brain)");
    assert!(ran.stderr.starts_with("warning: the peer lab also claims parser, until 2"), "{ran:?}");
    let fields = ["brain", "subject"];
    assert_eq!(listed(&lab, &["intent", "release", "parser"], fields), json!([["ops", "parser"]]));
    assert_eq!(listed(&ops, &["intent", "ls"], fields), json!([["ops", "parser"]]));
    ops.skep(&["intent", "release", "parser"]).exits(0).says("Released");
    lab.skep(&["intent", "ls"]).exits(0).says("No live claims");
    lab.skep(&["intent", "claim", "parser", "--ttl", "soon"]).exits(2);
}

#[test]
fn a_mission_tells_of_a_peers_claim_once_however_it_is_run() {
    let [lab, ops] = pair();
    lab.skep(&["intent", "claim", "parser"]).exits(0);
    fs::write(ops.path("mission.toml"), "subject = \"lexer\"\ncommand = [\"touch\", \"new\"]").unwrap();
    let run = |flags: &[&str]| ops.skep(&[&["run", "--file", "../mission.toml"], flags].concat()).exits(0);
    let warnings =
        |text: &str| text.lines().filter(|line| line.starts_with("note:") && line.contains("lab")).count();
    assert_eq!(warnings(&run(&[]).stderr), 0);
    for flags in [&[][..], &["--json"], &["--detach"]] {
        let ran = run(&[&["--subject", "parser"], flags].concat());
        assert_eq!((warnings(&ran.stderr), warnings(&ran.stdout)), (1, 0), "{ran:?}");
        assert!(flags != ["--json"] || ran.json()["notes"].to_string().contains("lab"), "{ran:?}");
    }
}
