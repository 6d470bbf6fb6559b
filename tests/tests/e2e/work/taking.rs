//! `skep take`.

use skep_tests::World;

use super::{changed_on, take, unchecked};
use crate::agents::events;
use crate::daily::laptop::laptop_on_app;
use crate::dashboard::fixture::Site;
use crate::mission::fixture::{ask, assert_holds, branches, text};

const TOKEN: &str = "ghp_$(printf 'Zx81Kq7Lm2Np5Rt9Vw3Yb6Cd0Fg4Hj8Ks1Qa')";

#[test]
fn failed_work_becomes_a_plainly_unchecked_branch_that_is_never_moved() {
    let world = World::new();
    let failed = world.run(&["Add a line", "--check", "false"], "echo line >> new").exits(1).json();
    let id = text(&failed, "id");
    world.skep(&["show", id]).says(&format!("skep take {id}"));
    let branch = unchecked(&failed, "");
    for arguments in [&["take"][..], &["take", "last"], &["take", id]] {
        world.skep(arguments).exits(0).says(&format!("unchecked branch: {branch}\n"));
    }
    assert_eq!(branches(&world), std::slice::from_ref(&branch));
    let commit = world.sh(&format!("git cat-file commit {branch}"));
    assert_holds(&commit, "Unchecked: Add a line");
    assert_holds(&commit, "Skep-Checked: no");
    assert!(!commit.contains("gpgsig"), "{commit}");
    assert_eq!(world.sh("git status --short --branch"), "## main");
    assert_eq!(events(&world, "work.taken")[0]["commit"], world.sh(&format!("git rev-parse {branch}")));
    let shown = ask(&world, "show", &failed).json();
    assert!(shown["status"] == "failed" && shown["checked"] == false && shown["branch"].is_null(), "{shown}");

    ask(&world, "retry", &failed).exits(1);
    assert_eq!(take(&world, &failed), ["-2"]);
    assert_eq!(world.sh(&format!("git show {branch}:new {branch}-2:new")), "line\nline\nline");
}

#[test]
fn a_secret_or_a_protected_change_is_never_taken_not_even_as_history() {
    let world = World::new();
    let cases = [
        (format!("echo {TOKEN} > key"), "key has a secret"),
        ("mkdir -p .github/workflows; touch .github/workflows/ci.yml".to_owned(), "ci.yml"),
        (
            format!(
                "git checkout -qb side; echo {TOKEN} > key; git add -A; git commit -qm a; git checkout -q work"
            ),
            "key has a secret",
        ),
    ];
    for (script, why) in cases {
        let mission = world.run(&[], &script).json();
        ask(&world, "take", &mission).exits(1).says(why);
    }
    assert_eq!(branches(&world), [""; 0]);

    // With `setup`, the second attempt's `HEAD` is the refused commit.
    let script = format!(
        "if [ $SKEP_ATTEMPT = 1 ]; then echo {TOKEN} > key; exit; fi
        git checkout -qb side; git rm -q key; touch side; git add -A; git commit -qm a; git checkout -q work"
    );
    let mission = world.run(&["--attempts", "2", "--setup", "true"], &script).exits(1).json();
    ask(&world, "take", &mission).exits(1).says("key has a secret");
    assert_eq!(branches(&world), [unchecked(&mission, "-side")]);
    assert_eq!(world.sh("git log --all --format= --name-only | sort -u"), "README.md\nside");
}

#[test]
fn work_that_awaits_review_is_approved_and_not_taken() {
    let world = World::new();
    let held = world.run(&["--review"], "touch new").exits(3).json();
    let id = text(&held, "id");
    ask(&world, "take", &held).exits(1).says(&format!("skep approve {id}"));
    world.skep(&["approve", id]).exits(0);
    assert_eq!(branches(&world), [format!("skep/{id}")]);
}

#[test]
fn each_task_of_a_failed_graph_can_be_taken() {
    let world = World::new();
    let tasks = "[[tasks]]\nid = 'a'\ncommand = ['touch', 'a']
        [[tasks]]\nid = 'b'\nneeds = ['a']\ncommand = ['sh', '-c', 'touch b; false']";
    std::fs::write(world.path("m.toml"), tasks).unwrap();
    let failed = world.skep(&["run", "--json", "--file", "../m.toml", "--repo", "."]).exits(1).json();
    assert_eq!(take(&world, &failed), ["", "-b"]);
    assert_eq!(world.sh(&format!("git diff --name-only main {}", unchecked(&failed, ""))), "a");
    assert_eq!(changed_on(&world, &failed, "-b"), "A b");
}

#[test]
fn a_laptop_takes_its_own_work_into_its_checkout_and_nobody_else_takes_or_drops_it() {
    let site = Site::start();
    let [ann, bob] = ["ann", "bob"].map(|name| laptop_on_app(&site, name));
    ann.commit("echo mine > mine");
    let failed = ann.run(&[], "cp mine copy; false").exits(1).json();
    let id = text(&failed, "id");
    bob.skep(&["take", id]).exits(1).says("someone else");
    bob.skep(&["rm", id]).exits(1).says("someone else");
    assert_eq!(take(&ann, &failed), [""]);
    assert_eq!(changed_on(&ann, &failed, ""), "A copy");
    assert_eq!([branches(&site), branches(&bob)], [[""; 0]; 2]);
    ann.skep(&["rm", id]).exits(0);
}
