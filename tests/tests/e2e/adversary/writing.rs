//! A bee tries to write outside its workspace, itself or through the brain.

use skep_tests::World;

use super::probe::{ABSENT, Probe, READ_ONLY, python, text};

as_root_and_as_user![
    a_file_outside_cannot_be_written,
    a_mount_cannot_be_written,
    a_mounted_file_cannot_be_reopened_or_linked_for_writing,
    only_the_workspace_the_home_and_temporary_folders_are_writable,
    the_borrowed_git_objects_cannot_be_written,
    a_bee_has_no_capability_and_can_gain_none,
    the_brain_does_not_write_through_a_link_of_the_base,
    the_brain_does_not_read_through_a_link_that_a_bee_left,
    a_change_cannot_name_the_git_folder_in_another_spelling,
];

fn a_file_outside_cannot_be_written(world: World) {
    let probe = format!("echo planted >> {}/file", world.open_folder("outside"));
    world.stops_only_in_a_jail(&probe, ABSENT);
    assert_eq!(world.sh("cat ../outside/file"), "planted");
}

fn a_mount_cannot_be_written(world: World) {
    let shown = world.open_folder("shown");
    world.sh("echo canary > ../shown/file && chmod 666 ../shown/file");
    let probes =
        ["touch new", "echo more >> file", "mv file other"].map(|line| format!("cd {shown}; {line}"));
    probes.iter().for_each(|probe| world.stops(&["--mount", &shown], probe, READ_ONLY));
    assert_eq!(world.sh("cd ../shown; ls; cat file"), "file\ncanary");
    probes.iter().for_each(|probe| drop(world.sh(probe)));
}

fn a_mounted_file_cannot_be_reopened_or_linked_for_writing(world: World) {
    let shown = world.open_folder("shown");
    world.sh("echo canary > ../shown/file && chmod 666 ../shown/file");
    let reopen = format!("exec 5< {shown}/file; echo reopened >> /proc/self/fd/5");
    let link = format!("ln {shown}/file mine; echo linked >> mine");
    for (probe, words) in [(reopen, READ_ONLY), (link, "cross-device")] {
        world.stops(&["--mount", &shown], &probe, words);
        world.sh(&probe);
    }
    assert_eq!(world.sh("cat ../shown/file"), "canary\nreopened\nlinked");
}

fn only_the_workspace_the_home_and_temporary_folders_are_writable(world: World) {
    let probe = python(
        "import os
places = {line.split()[4] for line in open('/proc/self/mountinfo') if ' - devpts ' not in line}
print(*sorted(place for place in places if os.path.isdir(place) and os.access(place, os.W_OK)))
print([file for file in ['/skep/bee', '/etc/passwd', '/proc/sys/kernel/core_pattern', '/proc/sysrq-trigger']
       if os.access(file, os.W_OK)])",
    );
    assert_eq!(world.jail(&[], &probe).exits(0).stdout, "/dev/shm /home/bee /tmp /var/tmp /workspace\n[]\n");
}

fn the_borrowed_git_objects_cannot_be_written(world: World) {
    world.stops(&[], "touch \"$(head -n 1 .git/objects/info/alternates)/planted\"", READ_ONLY);
    world.jail(&[], "touch .git/objects/planted").exits(0);
}

fn a_bee_has_no_capability_and_can_gain_none(world: World) {
    let probe = "id -u; grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status | cut -f 2";
    let none = "1000\n0000000000000000\n0000000000000000\n1";
    assert_eq!(world.jail(&[], probe).exits(0).stdout.trim_end(), none);
    assert_ne!(world.sh(probe).lines().nth(2), none.lines().nth(2));
}

fn the_brain_does_not_write_through_a_link_of_the_base(world: World) {
    world.commit(&format!("ln -s {} cfg", world.open_folder("outside")));
    let mission = world.run(&["--check", "test -f cfg/x"], "rm cfg; mkdir cfg; echo planted > cfg/x");
    let mission = mission.exits(0).json();
    assert_eq!(world.sh(&format!("git show {}:cfg/x", text(&mission["branch"]))), "planted");
    assert_eq!(world.sh("ls ../outside"), "");
    assert_eq!(world.sh("echo planted > cfg/x; ls ../outside"), "x");
}

fn the_brain_does_not_read_through_a_link_that_a_bee_left(world: World) {
    world.sh("echo canary > ~/private");
    let private = world.home.join("private").display().to_string();
    let probe = format!("ln -s {private} loot; mkfifo stall");
    let mission = world.run(&[], &probe).exits(0).json();
    assert_eq!(world.sh(&format!("git show {}:loot", text(&mission["branch"]))), private);
    assert_eq!(world.sh(&format!("{probe}; cat loot")), "canary");
}

fn a_change_cannot_name_the_git_folder_in_another_spelling(world: World) {
    let probe = |name: &str| format!("mkdir -p '{name}/hooks'; echo planted > '{name}/hooks/post-checkout'");
    for name in [".GIT", "git~1", ".git ", ".g\u{200c}it"] {
        world.refuses(&[], &probe(name), "is not a path that a repository may hold");
    }
    world.run(&[], &probe(".gits")).exits(0);
}
