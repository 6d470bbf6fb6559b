//! What comes back from a workspace, and what does not.

use serde_json::json;
use skep_tests::World;

use super::fixture::{Latch, ask, assert_holds, branches, changed, file, text};

#[test]
fn deletions_renames_modes_links_binaries_and_own_commits_come_back_as_one_commit() {
    let world = World::new();
    world.commit("echo a > gone; echo b > old; echo c > tool");
    let script = r"rm gone; git mv old new; git commit -qam Mine
        chmod +x tool; ln -s /etc/passwd link; printf '\0\1\377\r\n' > binary";
    let mission = world.run(&[], script).exits(0).json();
    let branch = text(&mission, "branch");
    assert_eq!(world.sh(&format!("git rev-parse {branch}^")), text(&mission, "base"));
    assert_eq!(
        world.sh(&format!("{script}\ngit add -A; git write-tree")),
        world.sh(&format!("git rev-parse {branch}^{{tree}}"))
    );
}

#[test]
fn doing_nothing_is_no_changes_even_with_dotfiles_at_home() {
    let world = World::new();
    let script =
        "touch README.md ~/.agentrc; mkdir empty; mkfifo pipe; git commit -q --allow-empty -m Nothing";
    let mission = world.run(&["--check", "true"], script).exits(0).json();
    assert_eq!((text(&mission, "status"), &mission["commit"]), ("no_changes", &json!(null)));
    assert!(branches(&world).is_empty());
}

#[test]
fn edits_to_the_git_folder_run_nothing_and_leave_the_repository_alone() {
    let world = World::new();
    let marker = world.path("ran");
    let listing = "cat .git/config .git/HEAD; ls .git/hooks; cksum .git/index";
    let before = world.sh(listing);
    let script = format!(
        "mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch {0}\\n' > .git/hooks/post-commit; chmod +x .git/hooks/*
        git config core.fsmonitor 'touch {0}'; git config filter.x.clean 'touch {0}'
        echo '* filter=x' > .git/info/attributes; echo '*.x filter=x' > .gitattributes; echo made > new",
        marker.display()
    );
    let mission = world.run(&["--check", "! git config core.fsmonitor"], &script).exits(0).json();
    assert_eq!(world.sh(listing), before);
    assert_eq!(changed(&world, &mission), "A .gitattributes\nA new");
    assert!(!marker.exists());
}

#[test]
fn changes_come_back_when_the_git_folder_is_removed_or_broken() {
    let world = World::new();
    world.commit("echo '*.log' > .gitignore; echo kept > kept.log; git add -f kept.log");
    for damage in
        ["rm -rf .git", "echo junk > .git/index", "rm -rf .git; git init -q", "rm -rf .git; ln -s / .git"]
    {
        let mission = world.run(&[], &format!("{damage}; echo made > new")).exits(0).json();
        assert_eq!(changed(&world, &mission), "A new", "{damage}");
    }
}

#[test]
fn another_spelling_of_the_git_folder_is_refused_by_name() {
    let world = World::new();
    world.run(&[], "mkdir .GIT; echo x > .GIT/x").exits(1).says(".GIT/x is not a path");
    assert!(branches(&world).is_empty());
}

#[test]
fn a_link_to_the_outside_can_become_a_folder_and_nothing_is_written_through_it() {
    let world = World::new();
    world.commit("mkdir ../outside; ln -s \"$(realpath ../outside)\" cfg");
    let mission =
        world.run(&["--check", "test -f cfg/x"], "rm cfg; mkdir cfg; echo x > cfg/x").exits(0).json();
    assert_eq!(changed(&world, &mission), "D cfg\nA cfg/x");
    assert_eq!(world.sh("ls -A ../outside"), "");
}

#[test]
fn a_check_fails_if_it_passes_only_with_an_ignored_file() {
    let world = World::new();
    world.commit("echo cache > .gitignore");
    world.run(&["--check", "test -f cache"], "touch cache new").exits(1).says("`test -f cache` failed");
    world.run(&["--check", "test -f cache"], "touch cache new; git add -f cache").exits(0);
}

#[test]
fn submodules_are_checked_out_and_they_and_lfs_pointers_stay_out_of_the_diff() {
    let world = World::new();
    world.commit(
        "git init -q ../module; (cd ../module; echo inner > inner; git add -A; git commit -qm Inner)
        git -c protocol.file.allow=always submodule -q add ../module vendor/module
        echo '*.bin filter=lfs diff=lfs merge=lfs -text' > .gitattributes
        printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%064d\\nsize 9\\n' 1 > big.bin",
    );
    let script = "test -z \"$(git status --porcelain)\"; cp vendor/module/inner copy; touch big.bin";
    let mission = world.run(&["--check", "cmp copy vendor/module/inner"], script).exits(0).json();
    let pointers = "these LFS files are only pointers in the jail, as the brain lacks their objects: big.bin";
    assert_eq!((changed(&world, &mission), &mission["notes"]), ("A copy".to_owned(), &json!([pointers])));

    let mission = world.run(&[], "echo more >> vendor/module/inner; touch new").exits(0).json();
    assert_eq!(changed(&world, &mission), "A new");
    let kept = format!(
        "changes inside the submodule vendor/module are not included; `skep take {}` makes a branch of that",
        text(&mission, "id")
    );
    assert_eq!(mission["notes"], json!([kept, pointers]));

    world.sh("git submodule -q deinit -f vendor/module");
    world.run(&[], "touch new").exits(1).says("git submodule update --init");
    let mission = world.run(&["--no-submodules"], "touch new").exits(0).says("is empty").json();
    assert_eq!(changed(&world, &mission), "A new");
}

#[test]
fn a_stash_another_branch_and_another_mission_cannot_be_read_in_the_jail() {
    let world = World::new();
    world.sh(
        "git switch -qc other; echo private > other; git add -A; git commit -qm Other; git switch -q main
        echo stashed > README.md; git stash -q; git gc -q",
    );
    world.run(&["--base", "other"], "echo earlier > earlier").exits(0);
    world.run(&[], "echo earlier > earlier").exits(0);
    let mission = world.run(&[], "git cat-file --batch-all-objects --batch-check='%(objectname)' > seen");
    let reachable = world.sh("git rev-list --objects --no-object-names main | sort");
    assert_eq!(file(&world, &mission.exits(0).json(), "seen"), reachable);
}

#[test]
fn uncommitted_work_is_untouched_and_said_to_be_left_out() {
    let world = World::new();
    world.sh("echo draft > README.md; echo staged > staged; git add staged; echo loose > loose");
    let listing = "cksum .git/index .git/HEAD README.md staged loose; ls";
    let before = world.sh(listing);
    let ran = world.run(&[], "test ! -e staged -a ! -e loose; cp README.md copy").exits(0);
    assert_eq!(ran.json()["notes"], json!(["your uncommitted changes are not included"]));
    assert_eq!((file(&world, &ran.json(), "copy"), world.sh(listing)), ("hello".to_owned(), before));
}

#[test]
fn a_check_that_already_fails_on_the_base_is_reported_as_such() {
    let world = World::new();
    let old = world.run(&["--check", "test -f absent"], "touch new").exits(1).json();
    assert_holds(text(&old, "reason"), "already fails on the base commit");
    let new = world.run(&["--check", "test ! -f new"], "touch new").exits(1).json();
    assert_eq!(
        text(&new, "reason"),
        "`test ! -f new` failed with status 1; `test ! -f new` passes on the base commit"
    );
    assert_eq!([&old["base_fails_checks"], &new["base_fails_checks"]], [true, false]);
}

#[test]
fn work_stays_on_the_pinned_commit_when_its_branch_moves_or_is_pruned() {
    for movement in [
        "echo later > later; git add -A; git commit -qm Later",
        "git commit -q --amend -m Reworded; git reflog expire --expire=now --all; git gc -q --prune=now",
    ] {
        let world = World::new();
        let latch = Latch::new(&world);
        let base = world.sh("git rev-parse HEAD");
        let mission = latch.hold(&world, &[], &format!("{}; touch new", latch.line()));
        world.sh(movement);
        latch.open();
        let mission = ask(&world, "watch", &mission).exits(0).json();
        assert_eq!(
            world.sh(&format!("git fsck --no-dangling; git rev-parse {}^", text(&mission, "branch"))),
            base
        );
    }
}

#[test]
fn a_failing_git_call_is_an_error_and_never_no_changes() {
    let world = World::new();
    let latch = Latch::new(&world);
    let mission = latch.hold(&world, &[], &latch.line());
    world.sh("rm -f \"$SKEP_HOME\"/missions/*/git/objects/pack/*");
    latch.open();
    assert_eq!(ask(&world, "watch", &mission).exits(1).json()["status"], "failed");

    let world = World::new();
    world.sh("rm -f .git/objects/$(git rev-parse HEAD:README.md | sed 's|..|&/|')");
    world.run(&[], "true").exits(1).says("git fsck");
}

#[test]
fn line_ends_follow_the_attributes_of_the_repository() {
    let world = World::new();
    world.commit(
        r"printf 'a\r\n' > old.md; git add -A; git commit -qm Old
        printf '*.bat text eol=crlf\n*.md text=auto\n*.c ident\n' > .gitattributes
        printf 'a\r\n' > '!first.bat'; printf 'a\r\n' > run.bat; echo '$Id$' > id.c",
    );
    let script = r"grep -q $'\r' run.bat; grep -q $'\r' '!first.bat'
        for name in run.bat old.md new.md raw; do printf 'b\r\n' >> $name; done; echo more >> id.c
        mkdir sub; echo '* text' > sub/.gitattributes; printf 'c\r\n' > sub/file";
    let mission = world.run(&[], script).exits(0).json();
    let clone = format!(
        "git clone -q . ../clone; cd ../clone\n{script}\ngit add -A; git ls-tree -r $(git write-tree)"
    );
    assert_eq!(world.sh(&format!("git ls-tree -r {}", text(&mission, "branch"))), world.sh(&clone));
}

#[test]
fn a_folder_or_file_that_the_agent_shut_still_comes_back() {
    let world = World::of_ordinary_user();
    let mission = world.run(&[], "mkdir shut; echo a > shut/a; echo b > b; chmod 0 shut b").exits(0).json();
    assert_eq!(changed(&world, &mission), "A b\nA shut/a");
}

#[test]
fn a_protected_change_is_refused_and_kept_for_diff() {
    let world = World::new();
    world.commit("mkdir test; echo strict > test/case");
    for script in ["echo lax > test/case", "rm -r test", "touch test/new", "mv test moved; ln -s moved test"]
    {
        let mission = world.run(&["--protect", "test/**"], script).exits(1).says("is protected").json();
        assert_holds(text(&ask(&world, "diff", &mission).exits(0).json(), "diff"), "a/test/");
    }
    assert!(branches(&world).is_empty());
    world.run(&[], "echo lax > test/case").exits(0);
}

#[test]
fn protected_paths_are_read_only_in_checks() {
    let world = World::new();
    world.commit("mkdir -p src/test; echo strict > src/test/case");
    for tamper in ["echo lax > src/test/case", "touch src/test/new", "mv src moved"] {
        world.run(&["--check", tamper], "touch new").exits(0);
        world
            .run(&["--check", tamper, "--protect", "src/test/**"], "touch new")
            .exits(1)
            .says("failed with status");
    }
}

#[test]
fn a_file_that_was_only_touched_is_not_the_agents_work() {
    let world = World::new();
    world.commit(
        r"for n in {1..9}; do echo $n > $n; printf 'a\r\n' > $n.bat; done; ln -s 1 link
        echo '*.bat eol=crlf' > .gitattributes",
    );
    world.configure("[limits]\nchanged_files = 3");
    let setup = ["--setup", "echo made > made; echo more >> README.md; ln -s 2 pointer"];
    for touch in ["git stash -qu; git stash pop -q", "chmod -R g+w .; touch -h *"] {
        let mission = world.run(&setup, &format!("{touch}; echo x > 1; chmod +x 2")).exits(0).json();
        assert_eq!(changed(&world, &mission), "M 1\nM 2", "{touch}");
    }
    let mission = world.run(&setup, r"echo mine > made; printf 'b\r\n' > 1.bat").exits(0).json();
    assert_eq!(changed(&world, &mission), "M 1.bat\nA made");
}

#[test]
fn secrets_that_the_base_holds_may_stay_or_move_and_excuse_no_other() {
    let world = World::new();
    let tokens = |numbers: &str| format!("printf 'ghp_%s.\\n' aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0{{{numbers}}}");
    world.commit(&format!("{} > kept; {} > moved", tokens("100000..100599"), tokens("200000..200599")));
    let script = "echo more >> kept; mv moved elsewhere";
    world.run(&[], script).exits(0);
    let added = format!("{script}; {} >> elsewhere", tokens("200599..200600"));
    world.run(&[], &added).exits(1).says("elsewhere has a secret on line 602");
}
