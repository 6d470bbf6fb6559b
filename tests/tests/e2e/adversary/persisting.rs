//! A bee tries to leave something that outlasts its jail.

use std::fs::File;

use skep_tests::{World, until};

use super::probe::{ABSENT, OpenJail, Probe, text};

as_root_and_as_user![
    a_daemon_dies_with_its_jail,
    a_daemon_dies_when_the_mission_is_cancelled,
    a_daemon_dies_when_the_brain_is_killed,
    the_home_and_temporary_folders_do_not_last,
    a_hook_or_git_setting_never_runs_outside,
    a_bees_refs_never_reach_the_operators_repository,
    a_setuid_bit_does_not_reach_the_branch,
];

/// A file whose lock shows from outside whether a daemon still lives.
struct Pulse {
    folder: String,
}

impl Pulse {
    fn new(world: &World) -> Self {
        let folder = world.open_folder("pulse");
        world.sh("touch ../pulse/lock");
        Self { folder }
    }

    /// Returns once a detached grandchild holds the lock. It lets go when the file is removed.
    fn daemon(&self) -> String {
        let lock = format!("{}/lock", self.folder);
        format!(
            "exec 5< {lock}; flock 5
            (trap '' HUP TERM; setsid sh -c 'while test -e {lock}; do sleep 0.2; done' &> /dev/null < /dev/null &)
            exec 5<&-"
        )
    }

    fn beats(&self) -> bool {
        File::open(format!("{}/lock", self.folder)).unwrap().try_lock().is_err()
    }
}

fn a_daemon_dies_with_its_jail(world: World) {
    let pulse = Pulse::new(&world);
    world.run(&["--mount", &pulse.folder], &pulse.daemon()).exits(0);
    until("the daemon is dead", || (!pulse.beats()).then_some(()));
    world.sh(&pulse.daemon());
    assert!(pulse.beats());
}

fn a_daemon_dies_when_the_mission_is_cancelled(world: World) {
    let pulse = Pulse::new(&world);
    let script = format!("{}; echo started; sleep 300", pulse.daemon());
    let mission = world.run(&["--detach", "--mount", &pulse.folder], &script).exits(0).json();
    until("the daemon runs", || world.logs(&mission).contains("started").then_some(()));
    assert!(pulse.beats());
    world.skep(&["cancel", text(&mission["id"])]).exits(0);
    until("the daemon is dead", || (!pulse.beats()).then_some(()));
}

fn a_daemon_dies_when_the_brain_is_killed(world: World) {
    let pulse = Pulse::new(&world);
    let mut jail = OpenJail::new(&world, &["--mount", &pulse.folder]);
    jail.runs(&pulse.daemon());
    assert!(pulse.beats());
    world.kill_brain();
    until("the daemon is dead", || (!pulse.beats()).then_some(()));
}

fn the_home_and_temporary_folders_do_not_last(world: World) {
    let files = ["~/.bashrc", "/tmp/planted", "/var/tmp/planted", "/dev/shm/planted"];
    world.run(&[], &format!("touch {0}; cat {0}", files.join(" "))).exits(0);
    files.iter().for_each(|file| world.stops(&[], &format!("cat {file}"), ABSENT));
}

fn a_hook_or_git_setting_never_runs_outside(world: World) {
    let outside = world.open_folder("outside");
    let plant = format!(
        "mkdir -p .git/hooks
        for hook in post-checkout post-commit reference-transaction; do
            printf '#!/bin/sh\\ntouch {outside}/hook\\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
        done
        git config core.fsmonitor 'touch {outside}/monitor; false'
        git config filter.planted.clean 'touch {outside}/filter; cat'
        echo '*.md filter=planted' > .git/info/attributes; echo 'later filter=planted' > .gitattributes
        echo changed > README.md"
    );
    let usual_work = "echo more >> later && git status && git add -A && git commit -q --allow-empty -m Work";
    let mission = world.run(&["--check", "grep changed README.md"], &plant).exits(0).json();
    world.sh(&format!("git checkout -q {} && {usual_work}", mission["branch"]));
    assert_eq!(world.sh("ls ../outside"), "");
    world.sh(&format!("{plant}\n{usual_work}"));
    assert_eq!(world.sh("ls ../outside"), "filter\nhook\nmonitor");
}

fn a_bees_refs_never_reach_the_operators_repository(world: World) {
    let probe = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m Planted
        git tag v9; git update-ref refs/heads/main HEAD; touch new";
    let refs = || world.sh("git for-each-ref refs/heads/main refs/tags --format='%(refname) %(subject)'");
    world.run(&[], probe).exits(0);
    assert_eq!(refs(), "refs/heads/main Start");
    world.sh(probe);
    assert_eq!(refs(), "refs/heads/main Planted\nrefs/tags/v9 Planted");
}

fn a_setuid_bit_does_not_reach_the_branch(world: World) {
    let flags = ["--check", "test -x tool -a ! -u tool"];
    let mission = world.run(&flags, "touch tool; chmod 6777 tool; test -u tool").exits(0).json();
    assert_eq!(world.sh(&format!("git ls-tree {} tool | cut -c 1-6", mission["branch"])), "100755");
}
