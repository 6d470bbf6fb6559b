//! A held mission is published to the repository that it began in, wherever that is now, and to no other.

use serde_json::Value;
use skep_tests::World;

use super::go_on;
use crate::mission::fixture::{ask, branches, file};

const GONE: &str = "the mission's repository is no longer at";

fn held(world: &World) -> Value {
    world.run(&["--review"], "echo made > new").exits(3).json()
}

#[test]
fn a_mission_outlives_the_linked_worktree_that_it_began_in() {
    let mut world = World::new();
    world.sh("git worktree add -q ../linked");
    world.repo = world.path("linked");
    let mission = held(&world);
    world.repo = world.path("repo");
    world.sh("git worktree remove ../linked; git init -q ../linked");
    world.repo = world.home.clone();
    ask(&world, "approve", &mission).exits(0);
    go_on(&world, "continue", &mission, "echo more >> new").exits(3);
    let last = ask(&world, "approve", &mission).exits(0).json();
    world.repo = world.path("repo");
    assert_eq!(file(&world, &last, "new"), "made\nmore");
    assert_eq!(world.sh("git -C ../linked count-objects"), "0 objects, 0 kilobytes");
}

#[test]
fn a_repository_that_was_moved_nearby_gets_the_branch_and_a_clone_in_its_place_does_not() {
    let mut world = World::new();
    let mission = held(&world);
    world.sh("cd ..; mkdir old; mv repo old/renamed; git clone -q old/renamed repo");
    let published = ask(&world, "approve", &mission).exits(0).json();
    assert!(branches(&world).is_empty());
    world.repo = world.path("old/renamed");
    assert_eq!(file(&world, &published, "new"), "made");
}

#[test]
fn a_repository_that_was_moved_far_is_found_from_inside_it() {
    // A copy and a removal is what a move to another disk does.
    for mover in ["mv repo $far", "cp -a repo $far; rm -rf repo"] {
        let mut world = World::new();
        let mission = held(&world);
        let [far, clone] = ["a/b/c/d/far", "clone"].map(|name| world.path(name));
        world.sh(&format!("cd ..; far={far:?}; git clone -q repo clone; mkdir -p a/b/c/d; {mover}"));
        world.repo = clone;
        ask(&world, "approve", &mission)
            .exits(1)
            .says(GONE)
            .says("run the command inside it")
            .says("skep retry");
        assert!(branches(&world).is_empty());
        world.repo = far;
        assert_eq!(file(&world, &ask(&world, "retry", &mission).exits(0).json(), "new"), "made");
    }
}

#[test]
fn neither_the_repository_around_a_removed_one_nor_a_new_one_in_its_place_gets_its_history() {
    let mut world = World::new();
    let outer = world.repo.clone();
    world.commit("git init -q -b main inner; cd inner; echo private > file");
    world.repo = outer.join("inner");
    let mission = held(&world);
    let base = world.sh("git rev-parse HEAD; git clone -q --bare . ~/backup.git; rm -rf .git");
    ask(&world, "approve", &mission).exits(1).says(GONE);
    world.sh("git init -q");
    ask(&world, "retry", &mission).exits(1).says(GONE);
    world.sh(&format!("for repo in . ..; do if git -C $repo cat-file -e {base}; then exit 1; fi; done"));

    world.sh("find . -mindepth 1 -delete; git clone -q ~/backup.git .");
    assert_eq!(file(&world, &ask(&world, "retry", &mission).exits(0).json(), "new"), "made");
}
