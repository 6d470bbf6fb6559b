//! Forges that fail, and brains that die, halfway through publishing.

use serde_json::json;
use skep_tests::forges::{Fault, Gitea, Hold, Proxy, Response};

use super::{Office, text};

#[test]
fn a_pull_request_that_is_stored_before_a_500_exists_once() {
    let office = Office::new();
    office.proxy.inject("POST", "/pulls", Fault::StoreThenFail);
    let mission = office.run(&[], "touch new").exits(0).json();
    assert_eq!(
        office.repo.pulls().iter().map(|pull| &pull["html_url"]).collect::<Vec<_>>(),
        [&mission["pr_url"]]
    );
}

#[test]
fn a_brain_killed_while_it_publishes_ends_with_one_push_and_one_pull_request() {
    for held in ["/git-receive-pack", "/pulls"] {
        let office = Office::new();
        let hold = Hold::default();
        office.keep_token_in_a_file();
        office.proxy.inject("POST", held, Fault::Hold(hold.clone()));
        let mission = office.run(&["--detach", "--check", "true"], "touch new").exits(0).json();
        hold.wait();
        office.world.kill_brain();
        hold.release();

        let mission = office.ask("watch", &mission).exits(0).json();
        assert_eq!(
            (office.proxy.count("POST", "/git-receive-pack"), office.proxy.count("POST", "/pulls")),
            (1, 1)
        );
        assert_eq!(
            office.repo.pulls().iter().map(|pull| &pull["head"]["sha"]).collect::<Vec<_>>(),
            [&mission["commit"]]
        );
        assert_eq!(office.world.skep(&["audit", "list"]).stdout.matches("pull.opened").count(), 1);
    }
}

#[test]
fn a_restart_without_the_token_pauses_and_names_it() {
    let office = Office::new();
    let hold = Hold::default();
    office.proxy.inject("POST", "/git-receive-pack", Fault::Hold(hold.clone()));
    let mission = office.run(&["--detach"], "touch new").exits(0).json();
    hold.wait();
    office.world.kill_brain();
    office.ask("watch", &mission).exits(3).says("WORK_TOKEN");
    office.ask("resume", &mission).exits(0);
    assert_eq!(office.repo.pulls().len(), 1);
}

#[test]
fn after_an_expired_token_retry_publishes_without_running_the_agent_again() {
    let office = Office::new();
    office.proxy.inject("POST", "/git-receive-pack", Fault::Answer(Response::new(401, &json!({}))));
    let failed =
        office.run(&[], "echo ran; touch new").exits(1).says("has expired").says("the commit is kept").json();
    let retried = office.ask("retry", &failed).exits(0).json();
    assert_eq!(
        (&retried["commit"], &office.repo.pulls()[0]["head"]["sha"]),
        (&failed["commit"], &failed["commit"])
    );
    assert_eq!(office.world.logs(&retried).matches("\nran\n").count(), 1);
}

#[test]
fn a_refused_push_names_the_cause_and_keeps_the_commit() {
    let office = Office::new();
    let held = office.run(&["--review"], "touch new").exits(3).json();
    office.repo.protect("skep/*");
    let failed = office.ask("approve", &held).exits(1).says("protected branch").json();
    office.repo.api(&office.owner, "DELETE", "/branch_protections/skep%2F*", json!(null));
    assert_eq!(office.ask("retry", &failed).exits(0).json()["commit"], held["commit"]);
}

#[test]
fn a_branch_with_someone_elses_commit_is_never_pushed_over() {
    let office = Office::new();
    let held = office.run(&["--review"], "touch new").exits(3).json();
    let branch = format!("skep/{}", text(&held["id"]));
    let theirs = office.repo.commit(&office.owner, &branch, "theirs", "mine");
    office.ask("approve", &held).exits(1).says("someone else's commit");
    assert_eq!(office.in_clone(&office.repo, &format!("git rev-parse origin/{branch}")), theirs);
}

#[test]
fn a_redirect_to_another_host_gets_no_token() {
    let office = Office::new();
    let elsewhere = Proxy::start(&Gitea::shared().url);
    let refs = format!("/{}.git/info/refs?service=git-upload-pack", office.repo.path);
    office.proxy.inject("GET", "/info/refs", Fault::Redirect(format!("{}{refs}", elsewhere.url())));
    office
        .world
        .skep(&["jail", "--repo", &office.url_of(&office.repo), "--", "true"])
        .exits(1)
        .says("does not follow");
    assert_eq!(elsewhere.exchanges().len(), 0);

    office.proxy.inject("GET", "/info/refs", Fault::Redirect(format!("{}{refs}", office.proxy.url())));
    office
        .world
        .skep(&["jail", "--repo", &office.url_of(&office.repo), "--", "test", "-f", "README.md"])
        .exits(0);
}

#[test]
fn an_unrecorded_push_that_someone_built_on_still_counts() {
    let office = Office::new();
    office.proxy.inject("POST", "/git-receive-pack", Fault::StoreThenHangUp);
    let failed = office.run(&[], "touch new").exits(1).json();
    let theirs =
        office.repo.commit(&office.owner, &format!("skep/{}", text(&failed["id"])), "theirs", "mine");
    office.ask("retry", &failed).exits(0);
    assert_eq!(office.repo.pulls()[0]["head"]["sha"], theirs);
}

#[test]
fn a_status_that_is_refused_does_not_cost_the_pull_request() {
    let office = Office::new();
    let held = office.run(&["--review", "--check", "true"], "touch new").exits(3).json();
    office.proxy.inject("POST", text(&held["commit"]), Fault::Answer(Response::new(403, &json!({}))));
    office.ask("approve", &held).exits(0).says("could not set the commit's status");
    assert_eq!(office.repo.pulls().len(), 1);
}
