//! Changed files and lines.

use serde_json::json;
use skep_tests::World;

use super::alter_ledger;
use crate::mission::fixture::text;
use crate::oracle::rows;

#[test]
fn every_changed_file_is_counted_and_a_list_that_stops_says_so() {
    let world = World::new();
    let mission = world.run(&[], "rm README.md; for n in {1..1199}; do seq 2 > f$n; done").exits(0).json();
    let id = text(&mission, "id");
    assert_eq!(mission["changed"], json!({ "files": 1200, "added": 2398, "removed": 1, "at_least": false }));
    assert_eq!(mission["changes"].as_array().unwrap().len(), 500);
    let counts = "SELECT files_changed, lines_added, lines_removed FROM missions";
    assert_eq!(rows(&world, counts), json!([[1200, 2398, 1]]));
    let shown = world.skep(&["show", id]).says("  1200 files changed, +2398 -1");
    shown.says(&format!("the other files are in `skep diff {id}`"));

    // The first release stored the list alone.
    alter_ledger(&world, "UPDATE missions SET state = json_remove(state, '$.more_changes')");
    world.skep(&["show", id]).says("at least 500 files changed");
}

#[test]
fn large_files_have_the_counts_that_git_gives() {
    let world = World::new();
    let table = "seq -f %0999g 9000";
    world.commit(&format!("{table} > edited; cp edited deleted; cp edited shrunk"));
    let work = format!(
        "{table} | tr 0 x | head -c -1 > added; rm deleted; seq 3 > shrunk; head -c 9M /dev/zero > binary
        sed -i -e 2d -e '4000s/^/x/' -e '8990a new' -e '8995a new' edited"
    );
    let mission = world.run(&[], &work).exits(0).json();
    let line = |it: &serde_json::Value| format!("{}\t{}\t{}", it["added"], it["removed"], text(it, "path"));
    let ours: Vec<String> = mission["changes"].as_array().unwrap().iter().map(line).collect();
    let gits = world.sh(&format!("git diff --numstat --no-renames main {}", text(&mission, "branch")));
    assert_eq!(ours.join("\n"), gits.replace('-', "0"));
    assert_eq!(mission["changed"]["added"], 9006);
}
