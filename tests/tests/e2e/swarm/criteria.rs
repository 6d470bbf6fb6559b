//! Acceptance criteria, and the evidence that settles each.

use std::fs;

use serde_json::{Value, json};

use super::fixture::*;

const BY_CHECK: &str = "[[criterion]]\nid = 'made'\ntext = 'The file exists'\ncheck = 'test -f new'";
const BY_REVIEWER: &str = "[[criterion]]\nid = 'clear'\ntext = 'It is clear'\nby = 'reviewer'";
const BY_PERSON: &str = "[[criterion]]\nid = 'liked'\ntext = 'It reads well'\nby = 'person'";
const WORK: &str = "command = ['bash', '-c', 'echo $SKEP_TASK >> new']";

fn settled(mission: &Value) -> Value {
    list(mission, "criteria").iter().map(|it| json!([it["status"], it["evidence"]["settled_by"]])).collect()
}

#[test]
fn show_and_the_receipt_give_each_criterion_with_its_evidence_and_the_kind_that_settled_it() {
    let operator = Operator::new();
    let reviewer = role("reviewer", "grep 'It is clear'; test -f new; verdict true");
    let held = operator.run(&[WORK, &reviewer, BY_CHECK, BY_REVIEWER, BY_PERSON], &[]).exits(3).json();
    assert_eq!(pick(&held, &["status", "awaits"]), json!(["awaiting_review", "criteria"]));
    assert_eq!(settled(&held), json!([["met", "check"], ["met", "reviewer"], ["open", null]]));
    let report = operator.report(&held);
    assert_holds(&report, "criterion liked: open, for a person to settle\n  It reads well\n");
    let of = format!("ID --commit {:.12}", text(&held, "commit"));
    assert_holds(&report, &format!("next: skep diff ID\n      skep approve {of}\n      skep reject {of}\n"));
    assert!(branches(&operator).is_empty());

    let mission = ask(&operator, "approve", &held).exits(0).json();
    assert_eq!(settled(&mission), json!([["met", "check"], ["met", "reviewer"], ["met", "person"]]));
    let commit = text(&mission, "commit");
    let report = operator.report(&mission);
    fs::write(
        operator.path("receipt.json"),
        operator.skep(&["receipt", "show", "--json", text(&mission, "id")]).stdout,
    )
    .unwrap();
    let receipt = operator.skep(&["receipt", "verify", "--json", "../receipt.json"]).exits(0).json();
    let signed = list(&receipt["statement"]["predicate"], "criteria");
    let verified = operator.skep(&["receipt", "verify", "../receipt.json"]).exits(0).stdout;
    for (place, kind) in ["commit.checked", "verdict.given", "mission.approved"].into_iter().enumerate() {
        let criterion = &mission["criteria"][place];
        let evidence = &mission["criteria"][place]["evidence"];
        assert_eq!(
            (text(evidence, "commit"), text(&operator.event(&evidence["event"]), "kind")),
            (commit, kind)
        );
        assert_eq!(pick(&signed[place], &["id", "settled_by"]), pick(criterion, &["id", "kind"]));
        let keys = ["commit", "event", "task"];
        assert_eq!(pick(&signed[place]["evidence"], &keys), pick(evidence, &keys));
        let id = text(criterion, "id");
        let by = text(evidence, "settled_by");
        let words =
            format!("criterion {id}: met, settled by a {by} on {commit:.12} (event {}", evidence["event"]);
        assert_holds(&report, &words);
        assert_holds(&verified, &format!("criterion {id}: settled by a {by}"));
    }
}

#[test]
fn a_criterion_whose_check_fails_is_unmet_and_no_reviewer_is_asked() {
    let operator = Operator::new();
    let parts = [&command("touch other"), &role("reviewer", "verdict true"), BY_CHECK, BY_REVIEWER];
    let mission = operator.run(&parts, &[]).exits(1).json();
    assert_eq!(each(&mission, "criteria", &["status"]), json!([["unmet"], ["open"]]));
    assert_eq!(states(&mission), "main failed");
}

#[test]
fn a_rejected_criterion_publishes_nothing() {
    let operator = Operator::new();
    let held = operator.run(&[WORK, BY_PERSON], &[]).exits(3).json();
    assert_ne!(ask(&operator, "reject", &held).exits(0).json()["criteria"][0]["status"], "met");
    assert!(branches(&operator).is_empty());
}

#[test]
fn a_mission_that_changes_nothing_does_not_end_well_with_an_unmet_criterion() {
    let operator = Operator::new();
    let mission = operator.run(&[&command("true"), BY_CHECK], &[]).json();
    assert_ne!(mission["status"], "succeeded");
    assert_ne!(mission["criteria"][0]["status"], "met");
}

#[test]
fn a_criterion_opens_again_when_a_repair_moves_the_head() {
    let operator = Operator::new();
    let mended = "[[criterion]]\nid = 'mended'\ntext = 'It was mended'\nby = 'security-reviewer'";
    let strict = role("security-reviewer", "if grep repair new; then verdict true; else verdict false; fi");
    let parts = [WORK, &role("reviewer", "verdict true"), &strict, BY_CHECK, BY_REVIEWER, mended];
    let mission = operator.run(&parts, &[]).exits(0).json();
    assert_eq!(file(&operator, &mission, "new"), "main\nrepair:1");
    assert_eq!(settled(&mission), json!([["met", "check"], ["met", "reviewer"], ["met", "reviewer"]]));
    for criterion in list(&mission, "criteria") {
        assert_eq!(criterion["evidence"]["commit"], mission["commit"]);
    }
    assert_ne!(mission["criteria"][1]["evidence"]["task"], "accept:1");
}

#[test]
fn closing_a_reviewers_objection_settles_the_criterion_by_a_person() {
    let operator = Operator::new();
    let parts = [WORK, &role("reviewer", "verdict false"), BY_REVIEWER];
    let paused = operator.run(&parts, &["--max-repairs", "0"]).exits(3).json();
    assert_eq!(settled(&paused), json!([["unmet", "reviewer"]]));
    assert_eq!(each(&paused, "findings", &["task", "blocking"]), json!([["accept:1", true]]));
    let mission = operator.tell("findings", &paused, &["--close", "1"]).exits(0).json();
    assert_eq!(settled(&mission), json!([["met", "person"]]));
    assert_eq!(mission["criteria"][0]["evidence"]["event"], mission["findings"][0]["closed_event"]);
}

#[test]
fn a_wrong_criterion_is_refused_before_anything_runs() {
    let operator = Operator::new();
    let with = |rest: &str| format!("[[criterion]]\nid = 'a'\ntext = 'Good'\n{rest}\n");
    for (toml, words) in [
        (with(""), "check"),
        (with("check = 'true'\nby = 'person'"), "check"),
        (with("check = ''"), "empty"),
        (with("by = 'builder'"), "role that reviews"),
        (with("by = 'poet'"), "role that reviews"),
        (with("by = 'person'").repeat(2), "two"),
        ((0..51).map(|n| BY_PERSON.replace("liked", &format!("c{n}")) + "\n").collect(), "50"),
    ] {
        operator.run(&[WORK, &toml], &[]).exits(2).says(words);
    }
    assert_eq!(operator.skep(&["ls", "--json"]).json(), json!([]));
}
