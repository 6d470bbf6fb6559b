//! Time-out, cancel, Ctrl-C and a killed brain.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use skep_tests::{World, until};

use super::fixture::{Latch, ask, assert_holds, branches, changed, file, finish, spawn, text};

/// Waits in a grandchild that has a session of its own and ignores what it can.
fn stubborn(latch: &Latch) -> String {
    format!(
        "trap '' TERM HUP INT; hold() {{ {}; }}; export -f hold; setsid -f bash -c hold; hold",
        latch.line()
    )
}

#[test]
fn a_time_out_fails_the_mission_and_leaves_no_process() {
    let world = World::new();
    let latch = Latch::new(&world);
    let mission = world.run(&["--timeout", "1s"], &stubborn(&latch)).exits(1).json();
    let hint = format!("`skep retry {} --timeout TIME` allows more", text(&mission, "id"));
    assert_eq!(text(&mission, "reason"), format!("timed out after 1s\nhint: {hint}"));
    assert!(!latch.is_awaited());
}

#[test]
fn cancel_leaves_no_process_or_workspace_and_retry_takes_it_up() {
    for world in [World::new(), World::of_ordinary_user()] {
        let latch = Latch::new(&world);
        let mission = latch.hold(&world, &[], &format!("touch new; {}", stubborn(&latch)));
        assert_eq!(ask(&world, "cancel", &mission).exits(0).json()["status"], "cancelled");
        assert!(!latch.is_awaited());
        world.wait_until_brain_exits();
        assert_eq!(world.sh("ls -A \"$SKEP_HOME/scratch\"; git branch --list 'skep/*'"), "");
        latch.open();
        assert_eq!(changed(&world, &ask(&world, "retry", &mission).exits(0).json()), "A new");
    }
}

#[test]
fn a_cancel_as_the_jail_starts_leaves_no_process() {
    let world = World::new();
    let latch = Latch::new(&world);
    for delay in 0..8 {
        let mission = world.run(&["--detach"], &stubborn(&latch)).exits(0).json();
        std::thread::sleep(Duration::from_millis(delay * 3));
        assert_eq!(ask(&world, "cancel", &mission).exits(0).json()["status"], "cancelled");
        assert!(!latch.is_awaited());
    }
    world.wait_until_brain_exits();
}

#[test]
fn a_grandchild_dies_with_the_command_and_writes_nothing_later() {
    let world = World::new();
    let latch = Latch::new(&world);
    let script = format!(
        "touch new; later() {{ {}; touch late; }}; export -f later; setsid -f bash -c later",
        latch.line()
    );
    assert_eq!(changed(&world, &world.run(&[], &script).exits(0).json()), "A new");
    assert!(!latch.is_awaited());
}

#[test]
fn when_the_end_races_with_a_cancel_or_time_out_the_status_matches_the_branch() {
    let world = World::new();
    for delay in [1, 20, 40, 80, 160, 320] {
        let timed = world.run(&["--timeout", &format!("{delay}ms")], "touch new").json();
        let cancelled = world.run(&["--detach"], "touch new").exits(0).json();
        std::thread::sleep(Duration::from_millis(delay / 2));
        let was_in_time = ask(&world, "cancel", &cancelled).code == 0;
        let cancelled = ask(&world, "show", &cancelled).json();
        assert_eq!(cancelled["status"], if was_in_time { "cancelled" } else { "succeeded" });
        assert!(timed["status"] == "succeeded" || text(&timed, "reason").contains("timed out"), "{timed}");
        for mission in [timed, cancelled] {
            let has_branch = branches(&world).contains(&format!("skep/{}", text(&mission, "id")));
            assert_eq!(has_branch, mission["status"] == "succeeded", "{mission}");
        }
    }
}

#[test]
fn ctrl_c_cancels_a_run() {
    let world = World::new();
    let latch = Latch::new(&world);
    let run = spawn(&world, &["run", "--json", "--", "bash", "-c", &stubborn(&latch)]);
    latch.wait_for_arrival();
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    assert_eq!(finish(run).exits(1).json()["status"], "cancelled");
    assert!(!latch.is_awaited());
}

#[test]
fn a_mission_outlives_the_terminal_that_started_it() {
    let world = World::new();
    let latch = Latch::new(&world);
    let script = format!("{}; touch new", latch.line());
    let mut run = spawn(&world, &["run", "--mount", &latch.folder, "--", "bash", "-c", &script]);
    latch.wait_for_arrival();
    run.kill().unwrap();
    finish(run);
    latch.open();
    world.wait_until_brain_exits();
    assert_eq!(branches(&world).len(), 1);
}

#[test]
fn a_brain_killed_in_setup_work_or_check_leaves_no_process_and_the_next_makes_one_branch() {
    for (step, world) in [World::new(), World::of_ordinary_user(), World::new()].into_iter().enumerate() {
        let latch = Latch::new(&world);
        let [setup, work, check] =
            [0, 1, 2].map(|at| if at == step { stubborn(&latch) } else { "true".to_owned() });
        let mission =
            latch.hold(&world, &["--setup", &setup, "--check", &check], &format!("echo once >> new; {work}"));
        world.kill_brain();
        until("the jail dies with its brain", || (!latch.is_awaited()).then_some(()));
        latch.open();
        let mission = ask(&world, "watch", &mission).exits(0).json();
        assert_eq!(branches(&world), [text(&mission, "branch")]);
        assert_eq!(file(&world, &mission, "new"), "once");
        world.skep(&["audit", "verify"]).exits(0);
        world.wait_until_brain_exits();
        assert_eq!(world.sh("ls -A \"$SKEP_HOME/scratch\""), "");
    }
}

#[test]
fn a_brain_killed_at_any_moment_gives_each_mission_one_branch() {
    let world = World::new();
    for delay in 0..10 {
        let mission = world.run(&["--detach", "--check", "true"], "echo once >> new").exits(0).json();
        std::thread::sleep(Duration::from_millis(delay * delay * 3));
        world.kill_brain();
        assert_eq!(file(&world, &ask(&world, "watch", &mission).exits(0).json(), "new"), "once");
    }
    assert_eq!(branches(&world).len(), 10);
    assert_eq!(world.skep(&["audit", "export"]).stdout.matches("mission.published").count(), 10);
    world.skep(&["audit", "verify"]).exits(0);
    world.sh("git fsck --no-dangling");
}

#[test]
fn a_mission_that_resumes_without_its_variable_pauses_and_says_which() {
    let mut world = World::new();
    let latch = Latch::new(&world);
    let script = format!("{}; echo ${{#PASSED}} > length", latch.line());
    let mission = latch.hold(&world, &["--env", "PASSED=made-up-value"], &script);
    world.kill_brain();
    latch.open();
    let paused = ask(&world, "watch", &mission).exits(3).json();
    assert_holds(text(&paused, "reason"), "PASSED");
    assert_eq!(ask(&world, "resume", &mission).exits(3).json()["status"], "paused");
    assert_eq!(world.sh("grep -rl made-up-value \"$SKEP_HOME\" || true"), "");
    world.set("PASSED", "another-made-up-value");
    assert_eq!(file(&world, &ask(&world, "resume", &mission).exits(0).json(), "length"), "21");
}
