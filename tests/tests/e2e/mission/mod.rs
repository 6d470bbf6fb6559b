//! A mission, from the command line to its branch.

mod attempts;
mod bad_input;
mod brain;
mod changes;
mod command_line;
mod continuing;
mod files;
pub mod fixture;
mod full_disk;
mod git;
mod interruptions;
mod jail;
mod ledger;
mod operations;
mod overlay;
mod packs;
mod remains;
mod repositories;
mod setup_cache;
mod stopping;
mod toolchains;

use skep_tests::World;

#[test]
fn a_mission_leaves_a_checked_branch_and_a_ledger_that_verifies() {
    for world in [World::new(), World::of_ordinary_user()] {
        let mission = world.run(&["Add a file", "--check", "test -f new"], "echo made > new").exits(0).json();
        assert_eq!((&mission["status"], &mission["checked"]), (&"succeeded".into(), &true.into()));
        let branch = mission["branch"].as_str().unwrap();
        assert_eq!(world.sh(&format!("git show {branch}:new")), "made");
        assert_eq!(world.sh(&format!("git log -1 --format='%an: %s' {branch}")), "Operator: Add a file");
        assert_eq!(world.sh("git status --short --branch"), "## main");
        world.skep(&["audit", "verify"]).exits(0);
        world.wait_until_brain_exits();
    }
}
