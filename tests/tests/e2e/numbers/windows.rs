//! Old rows, and times in other zones.

use serde_json::json;
use skep_tests::World;

use super::alter_ledger;
use crate::oracle::rows;

const COUNT: &str = "SELECT count(*) FROM missions";

/// With a mission that is 100 days old, and one of today.
fn aged(settings: &str) -> World {
    let world = World::new();
    world.configure(settings);
    world.run(&[], "touch old").exits(0);
    alter_ledger(&world, "UPDATE events SET time = strftime('%Y-%m-%dT%H:%M:%fZ', time, '-100 days')");
    world.run(&[], "touch new").exits(0);
    world
}

#[test]
fn a_brains_own_rows_are_whole_by_default_and_a_window_that_cuts_is_stated() {
    let world = aged("name = 'lab'");
    for window in ["", "retention = '200d'"] {
        world.configure(&format!("name = 'lab'\n[fleet]\n{window}"));
        let whole = world.skep(&["sql", "--json", COUNT]).exits(0);
        assert_eq!((&whole.json()["rows"], whole.stderr.as_str()), (&json!([[2]]), ""));
    }

    world.configure("name = 'lab'\n[fleet]\nretention = '90d'");
    let day = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(2400)).strftime("%Y-").to_string();
    let cut = world.skep(&["sql", "--json", COUNT]).exits(0).says(&format!("lab's rows up to {day}"));
    assert_eq!(cut.json()["rows"], json!([[1]]));
    world.skep(&["stats"]).exits(0).says("are left out, by fleet.retention");
}

#[test]
fn a_peers_window_is_stated_and_old_rows_stay_out_of_the_store() {
    let store = tempfile::tempdir().unwrap();
    let fleet = format!("[fleet]\nstore = {}\npublish = ['missions']", json!(store.path()));
    let lab = aged(&format!("name = 'lab'\n{fleet}"));
    let desk = World::new();
    desk.configure(&format!("name = 'desk'\n{fleet}"));
    for brain in [&lab, &desk] {
        brain.skep(&["fleet", "sync"]).exits(0);
    }
    assert_eq!(rows(&lab, COUNT), json!([[2]]));
    let theirs = desk.skep(&["sql", "--json", COUNT]).exits(0).says("left out, by its own fleet.retention");
    assert_eq!(theirs.says("lab's rows up to").json()["rows"], json!([[1]]));
}

#[test]
fn at_time_zone_gives_the_time_in_that_zone() {
    let world = World::new();
    world.run(&[], "touch new").exits(0);
    let ahead = "SELECT date_diff('hour', created, created AT TIME ZONE 'Asia/Tokyo') FROM missions";
    assert_eq!(rows(&world, ahead), json!([[9]]));
}
