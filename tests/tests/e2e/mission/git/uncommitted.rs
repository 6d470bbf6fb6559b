//! What `--dirty` takes from a checkout, and what it never does.

use skep_tests::World;

use super::TOKEN;
use crate::mission::fixture::{branches, file, text};

const NOT_INCLUDED: &str = "uncommitted changes are not included";

fn files_seen(world: &World) -> String {
    world.skep(&["jail", "--dirty", "--", "git", "ls-files"]).exits(0).stdout.trim().to_owned()
}

#[test]
fn dirty_names_its_untracked_files_and_gives_no_secret_to_the_agent() {
    let mut world = World::new();
    world.set("ANTHROPIC_API_KEY", "made-up-provider-key");
    world.commit(&format!("echo {TOKEN}-old > fixture; git lfs track '*.bin'; git lfs install --skip-repo"));
    let token = TOKEN.replace('a', "b");
    for (setup, named) in [
        (format!("echo TOKEN={token} > .env"), ".env has a secret on line 1"),
        (format!("echo {token} > staged; git add staged"), "staged has a secret"),
        (format!("echo {token} >> README.md"), "README.md has a secret on line 2"),
        (format!("echo {token} > dump.bin"), "dump.bin has a secret"),
        ("echo made-up-provider-key > notes".to_owned(), "the value of ANTHROPIC_API_KEY"),
    ] {
        world.sh(&format!("git reset -q --hard; git clean -qfd; {setup}"));
        let ran = world.run(&["--dirty"], "touch new").exits(2).says(named);
        assert!(!ran.stdout.contains(&token) && !ran.stderr.contains(&token));
        world.skep(&["jail", "--dirty", "--", "true"]).exits(2).says(named);
    }
    world.sh("echo sunshine1 > notes");
    let passed = ["--dirty", "--env", "DB_PASSWORD=sunshine1"];
    world.run(&passed, "touch new").exits(2).says("the value of DB_PASSWORD");
    assert!(branches(&world).is_empty());

    world
        .sh(&format!("rm notes; echo TOKEN={token} > .env; cp fixture copy; mkdir new; touch new/{{1..40}}"));
    world.run(&["--dirty"], "touch more").exits(2).says(".git/info/exclude").says("--allow-secret");
    let ran = world.run(&["--dirty", "--allow-secret", ".env"], "test -e .env; touch more").exits(0);
    ran.says("untracked files go to the agent and into the branch: .env, copy, new/1,").says("and 12 more");
    world.sh("echo .env >> .git/info/exclude");
    world.run(&["--dirty"], "test ! -e .env; touch more").exits(0);
}

#[test]
fn skeps_state_never_enters_a_mission_or_the_users_own_commit() {
    let mut world = World::new();
    world.commit("mkdir -p tools/skep; touch tools/skep/config.toml");
    world.skep_home = world.repo.join("tools/skep");
    world.set("SKEP_HOME", world.skep_home.display().to_string());
    assert!(!world.run(&[], "touch new").exits(0).stdout.contains(NOT_INCLUDED));
    assert_eq!(world.sh("test -s tools/skep/identity.key; touch draft; git add -An"), "add 'draft'");

    world.sh(": > tools/skep/.gitignore; git add tools/skep/identity.key");
    assert_eq!(files_seen(&world), "README.md\ndraft\ntools/skep/config.toml");
}

#[test]
fn a_sparse_checkout_is_clean_until_it_is_changed_and_then_dirty_takes_the_change() {
    for kind in ["--no-sparse-index in", "--sparse-index in", "--no-cone /in/ /README.md"] {
        let world = World::new();
        world.commit("mkdir -p in out/deep out.d; echo a > in/a; echo b > out/deep/b; echo c > out.d/c");
        world.sh(&format!("git sparse-checkout set {kind}; test ! -e out"));
        assert!(!world.run(&[], "touch new").exits(0).stdout.contains(NOT_INCLUDED), "{kind}");
        assert_eq!(
            world.run(&["--dirty"], "touch new").exits(0).json()["base"],
            world.sh("git rev-parse HEAD")
        );

        world.sh("echo edited > in/a; echo d > in/d; mkdir -p out/deep; echo b > out/deep/b");
        world.run(&[], "touch new").exits(0).says(NOT_INCLUDED);
        let mission = world.run(&["--dirty"], "cat in/* out/deep/b out.d/c > seen").exits(0).json();
        assert_eq!(file(&world, &mission, "seen"), "edited\nd\nb\nc");
        assert_eq!(world.sh(&format!("git diff --name-only HEAD {}", text(&mission, "base"))), "in/a\nin/d");
    }
}

#[test]
fn a_checkout_that_git_calls_clean_is_clean_whatever_its_filters_and_marks() {
    let world = World::new();
    world.commit(
        "git-crypt init; git lfs install --skip-repo; git lfs track '*.bin'; seq 9 > a.bin; echo plan > a.key
        printf '%s\\n' '*.key filter=git-crypt' '*.rc working-tree-encoding=UTF-16LE' >> .gitattributes
        printf 'a\\0' > a.rc; touch local assumed",
    );
    world.sh("git update-index --skip-worktree local; git update-index --assume-unchanged assumed
        echo mine | tee local > assumed; touch a.bin a.rc; chmod g+w a.key
        git config core.fileMode false; chmod +x README.md");
    assert!(!world.run(&[], "touch new").exits(0).stdout.contains(NOT_INCLUDED));
    assert_eq!(world.run(&["--dirty"], "touch new").exits(0).json()["base"], world.sh("git rev-parse HEAD"));
    assert_eq!(world.sh("git status --short"), "");

    world.sh("echo more >> a.key");
    world
        .run(&["--dirty"], "touch new")
        .exits(2)
        .says("a.key needs the git filter git-crypt")
        .says("git add");
    world.sh("git add a.key");
    let mission = world.run(&["--dirty"], "touch new").exits(0).json();
    assert!(file(&world, &mission, "a.key").starts_with("\0GITCRYPT"));
}

#[test]
fn dirty_takes_a_submodules_new_commit_and_names_its_other_changes() {
    let world = World::new();
    world.commit(
        "git init -q ../module; git -C ../module commit -q --allow-empty -m Start
        git -c protocol.file.allow=always submodule -q add ../module module",
    );
    world.commit("cd module; touch committed");
    world.sh("touch module/loose");
    let ran = world.skep(&["jail", "--dirty", "--", "ls", "module"]).exits(0);
    assert_eq!(ran.says("module/ is a repository of its own").stdout, "committed\n");
}
