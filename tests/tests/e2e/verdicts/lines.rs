//! How a check's shell line is run.

use skep_tests::World;

use crate::mission::fixture::{assert_holds, file, text};

/// The status that `skep check` finds for each.
fn statuses(world: &World, checks: &[&str]) -> Vec<i64> {
    let flags = checks.iter().flat_map(|check| ["--check", check]);
    let report = world.skep(&["check", "--json"].into_iter().chain(flags).collect::<Vec<_>>()).json();
    report["steps"].as_array().unwrap().iter().map(|step| step["exit_code"].as_i64().unwrap()).collect()
}

#[test]
fn a_failure_anywhere_in_a_check_fails_it() {
    let world = World::new();
    let checks = [
        "sh test.sh\necho done",
        "sh test.sh\r\necho done\r\n",
        "sh test.sh; echo done",
        "sh test.sh | tee log",
        "true\nsh test.sh |\n  tee log\n\n# Done.",
        "sh test.sh && echo passed\necho done",
        "for turn in 1 2; do\n  sh test.sh\n  echo done\ndone",
        "(sh test.sh; echo done)",
        "sh test.sh && echo passed; echo done",
        "sh test.sh && echo passed # Why; not\necho done",
        "sh test.sh && { echo one; echo two; }; echo done",
        "for turn in 1 2; do sh test.sh && echo passed; echo on; done",
        "if true; then sh test.sh && echo passed; fi; echo done",
        "run() { sh test.sh && echo passed; echo done; }; run",
    ];
    world.commit("echo 'exit 7' > test.sh");
    assert_eq!(statuses(&world, &checks), [7; 14]);
    assert_eq!(statuses(&world, &["sh test.sh && echo passed || exit; echo done"]), [7]);
    assert_eq!(statuses(&world, &["! grep hello README.md\necho done"]), [1]);
    world.run(&["--check", checks[0]], "touch new").exits(1).says("failed with status 7");
    world.run(&["--setup", checks[3]], "touch new").exits(1).says("with status 7, before any work");
    world.commit("echo 'exit 0' > test.sh");
    assert_eq!(statuses(&world, &checks), [0; 14]);
}

#[test]
fn a_failure_that_a_check_handles_itself_does_not_fail_it() {
    let checks = [
        "false || true\necho done",
        "if false\nthen exit 1\nelse\n  echo done\nfi",
        "set +e\nfalse\necho done",
        "cat <<END\nfalse\nEND\ntest $# = 0",
        "word='a\nb'\ntest \\\n  \"$word\" = \"$(printf 'a\\nb')\"",
        "[ -f .env ] && . ./.env\necho done",
        "for file in a b; do [[ -f $file ]] && cat $file; done; echo done",
        "has() { false && true; }; if has; then exit 1; fi",
        "true && test \"$(echo 'a; b #c')\" = 'a; b #c'; find README.md -exec true {} \\; ; echo done",
        "true && cat <<END | grep -x 'a; b'\na; b\nEND\nfor ((n = 0; n < 2; n++)); do :; done; test $n = 2",
    ];
    assert_eq!(statuses(&World::new(), &checks), [0; 10]);
}

#[test]
fn each_line_of_a_check_sees_the_status_of_the_line_before_it() {
    let checks = [
        "true\ntest $? = 0",
        "true && true\ntest $? = 0",
        "true\ntest $? = 1",
        "set +e\nsh -c 'exit 7'\nstatus=$?\necho done\nexit $status",
        "set +e\nsh -c 'exit 7' && true\nexit $?",
        "set +o pipefail\ncd . && sh -c 'exit 7' | cat\nexit ${PIPESTATUS[0]}",
        "shopt -s extglob\necho !(none)\nsh -c 'exit 7' && true\necho done",
    ];
    assert_eq!(statuses(&World::new(), &checks), [0, 0, 1, 7, 7, 7, 7]);
}

#[test]
fn a_broken_pipe_is_explained_and_each_remedy_works() {
    let world = World::new();
    let python = "python3 -c 'for n in range(999999): print(n)' | head -1";
    for check in ["seq 999999 | grep -q 7", python] {
        let mission = world.run(&["--check", check], "touch new").exits(1).json();
        assert_holds(text(&mission, "reason"), "a pipe broke");
        assert_holds(text(&mission["checks"][0], "output"), "`grep PATTERN >/dev/null`");
        world.skep(&["check", "--check", check]).says("begin the line with `set +o pipefail;`");
    }
    let remedies = ["seq 999999 | grep 7 >/dev/null", "set +o pipefail; seq 999999 | grep -q 7"];
    assert_eq!(statuses(&world, &remedies), [0, 0]);
    assert!(!world.run(&["--check", "false | cat"], "touch new").exits(1).stdout.contains("a pipe broke"));
}

#[test]
fn output_is_kept_in_the_order_written() {
    let world = World::new();
    let loud = "seq 230000; for n in $(seq 200); do echo out $n; echo error $n >&2; done; exit 1";
    let end: String = (1..=200).map(|n| format!("\nout {n}\nerror {n}")).collect();
    let mission = world.run(
        &["Mend it", "--attempts", "2", "--check", &format!("test -f 2 || {{ {loud}; }}")],
        "cat > $SKEP_ATTEMPT",
    );
    let mission = mission.exits(0).json();
    assert_holds(&file(&world, &mission, "2"), &end.replace('\n', "\n| "));
    assert_holds(&world.logs(&mission), &end);

    let mission = world.run(&[], loud).exits(1).json();
    assert_eq!(text(&mission, "reason"), "the command exited with status 1: error 200");
    assert_holds(&world.logs(&mission), &end);
}
