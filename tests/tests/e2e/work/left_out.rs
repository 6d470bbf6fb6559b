//! One entry that can't be taken in costs nothing but itself.

use skep_tests::World;

use super::{changed_on, diff, shelved, take, worlds};
use crate::mission::fixture::{ask, assert_holds, changed, file, text};

/// `fault` spoils the first attempt, the reason says `named`, and `mend` gets the retry through.
#[track_caller]
fn is_named_and_mended(world: &World, fault: &str, named: &str, mend: &str) {
    let script = format!("if [ $SKEP_ATTEMPT = 1 ]; then echo real > a; {fault}; else {mend}; fi");
    let failed = world.run(&[], &script).exits(1).json();
    assert_holds(text(&failed, "reason"), named);
    assert_holds(&diff(world, &failed), "+real");
    let done = ask(world, "retry", &failed).exits(0).json();
    assert_eq!(changed(world, &done), "A a");
    assert_eq!(file(world, &done, "a"), "real");
}

#[test]
fn a_file_that_is_too_large_or_has_a_forbidden_name_is_named_and_the_next_attempt_mends_it() {
    for world in worlds() {
        is_named_and_mended(&world, "truncate -s 101M core", "core is larger than", "rm core");
        is_named_and_mended(&world, "mkdir .GIT; touch .GIT/x", ".GIT/x is not a path", "rm -r .GIT");
        assert_eq!(shelved(&world, "workspaces"), 0);
    }
}

#[test]
fn too_many_files_or_bytes_are_named_by_their_folder_and_the_next_attempt_mends_it() {
    for world in worlds() {
        world.configure("[limits]\nchanged_files = 50\nchanged_total = '1MB'");
        is_named_and_mended(&world, "mkdir junk; touch junk/{1..60}", "60 files in junk/", "rm -r junk");
        is_named_and_mended(&world, "touch f{1..60}", "60 files in the top folder", "rm f*");
        is_named_and_mended(&world, "truncate -s 2M dump", "dump: the changed files hold over", "rm dump");
    }
}

#[test]
fn twenty_thousand_and_one_files_cost_only_themselves() {
    let world = World::new();
    let failed =
        world.run(&[], "echo real > a; mkdir junk; cd junk; seq 20001 | xargs touch").exits(1).json();
    assert_holds(text(&failed, "reason"), "20001 files in junk/");
    ask(&world, "take", &failed).exits(0).says("20001 files in junk/");
    assert_eq!(changed_on(&world, &failed, ""), "A a");
}

#[test]
fn work_outlasts_a_limit_of_the_jail_and_the_next_attempt_can_get_back_under_it() {
    for world in worlds() {
        world.configure("[limits]\nworkspace = '8MB'\nfiles = 400\nmemory = '200MiB'");
        let fill = "mkdir ~/cache; for n in 1 2 3 4; do head -c 3M /dev/urandom > ~/cache/$n; done; sleep 60";
        is_named_and_mended(&world, fill, "most of it in /home/bee/cache", "sleep 1.5; rm -r ~/cache");
        let flood = "mkdir ~/many; touch ~/many/{1..500}; sleep 60";
        is_named_and_mended(&world, flood, "most of it in /home/bee/many", "rm -r ~/many");
        let allocate = "python3 -c 'import time; x = bytearray(b\"x\") * (400 << 20); time.sleep(60)'";
        is_named_and_mended(&world, allocate, "memory limit", "true");
    }
}

#[test]
fn what_was_left_out_stays_on_disk_when_the_workspace_must_be_made_anew() {
    let world = World::new();
    let script = "if [ $SKEP_ATTEMPT = 1 ]; then echo real > a; truncate -s 101M video; fi";
    let failed = world.run(&[], script).exits(1).json();
    world.wait_until_brain_exits();
    world.sh(r#"sed -i 's/"boot":"[^"]*"/"boot":"earlier"/' "$SKEP_HOME"/workspaces/*/layout.json"#);
    let done = ask(&world, "retry", &failed).exits(0).json();
    let note = done["notes"][0].as_str().unwrap();
    let folder = note.split_once("stay in ").unwrap().1.split_once(" until `skep rm ").unwrap().0;
    assert_eq!(std::fs::metadata(format!("{folder}/video")).unwrap().len(), 101 << 20);
    world.skep(&["rm", text(&done, "id")]).exits(0);
    assert_eq!(shelved(&world, "workspaces"), 0);
}

#[test]
fn a_folder_that_setup_made_stays_out_and_its_packages_pass_no_check() {
    for world in worlds() {
        world.commit("echo /dist > .gitignore; mkdir src; echo a > src/a");
        let setup = ["--setup", "mkdir -p .venv/lib src/made dist; echo 1 > .venv/lib/declared"];
        let script = "echo 2 > .venv/lib/undeclared; rm .venv/lib/declared; touch src/made/x src/b dist/forced dist/not
            git add -A; git add -f dist/forced";
        let done = world.run(&setup, script).exits(0).says("setup made the folder .venv").json();
        assert_eq!(changed(&world, &done), "A dist/forced\nA src/b");
        let checked = [&setup[..], &["--check", "test -e .venv/lib/undeclared"]].concat();
        let failed = world.run(&checked, script).exits(1).json();
        assert_eq!(take(&world, &failed), ["", "-setup"]);
        assert_eq!(changed_on(&world, &failed, "-setup"), "A .venv/lib/undeclared\nA src/made/x");
    }
}
