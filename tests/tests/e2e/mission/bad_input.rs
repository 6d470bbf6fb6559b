//! Bad input gets a message with the remedy, and starts nothing.

use serde_json::json;
use skep_tests::World;

#[test]
fn a_folder_that_is_no_repository_or_has_no_commits_is_told_what_to_do() {
    let mut world = World::new();
    world.repo = world.home.clone();
    world.run(&[], "true").exits(2).says("is not a git repository").says("git init");
    world.run(&["--repo", "absent"], "true").exits(2).says("correct --repo");
    world.sh("git init -q");
    world.run(&[], "true").exits(2).says("has no commits").says("git commit");
}

#[test]
fn a_sha256_repository_is_refused_as_such() {
    let world = World::new();
    world.sh("git init -q --object-format=sha256 ../newer; git -C ../newer commit -q --allow-empty -m Start");
    world.run(&["--repo", "../newer"], "touch new").exits(2).says("SHA-1");
}

#[test]
fn an_unknown_ref_runner_or_provider_and_a_missing_key_name_the_remedy() {
    let mut world = World::new();
    world.sh("mkdir ~/bin; printf '#!/bin/sh' > ~/bin/claude; chmod +x ~/bin/claude");
    world.put_first_on_path(&world.home.join("bin"));
    for (flags, remedy) in [
        (&["--base", "absent"][..], "git branch --all"),
        (&["--base", "HEAD:README.md"], "is not a commit"),
        (&["--runner", "absent"], "claude"),
        (&["--runner", "claude"], "ANTHROPIC_API_KEY"),
        (&["--runner", "command"], "--"),
        (&["--runner", "claude", "--model", "absent/model"], "providers"),
        (&[], "ANTHROPIC_API_KEY"),
    ] {
        world.skep(&[&["run", "Fix it"], flags].concat()).exits(2).says(remedy);
    }
    world.run(&["--protect", "[oops"], "true").exits(2).says("[oops");
    assert_eq!(world.skep(&["ls", "--json"]).json(), json!([]));
    assert_eq!(world.sh("ls \"$SKEP_HOME/missions\""), "");
}

#[test]
fn a_wrong_configuration_names_its_line_and_never_quotes_a_key() {
    let world = World::new();
    let provider = "[providers.local]\napi = 'openai'\n";
    for wrong in ["key = 'made-up-key'", "key_env = made-up-key", "url = ['made-up-key']"] {
        world.configure(&format!("{provider}{wrong}"));
        for command in [&["run", "--", "true"][..], &["doctor"], &["serve"]] {
            let ran = world.skep(command).exits(2).says("config.toml, line 3");
            assert!(!ran.stderr.contains("made-up-key"), "{ran:#?}");
        }
    }
}

#[test]
fn a_branch_named_skep_is_refused_before_the_work() {
    let world = World::new();
    world.sh("git branch skep");
    world.run(&[], "touch new").exits(2).says("git branch -m");
}

#[test]
fn a_home_that_cannot_be_used_is_told_the_remedy() {
    let mut world = World::new();
    world.sh("mkdir -m 1777 ../public");
    for home in ["../public", "README.md"] {
        world.set("SKEP_HOME", home);
        world.skep(&["ls"]).says("set SKEP_HOME to a folder of your own");
    }
}
