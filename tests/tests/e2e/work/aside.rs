//! Work that git holds in the jail, apart from the workspace's files.

use serde_json::json;
use skep_tests::World;

use super::{changed_on, diff, start, take, unchecked, worlds};
use crate::mission::fixture::{ask, assert_holds, changed, text};

#[test]
fn a_commit_on_another_branch_is_kept_named_and_can_be_taken() {
    for world in worlds() {
        let script = "git checkout -b side; echo a > A; git add -A; git commit -m a; git checkout work";
        let mission = world.run(&[], script).exits(0).json();
        assert_eq!(mission["status"], "no_changes");
        let report = world.skep(&["show", text(&mission, "id")]).stdout;
        assert_holds(
            &report,
            &format!("git held as side is not included; `skep take {}`", text(&mission, "id")),
        );
        assert_eq!(take(&world, &mission), ["-side"]);
        assert_eq!(changed_on(&world, &mission, "-side"), "A A");
    }
}

#[test]
fn stashes_detached_commits_old_bases_and_clones_are_kept_too() {
    let world = World::new();
    world.commit("echo second > second");
    let script = "commit() { touch $1; git add -A; git commit -qm $1; }
        echo more >> README.md; touch untracked; git stash -u
        git checkout -q --detach; commit loose; git checkout -q work
        git checkout -qb 'old/base' HEAD~; commit older; git checkout -q work
        git clone -q . /tmp/copy; touch /tmp/copy/elsewhere
        git checkout -qb merged; commit own; git checkout -q work; git merge -q merged; echo more > own";
    let mission = world.run(&[], script).exits(0).json();
    assert_eq!(changed(&world, &mission), "A own");
    let mut changes =
        Vec::from_iter(take(&world, &mission).iter().map(|it| changed_on(&world, &mission, it)));
    changes.sort();
    assert_eq!(changes, ["A elsewhere", "A loose", "A older", "M README.md\nA untracked"]);
    assert_eq!(
        world.sh(&format!("git rev-parse {}~", unchecked(&mission, "-old-base"))),
        world.sh("git rev-parse main~")
    );
}

#[test]
fn a_worktree_is_not_committed_and_the_work_in_it_can_be_taken() {
    for world in worlds() {
        world.commit("touch file{1..20}; echo /.claude > .gitignore");
        let script = "echo main > own
            git worktree add wt -b f; cd wt; echo one > one; git add -A; git commit -m one; echo two > two; rm file1; cd ..
            git worktree add .claude/worktrees/hidden; echo three > .claude/worktrees/hidden/three
            git worktree add /tmp/outside; echo four > /tmp/outside/four
            git worktree add idle";
        let mission = world.run(&[], script).exits(0).json();
        assert_eq!(changed(&world, &mission), "A own");
        let mut taken = take(&world, &mission);
        taken.sort();
        assert_eq!(taken, ["-f", "-hidden", "-outside"]);
        let changes = Vec::from_iter(taken.iter().map(|it| changed_on(&world, &mission, it)));
        assert_eq!(changes, ["D file1\nA one\nA two", "A three", "A four"]);
    }
}

#[test]
fn a_worktree_in_a_temporary_folder_is_in_the_checkpoint() {
    let world = World::new();
    let script = "git worktree add /tmp/w; echo kept > /tmp/w/new; echo ready; sleep 600";
    let mission = start(&world, &[], script);
    diff(&world, &mission);
    let shown = ask(&world, "show", &mission).exits(0).json();
    assert_holds(&shown["notes"].to_string(), "git held as w ");
    world.kill_brain();
    ask(&world, "cancel", &mission).exits(0);
    take(&world, &mission);
    assert_eq!(changed_on(&world, &mission, "-w"), "A new");
}

#[test]
fn a_clone_outlasts_its_temporary_folder_and_is_found_in_an_ignored_one() {
    for world in worlds() {
        world.commit("echo /ignored > .gitignore");
        let script = "if [ $SKEP_ATTEMPT = 2 ]; then touch own; exit; fi
            for clone in /tmp/a ignored/b; do git clone -q . $clone; touch $clone/in-${clone##*/}; done; false";
        let mission = world.run(&["--attempts", "2"], script).exits(0).json();
        assert_eq!(take(&world, &mission), ["-a", "-b"]);
        assert_eq!(["-a", "-b"].map(|name| changed_on(&world, &mission, name)), ["A in-a", "A in-b"]);
    }
}

#[test]
fn work_that_met_a_conflict_can_be_taken_if_its_task_never_lands() {
    let world = World::new();
    let tasks = "[[tasks]]\nid = 'a'\ncommand = ['sh', '-c', 'echo a > README.md']
        [[tasks]]\nid = 'b'\ncommand = ['sh', '-c', 'test $SKEP_ATTEMPT = 1 && sleep 3 && echo b > README.md']";
    std::fs::write(world.path("m.toml"), tasks).unwrap();
    let failed = world.skep(&["run", "--json", "--file", "../m.toml", "--repo", "."]).exits(1).json();
    assert_eq!(take(&world, &failed), ["", "-conflict"]);
    assert_eq!(world.sh(&format!("git show {}:README.md", unchecked(&failed, "-conflict"))), "b");
}

#[test]
fn edits_inside_a_submodule_are_kept_and_taken_into_that_submodule() {
    for world in worlds() {
        world.sh(
            "git init -q -b main ../lib; cd ../lib; echo a > a; echo b > b; git add -A; git commit -qm Start",
        );
        world.commit("git -c protocol.file.allow=always submodule add -q ../lib vendor/lib");
        let mission = world.run(&[], "echo own > own; cd vendor/lib; echo mended > a; rm b").exits(0).json();
        assert_eq!(changed(&world, &mission), "A own");
        assert_eq!(take(&world, &mission), ["-vendor-lib"]);
        let branch = unchecked(&mission, "-vendor-lib");
        assert_eq!(world.sh(&format!("git -C vendor/lib diff --name-status HEAD {branch}")), "M\ta\nD\tb");
        assert_eq!(world.sh("git status --short"), "");
    }
}

#[test]
fn a_runner_that_commits_as_it_goes_leaves_nothing_aside() {
    let script = "git checkout -qb feature; touch a; git add -A; git commit -qm a; git tag v1
        echo b > a; git commit -qam b --amend; git tag -d v1; git stash -q; touch c";
    let mission = World::new().run(&[], script).exits(0).json();
    assert_eq!(mission["notes"], json!([]));
}

#[test]
fn what_git_has_renormalized_in_the_index_alone_is_committed() {
    for world in worlds() {
        world.commit(r"printf 'a\r\nb\r\n' > dos.txt");
        let script = "echo '* text=auto' > .gitattributes; git add --renormalize .
            echo staged > README.md; git add README.md; echo hello > README.md";
        let mission = world.run(&[], script).exits(0).json();
        assert_eq!(changed(&world, &mission), "A .gitattributes\nM dos.txt");
        assert_eq!(world.sh(&format!("git cat-file -s {}:dos.txt", text(&mission, "branch"))), "4");
    }
}

#[test]
fn sigterm_takes_a_checkpoint_of_what_ends_with_the_jail() {
    let world = World::new();
    let mission = start(&world, &[], "git worktree add /tmp/w; touch /tmp/w/$RANDOM; echo ready; sleep 600");
    rustix::process::kill_process(world.brain().unwrap(), rustix::process::Signal::TERM).unwrap();
    world.wait_until_brain_exits();
    ask(&world, "cancel", &mission).exits(0);
    assert_eq!(take(&world, &mission)[0], "-w");
}
