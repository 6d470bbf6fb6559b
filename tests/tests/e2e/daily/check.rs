//! `skep check` and `skep jail --from`.

use std::fs;

use serde_json::{Value, json};
use skep_tests::World;
use skep_tests::stub::OUTSIDE;
use skep_tests::terminal::Terminal;

use crate::egress::site::Site;

fn describe(world: &World, setup: &[&str], checks: &[&str]) {
    let text = format!("setup = {}\nchecks = {}\nprotect = ['README.md']\n", json!(setup), json!(checks));
    fs::write(world.repo.join(".skep.toml"), text).unwrap();
}

fn statuses(report: &Value) -> Value {
    report["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| json!([step["purpose"], step["exit_code"]]))
        .collect()
}

#[test]
fn check_exits_as_the_first_line_that_fails_and_leaves_nothing() {
    let world = World::new();
    world.skep(&["check"]).exits(2).says("nothing to check").says("skep init");
    describe(&world, &["echo made > file"], &["cat file", "exit 7", "echo > README.md"]);
    let report = world.skep(&["check", "--json"]).exits(7).says("not committed yet").json();
    assert_eq!(statuses(&report), json!([["setup", 0], ["check", 0], ["check", 7], ["check", 1]]));
    assert_eq!(report["steps"][1]["output"], "made\n");
    let report = world.skep(&["check", "--json", "--setup", "exit 9"]).exits(9).json();
    assert_eq!(statuses(&report), json!([["setup", 9]]));
    world.skep(&["check", "--check", "absent"]).exits(127).says("absent is not available inside the jail");

    world.commit("");
    describe(&world, &[], &["true"]);
    world.skep(&["check"]).exits(7).says("not committed").says("check failed with status 7: exit 7");
    assert_eq!(world.skep(&["ls", "--json"]).json(), json!([]));
    assert_eq!(world.sh("git status --short; git branch"), " M .skep.toml\n* main");
}

#[test]
fn a_refused_host_is_allowed_only_on_a_yes_and_only_for_the_step_that_wanted_it() {
    let world = World::new();
    let site = Site::plain(&world);
    let old = format!("# Mine.\n[egress]\nprivate = ['{OUTSIDE}']\n");
    world.configure(&old);
    describe(&world, &[&site.fetch()], &[&format!("! {}", site.fetch())]);
    let config = || fs::read_to_string(world.skep_home.join("config.toml")).unwrap();
    let question = format!("Allow {} during setup", site.host);
    let answer = |keys| {
        Terminal::run(&world, &world.skep_program(), &["check"]).expect(&question).press(keys).finish()
    };

    let report = world.skep(&["check", "--json"]).exits(22).json();
    assert_eq!(report["refused"], json!([{ "host": site.host, "during_setup": true }]));
    answer("n\r").exits(22);
    assert_eq!((config(), site.stub.connections()), (old.clone(), 0));

    answer("y\r").exits(0);
    assert_eq!(
        config(),
        format!("{old}\n[[repos]]\nrepo = {}\nallow_setup = [\"{}\"]\n", json!(world.repo), site.host)
    );
    world.skep(&["check"]).exits(0).says("welcome");
    assert_eq!(site.stub.connections(), 2);
}

#[test]
fn jail_from_opens_a_failed_attempts_tree_as_its_check_found_it() {
    let mut world = World::new();
    world.set("WORD", "a-long-passed-value");
    let flags = ["--setup", "echo noise; echo ready > ~/made", "--check", "false", "--env", "WORD"];
    let mission = world.run(&flags, "echo attempt > new").exits(1).json();
    let from = |world: &World, rest: &[&str]| {
        world.skep(&[&["jail", "--from", &mission["id"].as_str().unwrap()[..6]], rest].concat())
    };
    let script = "cat new ~/made; echo $WORD; echo more >> new; exit 5";
    for _ in 0..2 {
        assert_eq!(from(&world, &["--", "sh", "-c", script]).exits(5).stdout, "attempt\nready\n[redacted]\n");
    }
    from(&world, &["--no-setup", "--", "cat", "/home/bee/made"]).exits(1);
    from(&world, &["--task", "nobody", "--", "true"]).exits(2).says("nobody");
    from(&world, &["--repo", ".", "--", "true"]).exits(2);
    world.variables.remove("WORD");
    from(&world, &["--", "true"]).exits(2).says("export WORD");
}

#[test]
fn setup_does_not_run_on_a_change_that_was_refused() {
    let world = World::new();
    world.commit("echo 'touch ~/made' > install");
    let mission = world
        .run(&["--setup", "sh install", "--protect", "install"], "echo '# mine' >> install")
        .exits(1)
        .json();
    let script = "grep mine install && test ! -e ~/made";
    world
        .skep(&["jail", "--from", mission["id"].as_str().unwrap(), "--", "sh", "-c", script])
        .exits(0)
        .says("refused");
}
