//! Git LFS on a real Gitea.

use serde_json::{Value, json};
use skep_tests::forges::{Fault, Gitea, Proxy, Repo, Response};
use skep_tests::{Ran, World};

use super::go_on;
use super::lfs::TRACK;
use crate::mission::fixture::{ask, text};

const BATCH: &str = "/info/lfs/objects/batch";

/// A checkout of a repository with one LFS file, whose forge is behind a proxy that records and can fail.
struct Office {
    world: World,
    forge: Proxy,
    repo: Repo,
}

impl Office {
    fn new() -> Self {
        let gitea = Gitea::shared();
        let owner = gitea.user("owner");
        let mut office =
            Self { world: World::new(), forge: Proxy::start(&gitea.url), repo: owner.private_repo() };
        office.world.set("WORK_TOKEN", &owner.token);
        let table = format!("kind = 'gitea'\nurl = '{}'\ntoken_env = 'WORK_TOKEN'", office.forge.url());
        office.world.configure(&format!("[forges.work]\n{table}"));
        office
            .world
            .commit(&format!("find . -mindepth 1 -delete; git clone -q {} .; {TRACK}", office.own_url()));
        office.world.sh(&format!(
            "git lfs push origin main; git push -q; git remote set-url origin {}/{}.git",
            office.forge.url(),
            office.repo.path
        ));
        office
    }

    fn own_url(&self) -> String {
        self.repo.url().replace("://", &format!("://{}:{}@", self.repo.owner.name, self.repo.owner.token))
    }

    fn run(&self, script: &str) -> Ran {
        self.world.run(&["--pr"], script)
    }

    /// Gives the last line of each LFS file in a fresh clone of the mission's branch.
    fn cloned(&self, mission: &Value) -> String {
        let url = self.own_url();
        let branch = text(mission, "branch");
        self.world.sh(&format!(
            "cd \"$(mktemp -dp ..)\"; git clone -q -c lfs.url={url}/info/lfs -b {branch} {url} .; tail -qn1 *.bin"
        ))
    }

    fn offered(&self) -> usize {
        let batches = self.forge.exchanges().into_iter().filter(|it| it.request.path().ends_with(BATCH));
        batches.map(|it| it.request.json()["objects"].as_array().unwrap().len()).sum()
    }
}

#[test]
fn a_pull_request_has_the_lfs_objects_that_the_mission_made_and_no_other_is_uploaded() {
    let office = Office::new();
    let elsewhere = Proxy::start(&Gitea::shared().url);
    let script = format!(
        "cp old.bin same.bin; seq 200000 > new.bin; git config -f .lfsconfig lfs.url {}/stolen",
        elsewhere.url()
    );
    let first = office.run(&script).exits(0).json();
    assert_eq!(office.cloned(&first), "200000\n3000\n3000");
    assert_eq!(office.offered(), 1);
    assert!(elsewhere.exchanges().is_empty());

    go_on(&office.world, "continue", &first, "echo more >> new.bin").exits(0);
    assert_eq!(office.cloned(&first), "more\n3000\n3000");
    assert_eq!(office.offered(), 2);
}

#[test]
fn a_mission_on_a_url_gets_its_lfs_files_from_the_forge_once_and_only_if_they_are_right() {
    let mut office = Office::new();
    let url = format!("{}/{}", office.forge.url(), office.repo.path);
    let run = |office: &Office| office.world.run(&["--repo", &url], "tail -1 old.bin > new.bin").exits(0);
    let storage = Proxy::start(&Gitea::shared().url);
    storage.inject("GET", "/object", Fault::Answer(Response::new(200, &json!("forged"))));
    let oid = office.world.sh("sha256sum old.bin | cut -c-64");
    let download = json!({ "href": format!("{}/away", office.forge.url()) });
    let reply = json!({ "objects": [{ "oid": oid, "actions": { "download": download } }] });
    office.forge.inject("POST", BATCH, Fault::Answer(Response::new(200, &reply)));
    office.forge.inject("GET", "/away", Fault::Redirect(format!("{}/object", storage.url())));
    run(&office).says("only pointers in the jail").says("sent another object");
    assert_eq!(storage.exchanges().len(), 1);
    assert!(storage.credentials().is_empty());

    let downloads = |office: &Office| {
        let batches = office.forge.exchanges().into_iter().filter(|it| it.request.path().ends_with(BATCH));
        batches.filter(|it| it.request.json()["operation"] == "download").count()
    };
    for _ in 0..2 {
        assert_eq!(office.cloned(&run(&office).json()), "3000\n3000");
        assert_eq!(downloads(&office), 2);
    }
    office.world.set("GIT_LFS_SKIP_SMUDGE", "1");
    run(&office).says("only pointers in the jail");
}

#[test]
fn nothing_is_pushed_until_the_forge_has_the_objects_and_another_host_gets_no_token() {
    let office = Office::new();
    let full = Response::new(507, &json!({ "message": "the quota is used up" }));
    office.forge.inject("POST", BATCH, Fault::Answer(full));
    let mission =
        office.run("seq 5 > new.bin").exits(1).says("the quota is used up").says("skep retry").json();
    assert_eq!(office.forge.count("POST", "/git-receive-pack"), 0);

    let storage = Proxy::start(&Gitea::shared().url);
    storage.inject("PUT", "/object", Fault::Answer(Response::new(403, &json!({}))));
    let upload = json!({ "href": format!("{}/object", storage.url()), "header": { "X-Signed": "yes" } });
    let oid = office.world.sh("seq 5 | sha256sum | cut -c-64");
    let reply = json!({ "objects": [{ "oid": oid, "size": 10, "actions": { "upload": upload } }] });
    office.forge.inject("POST", BATCH, Fault::Answer(Response::new(200, &reply)));
    ask(&office.world, "retry", &mission).exits(1).says("HTTP 403");
    assert_eq!(storage.exchanges()[0].request.headers["x-signed"], "yes");
    assert!(storage.credentials().is_empty());
    assert!(office.forge.credentials().contains(&office.repo.owner.token));

    let published = ask(&office.world, "retry", &mission).exits(0).json();
    assert_eq!(office.cloned(&published), "5\n3000");
}
