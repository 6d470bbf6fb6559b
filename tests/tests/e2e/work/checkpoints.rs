//! Checkpoints, and the diff of a running mission.

use std::sync::OnceLock;

use skep_tests::{World, until};

use super::{diff, start, worlds};
use crate::agents::{events, scripted};
use crate::mission::fixture::{Latch, ask, assert_holds, branches, changed, file, text};

#[test]
fn diff_shows_a_running_missions_work_as_it_is_now_and_none_of_it_is_published() {
    for world in worlds() {
        let latch = Latch::new(&world);
        let script = format!(
            "echo early > a; echo stays > b; echo ready; {}; rm a README.md; echo late > c; echo again; sleep 600",
            latch.line()
        );
        let mission = start(&world, &["--mount", &latch.folder], &script);
        assert_holds(&diff(&world, &mission), "+early");
        assert_holds(&diff(&world, &mission), "+stays");
        latch.open();
        until("the runner has gone on", || world.logs(&mission).contains("\nagain\n").then_some(()));
        let later = diff(&world, &mission);
        for line in ["+stays", "+late", "-hello"] {
            assert_holds(&later, line);
        }
        assert!(!later.contains("early"), "{later}");
        assert_eq!(events(&world, "checkpoint.taken").len(), 2);
        assert_eq!(branches(&world), [""; 0]);
        ask(&world, "take", &mission).exits(1).says(&format!("skep pause {}", text(&mission, "id")));
        ask(&world, "pause", &mission).exits(0);
        ask(&world, "take", &mission).exits(0);
    }
}

#[test]
fn a_checkpoint_follows_a_models_turn_and_is_no_part_of_the_branch() {
    static WAIT: OnceLock<String> = OnceLock::new();
    let (world, _model) =
        scripted(|_| ["echo draft > new", WAIT.get().unwrap(), "echo final > new"].map(String::from).into());
    let latch = Latch::new(&world);
    WAIT.set(latch.line()).unwrap();
    let run = ["run", "Work", "--runner", "builtin", "--mount", &latch.folder, "--detach", "--json"];
    let mission = world.skep(&run).exits(0).json();
    let taken = until("there is a checkpoint", || events(&world, "checkpoint.taken").pop());
    latch.open();
    let mission = ask(&world, "watch", &mission).exits(0).json();
    let checkpoint = text(&taken, "commit");
    let store = format!("git --git-dir \"$SKEP_HOME/missions/{}/git\"", text(&mission, "id"));
    assert_eq!(world.sh(&format!("{store} show {checkpoint}:new")), "draft");
    assert!(!world.sh(&format!("{store} cat-file commit {checkpoint}")).contains("gpgsig"));
    world.sh(&format!("! git cat-file -e {checkpoint} 2>/dev/null"));
    assert_eq!(file(&world, &mission, "new"), "final");
}

#[test]
fn a_checkpoint_is_taken_in_time_when_nobody_asks() {
    let world = World::new();
    start(&world, &[], "echo alone > new; echo ready; sleep 600");
    until("there is a checkpoint", || events(&world, "checkpoint.taken").pop());
}

#[test]
fn files_that_change_while_they_are_read_end_up_as_the_runner_left_them() {
    for world in worlds() {
        let latch = Latch::new(&world);
        let script = format!(
            "echo ready; n=0; until [ -e {}/open ]; do
                n=$((n + 1)); seq $((n % 7 * 20000)) > big; mkdir -p d$n/e; echo $n > d$n/e/f; mv d$n moved; rm -r moved
                echo $((n % 10)) > small
            done; seq 1234 > big; echo z > small",
            latch.folder
        );
        let mission = start(&world, &["--mount", &latch.folder], &script);
        for _ in 0..10 {
            diff(&world, &mission);
        }
        latch.open();
        let done = ask(&world, "watch", &mission).exits(0).json();
        assert_eq!(changed(&world, &done), "A big\nA small");
        assert_eq!(file(&world, &done, "big"), world.sh("seq 1234"));
        assert_eq!(file(&world, &done, "small"), "z");
    }
}

#[test]
fn a_running_missions_diff_hides_a_passed_secret() {
    let mut world = World::new();
    world.set("DB_PASSWORD", "made-up-value-83b1");
    let mission =
        start(&world, &["--env", "DB_PASSWORD"], "echo is $DB_PASSWORD > new; echo ready; sleep 600");
    world.variables.remove("DB_PASSWORD");
    assert_holds(&diff(&world, &mission), "+is [redacted]");
}

#[test]
fn diff_shows_each_task_that_is_under_way() {
    let world = World::new();
    let task = |id: &str| {
        format!(
            "[[tasks]]\nid = '{id}'\ncommand = ['sh', '-c', 'echo by-{id} > {id}; echo ready; sleep 600']\n"
        )
    };
    std::fs::write(world.path("m.toml"), task("a") + &task("b")).unwrap();
    let mission =
        world.skep(&["run", "--json", "--detach", "--file", "../m.toml", "--repo", "."]).exits(0).json();
    until("both are ready", || (world.logs(&mission).matches("\nready\n").count() == 2).then_some(()));
    let shown = diff(&world, &mission);
    assert!(shown.contains("+by-a") && shown.contains("+by-b"), "{shown}");
}

#[test]
fn what_is_written_through_a_mapping_after_a_checkpoint_is_committed() {
    let world = World::new();
    let latch = Latch::new(&world);
    let program = format!(
        "import mmap, os, time
open('db', 'w').write('0000'); db = mmap.mmap(os.open('db', os.O_RDWR), 0); db[:] = b'1111'
time.sleep(0.1); print('ready', flush=True)
while not os.path.exists('{}/open'): time.sleep(0.05)
db[:] = b'2222'",
        latch.folder
    );
    let mission = start(&world, &["--mount", &latch.folder], &format!("python3 -c \"{program}\""));
    assert_holds(&diff(&world, &mission), "+1111");
    latch.open();
    assert_eq!(file(&world, &ask(&world, "watch", &mission).exits(0).json(), "db"), "2222");
}
