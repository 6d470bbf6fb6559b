//! `skep continue` on a local branch.

use serde_json::{Value, json};
use skep_tests::{Ran, World};

use super::fixture::{Latch, ask, assert_holds, branches, file, text};

const SAVE_PROMPT: &str = "cat > \"prompt-${SKEP_TASK/:/-}\"";

fn go_on(world: &World, mission: &Value, rest: &[&str]) -> Ran {
    world.skep(&[&["continue", "--json", text(mission, "id")], rest].concat())
}

fn with_script(world: &World, mission: &Value, script: &str) -> Ran {
    go_on(world, mission, &["--", "bash", "-ec", script])
}

#[test]
fn a_continuation_builds_on_the_branch_as_people_left_it_with_the_earlier_words_fenced() {
    let world = World::new();
    let first = world.run(&["Add a parser", "--check", "true"], SAVE_PROMPT).exits(0).json();
    let branch = text(&first, "branch");
    world.sh(&format!("git switch -q {branch}"));
    world.commit("echo kept > theirs");
    go_on(&world, &first, &["Now add tests"]).exits(1).says("is checked out").says("git switch --detach");
    world.sh("git switch -q --detach");

    let second = go_on(&world, &first, &["Now add tests"]).exits(0).json();
    assert_eq!(
        json!([second["id"], second["branch"], second["checked"]]),
        json!([first["id"], branch, true])
    );
    assert_eq!(world.sh(&format!("git rev-parse {branch}")), text(&second, "commit"));
    assert_eq!(
        world.sh(&format!("git log --format=%s {branch}")),
        "Now add tests\nChange\nAdd a parser\nStart"
    );
    assert_eq!((branches(&world).len(), world.sh("git status --short")), (1, String::new()));
    let prompt = file(&world, &second, "prompt-continue-1");
    assert!(prompt.starts_with("Now add tests\n") && prompt.matches("Add a parser").count() == 1, "{prompt}");
    assert_holds(&prompt, "\n| First asked: Add a parser\n");

    let third = go_on(&world, &first, &["And docs"]).exits(0).json();
    assert_holds(&file(&world, &third, "prompt-continue-2"), "\n| Then asked: Now add tests\n");
    world.skep(&["audit", "verify"]).exits(0);
    world.wait_until_brain_exits();
}

#[test]
fn a_continuation_is_held_to_the_missions_checks_and_protected_paths() {
    let world = World::new();
    let flags = ["--check", "test ! -e broken", "--protect", "README.md"];
    let first = world.run(&flags, "touch new").exits(0).json();
    let tip = || world.sh(&format!("git rev-parse {}", text(&first, "branch")));
    with_script(&world, &first, "touch broken").exits(1).says("test ! -e broken");
    with_script(&world, &first, "echo more >> README.md").exits(1).says("README.md");
    assert_eq!(tip(), text(&first, "commit"));

    let same = with_script(&world, &first, "true").exits(0).says("continue:3 changed nothing").json();
    assert_eq!(json!([same["status"], same["commit"], same["checked"]]), json!(["succeeded", tip(), true]));
    let last = with_script(&world, &first, "touch sound").exits(0).json();
    assert_eq!(world.sh(&format!("git ls-tree --name-only {}", tip())), "README.md\nnew\nsound");
    assert_eq!(json!([last["commit"], last["checked"]]), json!([tip(), true]));
}

#[test]
fn a_rejected_continuation_leaves_the_earlier_result() {
    let world = World::new();
    let first = world.run(&["--check", "true"], "touch new").exits(0).json();
    go_on(&world, &first, &["--review", "--", "touch", "unwanted"]).exits(3);
    with_script(&world, &first, "true").exits(1).says("awaits review").says("skep approve");
    let kept = ask(&world, "reject", &first).exits(0).json();
    assert_eq!(
        json!([kept["status"], kept["commit"], kept["checked"]]),
        json!(["succeeded", first["commit"], true])
    );
    with_script(&world, &first, "touch wanted").exits(3);
    ask(&world, "approve", &first).exits(0);
    assert_eq!(
        world.sh(&format!("git ls-tree --name-only {}", text(&first, "branch"))),
        "README.md\nnew\nwanted"
    );
}

#[test]
fn what_cannot_be_continued_says_why_and_what_to_do() {
    let world = World::new();
    let refused = |mission: &Value| go_on(&world, mission, &["More"]).exits(1);
    let latch = Latch::new(&world);
    refused(&world.run(&[], "false").exits(1).json()).says("has no result").says("skep retry");
    refused(&world.run(&[], "true").exits(0).json()).says("changed nothing").says("skep run");

    let held = latch.hold(&world, &[], &format!("{}; touch new", latch.line()));
    refused(&held).says("still running").says("skep watch");
    latch.open();
    let done = ask(&world, "watch", &held).exits(0).json();
    go_on(&world, &done, &[" "]).exits(2).says("nothing to do");
    world.sh(&format!("git merge -q {}", text(&done, "branch")));
    refused(&done).says("merged into main").says("skep run");
    world.sh(&format!("git branch -d {}", text(&done, "branch")));
    refused(&done).says("no longer in").says("git branch");
    assert_eq!(ask(&world, "show", &done).json(), done);
}

#[test]
fn a_continuation_outlasts_its_brain_and_never_overwrites_a_branch_that_moved() {
    let world = World::new();
    let latch = Latch::new(&world);
    let first = world.run(&["--mount", &latch.folder], "touch new").exits(0).json();
    go_on(&world, &first, &["--detach", "--", "bash", "-ec", &format!("{}; touch late", latch.line())])
        .exits(0);
    latch.wait_for_arrival();
    world.kill_brain();
    world.sh(&format!(
        "git switch -q {}; git commit -q --allow-empty -m Mine; git switch -q main",
        text(&first, "branch")
    ));
    latch.open();
    ask(&world, "watch", &first).exits(1).says("has moved meanwhile").says("skep continue");
    go_on(&world, &first, &["Again", "--", "touch", "late"]).exits(0);
    assert_eq!(world.sh(&format!("git log -2 --format=%s {}", text(&first, "branch"))), "Again\nMine");
}
