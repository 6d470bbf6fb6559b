//! A full disk gives the remedy and loses nothing, and work goes on once there is room.

use std::fs;

use skep_tests::{Ran, World};

use super::fixture::{Latch, in_namespaces, text};
use crate::manual::hints::Printed;

const FULL: &str = "free some space";

/// Runs `script` with `folder` on a small disk. In it, `step NAME COMMAND...` keeps a command's result.
fn on_small_disk(world: &World, folder: &str, script: &str) {
    let prepare = format!(
        "mkdir -p {folder}; cp -a {folder} ../before; mount -t tmpfs -o size=8m,mode=700 none {folder}
        cp -a ../before/. {folder}"
    );
    let helpers = format!(
        "step() {{ \"${{@:2}}\" > ../$1.out 2> ../$1.err; echo -n $? > ../$1.code; }}
        fill() {{ cat /dev/zero >> {folder}/filler 2> /dev/null; }}
        free() {{ rm {folder}/filler; }}
        idle() {{ flock \"$SKEP_HOME/brain.lock\" true; }}
        newest() {{ skep ls | awk 'NR == 2 {{ print $1 }}'; }}"
    );
    in_namespaces(world, &prepare, &format!("{helpers}\n{script}")).exits(0);
}

fn step(world: &World, name: &str) -> Ran {
    let read = |part: &str| fs::read_to_string(world.path(&format!("{name}.{part}"))).unwrap();
    Ran { code: read("code").parse().unwrap(), stdout: read("out"), stderr: read("err") }
}

#[test]
fn a_first_run_says_that_the_disk_is_full_however_little_is_left() {
    let world = World::of_ordinary_user();
    let sizes = ["0", "4", "8", "12", "24", "48", "80", "112", "144", "200"];
    let may_fit = &sizes[7..];
    let script = format!(
        "for left in {}; do
            rm -rf ../skep/*; fill; truncate -s -${{left}}K ../skep/filler
            step full$left skep run -- touch new; idle; free
            step freed$left skep run -- touch new; step audit$left skep audit verify; idle
        done",
        sizes.join(" ")
    );
    on_small_disk(&world, "../skep", &script);
    for left in sizes {
        let full = step(&world, &format!("full{left}"));
        // With the most room, whether a mission fits depends on what the brain has tidied by then.
        if full.code == 0 && may_fit.contains(&left) {
            let branch = full.stdout.lines().find_map(|line| line.strip_prefix("branch: ")).unwrap();
            world.sh(&format!("git cat-file -e {branch}:new"));
        } else {
            assert!([1, 3].contains(&full.code), "{full:#?}");
            full.says(FULL);
        }
        step(&world, &format!("freed{left}")).exits(0);
        step(&world, &format!("audit{left}")).exits(0);
    }
}

#[test]
fn earlier_missions_survive_a_full_state_disk() {
    let world = World::of_ordinary_user();
    let script = "step first skep run --json -- touch new; idle; fill
        step full skep run -- touch other; idle; free
        step list skep ls --json; step audit skep audit verify";
    on_small_disk(&world, "../skep", script);
    step(&world, "full").exits(1).says(FULL);
    assert_eq!(step(&world, "list").exits(0).json()[0], step(&world, "first").exits(0).json());
    step(&world, "audit").exits(0);
}

#[test]
fn a_mission_whose_state_disk_fills_goes_on_once_there_is_room() {
    let world = World::of_ordinary_user();
    let latch = Latch::new(&world);
    fs::write(world.path("work.sh"), format!("echo made > new; echo arrived; {}", latch.line())).unwrap();
    let script = "id=$(skep run --detach --mount ../latch -- bash -c \"$(cat ../work.sh)\")
        until skep logs $id | grep -q arrived; do sleep 0.05; done
        fill; touch ../latch/open; step full skep watch $id; free
        skep resume $id; step done skep show $id --json; step audit skep audit verify";
    on_small_disk(&world, "../skep", script);
    step(&world, "full").exits(3).says(FULL);
    assert_eq!(world.sh(&format!("git show {}:new", text(&step(&world, "done").json(), "branch"))), "made");
    step(&world, "audit").exits(0);
}

#[test]
fn a_mission_that_fills_the_disk_waits_and_reading_starts_nothing() {
    let world = World::of_ordinary_user();
    let latch = Latch::new(&world);
    let fill = format!("rm -f big; [ -e {}/open ] || cat /dev/zero > big", latch.folder);
    fs::write(world.path("work.sh"), format!("echo made > new; echo began; {fill}")).unwrap();
    let script = "head -c 3M /dev/zero > ../skep/filler
        step full skep run --mount ../latch -- bash -c \"$(cat ../work.sh)\"; idle
        for _ in 1 2 3 4 5; do skep ls; idle; done
        free; id=$(newest); idle; step waits skep show $id --json; step logs skep logs $id
        touch ../latch/open; step done $(grep -o 'skep resume [0-9a-f]*' ../full.out | head -1) --json";
    on_small_disk(&world, "../skep", script);
    step(&world, "full").exits(3).hint("free some space, and `skep resume {}` goes on");
    let waits = step(&world, "waits").says(FULL).json();
    assert_eq!(waits["status"], "paused");
    assert!(step(&world, "logs").stdout.matches("attempt 1").count() <= 1);
    let done = step(&world, "done").exits(0).json();
    assert_eq!((&done["tasks"][0]["attempts"], &done["tasks"][0]["failures"][0]), (&1.into(), &().into()));
    assert_eq!(world.sh(&format!("git show {}:new", text(&done, "branch"))), "made");
}

#[test]
fn a_commit_that_does_not_fit_in_the_repository_is_kept_for_retry() {
    let world = World::of_ordinary_user();
    let script = "fill; step full skep run --json -- sh -c 'head -c 99999 /dev/urandom > new'; free
        step done skep retry $(newest) --json; step sound git fsck --no-dangling";
    on_small_disk(&world, ".git", script);
    let full = step(&world, "full").exits(1).says(FULL).json();
    let done = step(&world, "done").exits(0).json();
    assert_eq!(text(&full, "commit"), text(&done, "commit"));
    step(&world, "sound").exits(0);
}
