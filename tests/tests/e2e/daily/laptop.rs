//! A checkout on one machine, and its brain on another.

use serde_json::{Value, json};
use skep_tests::World;
use skep_tests::forges::Gitea;

use super::dirty::{SEES_IT, STATE, WORK};
use crate::dashboard::fixture::{Operator, Site};
use crate::mission::fixture::{ask, branches, changed, file, text};

/// `flags` starts with the token's role. Its repository is a clone of `origin`.
pub fn laptop(site: &Site, flags: &str, origin: &str) -> World {
    let mut laptop = World::new();
    laptop.set("SKEP_SERVER", &site.url);
    laptop.set("SKEP_TOKEN", site.token(flags));
    laptop.sh(&format!("find . -mindepth 1 -delete; git clone -q {origin} ."));
    laptop
}

/// With a clone of the brain's repository `app`.
pub fn laptop_on_app(site: &Site, name: &str) -> World {
    let origin = format!("file://{}", site.repo.display());
    let laptop = laptop(site, &format!("operator --repo app --name {name}"), &origin);
    laptop.sh(&format!("git config skep.repo app; git config user.name {name}"));
    laptop
}

/// How many objects each upload added.
pub fn uploads(site: &Site) -> Vec<u64> {
    let export = site.skep(&["audit", "export"]).exits(0).stdout;
    let events = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events
        .filter(|it| it["kind"] == "repo.uploaded")
        .map(|it| it["data"]["objects"].as_u64().unwrap())
        .collect()
}

#[test]
fn a_laptop_uploads_only_what_the_brain_lacks_and_fetches_the_branch_back() {
    let site = Site::start();
    site.commit("seq 100000 > large");
    let ann = laptop_on_app(&site, "ann");
    assert!(!ann.run(&[], "touch new").exits(0).stderr.contains("uploading"));
    ann.commit("seq 50000 > mine");
    let mission = ann
        .run(&["--check", "test -s copy"], "tail -1 mine > copy")
        .exits(0)
        .says("uploading 1 commit")
        .json();
    ann.run(&[], "touch again").exits(0);
    ann.commit("echo more > more");
    ann.run(&[], "test -e more -a -e mine").exits(0);
    assert_eq!(uploads(&site), [3, 3]);
    assert_eq!((branches(&site).len(), branches(&ann).len()), (0, 0));

    ann.skep(&["show", text(&mission, "id")]).says("skep fetch");
    let before = ann.sh(STATE);
    let branch = text(&mission, "branch");
    assert_eq!(ask(&ann, "fetch", &mission).exits(0).json()["commit"], mission["commit"]);
    assert_eq!((file(&ann, &mission, "copy"), ann.sh(STATE)), ("50000".to_owned(), before));
    assert_eq!(ann.sh(&format!("git fsck --no-dangling; git log -1 --format=%an {branch}")), "ann");
    assert_eq!(ask(&ann, "fetch", &mission).exits(0).json()["moved"], false);
    site.skep(&["audit", "verify"]).exits(0);
}

#[test]
fn dirty_work_reaches_a_remote_brain_from_a_checkout_that_it_never_heard_of() {
    let site = Site::start();
    let mut own = World::new();
    own.set("SKEP_SERVER", &site.url);
    own.set("SKEP_TOKEN", site.token("operator --repo app"));
    own.sh(WORK);
    own.run(&["--dirty"], SEES_IT).exits(1).says("git config skep.repo");
    assert!(uploads(&site).is_empty());

    own.set("SKEP_TOKEN", site.token("operator"));
    own.run(&[], SEES_IT).exits(1).says("uncommitted changes are not included");
    own.sh("git remote add origin https://git.invalid/a/b.git");
    let before = own.sh(STATE);
    let mission =
        own.run(&["--dirty"], SEES_IT).exits(0).says("does not know").says("uploading 1 commit").json();
    ask(&own, "fetch", &mission).exits(0);
    assert_eq!((file(&own, &mission, "result"), own.sh(STATE)), ("done".to_owned(), before));
    own.skep(&["check", "--dirty", "--check", "test -e staged"]).exits(0);
}

#[test]
fn fetch_brings_only_published_work_and_never_moves_a_branch_back_or_under_a_checkout() {
    let site = Site::start();
    let ann = laptop_on_app(&site, "ann");
    let mission = ann.run(&["--review"], "touch first").exits(3).json();
    ask(&ann, "fetch", &mission).exits(1).says("has published no branch");
    let mission = ask(&ann, "approve", &mission).exits(0).json();
    let id = text(&mission, "id");
    let branch = text(&mission, "branch");
    ask(&ann, "fetch", &mission).exits(0);

    ann.skep(&["continue", id, "--", "touch", "second"]).exits(3);
    ask(&ann, "approve", &mission).exits(0);
    ann.sh(&format!("git switch -q {branch}"));
    ask(&ann, "fetch", &mission).exits(1).says("is checked out").says("git merge");
    ann.sh("git switch -q main");
    assert_eq!(ask(&ann, "fetch", &mission).exits(0).json()["moved"], true);

    ann.sh(&format!("git switch -q {branch}; git commit -q --allow-empty -m Mine; git switch -q main"));
    ann.skep(&["continue", id, "--", "touch", "third"]).exits(3);
    ask(&ann, "approve", &mission).exits(0);
    ask(&ann, "fetch", &mission).exits(1).says("has commits that the mission lacks");
    assert_eq!(ann.sh(&format!("git log -1 --format=%s {branch}")), "Mine");
}

#[test]
fn the_requester_is_the_commits_author_and_the_pull_requests_assignee() {
    let gitea = Gitea::shared();
    let owner = gitea.user("owner");
    let ann = gitea.user("ann");
    let mut operator = Operator::new();
    let repo = owner.public_repo();
    repo.add_collaborator(&ann, "write");
    operator.world.set("WORK_TOKEN", &owner.token);
    operator.configure(&format!(
        "[forges.work]\nkind = 'gitea'\nurl = '{}'\ntoken_env = 'WORK_TOKEN'",
        gitea.url
    ));
    let site = Site::of(operator, "");
    let own = laptop(&site, &format!("operator --repo {}", repo.url()), &repo.url());
    let email = format!("{}@gitea.test", ann.name);
    own.sh(&format!("git config user.name Ann; git config user.email {email}"));

    let mission = own.run(&["--pr", "--no-follow"], "touch new").exits(0).json();
    assert_eq!(repo.pulls()[0]["assignee"]["login"], ann.name);
    ask(&own, "fetch", &mission).exits(0);
    assert_eq!(
        own.sh(&format!("git log -1 --format='%an %ae' {}", text(&mission, "branch"))),
        format!("Ann {email}")
    );

    own.sh("git config user.email nobody@example.com");
    own.run(&["--pr", "--no-follow"], "touch new").exits(0).says("could not assign the pull request");

    // The brain opens no pull request where the user's own git would not push.
    own.sh("git config remote.origin.pushurl no_push");
    own.run(&["--pr"], "touch new").exits(2).says("your git does not push origin to");
    own.sh("git config --unset remote.origin.pushurl");

    // What is not pushed stays off the forge, and what is pushed is not uploaded.
    own.commit("echo mine > mine");
    own.run(&["--pr"], "touch new").exits(2).says("push them first");
    let unpushed = own.run(&[], "cp mine copy").exits(0).json();
    assert_eq!(json!([unpushed["pr_url"], uploads(&site), repo.pulls().len()]), json!([null, [3], 2]));
    own.sh(&format!("git remote set-url origin {}", owner.public_repo().url()));
    own.run(&[], "true").exits(1).says("your role is not for");
}

#[test]
fn a_shallow_clone_works_only_where_the_brain_has_the_rest() {
    let site = Site::start();
    site.commit("touch second");
    let ann = laptop(&site, "operator", &format!("--depth 1 file://{}", site.repo.display()));
    ann.commit("echo mine > mine");
    ann.run(&[], "true").exits(2).says("git fetch --unshallow");
    ann.sh("git config skep.repo app");
    let mission = ann.run(&[], "git rev-list --count HEAD > count").exits(0).json();
    ask(&ann, "fetch", &mission).exits(0);
    assert_eq!(file(&ann, &mission, "count"), "3");
}

#[test]
fn a_laptop_fetches_the_lfs_objects_of_its_mission() {
    let site = Site::start();
    let ann = laptop_on_app(&site, "ann");
    ann.commit("git lfs install --skip-repo; git lfs track '*.bin'; seq 3000 > old.bin");
    let mission = ann
        .run(&[], "seq 100000 > new.bin; seq 2 > small.bin")
        .exits(0)
        .says("only pointers in the jail")
        .json();
    ask(&ann, "fetch", &mission).exits(0);
    assert_eq!(changed(&ann, &mission), "A new.bin\nA small.bin");
    let merge = format!("git merge -q {}; git lfs fsck >&2; tail -qn1 *.bin", text(&mission, "branch"));
    assert_eq!(ann.sh(&merge), "100000\n3000\n2");
}

#[test]
fn a_laptops_git_settings_hold_on_a_remote_brain() {
    let site = Site::start();
    let ann = laptop_on_app(&site, "ann");
    ann.sh("echo private > .git/info/exclude; echo '*.key filter=vault' > .git/info/attributes
        git config --global core.autocrlf input");
    let mission = ann.run(&[], r"touch private; printf 'a\r\nb\r\n' > open").exits(0).json();
    ask(&ann, "fetch", &mission).exits(0);
    assert_eq!(changed(&ann, &mission), "A open");
    assert_eq!(file(&ann, &mission, "open"), "a\nb");
    ann.run(&[], "touch a.key").exits(1).says("a.key needs the git filter vault");
}
