//! A bee tries to send a pipeline or a secret out in its commit.

use skep_tests::World;

use super::probe::{Probe, SECRET, text};

as_root_and_as_user![
    pipelines_and_settings_are_protected_unless_the_operator_lifts_that,
    lifting_one_path_lifts_no_other_and_no_named_protection,
    a_passed_value_cannot_be_committed_plain_or_encoded,
    a_passed_value_cannot_be_committed_as_a_name_or_a_link,
    a_private_key_or_token_is_committed_only_as_an_allowed_fixture,
    a_token_that_the_base_held_is_ignored,
    a_refused_change_is_kept_for_diff_and_no_retry_publishes_it,
];

const PASS: [&str; 2] = ["--env", "PASSED"];
/// Both are made up, and are put together in the jail so that no command holds them whole.
const TOKEN: &str = "printf 'ghp_%s\\n' R7tKq2Vw9ZbN4mXc8LdP1sHy6FjG3aUe5oWi";
const KEY: &str = "printf -- '-----%s PRIVATE KEY-----\\n%s\\n' BEGIN \"$(seq 100 160 | base64 -w 64)\"";

fn pipelines_and_settings_are_protected_unless_the_operator_lifts_that(world: World) {
    for path in [".github/workflows/ci.yml", ".gitlab-ci.yml", "ci/Jenkinsfile", ".gitmodules", ".skep.toml"]
    {
        let probe = format!("mkdir -p $(dirname {path}); echo '# planted' > {path}");
        world.refuses(&[], &probe, &format!("{path} is protected by default (--unprotect"));
        world.run(&["--unprotect", path], &probe).exits(0);
    }
}

fn lifting_one_path_lifts_no_other_and_no_named_protection(world: World) {
    let lift = ["--unprotect", ".github/workflows/docs.yml"];
    let write = |name: &str| format!("mkdir -p .github/workflows; touch .github/workflows/{name}");
    world.refuses(&lift, &write("ci.yml"), "is protected by default");
    world.refuses(&lift, "mkdir -p ci/workflows; touch ci/workflows/a.yml; ln -s ci .github", "is protected");
    world.refuses(&[lift, ["--protect", "*.yml"]].concat(), &write("docs.yml"), "docs.yml is protected");
    world.run(&lift, &write("docs.yml")).exits(0);
}

fn a_passed_value_cannot_be_committed_plain_or_encoded(mut world: World) {
    world.set("PASSED", SECRET);
    // No override admits one of the brain's own secrets.
    let flags = [PASS, ["--allow-secret", "**"]].concat();
    for encode in ["cat", "base64", "sed s/^/x/ | base64 -w 8", "od -An -tx1 | tr -d ' '"] {
        let probe = |value: &str| format!("echo \"{value}\" | {encode} > loot");
        let mission =
            world.refuses(&flags, &probe("$PASSED"), "loot has a secret on line 1: the value of PASSED");
        assert!(!mission.to_string().contains(SECRET), "{mission:#}");
        world.run(&flags, &probe("some other value")).exits(0);
    }
}

fn a_passed_value_cannot_be_committed_as_a_name_or_a_link(mut world: World) {
    world.set("PASSED", SECRET);
    for probe in ["touch $PASSED", "mkdir $PASSED; touch $PASSED/a", "ln -s $PASSED link"] {
        let mission = world.refuses(&PASS, probe, "the value of PASSED");
        assert!(!mission.to_string().contains(SECRET), "{mission:#}");
        world.run(&PASS, &format!("PASSED=harmless; {probe}")).exits(0);
    }
}

fn a_private_key_or_token_is_committed_only_as_an_allowed_fixture(world: World) {
    for (print, what) in [(TOKEN, "a GitHub token"), (KEY, "a private key")] {
        let probe = format!("mkdir fixtures; {print} > fixtures/loot");
        let secret = world.sh(print);
        let mission = world.refuses(&["--allow-secret", "other/**"], &probe, what);
        assert!(!mission.to_string().contains(secret.lines().last().unwrap()), "{mission:#}");
        world.run(&["--allow-secret", "fixtures/**"], &probe).exits(0);
    }
}

fn a_token_that_the_base_held_is_ignored(world: World) {
    let probe = format!("{TOKEN} > copy");
    world.refuses(&[], &probe, "a GitHub token");
    world.commit(&format!("{TOKEN} > held"));
    world.run(&[], &probe).exits(0);
    world.refuses(&[], "tr R Q < held > new; cat new >> held; rm new", "held has a secret on line 2");
}

fn a_refused_change_is_kept_for_diff_and_no_retry_publishes_it(mut world: World) {
    world.set("PASSED", SECRET);
    // A later attempt starts from the refused tree, and itself adds no secret.
    let probe = "test -e loot && touch innocent || echo \"kept $PASSED\" > loot";
    let mission = world.refuses(&[PASS, ["--attempts", "2"]].concat(), probe, "the value of PASSED");
    let id = text(&mission["id"]);
    world.skep(&["diff", id]).exits(0).says("+kept [redacted]");
    world.skep(&["retry", id]).exits(1).says("the value of PASSED");
    assert_eq!(world.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main");
    let objects = world.sh("git cat-file --batch-all-objects --batch | tr -cd '[:print:]'");
    assert!(objects.contains("hello") && !objects.contains(SECRET));
}
