//! Ignore rules, identity and remotes are what the user's own git makes of its configuration.

use skep_tests::World;
use skep_tests::forges::Gitea;

use crate::manual::hints::Printed;
use crate::mission::fixture::{changed, text};

const WRITES: &str = "echo a > private; echo b > open; test \"$(git status --short)\" = '?? open'";

#[test]
fn a_file_that_the_users_git_ignores_is_not_committed() {
    let mine = "echo private > ~/mine; git config -f ~/more core.excludesFile '~/mine'";
    let included = |condition: &str| format!("{mine}; git config --global 'includeIf.{condition}.path' more");
    let cases: [(&[(&str, &str)], String); 9] = [
        (&[], r"printf '\xef\xbb\xbfprivate\r\n' > .git/info/exclude".into()),
        (&[], r"mkdir -p ~/.config/git; printf 'private\nopen' > ~/.config/git/ignore; echo '!open' > .git/info/exclude".into()),
        (&[("XDG_CONFIG_HOME", "~/xdg")], "mkdir -p ~/xdg/git; echo private > ~/xdg/git/ignore".into()),
        (&[("GIT_CONFIG_GLOBAL", "~/more")], mine.into()),
        (&[("GIT_CONFIG_SYSTEM", "~/more")], mine.into()),
        (
            &[("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "core.excludesFile"), ("GIT_CONFIG_VALUE_0", "~/mine")],
            mine.into(),
        ),
        (&[], included("gitdir:repo/")),
        (&[], included("onbranch:main")),
        (&[], included("hasconfig:remote.*.url:https://work.test/**") + "; git remote add origin https://work.test/a/b"),
    ];
    for (variables, setup) in cases {
        let mut world = World::new();
        // This brain has the environment of another terminal.
        world.run(&[], WRITES).exits(1);
        for (name, value) in variables {
            world.set(name, value.replace('~', &world.home.display().to_string()));
        }
        assert_eq!(world.sh(&format!("{setup}\ngit check-ignore private open")), "private");
        assert_eq!(changed(&world, &world.run(&[], WRITES).exits(0).json()), "A open", "{setup}");
    }
}

#[test]
fn one_checkouts_patterns_reach_no_other_mission_through_the_cache() {
    let mut world = World::new();
    world.set("SKEP_WORKSPACE", "overlay");
    world.sh("git clone -q . ../other; git worktree add -q ../linked; echo private > .git/info/exclude");
    for (repo, expected) in [(".", "open"), ("../other", "open\nprivate"), ("../linked", "open")] {
        let mission = world.run(&["--repo", repo, "--setup", "touch ~/ready"], "touch open private").exits(0);
        let names = format!("git -C {repo} diff --name-only main {}", text(&mission.json(), "branch"));
        assert_eq!(world.sh(&names), expected);
    }
    assert_eq!(changed(&world, &world.run(&[], "touch private; git add -f private").json()), "A private");
}

#[test]
fn a_bare_repository_that_a_commit_holds_names_none_of_the_users_files() {
    let world = World::new();
    world.sh("echo 'not for a bee' > ~/diary; git clone -q --bare . inner.git
        git -C inner.git config core.excludesFile '~/diary'");
    let read = || world.skep(&["jail", "--repo", "inner.git", "--", "sh", "-c", "cat ~/.config/git/ignore"]);
    read().exits(0).says("not for a bee");
    world.commit("");
    read().exits(1).says("No such file");
}

#[test]
fn a_file_of_patterns_has_a_limit() {
    let world = World::new();
    world.sh("seq 100000 > .git/info/exclude");
    world.run(&[], "true").exits(2).says("info/exclude is over the limit of 512 KiB");
}

#[test]
fn the_author_is_whom_the_users_git_would_name() {
    let work = "git config -f ~/work user.name Worker; git config -f ~/work user.email worker@work.test";
    for (variable, setup) in [
        (
            None,
            format!(
                "{work}; git remote add origin git@work.test:a/b
                git config --global 'includeIf.hasconfig:remote.*.url:git@work.test:*/**.path' work"
            ),
        ),
        (Some(("GIT_CONFIG_GLOBAL", "~/work")), work.to_owned()),
        (None, "git config --global author.email worker@work.test".to_owned()),
        (Some(("EMAIL", "worker@work.test")), "git config --global --unset user.email".to_owned()),
        (
            None,
            "git config extensions.worktreeConfig true; git config --worktree user.email worker@work.test"
                .to_owned(),
        ),
    ] {
        let mut world = World::new();
        if let Some((name, value)) = variable {
            world.set(name, value.replace('~', &world.home.display().to_string()));
        }
        let expected = world.sh(&format!("{setup}\ngit var GIT_AUTHOR_IDENT | sed 's/>.*/>/'"));
        assert!(expected.ends_with("<worker@work.test>"), "{expected}");
        let mission = world.run(&[], "touch new").exits(0).json();
        assert_eq!(
            world.sh(&format!("git log -1 --format='%an <%ae>' {}", text(&mission, "branch"))),
            expected
        );
    }
}

#[test]
fn a_pull_request_goes_where_the_users_git_would_push() {
    let gitea = Gitea::shared();
    let owner = gitea.user("owner");
    let repo = owner.public_repo();
    let url = repo.url();
    let mut world = World::new();
    world.set("WORK_TOKEN", &owner.token);
    world.configure(&format!(
        "[forges.work]\nkind = 'gitea'\nurl = '{}'\ntoken_env = 'WORK_TOKEN'",
        gitea.url
    ));
    world.sh(&format!("find . -mindepth 1 -delete; git clone -q {url} ."));
    let setups = [
        format!(
            "git remote add origin work:{}; git config -f ~/more url.{}/.insteadOf work:",
            repo.path, gitea.url
        ),
        format!("git remote add origin ../mirror; git remote set-url --push origin {url}"),
        format!("git remote add origin {url}; git remote set-url --add origin ../backup"),
        format!("git remote add origin {url}; git remote set-url --push origin git@alias:{}.git", repo.path),
        // A rule that adds a token changes nothing about where the repository is.
        format!(
            "git remote add origin {url}; git config url.http://me:made-up@127.0.0.1.insteadOf http://127.0.0.1"
        ),
    ];
    world.set("GIT_CONFIG_GLOBAL", world.home.join("more").display().to_string());
    for (number, setup) in setups.iter().enumerate() {
        world.sh(&format!("git remote remove origin; {setup}"));
        world.run(&["--pr"], "touch new").exits(0);
        assert_eq!(repo.pulls().len(), number + 1, "{setup}");
    }

    for elsewhere in ["no_push", "git@alias:me/fork.git"] {
        world.sh(&format!("git remote set-url --push origin {elsewhere}"));
        let refused = world.run(&["--pr"], "touch new").exits(2).says("does not push origin to");
        assert_eq!(refused.hint("give origin a push address on a forge, or leave --pr out").flag(0), "--pr");
    }
    world.run(&[], "touch new").exits(0);
    assert_eq!(repo.pulls().len(), setups.len());
}
