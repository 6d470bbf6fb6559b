//! Variables: which of them are secrets, and where plain ones go.

use serde_json::json;
use skep_tests::World;

use super::stored;
use crate::mission::fixture::{ask, assert_holds, file, text};

#[test]
fn an_ordinary_setting_passed_with_env_is_neither_refused_nor_redacted() {
    let world = World::new();
    for setting in [
        "NODE_ENV=production",
        "AWS_REGION=eu-central-1",
        "POSTGRES_PASSWORD=postgres",
        "DATABASE_URL=postgres://postgres:postgres@localhost/shop",
    ] {
        let (name, value) = setting.split_once('=').unwrap();
        let directive = format!("Mention {value}");
        let mission =
            world.run(&[&directive, "--env", setting], &format!("echo ${name} | tee new")).exits(0).json();
        assert_eq!(mission["directive"], directive);
        assert_eq!(file(&world, &mission, "new"), value);
        assert_holds(&world.logs(&mission), value);
        ask(&world, "diff", &mission).exits(0).says(&format!("+{value}"));
    }
}

#[test]
fn a_password_stays_a_secret_even_if_it_is_short_or_taken_out_of_its_url() {
    let world = World::new();
    for (variable, script, password) in [
        ("DB_PASSWORD=sunshine1", "echo $DB_PASSWORD", "sunshine1"),
        ("DB_PASSWORD=hunter2", "echo $DB_PASSWORD", "hunter2"),
        ("DATABASE_URL=postgres://shop:moonshine@db/shop", "echo $DATABASE_URL | cut -c17-25", "moonshine"),
    ] {
        let mission = world.run(&["--env", variable], &format!("{script} | tee new")).exits(1).json();
        assert_holds(text(&mission, "reason"), "new has a secret on line 1");
        let logs = world.logs(&mission);
        assert!(logs.contains("[redacted]") && !logs.contains(password), "{logs}");
    }
}

#[test]
fn a_value_in_doubt_is_a_secret_and_the_refusal_names_the_flag_that_makes_it_plain() {
    let world = World::new();
    let run = |flag| world.run(&[flag, "SHOP=corner-store-2"], "echo $SHOP > new");
    run("--env").exits(1).says("pass it with --var if it is no secret");
    assert_eq!(file(&world, &run("--var").exits(0).json(), "new"), "corner-store-2");
}

#[test]
fn a_plain_variable_reaches_every_jail_and_a_retry_needs_no_export() {
    let mut world = World::new();
    world.set("TAKEN", "from my shell");
    let probe = r#"test "$TAKEN/$GIVEN/${BLANK-unset}" = 'from my shell/a=b/'"#;
    let vars = ["--var", "TAKEN", "--var", "GIVEN=first", "--var", "GIVEN=a=b", "--var", "BLANK="];
    world.skep(&[&["jail"], &vars[..], &["--", "sh", "-c", probe]].concat()).exits(0);
    world.skep(&["jail", "--", "sh", "-c", probe]).exits(1);
    let flags = [&vars[..], &["--setup", probe, "--check", probe]].concat();
    world.skep(&[&["check"], &flags[..]].concat()).exits(0);

    world.sh("mkdir -m 755 ../gate");
    let gate = world.path("gate").display().to_string();
    let script = format!("{probe}; test -e {gate}/open; touch new");
    let failed = world.run(&[&flags[..], &["--mount", &gate]].concat(), &script).exits(1).json();
    assert_eq!(failed["vars"], json!({ "BLANK": "", "GIVEN": "a=b", "TAKEN": "from my shell" }));
    world.variables.remove("TAKEN");
    world.sh("touch ../gate/open");
    world.kill_brain();
    assert_eq!(ask(&world, "retry", &failed).exits(0).json()["checked"], true);
    world.skep(&["jail", "--from", text(&failed, "id"), "--", "sh", "-c", probe]).exits(0);
}

#[test]
fn a_mission_file_takes_vars_as_a_list_or_a_table_and_a_flag_overrides_it() {
    let world = World::new();
    for vars in ["vars = ['A=file', 'B=8']", "vars = { A = 'file', B = 8 }"] {
        std::fs::write(world.path("mission.toml"), vars).unwrap();
        let mission = world.run(&["--file", "../mission.toml", "--var", "A=flag"], "echo $A $B > new");
        assert_eq!(file(&world, &mission.exits(0).json(), "new"), "flag 8");
    }
}

#[test]
fn a_bad_plain_variable_or_one_that_holds_a_secret_is_refused_and_not_stored() {
    let mut world = World::new();
    world.set("GITHUB_TOKEN", "made-up-forge-token");
    for (flags, why) in [
        (&["--var", "UNSET"][..], "export UNSET"),
        (&["--var", "=value"], "--var takes NAME or NAME=VALUE"),
        (&["--var", "1A=value"], "--var takes NAME or NAME=VALUE"),
        (&["--var", "PATH=/opt"], "use --mount"),
        (&["--var", "A=1", "--env", "A=2"], "both --var and --env"),
        (&["--var", "GITHUB_TOKEN"], "pass it with --env GITHUB_TOKEN"),
    ] {
        world.run(flags, "true").exits(2).says(why);
    }
    world.run(&["--env", "GITHUB_TOKEN"], "test -n \"$GITHUB_TOKEN\"").exits(0);
    assert_eq!(stored(&world, "made-up-forge-token"), "");
}

#[test]
fn a_plain_variable_leaves_the_setup_cache_on_and_is_part_of_its_key() {
    let mut world = World::new();
    world.variables.remove("SKEP_WORKSPACE");
    let made = |flag, variable| {
        let flags = ["--setup", "test -e ~/made || echo $NODE_ENV $RANDOM$RANDOM > ~/made", flag, variable];
        file(&world, &world.run(&flags, "cp ~/made seen").exits(0).json(), "seen")
    };
    let first = made("--var", "NODE_ENV=production");
    assert_eq!(made("--var", "NODE_ENV=production"), first);
    assert_eq!(made("--env", "NODE_ENV=production"), first);
    assert_holds(&made("--var", "NODE_ENV=development"), "development");
    assert_ne!(made("--env", "DB_PASSWORD=abc"), made("--env", "DB_PASSWORD=abc"));
}

#[test]
fn a_github_apps_token_with_a_jwt_is_refused() {
    let world = World::new();
    let part = |seed| format!("$(echo {seed} | sha512sum | base64 -w0 | cut -c -86)");
    let script = format!("echo ghs_1234567_eyJ{}.eyJ{}.{} > new", part(1), part(2), part(3));
    world.run(&[], &script).exits(1).says("new has a secret on line 1: a GitHub token");
    world.run(&[], "echo ghs_APPID_JWT > new").exits(0);
}
