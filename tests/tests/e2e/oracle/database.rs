//! The oracle's database and program can go missing, and nothing is lost.

use std::fs;
use std::path::Path;

use serde_json::json;
use skep_tests::World;

use super::{Installed, database, rows};

/// It gets the database's file, and what the file holds.
type Harm = fn(&Path, &[u8]) -> std::io::Result<()>;

#[test]
fn a_deleted_or_damaged_database_is_rebuilt() {
    let world = World::new();
    let mission = world.run(&[], "touch new").exits(0).json();
    let sql = "SELECT mission, (SELECT count(*) FROM actions WHERE actions.mission = missions.mission) FROM missions";
    let before = rows(&world, sql);
    assert_eq!(before[0][0], mission["id"]);
    let harms: [Harm; 6] = [
        |file, _| fs::remove_file(file),
        |file, _| fs::remove_dir_all(file.parent().unwrap()),
        |file, _| fs::write(file, ""),
        |file, _| fs::write(file, "not a database"),
        |file, bytes| fs::write(file, &bytes[..bytes.len() / 2]),
        // Its three headers stay whole.
        |file, bytes| fs::write(file, [&bytes[..12288], &vec![0x55; bytes.len() - 12288]].concat()),
    ];
    for (number, harm) in harms.iter().enumerate() {
        let file = database(&world);
        harm(&file, &fs::read(&file).unwrap()).unwrap();
        assert_eq!(rows(&world, sql), before, "harm {number}");
    }
}

#[test]
fn queries_at_once_on_a_new_fleet_all_get_their_rows() {
    let world = World::new();
    world.run(&[], "touch new").exits(0);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(rows(&world, "SELECT count(*) FROM missions"), json!([[1]])));
        }
    });
}

#[test]
fn a_missing_oracle_is_named_with_how_to_get_it_and_stops_no_mission() {
    let world = World::new();
    let installed = Installed::without_oracle(&world);
    installed.skep(&["run", "--", "touch", "new"]).exits(0);
    for words in [&["sql", "SELECT 1"][..], &["stats"]] {
        installed.skep(words).exits(1).says("skep-oracle").says("scripts/install");
    }
    installed.add_oracle("skep-oracle");
    let counted = installed.skep(&["sql", "--json", "SELECT count(*) FROM missions"]).exits(0).json();
    assert_eq!(counted["rows"], json!([[1]]));
}
