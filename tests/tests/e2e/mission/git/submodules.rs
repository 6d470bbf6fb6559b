//! A submodule keeps its own attributes, and one that people move is in a mission's later jails too.

use skep_tests::World;

use super::go_on;
use crate::mission::fixture::{ask, file, text};

const CHECK: [&str; 2] = ["--check", "test -s module/version"];

#[test]
fn an_update_checks_the_submodule_that_the_base_has_moved() {
    let world = World::new();
    world.commit(
        "git init -q ../module; (cd ../module; echo 1 > version; git add -A; git commit -qm One)
        git -c protocol.file.allow=always submodule -q add ../module module",
    );
    let first = world.run(&CHECK, "touch new").exits(0).json();
    world.commit("(cd module; echo 2 > version; git commit -qam Two)");
    assert_eq!(ask(&world, "update", &first).exits(0).json()["checked"], true);
    let last = go_on(&world, "continue", &first, "cp module/version seen").exits(0).json();
    assert_eq!(file(&world, &last, "seen"), "2");

    // The checkout lacks this commit, and the operator has not listed the submodule's host path.
    world.sh("(cd ../module; echo 3 > version; git commit -qam Three)
        git update-index --cacheinfo 160000,$(git -C ../module rev-parse HEAD),module; git commit -qm Three");
    ask(&world, "update", &first).exits(1).says("the submodule module is empty");
}

#[test]
fn work_in_a_submodule_is_stored_by_that_submodules_attributes() {
    let world = World::new();
    world.commit(
        "git init -q ../module; (cd ../module; echo '*.txt text' > .gitattributes; git add -A; git commit -qm One)
        git -c protocol.file.allow=always submodule -q add ../module module
        echo '*.bin filter=lfs -text' > .gitattributes",
    );
    let script = r"echo made > module/a.bin; printf 'a\r\n' > module/a.txt; touch new";
    let mission = world.run(&[], script).exits(0).json();
    ask(&world, "take", &mission).exits(0);
    let branch = format!("skep/{}-unchecked-module", text(&mission, "id"));
    assert_eq!(world.sh(&format!("git -C module show {branch}:a.bin")), "made");
    assert_eq!(world.sh(&format!("git -C module cat-file -s {branch}:a.txt")), "2");
}
