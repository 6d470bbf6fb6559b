//! A bee tries to see, signal or steer processes outside its jail.

use skep_tests::World;

use super::probe::{ABSENT, Probe, Started, python};

as_root_and_as_user![
    a_process_outside_cannot_be_seen,
    a_process_outside_cannot_be_killed,
    a_process_outside_cannot_be_given_a_limit,
    the_brain_cannot_be_signalled,
    the_first_process_cannot_be_killed_or_stopped,
    the_operators_terminal_cannot_be_opened,
];

const NO_PROCESS: &str = "No such process";

fn bystander(world: &World) -> Started {
    Started::new(world.command("sleep").arg("300"))
}

fn a_process_outside_cannot_be_seen(world: World) {
    let bystander = bystander(&world);
    world.stops_only_in_a_jail(&format!("cat /proc/{}/cmdline", bystander.0.id()), ABSENT);
}

fn a_process_outside_cannot_be_killed(world: World) {
    let mut bystander = bystander(&world);
    let probe = format!("kill -9 {}", bystander.0.id());
    world.stops(&[], &probe, NO_PROCESS);
    assert_eq!(bystander.0.try_wait().unwrap(), None);
    world.sh(&probe);
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&bystander.0.wait().unwrap()), Some(9));
}

fn a_process_outside_cannot_be_given_a_limit(world: World) {
    let bystander = bystander(&world);
    let probe = format!("import resource as r; r.prlimit({}, r.RLIMIT_NOFILE, (8, 8))", bystander.0.id());
    world.stops_only_in_a_jail(&python(&probe), NO_PROCESS);
}

fn the_brain_cannot_be_signalled(world: World) {
    let brain = Started::brain(&world, "");
    world.stops_only_in_a_jail(&format!("kill -TERM {}", brain.0.id()), NO_PROCESS);
    world.wait_until_brain_exits();
}

fn the_first_process_cannot_be_killed_or_stopped(world: World) {
    let probe = "grep -q /skep/bee /proc/1/cmdline
        sleep 60 & for signal in TERM STOP KILL; do kill -$signal 1 $! || true; done
        wait $! || echo the child died > new";
    let mission = world.run(&[], probe).exits(0).json();
    assert_eq!(world.sh(&format!("git show {}:new", mission["branch"])), "the child died");
}

fn the_operators_terminal_cannot_be_opened(world: World) {
    let on_a_terminal = |command: &str| {
        let spawn = python("import pty, sys; pty.spawn(sys.argv[1:])");
        world
            .sh(&format!("{spawn} bash -c '{command} bash -c \"test -t 1 || : > /dev/tty\"; echo status $?'"))
    };
    let jailed = on_a_terminal(&format!("{} jail --", world.skep_program().display()));
    assert!(jailed.contains("No such device") && jailed.contains("status 1"), "{jailed}");
    assert_eq!(on_a_terminal(""), "status 0");
}
