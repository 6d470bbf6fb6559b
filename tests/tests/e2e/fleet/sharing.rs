//! Rows go out, and come in.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use skep_fleet::segment;
use skep_tests::stub::Stub;
use skep_tests::{World, until};

use super::{ALL, Member, NONE, Store, column, holds, rows};

#[test]
fn two_brains_share_rows_through_a_folder() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let desk = store.join("desk", "publish = ['missions']");
    lab.work("Mend the fence");
    desk.work("Paint the gate");
    for member in [&lab, &desk, &lab] {
        member.synced();
    }
    for member in [&lab, &desk] {
        assert_eq!(member.missions(), ["desk: Paint the gate", "lab: Mend the fence"]);
    }
    assert_eq!(column(&lab, "SELECT DISTINCT brain FROM actions"), ["lab"]);
    assert_eq!(column(&desk, "SELECT DISTINCT brain FROM actions ORDER BY 1"), ["desk", "lab"]);
    lab.skep(&["audit", "verify"]).exits(0);
    lab.skep(&["doctor"]).exits(0).says("brains that publish there: 2");
}

#[test]
fn nothing_leaves_unless_a_lane_is_named() {
    let world = World::new();
    world.run(&["Stay here"], "touch made").exits(0);
    assert_eq!(world.skep(&["fleet", "sync", "--json"]).exits(0).json()["store"], Value::Null);
    assert_eq!(column(&world, "SELECT directive FROM missions"), ["Stay here"]);

    let store = Store::new();
    let reader = store.join("reader", "");
    let writer = store.join("writer", ALL);
    reader.work("Stay here");
    reader.synced();
    assert_eq!(fs::read_dir(store.path()).unwrap().count(), 0);
    writer.work("Go out");
    writer.synced();
    reader.synced();
    assert_eq!(reader.missions(), ["reader: Stay here", "writer: Go out"]);
    assert!(!store.folder_of(&reader).exists());
}

#[test]
fn a_misspelt_lane_or_a_lane_with_no_store_is_an_error() {
    let world = World::new();
    for (settings, words) in [
        ("[fleet]\nstore = 'store'\npublish = ['mission']", "missions"),
        ("[fleet]\nstore = 'store'\n[[repos]]\nrepo = '.'\npublish = ['Usage']", "usage"),
        ("[fleet]\npublish = ['missions']", "fleet.publish needs fleet.store"),
        ("[fleet]\nstore = 'ftp://host/folder'", "must be a folder or s3://"),
        ("[fleet]\nretention = '0s'", "fleet.retention must be"),
    ] {
        world.configure(settings);
        world.skep(&["fleet", "sync"]).exits(2).says(words);
    }
}

#[test]
fn a_dry_run_prints_exactly_what_the_sync_then_writes() {
    let store = Store::new();
    let lab = store.join("lab", "publish = ['missions', 'actions']");
    lab.work("Mend the fence");
    let shown = lab.skep(&["fleet", "sync", "--dry-run"]).exits(0).stdout;
    let shown: Vec<Value> = shown.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(fs::read_dir(store.path()).unwrap().count(), 0);

    assert_eq!(lab.synced()["published_rows"], shown.len());
    let mut written = Vec::new();
    for file in fs::read_dir(store.folder_of(&lab).join("segments")).unwrap() {
        for row in segment::rows(&fs::read(file.unwrap().path()).unwrap()).unwrap().map(Result::unwrap) {
            let names = row.lane().columns().iter().map(|column| column.name);
            let mut object: Value = names.zip(row.cells().iter().cloned()).collect();
            object["lane"] = json!(row.lane());
            written.push(object);
        }
    }
    assert!(shown.len() > 3);
    assert_eq!(shown, written);
    assert_eq!(lab.skep(&["fleet", "sync", "--dry-run"]).exits(0).stdout, "");
}

#[test]
fn a_sync_moves_only_what_is_new_and_a_mission_keeps_one_row() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let desk = store.join("desk", "");
    let held = lab.run(&["Wait for me", "--review"], "touch made").json();
    // Each refusal or jail is an event. These fill the first block, so the mission spans two.
    lab.sh(&format!("for _ in $(seq 130); do {} jail -- true; done", lab.skep_program().display()));
    let first = lab.synced()["published_rows"].as_u64().unwrap();
    desk.synced();
    assert_eq!(column(&desk, "SELECT status FROM missions"), ["awaiting_review"]);
    assert_eq!((&lab.synced()["published_rows"], &desk.synced()["fetched_rows"]), (&json!(0), &json!(0)));

    lab.skep(&["approve", held["id"].as_str().unwrap()]).exits(0);
    let second = lab.synced()["published_rows"].as_u64().unwrap();
    assert!(first > 256 && second < 40, "{first} and then {second}");
    assert_eq!(desk.synced()["fetched_rows"], second);
    assert_eq!(column(&desk, "SELECT status FROM missions"), ["succeeded"]);
    let actions = "SELECT count(*), count(DISTINCT seq) FROM actions WHERE brain = 'lab'";
    assert_eq!(rows(&desk, actions), rows(&lab, actions));
    assert_eq!(rows(&desk, actions)[0][0], rows(&desk, actions)[0][1]);
}

#[test]
fn a_store_that_is_down_or_emptied_loses_nothing() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let desk = store.join("desk", "");
    lab.work("First");
    lab.synced();
    desk.synced();

    fs::remove_dir_all(store.path().join("v1")).unwrap();
    fs::write(store.path().join("v1"), "in the way").unwrap();
    lab.work("Second");
    lab.sync().exits(1).says("can't be used").says("nothing is lost");
    lab.skep(&["fleet", "sync", "--dry-run"]).exits(0).says("Second").says("can't be used");
    desk.sync().exits(1);
    assert_eq!(desk.missions(), ["lab: First"]);

    fs::remove_file(store.path().join("v1")).unwrap();
    desk.sync().exits(0).says("lab's manifest is not in the store");
    lab.sync().exits(0).says("lacked this brain's manifest");
    desk.synced();
    assert_eq!(desk.missions(), ["lab: First", "lab: Second"]);
}

#[test]
fn a_store_whose_disk_is_gone_is_not_made_anew() {
    let disk = Store::new();
    let lab = Member::new("lab", disk.path().join("mount/fleet").to_str().unwrap(), ALL);
    lab.skep(&["doctor"]).exits(0).says("does not exist");
    lab.work("First");
    lab.synced();
    fs::rename(disk.path().join("mount"), disk.path().join("away")).unwrap();
    lab.sync().exits(1).says("can't be used");
    assert!(!disk.path().join("mount").exists());
}

#[test]
fn a_store_that_never_answers_does_not_hold_a_mission() {
    let silent = Stub::start(|mut socket| std::io::copy(&mut socket, &mut std::io::sink()).map(drop));
    let settings = format!("{ALL}\nintents = true\nendpoint = 'http://{}'", silent.address);
    let mut lab = Member::new("lab", "s3://fleet", &settings);
    lab.world.set("AWS_ACCESS_KEY_ID", "made-up");
    lab.world.set("AWS_SECRET_ACCESS_KEY", "made-up-secret");
    let mission = lab.work("Go on regardless");
    // Had the mission waited for its claim to fail, it would have a note of that.
    assert_eq!((&mission["status"], &mission["notes"]), (&json!("succeeded"), &json!([])));
    until("the store is tried", || (silent.connections() > 0).then_some(()));
    assert_eq!(lab.missions(), ["lab: Go on regardless"]);
}

#[test]
fn serve_syncs_in_the_background() {
    let store = Store::new();
    let lab = store.join("lab", &format!("{ALL}\ninterval = '200ms'"));
    let desk = store.join("desk", "interval = '200ms'");
    let serving = [&lab, &desk].map(|member| {
        let child = member.command(member.skep_program()).arg("serve").stderr(Stdio::null()).spawn().unwrap();
        until("it serves", || member.brain().filter(|brain| brain.as_raw_pid().unsigned_abs() == child.id()));
        child
    });
    lab.work("Mend the fence");
    until("the row arrives", || (desk.missions() == ["lab: Mend the fence"]).then_some(()));
    for mut child in serving {
        child.kill().and(child.wait()).unwrap();
    }
}

#[test]
fn rows_age_out_of_the_store_and_of_every_fleet() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let desk = store.join("desk", "");
    lab.work("Soon forgotten");
    lab.synced();
    desk.synced();
    assert!(holds(store.path(), "Soon forgotten") && desk.missions().len() == 1);

    desk.settle("retention = '1s'");
    until("the reader's window passes", || desk.missions().is_empty().then_some(()));
    lab.settle(&format!("{ALL}\nretention = '1s'"));
    until("the writer's window passes", || lab.missions().is_empty().then_some(()));
    lab.synced();
    assert!(!holds(store.path(), "Soon forgotten"));
    desk.settle("");
    desk.synced();
    assert_eq!(desk.missions(), NONE);
}

#[test]
fn the_whole_fleet_folder_can_be_deleted() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let desk = store.join("desk", ALL);
    lab.work("Mend the fence");
    desk.work("Paint the gate");
    lab.synced();
    desk.synced();
    fs::remove_dir_all(desk.skep_home.join("fleet")).unwrap();
    desk.skep(&["sql", "SELECT directive FROM missions"])
        .exits(0)
        .says("Paint the gate")
        .says("lab's rows are missing");
    desk.synced();
    assert_eq!(desk.missions(), ["desk: Paint the gate", "lab: Mend the fence"]);
}
