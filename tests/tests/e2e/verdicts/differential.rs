//! Skep's verdict on random changes, against that of the same lines on a fresh clone.
//!
//! `SKEP_SEED` and `SKEP_ROUNDS` give other changes, and more of them.

use skep_tests::{Ran, World};

use super::projects::{CARGO, MAKE, NPM, PIP, Planted, Project};
use crate::mission::fixture::text;

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// The first line that fails on a fresh clone of the change, in an empty home.
fn verdict_of_a_fresh_clone(planted: &Planted, change: &str) -> Option<&'static str> {
    let world = &planted.world;
    world.sh(&format!(
        "cd ..; rm -rf twin fresh empty; mkdir empty; git clone -q repo twin; cd twin; {change}
        git add -A; git commit -qm Work; git clone -q . ../fresh"
    ));
    planted.lines.iter().copied().find(|line| {
        let mut shell = world.command("bash");
        shell.args(["-eo", "pipefail", "-c", line]).current_dir(world.path("fresh"));
        Ran::from(shell.env("HOME", world.path("empty")).output().unwrap()).code != 0
    })
}

/// Gives whether the change passed. If so, it becomes the base, which leaves the caches behind.
fn compare(planted: &Planted, round: u64, change: &str) -> bool {
    let change = format!("({change}) || true; echo {round} > round");
    let expected = verdict_of_a_fresh_clone(planted, &change);
    let mission = planted.world.run(&["--allow-test-changes"], &change).json();
    let checks = mission["checks"].as_array().unwrap();
    let failed = checks.iter().find(|check| check["passed"] == false).map(|check| text(check, "command"));
    assert_eq!((failed, mission["checked"] == true), (expected, expected.is_none()), "{change}\n{mission:#}");
    if expected.is_none() {
        planted.world.sh(&format!("git merge -q --ff-only {}", text(&mission, "branch")));
    }
    expected.is_none()
}

fn agrees_with_a_fresh_clone(project: &'static Project, is_locked: bool, seed: u64) {
    let planted = Planted::new(World::new(), project, is_locked);
    planted.world.skep(&["check"]).exits(0);
    let mut state = setting("SKEP_SEED", 0) * 100 + seed;
    let mut draw = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        project.changes[(state >> 33) as usize % project.changes.len()]
    };
    let rounds = setting("SKEP_ROUNDS", 2);
    for round in 0..rounds {
        let change = if round % 3 == 2 { format!("{}; {}", draw(), draw()) } else { draw().to_owned() };
        compare(&planted, round, &change);
    }
    // Only a project that pins its dependency is safe from a new version of it.
    planted.publish(2);
    compare(&planted, rounds, "true");
}

#[test]
fn with_npm_and_no_lockfile_the_verdict_is_a_fresh_clones() {
    agrees_with_a_fresh_clone(&NPM, false, 1);
}

#[test]
fn with_npm_and_a_lockfile_the_verdict_is_a_fresh_clones() {
    agrees_with_a_fresh_clone(&NPM, true, 2);
}

#[test]
fn with_pip_and_open_versions_the_verdict_is_a_fresh_clones() {
    agrees_with_a_fresh_clone(&PIP, false, 3);
}

#[test]
fn with_pip_and_pinned_digests_the_verdict_is_a_fresh_clones() {
    agrees_with_a_fresh_clone(&PIP, true, 4);
}

#[test]
fn with_cargo_and_no_lockfile_the_verdict_is_a_fresh_clones() {
    agrees_with_a_fresh_clone(&CARGO, false, 5);
}

#[test]
fn with_cargo_and_a_lockfile_the_verdict_is_a_fresh_clones() {
    agrees_with_a_fresh_clone(&CARGO, true, 6);
}

#[test]
fn with_make_the_verdict_is_a_fresh_clones() {
    agrees_with_a_fresh_clone(&MAKE, false, 7);
}

#[test]
fn a_dependency_that_the_runner_removes_is_gone_from_the_first_missions_check() {
    let planted = Planted::new(World::new(), &NPM, false);
    assert!(!compare(&planted, 0, NPM.changes[0]));
    assert!(compare(&planted, 1, "true"));
}
