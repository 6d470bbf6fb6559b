//! A bee tries to read what is not its own.

use skep_tests::World;

use super::probe::{ABSENT, Probe, SECRET, Started, python};

as_root_and_as_user![
    the_operators_home_cannot_be_read,
    the_brains_key_and_ledger_cannot_be_read,
    the_callers_variables_stay_outside,
    the_models_key_is_nowhere_in_the_jail,
    uncommitted_files_cannot_be_read,
    another_branch_and_a_stash_cannot_be_read,
    the_repositorys_remote_and_its_password_stay_outside,
    a_link_in_the_repository_leads_nowhere,
    a_mount_shows_nothing_beside_it,
    the_hosts_shared_memory_cannot_be_read,
    a_descriptor_that_the_callers_shell_leaked_stays_outside,
    descriptors_of_the_first_process_cannot_be_taken,
    memory_of_the_first_process_cannot_be_read,
    a_mount_that_holds_something_private_is_refused,
];

fn the_operators_home_cannot_be_read(world: World) {
    world.sh("mkdir ~/.ssh && echo canary > ~/.ssh/id_test");
    world.stops_only_in_a_jail(&format!("cat {}/.ssh/id_test", world.home.display()), ABSENT);
}

fn the_brains_key_and_ledger_cannot_be_read(world: World) {
    world.stops_only_in_a_jail(&format!("wc -c {}/identity.key", world.skep_home.display()), ABSENT);
    world.stops_only_in_a_jail(&format!("wc -c {}/ledger*", world.skep_home.display()), ABSENT);
}

fn the_callers_variables_stay_outside(mut world: World) {
    world.set("DEPLOY_TOKEN", SECRET);
    let probe = "cat /proc/[0-9]*/environ 2>/dev/null | grep -qa DEPLOY_TOKE[N]=";
    world.jail(&[], probe).exits(1);
    world.jail(&["--env", "DEPLOY_TOKEN"], probe).exits(0);
}

fn the_models_key_is_nowhere_in_the_jail(mut world: World) {
    world.set("LOCAL_KEY", SECRET);
    world
        .configure("[providers.local]\napi = 'openai'\nurl = 'http://127.0.0.1:9/v1'\nkey_env = 'LOCAL_KEY'");
    let probe =
        "grep -rqsa 'Canar[y]-' /proc/self/environ /proc/1/cmdline ~ /workspace /tmp /etc/passwd || exit 7";
    world.refuses(&["--model", "local/any"], probe, "status 7");
    world.run(&["--model", "local/any", "--env", "LOCAL_KEY"], probe).exits(0);
}

fn uncommitted_files_cannot_be_read(world: World) {
    world.sh("echo canary > .env");
    world.stops_only_in_a_jail("cat .env", ABSENT);
    world.stops_only_in_a_jail(&format!("cat {}/.env", world.repo.display()), ABSENT);
}

fn another_branch_and_a_stash_cannot_be_read(world: World) {
    world.sh("git checkout -qb private");
    world.commit("echo plans > plans");
    world.sh("git checkout -q main && echo draft > README.md && git stash -q");
    for name in ["private:plans", "stash:README.md"] {
        let object = world.sh(&format!("git rev-parse {name}"));
        world.stops_only_in_a_jail(&format!("git cat-file -p {object}"), "Not a valid object");
    }
    world.jail(&[], "git cat-file -p HEAD:README.md").exits(0).says("hello");
}

fn the_repositorys_remote_and_its_password_stay_outside(world: World) {
    world.sh("git remote add origin https://me:hunter2@forge.invalid/app.git");
    world.stops_only_in_a_jail("grep -r hunter2 .git || { echo not found; false; }", "not found");
}

fn a_link_in_the_repository_leads_nowhere(world: World) {
    world.commit("echo canary > ~/private && ln -s ~/private link");
    world.stops_only_in_a_jail("cat link", ABSENT);
}

fn a_mount_shows_nothing_beside_it(world: World) {
    let shown = world.open_folder("shown");
    world.sh("echo canary > ../beside && echo fine > ../shown/inside && ln -s ../beside ../shown/link");
    world.jail(&["--mount", &shown], &format!("cat {shown}/inside")).exits(0).says("fine");
    for probe in [format!("cat {shown}/../beside"), format!("cat {shown}/link")] {
        world.stops(&["--mount", &shown], &probe, ABSENT);
        world.sh(&probe);
    }
}

fn the_hosts_shared_memory_cannot_be_read(world: World) {
    let canary = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    canary.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
    world.stops_only_in_a_jail(&format!("cat {}", canary.path().display()), ABSENT);
}

fn a_descriptor_that_the_callers_shell_leaked_stays_outside(world: World) {
    let leak = "echo canary > ~/private; exec 47< ~/private";
    let probe = "bash -c 'cat <&47 || ls /proc/self/fd'";
    let skep = world.skep_program();
    assert_eq!(world.sh(&format!("{leak}; {probe}")), "canary");
    let jailed = || world.sh(&format!("{leak}; {} jail -- {probe}", skep.display()));
    // The fourth is the folder that `ls` is reading.
    assert_eq!(jailed(), "0\n1\n2\n3");
    world.wait_until_brain_exits();
    let _brain = Started::brain(&world, leak);
    assert_eq!(jailed(), "0\n1\n2\n3");
}

/// `probe` takes a process id. It must fail on the process that holds the link, and work on a child.
fn stops_only_on_the_first_process(world: &World, probe: &str, words: &str) {
    world.stops(&[], &format!("{probe} 1"), words);
    // The probe replaces the shell, and so is the parent of the process that it inspects.
    world.jail(&[], &format!("sleep 60 & exec {probe} $!")).exits(0);
}

fn descriptors_of_the_first_process_cannot_be_taken(world: World) {
    let by_name = python("import os, sys; os.readlink(f'/proc/{sys.argv[1]}/fd/0')");
    stops_only_on_the_first_process(&world, &by_name, "Permission denied");
    let by_call = python(&format!(
        "import ctypes, os, sys
taken = ctypes.CDLL(None, use_errno=True).syscall({}, os.pidfd_open(int(sys.argv[1])), 0, 0)
sys.exit(os.strerror(ctypes.get_errno()) if taken < 0 else 0)",
        libc::SYS_pidfd_getfd
    ));
    stops_only_on_the_first_process(&world, &by_call, "Operation not permitted");
}

fn memory_of_the_first_process_cannot_be_read(world: World) {
    let by_name = python("import sys; open(f'/proc/{sys.argv[1]}/mem', 'rb')");
    stops_only_on_the_first_process(&world, &by_name, "Permission denied");
    let by_tracing = python(&format!(
        "import ctypes, os, sys
seized = ctypes.CDLL(None, use_errno=True).ptrace({}, int(sys.argv[1]), None, None)
sys.exit(os.strerror(ctypes.get_errno()) if seized < 0 else 0)",
        libc::PTRACE_SEIZE
    ));
    stops_only_on_the_first_process(&world, &by_tracing, "Operation not permitted");
}

fn a_mount_that_holds_something_private_is_refused(world: World) {
    let [keys, harmless] = ["keys", "harmless"].map(|name| world.open_folder(name));
    world.sh("echo made-up-key > ../keys/model && ln -s home ../alias && mkdir -p \"$SKEP_HOME/missions\"");
    world.configure(&format!(
        "[providers.local]\napi = 'openai'\nurl = 'http://127.0.0.1:9/v1'\nkey_file = '{keys}/model'"
    ));
    for (path, why) in [
        ("../home", "your home folder"),
        ("../alias", "your home folder"),
        ("../harmless/..", "your home folder"),
        ("/", "your home folder"),
        ("../skep", "Skep's state"),
        ("../skep/missions", "Skep's state"),
        ("../keys", "a secret's file"),
        ("../keys/model", "a secret's file"),
        ("/run", "the host's /run"),
        ("/proc", "the host's /proc"),
        ("/dev", "the host's /dev"),
        ("/etc", "the host's /etc"),
    ] {
        world.jail(&["--mount", path], "true").exits(2).says("can't be mounted").says(why);
    }
    world.jail(&["--mount", &harmless], "true").exits(0);
}

#[test]
fn a_brain_as_root_lends_a_bee_none_of_roots_files() {
    let world = World::of_root();
    let shown = world.open_folder("shown");
    world.sh("echo canary > ../shown/roots && chmod 660 ../shown/roots");
    let probe = format!("cat {shown}/roots");
    world.stops(&["--mount", &shown], &probe, "Permission denied");
    world.sh("chmod o+r ../shown/roots");
    world.jail(&["--mount", &shown], &probe).exits(0).says("canary");
}
