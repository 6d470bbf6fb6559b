//! A brain that is stopped in the middle of an attempt.

use rustix::process::{Signal, kill_process};
use skep_tests::terminal::Terminal;
use skep_tests::{World, until};

use super::{AS_AFTER_A_RESTART, changed_on, diff, shelved, start, take, unchecked, worlds};
use crate::agents::scripted;
use crate::mission::fixture::{Latch, ask, assert_holds, changed, file, text};

fn stop(world: &World, signal: Signal) {
    kill_process(world.brain().unwrap(), signal).unwrap();
    world.wait_until_brain_exits();
}

#[test]
fn an_agent_goes_on_from_its_files_and_its_home_after_sigterm_or_sigkill() {
    for (kind, signal) in [("copy", Signal::TERM), ("overlay", Signal::KILL)] {
        let (mut world, _model) = scripted(|prompt| {
            let step = if prompt.contains("stopped before it had finished") {
                "cat first built ~/memory > second"
            } else {
                "echo one > first; rm README.md; echo two > built; echo three > ~/memory; echo ready; sleep 600"
            };
            vec![step.to_owned()]
        });
        world.set("SKEP_WORKSPACE", kind);
        world.commit("echo built > .gitignore");
        let mission =
            world.skep(&["run", "Work", "--runner", "builtin", "--detach", "--json"]).exits(0).json();
        let has_written = || world.sh("find \"$SKEP_HOME/workspaces\" -name memory -size +0 || true");
        until("the agent sleeps", || (!has_written().is_empty()).then_some(()));
        stop(&world, signal);

        assert_holds(&diff(&world, &mission), "+one");
        let resumed = ask(&world, "resume", &mission).exits(0).json();
        assert_eq!(changed(&world, &resumed), "D README.md\nA first\nA second");
        assert_eq!(file(&world, &resumed, "second"), "one\ntwo\nthree");
        assert_eq!(shelved(&world, "workspaces"), 0);
    }
}

#[test]
fn a_session_opens_again_on_its_files_after_its_brain_was_killed() {
    let world = World::new();
    let open = |arguments: &[&str]| Terminal::run(&world, &world.skep_program(), arguments);
    let mut terminal = open(&["session", "--", "env", "PS1=ready> ", "bash", "--norc"]);
    terminal.expect("ready>").press("echo typed > note; echo kept > ~/mine; echo $((6 * 7))\r").expect("42");
    world.kill_brain();
    terminal.finish();

    let mission = world.skep(&["ls", "--json"]).exits(0).json()[0].clone();
    assert_holds(&diff(&world, &mission), "+typed");
    let mut terminal = open(&["resume", "--json", text(&mission, "id")]);
    let done = terminal.expect("ready>").press("cat ~/mine >> note; exit\r").finish().exits(0).json();
    assert_eq!(file(&world, &done, "note"), "typed\nkept");
}

#[test]
fn a_command_starts_over_and_what_it_had_written_can_be_taken() {
    for (world, signal) in worlds().into_iter().zip([Signal::KILL, Signal::TERM]) {
        let latch = Latch::new(&world);
        let script = format!(
            "echo once >> count; if [ ! -e {}/open ]; then seq 50000 > draft; echo ready; sleep 600; fi",
            latch.folder
        );
        let mission = start(&world, &["--mount", &latch.folder], &script);
        stop(&world, signal);
        latch.open();

        let done = ask(&world, "watch", &mission).exits(0).says("`skep take").json();
        assert_eq!(changed(&world, &done), "A count");
        assert_eq!(file(&world, &done, "count"), "once");
        assert_eq!(take(&world, &mission), ["-interrupted"]);
        world.sh(&format!("git show {}:draft | cmp - <(seq 50000)", unchecked(&mission, "-interrupted")));
    }
}

#[test]
fn a_command_that_does_the_same_again_leaves_nothing_aside() {
    let world = World::new();
    let latch = Latch::new(&world);
    let mission = latch.hold(&world, &[], &format!("echo same > new; {}; touch more", latch.line()));
    world.kill_brain();
    assert_holds(&diff(&world, &mission), "+same");
    latch.open();
    let done = ask(&world, "watch", &mission).exits(0).json();
    assert_eq!(done["notes"], serde_json::json!([]));
    ask(&world, "take", &mission).exits(1).says("no work that was not published");
}

/// The brain that comes next lacks the passed value, so the mission pauses with its work as it was found.
fn paused_after(
    world: &mut World,
    script: &str,
    meanwhile: impl FnOnce(&World, &serde_json::Value),
) -> serde_json::Value {
    world.set("DB_PASSWORD", "made-up-value-83b1");
    let flags = ["--env", "DB_PASSWORD", "--setup", "mkdir -p tools; echo 1 > tools/made"];
    let mission = start(world, &flags, script);
    meanwhile(world, &mission);
    ask(world, "watch", &mission).exits(3);
    mission
}

#[test]
fn work_is_collected_without_its_layers_after_the_machine_has_restarted() {
    for mut world in worlds() {
        world.commit("mkdir -p src old; echo a > src/a; echo b > old/b; echo '*.o' > .gitignore");
        let script =
            "echo more >> src/a; rm -r old; touch src/a.o tools/mine; echo new > new; echo ready; sleep 600";
        let mission = paused_after(&mut world, script, |world, _| {
            world.kill_brain();
            world.sh(AS_AFTER_A_RESTART);
        });
        assert_eq!(take(&world, &mission), ["", "-setup"]);
        assert_eq!(changed_on(&world, &mission, ""), "A new\nD old/b\nM src/a");
    }
}

#[test]
fn a_loss_of_power_takes_nothing_that_a_checkpoint_had() {
    for mut world in worlds() {
        let script = "seq 2000 | tee cut zeros > edited; echo ready; sleep 600";
        let mission = paused_after(&mut world, script, |world, mission| {
            diff(world, mission);
            world.kill_brain();
            world.sh(&format!(
                r#"{AS_AFTER_A_RESTART}; cd "$(dirname "$(find workspaces -name zeros)")"
                truncate -s 4096 cut; head -c 8893 /dev/zero > zeros; echo later > later; sed -i '$d' edited"#
            ));
        });
        assert_eq!(take(&world, &mission), ["", "-as-found", "-checkpoint"]);
        let branch = unchecked(&mission, "");
        world.sh(&format!("git show {branch}:edited | cmp - <(seq 1999); git show {branch}-checkpoint:edited | cmp - <(seq 2000)"));
        assert_eq!(world.sh(&format!("git cat-file -s {branch}-as-found:cut")), "4096");
        world.sh(&format!("for it in cut zeros; do git show {branch}:$it | cmp - <(seq 2000); done"));
        assert_eq!(world.sh(&format!("git show {branch}:later")), "later");
    }
}

#[test]
fn the_checkpoint_is_enough_when_the_workspace_is_gone() {
    let mut world = World::new();
    let mission = paused_after(&mut world, "echo safe > new; echo ready; sleep 600", |world, mission| {
        diff(world, mission);
        world.kill_brain();
        world.sh("rm -rf \"$SKEP_HOME/workspaces\"");
    });
    assert_holds(&diff(&world, &mission), "+safe");
}

#[test]
fn a_passed_secret_in_work_that_a_later_brain_collected_is_neither_shown_nor_taken() {
    let mut world = World::new();
    let script = "echo $DB_PASSWORD > leak; echo ready; sleep 600";
    let mission = paused_after(&mut world, script, |world, _| world.kill_brain());
    assert_holds(&diff(&world, &mission), "+[redacted]");
    ask(&world, "take", &mission).exits(1).says("leak has a secret");

    world.variables.remove("DB_PASSWORD");
    for verb in ["diff", "take"] {
        let refused = ask(&world, verb, &mission).says("export DB_PASSWORD");
        assert!(refused.code != 0 && !refused.stdout.contains("83b1"), "{refused:?}");
    }
}

#[test]
fn a_cancelled_tasks_work_is_kept_and_a_stopped_racers_is_not() {
    let world = World::new();
    let mission = start(&world, &[], "echo precious > new; echo ready; sleep 600");
    world.skep(&["cancel", text(&mission, "id"), "--task", "main"]).exits(0);
    until("the work is collected", || diff(&world, &mission).contains("+precious").then_some(()));
    assert_eq!(take(&world, &mission), [""]);
    world.skep(&["rm", text(&mission, "id")]).exits(0);

    let script = "touch new; case $SKEP_TASK in *1) sleep 1;; *) git add -A; git stash; sleep 600;; esac";
    let won = world.run(&["--race", "2", "--check", "true"], script).exits(0).json();
    assert_eq!(won["unpublished"], false);
    assert_eq!(shelved(&world, "workspaces"), 0);
}
