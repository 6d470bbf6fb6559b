//! Hints on what a jail lacks, on services, and on `skep init` and `skep check`.

use skep_tests::World;

use super::*;

/// A program `helper` in a folder that no jail sees, which is given.
fn hidden_tool(world: &World) -> String {
    world.sh(
        "mkdir -m 755 ../kit; printf '#!/bin/sh\necho helped\n' > ../kit/helper; chmod 755 ../kit/helper",
    );
    world.path("kit").display().to_string()
}

#[test]
fn a_program_that_the_jail_lacks_is_mounted_or_installed_as_the_hint_says() {
    let world = World::new();
    let kit = hidden_tool(&world);
    let run = |flags: &str, program: &str| shell(&world, &format!("skep run {flags} -- {program}"));
    let helper = format!("{kit}/helper");
    let lacking = run("", &helper).exits(1);
    let hint = lacking.hint("show its folder with --mount PATH; otherwise install it with --setup");
    run(&format!("{} {kit}", hint.flag(0)), &helper).exits(0);
    run(&format!("{} 'cp /usr/bin/true helper'", hint.flag(1)), "./helper").exits(0);

    let check = format!("--check 'PATH=$PATH:{kit}; helper || false'");
    let in_line = run(&check, "touch new").exits(1).hint("--mount its folder, or install it with --setup");
    run(&format!("{check} {} {kit}", in_line.flag(0)), "touch new").exits(0);
    assert_eq!(in_line.flag(1), hint.flag(1));
}

#[test]
fn a_toolchain_that_fails_in_the_jail_works_with_the_mount_that_is_suggested() {
    let mut world = World::new();
    let kit = hidden_tool(&world);
    world.sh(&format!(
        "mkdir -m 755 ../bin; printf '#!/bin/sh\nexec {kit}/helper\n' > ../bin/go; chmod 755 ../bin/go"
    ));
    world.put_first_on_path(&world.path("bin"));
    let doctors = world.skep(&["doctor"]).hint("show the folder that it is installed in with --mount PATH");
    world.commit("echo 'module example.test/app' > go.mod");
    let init = world.skep(&["init", "--json"]);
    assert_eq!(init.hint("install it, or show its folder with --mount").flag(0), doctors.flag(0));
    world
        .skep(&["jail", doctors.flag(0), &kit, doctors.flag(0), "../bin", "--", "go"])
        .exits(0)
        .says("helped");
}

#[test]
fn a_jail_that_cannot_start_points_to_the_doctor() {
    let world = World::new();
    let complains = |words: &str| {
        world.sh(&format!(
            "printf '#!/bin/sh\n[ \"$1\" = --version ] && exec bwrap --version\necho \"bwrap: {words}\" >&2; exit 1\n' > ../bwrap
            chmod 755 ../bwrap"
        ));
        world.configure("jail.bwrap = '../bwrap'");
        world.skep(&["jail", "--", "true"])
    };
    complains("out of sorts")
        .hint("`skep doctor` checks this machine")
        .run(&world)
        .exits(1)
        .says("out of sorts");

    // Loading the profile would change this machine, so the line stops at its first pipe.
    let apparmor = complains("setting up uid map: Permission denied");
    apparmor.hint("bwrap: skep doctor --apparmor-profile").run(&world).exits(0).says("userns");
}

#[test]
fn a_service_is_tried_and_waited_for_as_the_hints_say() {
    let world = World::new();
    let line = "echo no such table; exit 3";
    let broken = world.run(&["--service", line, "--ready", "false"], "true").exits(1);
    let alone = broken.hint("to try it: skep jail --no-services -- bash -c LINE");
    alone.fill("LINE", &format!("'{line}'")).run(&world).exits(3).says("no such table");

    let slow = ["--service", "sleep 0.5; touch /tmp/up; sleep 60", "--ready", "test -e /tmp/up"];
    let hasty = world.run(&[&slow[..], &["--ready-timeout", "100ms"]].concat(), "true").exits(1);
    let longer = hasty.hint("needs a longer `timeout`, or --ready-timeout");
    world.run(&[&slow[..], &[longer.flag(0), "1m"]].concat(), "true").exits(0);
}

#[test]
fn init_and_check_lead_to_each_other() {
    let world = World::new();
    let unknown = world.skep(&["init"]).exits(1).hint("then `skep check` tries them");
    let nothing = world.skep(&["check"]).exits(2);
    let nothing = nothing.hint("`skep init` writes a .skep.toml; or list `checks` in yours, or pass --check");
    world.skep(&["check", nothing.flag(0), "true"]).exits(0);
    world.sh("echo 'checks = [\"echo by hand\"]' > .skep.toml");
    unknown.run(&world).exits(0).says("by hand");

    world.commit(
        r#"echo '{"scripts": {"test": "echo tested"}}' > package.json; rm .skep.toml
        echo 'registry=http://registry.example.test/' > .npmrc; printf '.skep.toml\nnode_modules\n' > .gitignore"#,
    );
    let init = nothing.run(&world).exits(0);
    init.hint("use `git add -f {}`").run(&world).exits(0);
    assert_eq!(world.sh("git diff --cached --name-only"), ".skep.toml");
    init.hint("Next, run `skep check`").run(&world).exits(0).says("tested");
    init.hint("`skep init --yes` adds them to").run(&world).exits(0);
    assert_holds(&world.sh("cat \"$SKEP_HOME/config.toml\""), "registry.example.test");
}

#[test]
fn hosts_that_init_cannot_list_are_named_by_check() {
    let world = World::new();
    let scopes: String = (0..51).map(|n| format!("@s{n}:registry=https://r{n}.example.test/\n")).collect();
    world.commit(&format!(
        r#"echo '{{"scripts": {{"test": "true"}}, "dependencies": {{"@s7/used": "1"}}}}' > package.json
        echo '{scopes}fetch-retries=0' > .npmrc"#
    ));
    let many = world.skep(&["init"]).hint("`skep check` offers those in use");
    many.run(&world).exits(1).says("r7.example.test");
}

#[test]
fn a_registry_that_init_does_not_learn_is_named_by_check() {
    let mut world = World::new();
    let go = r#"[ "$1" = list ] || curl -sf https://modules.example.test/"#;
    world.sh(&format!(
        "mkdir -p ../go/{{bin,pkg/tool,src}}; touch ../go/VERSION; echo '{go}' > ../go/bin/go; chmod -R 755 ../go"
    ));
    world.put_first_on_path(&world.path("go/bin"));
    world.commit("printf 'module example.test/app\\nrequire example.test/part v1.0.0\\n' > go.mod");
    let unknown = world.skep(&["init"]).hint("; `skep check` will");
    unknown.run(&world).exits(22).says("modules.example.test");
}

#[test]
fn a_reader_that_dies_is_told_from_a_damaged_document_by_the_doctor() {
    let world = World::new();
    world.sh("printf '#!/bin/sh\n[ \"$1\" = --version ] && exec bwrap --version\nexit 139\n' > ../bwrap
        chmod 755 ../bwrap; echo '<p>Words</p>' > page.html");
    world.configure("jail.bwrap = '../bwrap'");
    let died = world.skep(&["knowledge", "add", "page.html"]).hint("if `skep doctor` finds no fault");
    died.run(&world).exits(1);
    world.configure("");
    died.run(&world).exits(0);
    world.skep(&["knowledge", "add", "page.html"]).exits(0);
}

#[test]
fn a_brain_that_hangs_is_stopped_as_the_hint_says() {
    let world = World::new();
    let mut serve = crate::mission::fixture::spawn(&world, &["serve"]);
    skep_tests::until("the brain listens", || world.skep_home.join("brain.sock").exists().then_some(()));
    rustix::process::kill_process(world.brain().unwrap(), rustix::process::Signal::STOP).unwrap();
    world.skep(&["ls"]).exits(1).hint("and stop that `skep serve` process");
    serve.kill().and_then(|()| serve.wait()).unwrap();
    world.skep(&["ls"]).exits(0);
}

#[test]
fn what_a_pod_cannot_mount_is_left_to_setup() {
    let world = World::new();
    world.configure("jail.launcher = 'kubernetes'\nkubernetes.image = 'example.test/bee'");
    let refused = world.run(&["--mount", "/usr/share"], "true").exits(2);
    let flag = refused.hint("in kubernetes.image, or with --setup").flag(0).to_owned();
    // The order is then admitted as far as the cluster, which this machine lacks.
    assert!(!world.run(&[&flag, "true"], "true").all().contains("can't be mounted"));
}
