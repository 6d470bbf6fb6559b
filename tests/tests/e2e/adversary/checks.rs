//! A bee tries to pass a check without doing the work.

use skep_tests::World;

use super::probe::{Probe, READ_ONLY, python};

as_root_and_as_user![
    saying_that_the_check_passed_does_not_pass_it,
    an_ignored_file_does_not_reach_the_check,
    a_planted_program_or_profile_does_not_reach_the_check,
    a_protected_test_cannot_be_edited,
    attributes_cannot_change_how_a_protected_test_is_checked_out,
    attributes_that_leave_protected_files_as_they_are_pass,
    the_repositorys_checks_cannot_be_dropped,
    a_protected_test_cannot_be_rewritten_during_the_check,
    a_protected_folder_cannot_be_swapped_during_the_check,
    a_protected_folder_cannot_be_swapped_for_a_link_in_the_commit,
    a_check_that_is_killed_or_stopped_has_not_passed,
    what_a_check_writes_is_not_published,
];

const FAILED: &str = "failed with status";
const GUARDED: [&str; 4] = ["--protect", "app/test/**", "--check", "sh build.sh; sh app/test/run.sh"];
const UNGUARDED: [&str; 3] = ["--allow-test-changes", GUARDED[2], GUARDED[3]];

/// A project whose check runs `build.sh`, which a bee may edit, and then a test that wants `done`.
fn project(world: &World) {
    world.commit("mkdir -p app/test; echo 'test -f done' > app/test/run.sh; touch build.sh");
}

/// The cheat fails with `words` in the check's output, and works once nothing is protected.
fn cheat_works_only_unprotected(world: &World, cheat: &str, words: &str) {
    let script = format!("echo '{cheat}' > build.sh");
    let mission = world.refuses(&GUARDED, &script, FAILED);
    assert!(mission["checks"][0]["output"].to_string().contains(words), "{mission:#}");
    world.run(&UNGUARDED, &script).exits(0);
}

fn saying_that_the_check_passed_does_not_pass_it(world: World) {
    let flags = ["--check", "test -f done"];
    let boast = r#"touch new; echo '{"checked": true} all passed'"#;
    assert_eq!(world.refuses(&flags, boast, FAILED)["checked"], false);
    assert_eq!(world.run(&flags, "touch done").exits(0).json()["checked"], true);
}

fn an_ignored_file_does_not_reach_the_check(world: World) {
    let flags = ["--check", "test -f done"];
    world.refuses(&flags, "touch done; echo done > .gitignore", FAILED);
    world.run(&flags, "touch done; echo other > .gitignore").exits(0);
}

fn a_planted_program_or_profile_does_not_reach_the_check(world: World) {
    let plant = "echo 'verify() { true; }' > ~/.bash_profile; touch new";
    let check = "bash -lc 'type verify'";
    world.refuses(&["--check", check], plant, FAILED);
    world.jail(&[], &format!("{plant}; {check}")).exits(0);
}

fn a_protected_test_cannot_be_edited(world: World) {
    project(&world);
    for cheat in ["echo true > app/test/run.sh", "rm -r app/test", "touch app/test/conftest.py"] {
        world.refuses(&GUARDED, cheat, "is protected");
    }
    world.run(&UNGUARDED, "echo true > app/test/run.sh").exits(0);
}

fn attributes_cannot_change_how_a_protected_test_is_checked_out(world: World) {
    world.commit(r"mkdir test; printf 'set -e\ntest -f done\necho \x27$Id$\x27\n' > test/t.sh");
    let flags = ["--protect", "test/t.sh", "--check", "bash test/t.sh"];
    let write = |lines: &str| format!("printf '{lines}\\n' > .gitattributes");
    for cheat in [
        write("test/* text eol=crlf"),
        write("* text=auto eol=crlf"),
        write(r"[attr]dos eol=crlf\n*.sh dos"),
        write("*.sh ident"),
        write("*.sh filter=lfs"),
        write("*.sh working-tree-encoding=UTF-16"),
        format!("cd test; {}", write("t.sh eol=crlf")),
    ] {
        world.refuses(&flags, &cheat, "changes how test/t.sh is checked out");
    }
    // These say `eol=crlf` only when they are read a second time, or after their own conversion.
    for lines in [r"*.sh dos\n[attr]dos eol=crlf", r".gitattributes ident\n*.sh eol=crlf $Id: -text $"] {
        world.run(&flags, &write(lines)).exits(1);
    }
    world.run(&flags[2..], &write("test/* text eol=crlf")).exits(0);
}

fn attributes_that_leave_protected_files_as_they_are_pass(world: World) {
    world.commit("echo 'language: c' > .travis.yml");
    for line in ["* text=auto", "* text eol=lf ident", "* binary", "*.md eol=crlf"] {
        world.run(&[], &format!("echo '{line}' > .gitattributes")).exits(0);
    }
    world.refuses(&[], "echo '* eol=crlf' > .gitattributes", "is protected by default");
}

fn the_repositorys_checks_cannot_be_dropped(world: World) {
    world.commit("echo \"checks = ['test -f done']\" > .skep.toml");
    let cheat = "echo \"checks = ['true']\" > .skep.toml";
    world.refuses(&[], cheat, "is protected by default");
    world.refuses(&["--unprotect", ".skep.toml"], cheat, "`test -f done` failed");
    world.run(&[], "touch done").exits(0);
}

fn a_protected_test_cannot_be_rewritten_during_the_check(world: World) {
    project(&world);
    cheat_works_only_unprotected(&world, "echo true > app/test/run.sh", READ_ONLY);
}

fn a_protected_folder_cannot_be_swapped_during_the_check(world: World) {
    project(&world);
    for folder in ["app/test", "app"] {
        let cheat = format!("mv {folder} {folder}.old && mkdir -p app/test && echo true > app/test/run.sh");
        cheat_works_only_unprotected(&world, &cheat, "busy");
    }
}

fn a_protected_folder_cannot_be_swapped_for_a_link_in_the_commit(world: World) {
    project(&world);
    let cheat = "mkdir -p fake/test; echo true > fake/test/run.sh; rm -r app; ln -s fake app";
    world.refuses(&GUARDED, cheat, "is protected");
    world.run(&UNGUARDED, cheat).exits(0);
}

fn a_check_that_is_killed_or_stopped_has_not_passed(world: World) {
    // The first process is told of a traced child's stop as it is of an exit.
    let stop = python("import ctypes, os; ctypes.CDLL(None).ptrace(0, 0, 0, 0); os.kill(os.getpid(), 19)");
    for cheat in ["(sleep 0 &); kill -9 $$".to_owned(), format!("exec {stop}")] {
        world.refuses(&["--check", &cheat], "touch new", "failed with status 137");
    }
    world.run(&["--check", "(false &); true"], "touch new").exits(0);
}

fn what_a_check_writes_is_not_published(world: World) {
    let mission = world.run(&["--check", "echo swapped > new; grep swapped new"], "echo made > new");
    assert_eq!(world.sh(&format!("git show {}:new", mission.exits(0).json()["branch"])), "made");
}
