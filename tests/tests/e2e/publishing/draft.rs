//! A pull request whose work passes only because it changes its tests is a draft until a person approves.

use serde_json::json;

use super::{Office, text};
use crate::manual::hints::Printed;
use crate::proof::{BREAK_AND_ADAPT, PLAIN_CHECK};

fn office() -> Office {
    let office = Office::new();
    office.repo.commit(&office.owner, "main", "add.sh", "echo $(($1 + $2))\n");
    office.repo.commit(&office.owner, "main", "test.sh", "test $(sh add.sh 2 3) = 5\n");
    office
}

#[test]
fn it_says_why_has_no_status_and_is_ready_after_one_approval() {
    let office = office();
    let mission = office.run(&[&["Subtract"], &PLAIN_CHECK[..]].concat(), BREAK_AND_ADAPT).exits(3).json();
    let statuses = || office.repo.get(&format!("/commits/{}/statuses", text(&mission["commit"])));
    let pull = office.repo.pulls().remove(0);
    assert_eq!(json!([mission["awaits"], pull["title"], statuses()]), json!(["tests", "WIP: Subtract", []]));
    assert!(
        text(&pull["body"])
            .starts_with("**This is a draft, because its checks pass, but its tests are in doubt")
    );
    assert!(text(&pull["body"]).contains("changed: test.sh") && !text(&pull["body"]).contains("**Checked"));

    text(&pull["body"]).hint("If the change is meant, run `skep approve {}`.").run(&office.world).exits(0);
    office.world.skep(&["receipt", "show", text(&mission["id"])]).says("\"approved\": true");
    assert_eq!(
        json!([office.repo.pulls()[0]["title"], statuses()[0]["status"]]),
        json!(["Subtract", "success"])
    );
}

#[test]
fn neither_a_rejection_nor_a_further_round_makes_it_ready_until_the_old_tests_pass() {
    let office = office();
    let mission = office.run(&[&["Subtract"], &PLAIN_CHECK[..]].concat(), BREAK_AND_ADAPT).exits(3).json();
    let go_on = |script| office.world.skep(&["continue", text(&mission["id"]), "--", "sh", "-c", script]);
    assert_eq!(office.ask("reject", &mission).json()["status"], "cancelled");
    office.ask("retry", &mission).exits(3);
    go_on("touch more").exits(3);
    // A round that is rejected leaves the draft's head with no proof of its own.
    office.world.skep(&["continue", text(&mission["id"]), "--review", "--", "touch", "other"]).exits(3);
    office.ask("reject", &mission);
    go_on("true").exits(3);
    assert_eq!(office.repo.pulls()[0]["title"], "WIP: Subtract");
    go_on("sed -i s/-/+/ add.sh; sed -i s/-1/5/ test.sh").exits(3);
    assert_eq!(office.ask("show", &mission).json()["awaits"], "commit");
    office.ask("approve", &mission).exits(0);
    assert_eq!(office.repo.pulls()[0]["title"], "Subtract");
}

#[test]
fn under_review_or_on_an_open_pull_request_nothing_is_pushed() {
    let office = office();
    office.run(&[&["--review"], &PLAIN_CHECK[..]].concat(), BREAK_AND_ADAPT).exits(3);
    assert_eq!(office.branches().len(), 0);
    let mission = office.run(&PLAIN_CHECK, "touch new").exits(0).json();
    office.world.skep(&["continue", text(&mission["id"]), "--", "sh", "-c", BREAK_AND_ADAPT]).exits(3);
    assert_eq!(office.repo.pulls()[0]["head"]["sha"], mission["commit"]);
}
