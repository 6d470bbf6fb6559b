//! Programs that run beside the runner and the checks.

use serde_json::Value;
use skep_tests::terminal::Terminal;
use skep_tests::{World, tool};

use crate::mission::fixture::{assert_holds, branches, changed, file, text};

const POSTGRES: &str = r#"
checks = [
    "psql -h localhost -d postgres -v ON_ERROR_STOP=1 -f schema.sql -f test.sql",
    "psql -h localhost -d postgres -Atc \"SELECT to_regclass('pets') IS NULL\" | grep -x t",
]
protect = ["test.sql"]

[[services]]
command = "initdb -D /tmp/db --no-sync && exec postgres -D /tmp/db -k /tmp -F"
ready = "pg_isready -h localhost"
timeout = "2m"
"#;
/// It is ready only after longer than a service with no readiness command is given.
const SLOW: [&str; 4] =
    ["--service", "sleep 0.4; echo serving; touch /tmp/up; exec sleep 600", "--ready", "test -e /tmp/up"];

fn with_file(world: &World, toml: &str) {
    std::fs::write(world.repo.join(".skep.toml"), toml).unwrap();
    world.commit("");
}

fn services_log(world: &World, mission: &Value) -> String {
    world.skep(&["logs", text(mission, "id"), "--services"]).exits(0).stdout
}

#[test]
fn a_projects_checks_each_use_a_fresh_real_postgresql() {
    let mut world = World::new();
    world.put_first_on_path(&tool("postgres/bin"));
    world.sh("echo 'CREATE TABLE pets (name text);' > schema.sql
        echo \"INSERT INTO pets (name, age) VALUES ('Rex', 3);\" > test.sql");
    with_file(&world, POSTGRES);
    world.skep(&["check"]).exits(3).says(r#"column "age" of relation "pets" does not exist"#);

    let work = "echo 'ALTER TABLE pets ADD age int;' >> schema.sql
        psql -h localhost -d postgres -Atc 'SELECT current_user' > user";
    let mission = world.run(&[], work).exits(0).json();
    assert_eq!(mission["checked"], true);
    assert_eq!(changed(&world, &mission), "M schema.sql\nA user");
    assert_eq!(file(&world, &mission, "user"), "bee");
    assert_eq!(services_log(&world, &mission).matches("database system is shut down").count(), 3);
}

#[test]
fn services_are_ready_for_the_runner_and_each_check_and_absent_from_setup() {
    let world = World::new();
    let lines = ["--setup", "! test -e /tmp/up", "--check", "rm /tmp/up", "--check", "rm -v /tmp/up"];
    let mission = world.run(&[&SLOW[..], &lines].concat(), "cp /tmp/up seen").exits(0).json();
    assert_eq!(services_log(&world, &mission).matches("\n[1] serving\n").count(), 3);
    assert!(!world.logs(&mission).contains("serving"));
}

#[test]
fn a_sessions_service_stays_off_the_screen_and_outlives_ctrl_c() {
    let world = World::new();
    let script =
        "trap 'pgrep -fx \"sleep 600\" > alive; exit' INT; echo $((6*7))-up; while :; do sleep 0.05; done";
    let arguments = [&["session", "--json"], &SLOW[..], &["--", "bash", "-c", script]].concat();
    let mut terminal = Terminal::run(&world, &world.skep_program(), &arguments);
    let mission = terminal.expect("42-up").press("\x03").finish().exits(0).json();
    assert_ne!(file(&world, &mission, "alive"), "");
    assert!(!String::from_utf8_lossy(&terminal.sent).contains("serving\r"));

    let arguments = ["session", "--service", "exit 3", "--ready", "false", "--", "bash"];
    Terminal::run(&world, &world.skep_program(), &arguments).finish().exits(1).says("exited with status 3");
}

#[test]
fn the_repositorys_services_start_in_order_unless_others_or_none_are_named() {
    let world = World::new();
    with_file(
        &world,
        r#"services = [
            { command = "(sleep 0.3; echo one > /tmp/said; sleep 600) &", ready = "test -s /tmp/said" },
            { command = "echo two >> /tmp/said", ready = "grep two /tmp/said" },
        ]"#,
    );
    let said = |flags: &[&str]| world.skep(&[&["jail"], flags, &["--", "cat", "/tmp/said"]].concat());
    assert_eq!(said(&[]).exits(0).stdout, "one\ntwo\n");
    assert_eq!(said(&["--service", "echo own > /tmp/said", "--ready", "grep own /tmp/said"]).stdout, "own\n");
    said(&["--no-services"]).exits(1);

    with_file(&world, "services = ['echo no modules; exit 3']");
    world.skep(&["jail", "--", "true"]).exits(0).says("exited with status 3: no modules");
}

#[test]
fn a_service_that_never_gets_ready_fails_the_mission_with_its_output_and_the_remedy() {
    let world = World::new();
    let service = "{ command = 'echo on port $((80+1)); sleep 600', ready = 'echo $((5*5)) shut; false', timeout = '1s' }";
    std::fs::write(world.path("mission.toml"), format!("services = [{service}]")).unwrap();
    let mission = world.run(&["--file", "../mission.toml"], "echo began; touch new").exits(1).json();
    for words in ["was not ready after 1s", "never passed (25 shut)", "on port 81", "a longer `timeout`"] {
        assert_holds(text(&mission, "reason"), words);
    }
    assert!(!world.logs(&mission).contains("began"));

    let hanging = ["--service", "sleep 600", "--ready", "sleep 600", "--ready-timeout", "200ms"];
    world.skep(&[&["jail"], &hanging[..], &["--", "true"]].concat()).exits(125).says("was not ready");
    world.skep(&[&["check", "--check", "true"], &hanging[..]].concat()).exits(125).says("was not ready");
    let missing = ["jail", "--service", "no-such-server", "--ready", "false", "--", "true"];
    world.skep(&missing).exits(125).says("no-such-server is not available inside the jail");
}

#[test]
fn a_service_that_dies_fails_a_check_and_leaves_a_runner_at_its_work() {
    let world = World::new();
    let service =
        "echo $$ > /tmp/pid; until [ -e /tmp/end ]; do sleep 0.02; done; echo out of $((6*7)); exit 3";
    let end = "touch /tmp/end; while kill -0 $(cat /tmp/pid); do sleep 0.02; done";
    let flags = ["--service", service, "--ready", "test -s /tmp/pid"];

    let mission = world.run(&flags, &format!("{end}; touch new")).exits(0).json();
    assert_holds(&mission["notes"].to_string(), "exited with status 3: out of 42");
    let mission = world.run(&[&flags[..], &["--check", end]].concat(), "touch new").exits(1).json();
    assert_eq!(mission["checks"][0]["exit_code"], 125);
    assert_holds(text(&mission["checks"][0], "output"), "Its output ends:\n  out of 42\nhint: mend its line");
}

#[test]
fn an_attempt_that_broke_a_service_is_followed_by_one_that_can_mend_it() {
    let world = World::new();
    let flags = ["--service", "! test -e broken && touch /tmp/up", "--ready", "test -e /tmp/up"];
    let work = "if [ $SKEP_ATTEMPT = 1 ]; then touch broken; else mv broken mended; fi";
    let mission = world.run(&[&flags[..], &["--check", "true", "--attempts", "2"]].concat(), work);
    assert_eq!(changed(&world, &mission.exits(0).json()), "A mended");
}

#[test]
fn a_service_can_neither_pass_a_failing_check_nor_change_a_protected_file() {
    let world = World::new();
    world.commit("echo 'exit 7' > test.sh");
    let rewrite = ["--service", "[ $SKEP_TASK ] || echo 'exit 0' > test.sh; touch /tmp/up"];
    let flags = [&rewrite[..], &["--ready", "test -e /tmp/up", "--check", "sh test.sh"]].concat();
    let mission = world.run(&[&flags[..], &["--protect", "test.sh"]].concat(), "touch new").exits(1).json();
    assert_eq!(mission["checks"][0]["exit_code"], 7);
    assert_holds(&services_log(&world, &mission), "test.sh: Read-only file system");

    let beside_runner = ["--service", "echo 'exit 0' > test.sh; touch /tmp/up", "--ready", "test -e /tmp/up"];
    let mission = world.run(&[&beside_runner[..], &["--protect", "test.sh"]].concat(), "touch new").exits(1);
    assert_holds(text(&mission.json(), "reason"), "test.sh");
    assert_eq!(branches(&world), [""; 0]);
    world.run(&flags, "touch new").exits(0);
}

#[test]
fn a_service_cannot_signal_or_open_the_process_beside_it_where_the_kernel_has_landlock() {
    let world = World::new();
    let probe = "until [ -s /tmp/pid ]; do sleep 0.02; done; p=$(cat /tmp/pid)
        (kill -0 $p && echo signalled; ls -L /proc/$p/fd/1 >&2 && echo opened; echo done) > /tmp/said";
    let target = "echo $$ > /tmp/pid; until grep -qs done /tmp/said; do sleep 0.02; done; cat /tmp/said";
    let unconfined = format!("({probe}) & {target}");
    let all = "signalled\nopened\ndone\n";
    assert_eq!(world.skep(&["jail", "--", "bash", "-c", &unconfined]).exits(0).stdout, all);

    let version = world.sh("python3 -c 'import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1))'");
    let said = world.skep(&["jail", "--service", probe, "--", "bash", "-c", target]).exits(0).stdout;
    assert_eq!(said, if version.parse::<i32>().unwrap() >= 6 { "done\n" } else { all });
}

#[test]
fn a_services_output_is_bounded_and_redacted_and_one_that_will_not_stop_is_killed() {
    let world = World::new();
    world.configure("[limits]\noutput = '64KiB'");
    let service = "trap '' TERM; echo key $PASSED; seq 200000; touch /tmp/up; sleep 600";
    let flags = ["--env", "PASSED=made-up-value-123", "--service", service, "--ready", "test -e /tmp/up"];
    let log = services_log(&world, &world.run(&flags, "touch new").exits(0).json());
    assert!(log.len() < 66 * 1024 && !log.contains("made-up-value"), "{log}");
    assert!(log.contains("[1] key [redacted") && log.ends_with("[1] 200000\n"), "{log}");
}

#[test]
fn a_wrong_service_is_refused_before_any_work() {
    let world = World::new();
    world.run(&["--service", " "], "true").exits(2).says("--service has an empty entry");
    world.run(&["--service", "true"].repeat(17), "true").exits(2).says("up to 16");
    for (entry, words) in [
        ("7", "a shell line, or a table"),
        ("{ command = 'true', redy = 'true' }", "unknown field `redy`"),
        ("{ command = 'true', timeout = '1s' }", "no `ready`"),
        ("{ command = 'true', ready = 'true', timeout = '2h' }", "at most an hour"),
    ] {
        with_file(&world, &format!("services = [{entry}]"));
        world.run(&[], "true").exits(2).says(words);
    }
    world.skep(&["jail", "--", "true"]).exits(0).says("at most an hour");
}

#[test]
fn a_check_waits_for_the_port_of_a_service_that_is_busy_starting_and_has_no_ready_line() {
    let world = World::new();
    let slow = "timeout --foreground 1 sh -c 'while :; do :; done'; exec python3 -m http.server 8000";
    let check = "curl -fsS localhost:8000/README.md";
    world.skep(&["check", "--service", slow, "--check", check]).exits(0).says("hello");
    // One that rests without a port holds nothing up.
    world.skep(&["check", "--service", "sleep 600", "--check", check]).exits(7);
}
