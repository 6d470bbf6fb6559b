//! What a killed brain leaves half-written, and how the next one clears it.

use skep_tests::{World, until};

use super::fixture::{Latch, ask, file, text};

const LITTER: &str = "find .git -name '*.lock' -o -name 'tmp_*' -o -name '*_git2_*'";

/// A mission that only has its branch left to add, and no brain.
fn awaiting_review(world: &World, more_files: u32) -> serde_json::Value {
    let script = format!("echo made > new; for n in $(seq {more_files}); do echo $n > more$n; done");
    let mission = world.run(&["--review"], &script).exits(3).json();
    world.wait_until_brain_exits();
    mission
}

/// Only root can see which paths the brain names.
#[test]
fn a_brain_killed_at_any_step_of_adding_the_branch_is_followed_by_one_that_adds_it_as_root() {
    let on_the_lock = ["write", "link,linkat", "unlink,unlinkat"].map(|call| (call, 0));
    for (call, more_files) in [("fdatasync", 0), ("fdatasync", 100)].into_iter().chain(on_the_lock) {
        let world = World::of_root();
        let mission = awaiting_review(&world, more_files);
        let id = text(&mission, "id");
        let commit = text(&ask(&world, "show", &mission).json(), "commit").to_owned();
        let path = match (call, more_files) {
            ("fdatasync", 0) => format!("objects/{}/tmp_obj_{commit}", &commit[..2]),
            ("fdatasync", _) => format!("objects/pack/tmp_pack_{commit}"),
            _ => format!("refs/heads/skep/{id}.lock"),
        };
        let mut strace = world.command("strace");
        strace.args(["-f", "-o", "/dev/null", "-e", &format!("inject={call}:signal=KILL"), "-P"]);
        strace.arg(world.repo.join(".git").join(&path)).arg(world.skep_program()).arg("serve");
        let mut doomed = strace.spawn().unwrap();
        until("the brain listens", || world.skep_home.join("brain.sock").exists().then_some(()));
        world.skep(&["approve", id, "--detach"]);
        until("the brain is killed", || doomed.try_wait().unwrap());
        assert_eq!(world.sh(LITTER), format!(".git/{path}"), "{call}");

        let mission = ask(&world, "watch", &mission).exits(0).json();
        assert_eq!(file(&world, &mission, "new"), "made");
        assert_eq!(world.sh(&format!("git fsck --no-dangling; {LITTER}")), "", "{call}");
    }
}

#[test]
fn a_lock_that_is_not_skeps_own_is_named_and_left() {
    let world = World::new();
    let mission = awaiting_review(&world, 0);
    let lock = format!(".git/refs/heads/skep/{}.lock", text(&mission, "id"));
    world.sh(&format!("mkdir .git/refs/heads/skep; touch {lock}"));
    ask(&world, "approve", &mission).exits(1).says(&lock);
    assert_eq!(world.sh(LITTER), lock);
    world.sh(&format!("rm {lock}"));
    ask(&world, "retry", &mission).exits(0);
}

#[test]
fn the_next_brain_removes_temporary_files_and_a_mission_that_never_came_to_be() {
    let world = World::new();
    let latch = Latch::new(&world);
    let mission = latch.hold(&world, &[], &format!("{}; touch new", latch.line()));
    world.kill_brain();
    let id = text(&mission, "id");
    let mirror = format!("remotes/{}", "a".repeat(32));
    let remains = [
        "history/.tmpAb12Cd/pack-1.pack".to_owned(),
        "remotes/.tmpAb12Cd/config".to_owned(),
        "trials/.tmpAb12Cd/git/config".to_owned(),
        "admitting/0123456789ab".to_owned(),
        "missions/0123456789ab/git/config".to_owned(),
        format!("admitting/{id}"),
        format!("missions/{id}/git/objects/tmp_object_git2_1"),
        format!("{mirror}/objects/pack/pack_git2_1"),
        format!("{mirror}/refs/remotes/origin/main.lock"),
    ];
    let kept =
        [format!("{mirror}/refs/remotes/origin/try_git2_again"), "missions/ba9876543210/log".to_owned()];
    for path in remains.iter().chain(&kept) {
        world.sh(&format!("install -D /dev/null \"$SKEP_HOME/{path}\""));
    }
    latch.open();
    ask(&world, "watch", &mission).exits(0).says("succeeded");
    let left = remains.iter().chain(&kept).filter(|path| world.skep_home.join(path).exists());
    assert_eq!(Vec::from_iter(left), Vec::from_iter(&kept));
}
