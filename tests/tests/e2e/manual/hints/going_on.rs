//! Hints of `skep continue` and `skep update`.

use skep_tests::World;

use super::*;
use crate::agents::{ASK, scripted};

#[test]
fn a_continuation_that_cannot_go_on_says_what_does() {
    let world = World::new();
    world.run(&[], "cat >> prompts; echo >> prompts").exits(0);
    let id = newest(&world);
    let branch = format!("skep/{id}");
    let empty = world.skep(&["continue", &id]).exits(2);
    empty.hint("as in: skep continue {} \"Now add tests\"").run(&world).exits(0);
    assert_holds(&made(&world, "prompts"), "Now add tests");

    world.sh(&format!("git switch -q {branch}"));
    world.skep(&["continue", &id, "More"]).exits(1).hint("run `git switch --detach`").run(&world).exits(0);
    world.skep(&["continue", &id, "More", "--review"]).exits(3);
    world.sh(&format!("git commit -qm Theirs --allow-empty; git branch -f {branch}; git switch -q main"));
    let moved = world.skep(&["approve", &id]).exits(1);
    moved
        .hint("`skep continue {} \"WHAT TO DO\"` does the work anew")
        .fill("WHAT TO DO", "Again")
        .run(&world)
        .exits(3);
    world.skep(&["approve", &id]).exits(0);
    assert_holds(&made(&world, "prompts"), "Again");

    let tip = world.sh(&format!("git rev-parse {branch}; git branch -qD {branch}"));
    world.skep(&["continue", &id, "More"]).exits(1).hint("restore it: git branch {} {}").run(&world).exits(0);
    assert_eq!(world.sh(&format!("git rev-parse {branch}")), tip);

    world.run(&[], "true").exits(0);
    let unchanged = world.skep(&["continue", &newest(&world), "More"]).exits(1);
    unchanged.hint("start a new mission with `skep run`").run_with(&world, "-- touch new").exits(0);
}

#[test]
fn a_mission_whose_budget_is_spent_gives_way_to_a_new_one_on_its_branch() {
    let (world, _model) = scripted(|_| Vec::new());
    world
        .run(&["--model", "openai/small", "--max-tokens", "1"], &format!("{ASK}; echo first > kept"))
        .exits(0);
    let spent = world.skep(&["continue", &newest(&world), "More"]).exits(1);
    let anew = spent.hint("start a new mission with `skep run --base {}`");
    anew.run_with(&world, "-- cp kept copied").exits(0);
    assert_eq!(made(&world, "copied"), "first");
}

#[test]
fn an_update_that_cannot_go_on_says_what_does() {
    let world = World::new();
    world.sh("git switch -q --detach");
    world.run(&[], "echo ours > README.md").exits(0);
    let id = newest(&world);
    world.sh("git switch -q --orphan other; git commit -qm Other --allow-empty; git switch -q main");
    world.commit("echo theirs > README.md");

    let which = world.skep(&["update", &id]).exits(2).hint("name the one to merge with --base");
    let unrelated = world.skep(&["update", &id, which.flag(0), "other"]).exits(1);
    let conflict = world.skep(&["update", &id, unrelated.hint("name another with --base").flag(0), "main"]);
    let resolve =
        conflict.exits(1).hint("resolve them with `skep update {} -- COMMAND` and any --base that you gave");
    let rest = format!("{} main -- sh -c 'echo both > README.md'", resolve.flag(0));
    resolve.fill("-- COMMAND", &rest).run(&world).exits(0);
    assert_eq!(made(&world, "README.md"), "both");
}
