//! Git LFS in a checkout, held to the real git-lfs.

use skep_tests::World;

use super::{TOKEN, go_on};
use crate::mission::fixture::{ask, file, jail, text};

pub const TRACK: &str = "git lfs install --skip-repo; git lfs track '*.bin'; seq 3000 > old.bin";
const LACKING: &str = "only pointers in the jail";

fn with_lfs() -> World {
    let world = World::new();
    world.commit(TRACK);
    world
}

fn objects(world: &World) -> String {
    world.sh("find .git/lfs/objects -type f | wc -l")
}

#[test]
fn an_lfs_file_is_real_in_the_jail_and_a_pointer_with_its_object_in_the_branch() {
    for workspace in ["copy", "overlay"] {
        let mut world = with_lfs();
        world.set("SKEP_WORKSPACE", workspace);
        let script = "seq 3000 | cmp - old.bin; test -z \"$(git status --porcelain)\"
            echo more >> old.bin; seq 500 > new.bin; chmod +x new.bin; : > empty.bin";
        let check = "seq 500 | cmp - new.bin && tail -1 old.bin | grep more && test -x new.bin";
        let mission = world.run(&["--check", check], script).exits(0).json();
        assert_eq!(file(&world, &mission, "new.bin"), world.sh("seq 500 | git lfs clean"));
        assert_eq!(file(&world, &mission, "empty.bin"), "");

        let merge = format!("git merge -q {} 2>&1; git status --short", text(&mission, "branch"));
        assert_eq!(world.sh(&merge), "");
        assert_eq!(world.sh("git lfs fsck >&2; tail -qn1 old.bin new.bin"), "more\n500");
    }
}

#[test]
fn git_in_a_jail_restores_an_lfs_file() {
    let script = "echo spoilt > old.bin; git stash -q; tail -1 old.bin; git stash pop -q; cat old.bin";
    assert_eq!(jail(&with_lfs(), script).exits(0).stdout, "3000\nspoilt\n");
}

#[test]
fn a_cached_checkout_gives_no_mission_an_object_that_its_own_checkout_lacks() {
    let mut world = with_lfs();
    world.set("SKEP_WORKSPACE", "overlay");
    world.sh("GIT_LFS_SKIP_SMUDGE=1 git clone -q . ../thin");
    for (repo, first_line) in [(".", "1"), ("../thin", "version"), (".", "1")] {
        let ran = world.run(&["--repo", repo], "head -1 old.bin | cut -d' ' -f1 > seen").exits(0);
        assert_eq!(ran.stdout.contains(LACKING), repo != ".");
        let seen = format!("git -C {repo} show {}:seen", text(&ran.json(), "branch"));
        assert_eq!(world.sh(&seen), first_line);
    }
}

#[test]
fn an_lfs_object_is_scanned_and_counts_against_the_limits() {
    let world = with_lfs();
    let leak = format!("seq 400 > new.bin; echo {TOKEN} >> new.bin");
    world.run(&[], &leak).exits(1).says("new.bin has a secret on line 401");
    assert_eq!(objects(&world), "1");
    world.run(&["--allow-secret", "new.bin"], &leak).exits(0);
    assert_eq!(objects(&world), "2");

    world.commit("head -c 3M /dev/zero > large.bin");
    world.configure("[limits]\nworkspace = '2 MiB'");
    world.run(&[], "true").exits(1).says("over limits.workspace");
}

#[test]
fn a_pointer_that_a_bee_writes_brings_it_no_other_branchs_object() {
    let world = with_lfs();
    world.commit("git switch -qc private; echo 'not for a bee' > private.bin");
    let pointer = world.sh("git switch -q main; git show private:private.bin");
    let script = format!("echo '{pointer}' > taken.bin; ! grep -r 'not for a bee' /skep/objects");
    world.run(&["--check", "grep ^version taken.bin"], &script).exits(0);
}

#[test]
fn lfs_follows_the_users_storage_uncommitted_files_and_a_moved_base() {
    let world = World::new();
    world.commit(&format!("git config lfs.storage \"$HOME/large\"; {TRACK}"));
    world.sh("seq 7 > draft.bin");
    let first = world.run(&["--dirty"], "seq 7 | cmp - draft.bin; seq 8 > new.bin").exits(0).json();
    assert_eq!(file(&world, &first, "draft.bin"), world.sh("git show $(git hash-object draft.bin)"));
    assert_eq!(world.sh("rm draft.bin; find ~/large/objects -type f | wc -l"), "3");

    world.commit("seq 9 > later.bin");
    world.skep(&["update", text(&first, "id")]).exits(0);
    let last = go_on(&world, "continue", &first, "cat later.bin new.bin | wc -l > count").exits(0).json();
    assert_eq!(file(&world, &last, "count"), "17");
}

#[test]
fn a_merge_puts_no_raw_file_where_the_base_now_wants_lfs() {
    let world = World::new();
    let first = world.run(&[], "seq 5 > new.bin").exits(0).json();
    world.commit(TRACK);
    ask(&world, "update", &first).exits(1).says("new.bin belongs in Git LFS");
}
