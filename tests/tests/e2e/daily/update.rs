//! `skep update`.

use serde_json::{Value, json};
use skep_tests::forges::Gitea;
use skep_tests::{Ran, World};

use super::laptop::{laptop, laptop_on_app, uploads};
use crate::dashboard::fixture::Site;
use crate::mission::fixture::{ask, assert_holds, changed, file, text};

fn update(world: &World, mission: &Value, rest: &[&str]) -> Ran {
    world.skep(&[&["update", "--json", text(mission, "id")], rest].concat())
}

#[test]
fn an_update_merges_the_moved_base_and_checks_again() {
    let world = World::new();
    let first = world.run(&["--check", "test ! -e poison"], "echo once >> new").exits(0).json();
    let tip = || world.sh(&format!("git rev-parse {}", text(&first, "branch")));
    update(&world, &first, &[]).exits(0).says("holds its base already");

    world.commit("touch poison");
    update(&world, &first, &[]).exits(1).says("test ! -e poison").says("already fails on the base");
    assert_eq!(tip(), text(&first, "commit"));

    // A protected path that the base changed is not the bee's change.
    world.commit("rm poison; mkdir -p .github/workflows; touch .github/workflows/ci.yml");
    let second = update(&world, &first, &[]).exits(0).json();
    let main = world.sh("git rev-parse main");
    assert_eq!(json!([second["checked"], second["base"], second["commit"]]), json!([true, main, tip()]));
    assert_eq!(
        (changed(&world, &second), file(&world, &second, "new")),
        ("A new".to_owned(), "once".to_owned())
    );
    assert_eq!(
        world.sh(&format!("git log -1 --format='%P%n%s' {}", tip())),
        format!("{} {main}\nMerge main into {}", text(&first, "commit"), text(&first, "branch"))
    );
    assert_eq!(world.sh("git status --short"), "");
    world.skep(&["audit", "verify"]).exits(0);
    world.sh(&format!("git merge -q --squash {}; git commit -qm Squashed", tip()));
    update(&world, &first, &[]).exits(1).says("holds all the work").says("skep run");
}

#[test]
fn an_agent_resolves_the_conflicts_of_an_update_and_no_marker_is_published() {
    let (world, _model) = crate::agents::scripted(|prompt| {
        let resolves = prompt.contains("The base has moved") && prompt.contains("| theirs");
        vec![if resolves { "echo both > README.md" } else { "echo ours > README.md" }.to_owned()]
    });
    let first =
        world.skep(&["run", "--json", "Reword it", "--runner", "builtin", "--check", "test -s README.md"]);
    let first = first.exits(0).json();
    world.commit("echo theirs > README.md; touch added");
    let second = update(&world, &first, &[]).exits(0).json();
    assert_eq!(
        (file(&world, &second, "README.md"), changed(&world, &second)),
        ("both".to_owned(), "M README.md".to_owned())
    );
    assert_eq!(json!([second["checked"], second["tasks"][1]["id"]]), json!([true, "update:1"]));
    let branch = text(&first, "branch");
    assert_eq!(world.sh(&format!("git rev-list --count main..{branch}")), "2");
    world.sh(&format!("git merge -q --ff-only {branch}"));
}

#[test]
fn a_resolution_is_held_to_the_guards_and_a_dropped_update_leaves_the_old_base() {
    let world = World::new();
    let first = world.run(&["--protect", "tests"], "echo ours > README.md").exits(0).json();
    world.commit("echo theirs > README.md; echo strict > tests");
    let with =
        |script: &str, flags: &[&str]| update(&world, &first, &[flags, &["--", "sh", "-c", script]].concat());
    update(&world, &first, &[]).exits(1).says("has no agent").says("-- COMMAND");
    with("true", &[]).exits(1).says("still has conflict markers");
    with("echo both > README.md; rm tests", &[]).exits(1).says("tests is protected");
    with("echo both > README.md", &["--review"]).exits(3);
    let kept = ask(&world, "reject", &first).exits(0).json();
    assert_eq!(json!([kept["base"], kept["commit"]]), json!([first["base"], first["commit"]]));

    // Keeping the branch's own tree is a merge too.
    world.commit("git rm -q tests");
    with("echo ours > README.md", &[]).exits(3);
    let done = ask(&world, "approve", &first).exits(0).json();
    assert_eq!(
        world.sh(&format!("git rev-parse {}^2", text(&done, "commit"))),
        world.sh("git rev-parse main")
    );
}

#[test]
fn an_update_carries_no_edit_into_a_path_that_the_base_has_made_protected() {
    let world = World::new();
    world.commit("seq 50 > draft.yml; git switch -q --detach");
    let first = world.run(&[], "echo 51 >> draft.yml").exits(0).json();
    world.commit("git switch -qc next; mkdir -p .github/workflows; git mv draft.yml .github/workflows");
    update(&world, &first, &[]).exits(2).says("did not start from a branch").says("--base");
    update(&world, &first, &["--base", "absent"]).exits(2).says("absent is not a branch");
    update(&world, &first, &["--base", "next"]).exits(1).says("the merge is refused");
}

#[test]
fn an_update_reaches_the_pull_request() {
    let gitea = Gitea::shared();
    let owner = gitea.user("owner");
    let mut world = World::new();
    let repo = owner.private_repo();
    world.set("WORK_TOKEN", &owner.token);
    world.configure(&format!(
        "[forges.work]\nkind = 'gitea'\nurl = '{}'\ntoken_env = 'WORK_TOKEN'",
        gitea.url
    ));
    let first = world.run(&["--repo", &repo.url(), "--check", "true"], "echo ours > file").exits(0).json();
    let moved = repo.commit(&owner, "main", "file", "theirs\n");
    update(&world, &first, &["--base", "other"]).exits(2).says("goes into main");
    let second = update(&world, &first, &["--", "sh", "-c", "echo both > file"]).exits(0).json();
    let pushed = repo.get(&format!("/git/commits/{}", text(&second, "commit")));
    assert_eq!(
        json!([pushed["parents"][0]["sha"], pushed["parents"][1]["sha"]]),
        json!([first["commit"], moved])
    );
    assert_holds(&repo.comments(1).concat(), "Merge main into");
    repo.merge(1);
    update(&world, &first, &[]).exits(1).says("has been merged");
}

#[test]
fn a_mission_on_a_url_with_no_forge_is_updated_from_there_and_fetched_locally() {
    let owner = Gitea::shared().user("owner");
    let world = World::new();
    let repo = owner.public_repo();
    let first = world.run(&["--repo", &repo.url()], "touch new").exits(0).json();
    repo.commit(&owner, "main", "later", "later");
    let second = update(&world, &first, &[]).exits(0).json();
    ask(&world, "fetch", &second).exits(0).says("shares no history");
    assert_eq!(file(&world, &second, "later"), "later");
}

#[test]
fn a_laptop_updates_from_its_own_branch_and_never_from_the_brains_stash() {
    let site = Site::start();
    let ann = laptop_on_app(&site, "ann");
    let first = ann.run(&[], "touch new").exits(0).json();
    ann.commit("echo later > later");
    let second = update(&ann, &first, &[]).exits(0).json();
    ask(&ann, "fetch", &second).exits(0);
    assert_eq!((file(&ann, &second, "later"), uploads(&site)), ("later".to_owned(), vec![3]));

    let bob = laptop(&site, "operator", &site.repo.display().to_string());
    let theirs = bob.run(&["--repo", "app"], "touch new").exits(0).json();
    site.sh("echo private > README.md; git stash -q");
    update(&bob, &theirs, &["--base", "stash"]).exits(2).says("stash is not a branch");
    site.commit("touch moved");
    assert_eq!(update(&bob, &theirs, &[]).exits(0).json()["base"], site.sh("git rev-parse main"));
}
