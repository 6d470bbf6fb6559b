//! Hints on work that was never published.

use skep_tests::{World, until};

use super::*;
use crate::mission::fixture::Latch;

#[test]
fn unpublished_work_is_taken_or_read_as_the_hints_say() {
    let world = World::new();
    world.skep(&["take"]).exits(2).hint("`skep ls` lists the ids").run(&world).exits(0).says("No missions");

    let failed = shell(&world, "skep run --check false -- touch tried").exits(1);
    failed.hint("skep take {}").run(&world).exits(0);
    assert_holds(&world.sh("git log --branches --name-only"), "tried");

    let aside = "git checkout -qb side; touch aside; git add -A; git -c user.name=A -c user.email=a@example.com commit -qm A; git checkout -q -";
    world.run(&[], aside).hint("`skep take {}` makes a branch of that").run(&world).exits(0);
    assert_holds(&world.sh("git log --branches --name-only"), "aside");

    let refused = shell(&world, "skep run --protect README.md -- sh -c 'echo edited > README.md'").exits(1);
    assert!(!refused.stdout.contains("skep take"), "{refused:#?}");
    world.skep(&["take"]).exits(1).hint("`skep diff {}` shows the work").run(&world).says("+edited");

    world.run(&["--review"], "echo held > new").exits(3);
    world.skep(&["take"]).exits(1).hint("`skep approve {}` publishes it").run(&world).exits(0);
    assert_eq!(made(&world, "new"), "held");
}

#[test]
fn running_work_is_stopped_and_read_as_the_hints_say() {
    let mut world = World::new();
    world.set("DB_PASSWORD", "made-up-4f9a1c7e2b");
    let latch = Latch::new(&world);
    latch.hold(&world, &["--env", "DB_PASSWORD"], &format!("echo early > new; {}", latch.line()));
    let id = newest(&world);
    let cancel = world.skep(&["rm", &id]).exits(1).hint("stop it first with `skep cancel {}`");
    let pause = world.skep(&["take", &id]).exits(1).hint("stop it first with `skep pause {}`");

    // Only a brain that has lost the value needs the caller's.
    world.skep(&["diff", &id]).exits(0).says("+early");
    world.kill_brain();
    let value = world.variables.remove("DB_PASSWORD").unwrap();
    world.skep(&["watch", &id]).exits(3);
    let hidden = world.skep(&["diff", &id]).exits(1).hint("and run `skep diff {}` there");
    world.set("DB_PASSWORD", value);
    hidden.run(&world).exits(0).says("+early");

    until("the jail is gone", || (!latch.is_awaited()).then_some(()));
    world.skep(&["resume", &id, "--detach"]).exits(0);
    latch.wait_for_arrival();
    pause.run(&world).says("paused");
    world.skep(&["take", &id]).exits(0);
    cancel.run(&world).says("cancelled");
    world.skep(&["rm", &id]).exits(0);
}

#[test]
fn files_that_only_a_replaced_workspace_has_stay_where_the_report_says() {
    let world = World::new();
    let script = "if [ $SKEP_ATTEMPT = 1 ]; then echo real > a; truncate -s 101M core; else false; fi";
    world.run(&[], script).exits(1);
    world.wait_until_brain_exits();
    world.sh(crate::work::AS_AFTER_A_RESTART);
    let hint = world.skep(&["retry", &newest(&world)]).exits(1).hint("which stay in {} until `skep rm {}`");
    let folder = hint.words.split(' ').nth(3).unwrap();
    assert_eq!(world.sh(&format!("find {folder} -name core -printf %s")), (101 << 20).to_string());
    hint.run(&world).exits(0);
    assert!(!std::path::Path::new(folder).exists());
}
