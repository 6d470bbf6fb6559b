//! Threads that lead to a pull request, on a real Gitea.

use std::fs;

use serde_json::json;
use skep_tests::World;
use skep_tests::forges::{Gitea, Repo, User};

use super::*;
use crate::swarm::fixture::{ask, pick, states};

const SCRIPT: &str = "date +%N >> made";

/// The gate's mission file opens `a.test`.
fn project() -> (World, Repo, User) {
    let gitea = Gitea::shared();
    let mut world = World::new();
    let repo = gitea.user("owner").private_repo();
    let writer = gitea.user("writer");
    repo.add_collaborator(&writer, "write");
    world.set("WORK_TOKEN", &repo.owner.token);
    world.configure(&format!(
        "[forges.work]\nkind = 'gitea'\nurl = '{}'\ntoken_env = 'WORK_TOKEN'\n\
         [[gates]]\nkind = 'forge'\nrepo = '{}'\npoll = '300ms'\nmission = '../mission.toml'",
        gitea.url,
        repo.url()
    ));
    fs::write(world.path("mission.toml"), format!("allow = ['a.test']\n{}", command(SCRIPT))).unwrap();
    (world, repo, writer)
}

fn serve(world: &World) -> Serve {
    let serve = Serve::start(world);
    gate_once(world, "forge", |gate| gate["health"] == "ok");
    serve
}

#[track_caller]
fn replies(repo: &Repo, issue: u64, words: &str, count: usize) {
    let found =
        || repo.comments(issue).iter().filter(|it| it.contains("skep:gate") && it.contains(words)).count();
    until(&format!("{count} replies say {words:?}"), || (found() == count).then_some(()));
}

#[test]
fn a_writer_continues_the_operators_pull_request_with_no_more_than_the_gate_grants() {
    let (world, repo, writer) = project();
    let flags = ["--repo", &repo.url(), "--allow", "a.test", "--allow", "b.test"];
    let mission = world.run(&flags, SCRIPT).exits(0).json();
    let _serve = serve(&world);
    repo.comment(&writer, 1, "@skep once more");
    replies(&repo, 1, "succeeded", 1);
    assert_eq!(states(&ask(&world, "show", &mission).json()), "main succeeded, continue:1 succeeded");
    let events = listed(&world, &["audit", "list"]);
    let given =
        events.iter().filter_map(|event| Some(pick(event["data"].get("authority")?, &["tier", "hosts"])));
    assert_eq!(
        given.collect::<Value>(),
        json!([["owner", ["a.test", "b.test"]], ["collaborator", ["a.test"]]])
    );
}

#[test]
fn once_the_pull_request_is_merged_its_issue_gets_a_new_mission_and_it_gets_the_reason() {
    let (world, repo, writer) = project();
    repo.api(&writer, "POST", "/issues", json!({ "title": "It crashes", "body": "On start" }));
    let _serve = serve(&world);
    repo.comment(&writer, 1, "@skep mend it");
    replies(&repo, 1, "succeeded", 1);
    repo.merge(2);
    repo.comment(&writer, 2, "@skep one more thing");
    replies(&repo, 2, "has been merged", 1);
    repo.comment(&writer, 1, "@skep it still crashes");
    replies(&repo, 1, "succeeded", 2);
    assert_eq!((missions(&world).len(), repo.pulls().len()), (2, 2));
}

#[test]
fn a_rework_has_at_most_the_authority_of_whoever_asked_for_it() {
    let (mut world, repo, writer) = project();
    let boss = Gitea::shared().user("boss");
    repo.add_collaborator(&boss, "write");
    let table =
        format!("owners = [{}]\nceiling = {{ hosts = [] }}", boss.api("GET", "/user", Value::Null)["id"]);
    world.sh(&format!("printf '\\n{table}' >> \"$SKEP_HOME/config.toml\""));
    world.sh("mkdir -m 755 ../private && touch ../private/file");
    world.set("PASSED", "made-up-8f3kq0zr71xw");
    let _serve = serve(&world);
    let private = world.path("private/file");
    let script = format!("echo ${{#PASSED}} $(ls {} | wc -l) >> made", private.display());
    let flags = ["--repo", &repo.url(), "--allow", "a.test", "--env", "PASSED", "--mount", "../private"];
    let reworked_for = |pull: u64, reviewer: Option<&User>| {
        let mission = world.run(&flags, &script).exits(0).json();
        if let Some(reviewer) = reviewer {
            repo.review(reviewer, pull, "REQUEST_CHANGES", "Do as I say", &[]);
        } else {
            let status = json!({ "state": "failure", "context": "ci", "description": "Do as I say" });
            repo.api(&writer, "POST", &format!("/statuses/{}", text(&mission, "commit")), status);
        }
        until("the rework is published", || {
            let now = ask(&world, "show", &mission).json();
            (now["status"] == "succeeded" && now["commit"] != mission["commit"]).then_some(())
        });
        let diff = world.skep(&["diff", text(&mission, "id")]).exits(0).stdout;
        let hosts = crate::agents::events(&world, "jail.starting").pop().unwrap()["hosts"].take();
        json!([diff.lines().last(), hosts])
    };
    assert_eq!(reworked_for(1, Some(&boss)), json!(["+20 1", ["a.test"]]));
    assert_eq!(reworked_for(2, Some(&writer)), json!(["+0 0", []]));
    assert_eq!(reworked_for(3, None), json!(["+0 0", []]));
}

#[test]
fn a_rework_of_a_remote_callers_mission_lacks_a_host_that_has_left_the_servers_ceiling() {
    let (world, repo, writer) = project();
    let config = fs::read_to_string(world.skep_home.join("config.toml")).unwrap();
    let server = format!("{}[server]\nlisten = '127.0.0.1:0'", config.split("[[gates]]").next().unwrap());
    world.configure(&format!("{server}\nceiling.hosts = ['a.test', 'b.test']"));
    let serve = Serve::start(&world);
    let mut remote = World::new();
    remote.set("SKEP_SERVER", serve.url.as_ref().unwrap());
    remote.set("SKEP_TOKEN", world.skep(&["token", "create", "--role", "operator"]).exits(0).stdout.trim());
    let mission = remote.run(&["--repo", &repo.url(), "--allow", "a.test,b.test"], SCRIPT).exits(0).json();

    world.configure(&format!("{server}\nceiling.hosts = ['a.test']"));
    repo.review(&writer, 1, "REQUEST_CHANGES", "Once more", &[]);
    until("the rework is done", || {
        (states(&ask(&world, "show", &mission).json()) == "main succeeded, rework:1 succeeded").then_some(())
    });
    let jails = crate::agents::events(&world, "jail.starting");
    assert_eq!(
        json!([jails[0]["hosts"], jails.last().unwrap()["hosts"]]),
        json!([["a.test", "b.test"], ["a.test"]])
    );
}
