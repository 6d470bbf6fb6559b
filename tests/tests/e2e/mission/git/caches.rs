//! A damaged copy of a repository's history is made again.

use skep_tests::World;
use skep_tests::forges::Gitea;

use crate::mission::fixture::{ask, file, text};
use crate::mission::repositories::{commits_seen, with_history};

/// Overwrites part of `$pack`, and keeps its size and its time.
const ROT: &str = "touch -r $pack ~/time
    head -c 64 /dev/zero | dd of=$pack bs=1 seek=$(($(stat -c %s $pack) / 2)) conv=notrunc status=none
    touch -r ~/time $pack";

fn damage(world: &World, how: &str) {
    world.sh(&format!(
        "pack=$(ls -S \"$SKEP_HOME\"/history/*/*/*.pack | head -1); index=${{pack%pack}}idx
        chmod u+w $pack $index; {how}"
    ));
}

#[test]
fn a_damaged_history_in_the_cache_is_copied_anew() {
    let world = with_history();
    assert_eq!(commits_seen(&world, &[]), "3");
    for how in [ROT, "truncate -s 20 $pack", ": > $index", "rm $pack $index", "rm ${pack%/*}/*"] {
        damage(&world, how);
        assert_eq!(commits_seen(&world, &[]), "3", "{how}");
    }
    damage(&world, ROT);
    world.commit("touch later");
    assert_eq!(commits_seen(&world, &[]), "4");
}

#[test]
fn a_large_pack_is_mended_when_it_fails_also_for_a_mission_that_shares_it() {
    let world = World::new();
    world.commit("head -c 1500000 /dev/urandom > large");
    let check = format!("test $(git hash-object large) = {}", world.sh("git rev-parse HEAD:large"));
    let failed =
        world.run(&["--attempts", "1", "--check", &check], "test $SKEP_ATTEMPT != 1; echo made > new");
    let failed = failed.exits(1).json();
    damage(&world, ROT);
    assert_eq!(commits_seen(&world, &[]), "2");
    assert_eq!(file(&world, &ask(&world, "retry", &failed).exits(0).json(), "new"), "made");
}

#[test]
fn a_damaged_mirror_is_fetched_anew_and_keeps_its_results() {
    let world = World::new();
    let url = Gitea::shared().user("owner").public_repo().url();
    let run = || world.run(&["--repo", &url], "git fsck --full; echo made > new").exits(0).json();
    let first = run();
    let mirror = text(&first, "mirror");
    for how in [ROT, "rm $pack ${pack%pack}idx"] {
        world.sh(&format!(
            "rm -r \"$SKEP_HOME/history\"; pack=$(ls {mirror}/objects/pack/*.pack); chmod u+w $pack; {how}"
        ));
        run();
        let result =
            format!("cd {mirror}; git fsck --full --no-dangling; git show {}:new", text(&first, "branch"));
        assert_eq!(world.sh(&result), "made");
    }
}
