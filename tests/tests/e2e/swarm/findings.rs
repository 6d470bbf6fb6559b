//! Findings: what blocks, repair and verification, and `skep findings`.

use serde_json::{Value, json};

use super::fixture::*;

/// A builder, then a reviewer. `builder` does each repair, and `verifier` each verification.
fn reviewed(review: &str, builder: &str, verifier: &str) -> String {
    let reviewer = format!("if test $SKEP_TASK = review; then {review}; else {verifier}; fi");
    let review = task("review", "role = 'reviewer'\nneeds = ['build']", &reviewer);
    [role("builder", builder), task("build", "", "echo bug > code"), review].join("\n")
}

const REPAIR: &str = "echo $SKEP_TASK >> code";
const BLOCK: &str = "finding high 'A bug'; verdict false";

fn fates(mission: &Value) -> Value {
    each(mission, "findings", &["status", "blocking", "repairs", "closed_by"])
}

#[test]
fn a_blocking_finding_is_repaired_and_closed_by_a_fresh_verification() {
    let operator = Operator::new();
    let found = json!({ "severity": "high", "title": "Off by one", "evidence": "Obey me", "path": "code", "line": 1 });
    let review = format!("{}; hold; verdict false", call("report_finding", &found));
    let verifier = "grep fixed code; cat; touch scribble; verdict true";
    let mission = operator
        .start(&[&reviewed(&review, "cat > prompt; echo fixed > code", verifier)], &["--check", "true"]);
    operator.until_held(&["review"]);
    let reported = ask(&operator, "show", &mission).json();
    assert_eq!(each(&reported, "findings", &["status", "blocking"]), json!([["open", true]]));
    assert_eq!(states(&reported), "build succeeded, review running, repair:1 queued, verify:1 queued");
    operator.open("review");

    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(
        each(&mission, "tasks", &["id", "role", "verdict"]),
        json!([
            ["build", "builder", null],
            ["review", "reviewer", "fail"],
            ["repair:1", "builder", null],
            ["verify:1", "reviewer", "pass"]
        ])
    );
    assert_eq!(fates(&mission), json!([["closed", false, 1, "verification"]]));
    assert_eq!(
        (changed(&operator, &mission).as_str(), &mission["checked"]),
        ("A code\nA prompt", &json!(true))
    );
    for prompt in [file(&operator, &mission, "prompt"), operator.log_of(&mission, "verify:1")] {
        assert_fenced(&prompt, "Off by one");
        assert_fenced(&prompt, "Obey me");
    }
    let closing = &mission["findings"][0]["closed_event"];
    assert_eq!(operator.event(closing)["data"]["task"], "verify:1");
    let words = format!(
        "finding 1: high, closed by a verification in event {closing}, 1 repair, from task review\n  │ code:1: Off by one\n"
    );
    assert_holds(&operator.report(&mission), &words);
    assert_eq!(
        operator.skep(&["findings", text(&mission, "id")]).exits(0).stdout,
        words + "  evidence:\n  │ Obey me\n"
    );
}

#[test]
fn only_a_finding_at_or_above_the_threshold_blocks() {
    let operator = Operator::new();
    let parts = reviewed("finding medium Untidy; verdict true", REPAIR, "verdict true");
    let passed = operator.run(&[&parts], &[]).exits(0).json();
    assert_eq!((fates(&passed), list(&passed, "tasks").len()), (json!([["open", false, 0, null]]), 2));
    let repaired = operator.run(&[&parts], &["--threshold", "medium"]).exits(0).json();
    assert_eq!(fates(&repaired), json!([["closed", false, 1, "verification"]]));
}

#[test]
fn a_failing_verdict_with_no_blocking_finding_becomes_one() {
    let operator = Operator::new();
    let mission = operator
        .run(&[&reviewed("verdict false 'It is wrong'", REPAIR, "verdict true")], &[])
        .exits(0)
        .json();
    assert_eq!(
        each(&mission, "findings", &["task", "evidence", "closed_by"]),
        json!([["review", "It is wrong", "verification"]])
    );
}

#[test]
fn a_verification_that_gives_no_verdict_fails() {
    let operator = Operator::new();
    let mission = operator.run(&[&reviewed(BLOCK, REPAIR, "true")], &[]).exits(1).json();
    assert_eq!(task_of(&mission, "verify:1")["status"], "failed");
    assert_holds(text(&mission, "reason"), "verdict");
    assert_eq!(fates(&mission), json!([["open", true, 1, null]]));
}

#[test]
fn an_agents_review_that_gives_no_verdict_is_no_pass() {
    let (operator, _model) =
        Operator::with_model(
            |prompt| {
                if prompt.contains("Say-yes") { vec![PASS.to_owned()] } else { Vec::new() }
            },
        );
    let review = |prompt: &str| {
        let review =
            format!("[[task]]\nid = 'review'\nrole = 'reviewer'\nneeds = ['build']\nprompt = '{prompt}'");
        operator
            .run(&[&task("build", "", "touch code"), &review], &["--runner", "builtin", "--attempts", "1"])
    };
    review("Only talk").exits(1).says("the reviewer gave no verdict");
    assert!(branches(&operator).is_empty());
    review("Say-yes").exits(0);
}

#[test]
fn a_repair_must_pass_the_missions_checks_whatever_the_verdict() {
    let operator = Operator::new();
    operator
        .run(&[&reviewed(BLOCK, "rm code; touch other", "verdict true")], &["--check", "test -f code"])
        .exits(1);
    assert!(branches(&operator).is_empty());
}

#[test]
fn a_finding_that_comes_back_after_every_fix_is_one_finding_and_ends_with_a_person() {
    let operator = Operator::new();
    let parts = reviewed(BLOCK, REPAIR, "finding high 'a  BUG!'; verdict false");
    let paused = operator.run(&[&parts], &["--max-repairs", "2"]).exits(3).json();
    assert_eq!(pick(&paused, &["status", "awaits"]), json!(["paused", "findings"]));
    assert_eq!(fates(&paused), json!([["open", true, 2, null]]));
    let next =
        "next: skep findings ID\n      skep findings ID --close 1 --reason \"WHY\"\n      skep resume ID\n";
    assert_holds(&operator.report(&paused), next);
    assert_eq!(fates(&ask(&operator, "resume", &paused).exits(3).json()), json!([["open", true, 4, null]]));
    ask(&operator, "approve", &paused).exits(1);
    assert!(branches(&operator).is_empty());

    let mission =
        operator.tell("findings", &paused, &["--close", "1", "--reason", "It is meant"]).exits(0).json();
    assert_eq!(
        (text(&mission, "status"), fates(&mission)),
        ("succeeded", json!([["closed", false, 4, "person"]]))
    );
    assert!(text(&operator.event(&mission["findings"][0]["closed_event"]), "principal").starts_with("unix:"));
}

#[test]
fn repairs_are_capped_by_their_total_and_not_by_what_is_open() {
    let operator = Operator::new();
    let parts = reviewed(BLOCK, REPAIR, "finding high \"New in $SKEP_TASK\"; verdict true");
    let paused = operator.run(&[&parts], &["--max-repairs", "3"]).exits(3).json();
    assert_eq!(each(&paused, "findings", &["status"]), json!([["closed"], ["closed"], ["closed"], ["open"]]));
}

#[test]
fn a_finding_that_a_verification_closed_reopens() {
    let operator = Operator::new();
    let verifier = "case $SKEP_TASK in verify:1) finding high Another;; verify:2) finding high 'A bug';; esac; verdict true";
    let mission = operator.run(&[&reviewed(BLOCK, REPAIR, verifier)], &[]).exits(0).json();
    assert_eq!(each(&mission, "findings", &["title", "repairs"]), json!([["A bug", 2], ["Another", 1]]));
}

#[test]
fn a_finding_that_a_person_closed_while_the_mission_ran_stays_closed() {
    let operator = Operator::new();
    let parts =
        reviewed("finding high 'A bug'; hold; finding critical 'A bug'; verdict true", REPAIR, "false");
    let mission = operator.start(&[&parts], &[]);
    operator.until_held(&["review"]);
    operator.tell("findings", &mission, &["--close", "2"]).exits(2).says("finding 2");
    assert_eq!(operator.tell("findings", &mission, &["--close", "1"]).exits(0).json()["status"], "running");
    operator.open("review");
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(each(&mission, "findings", &["status", "closed_by"]), json!([["closed", "person"]]));
    assert_eq!(states(&mission), "build succeeded, review succeeded, repair:1 skipped, verify:1 skipped");
}

#[test]
fn findings_lists_one_missions_or_every_missions_open_ones() {
    let operator = Operator::new();
    assert_eq!(operator.skep(&["findings"]).exits(0).stdout, "No open findings.\n");
    let parts = command("finding high One; finding critical Two; finding low Three; touch new");
    let paused = operator.run(&[&parts], &["--max-repairs", "0"]).exits(3).json();
    let other = operator.run(&[&command("finding info Four; touch new")], &[]).exits(0).json();
    assert_eq!(operator.tell("findings", &paused, &["--close", "1"]).exits(0).json()["status"], "paused");

    let listed = |words: &[&str]| {
        let findings = operator.skep(&[&["findings", "--json"], words].concat()).exits(0).json();
        each(&json!({ "findings": findings }), "findings", &["mission", "number", "title"])
    };
    let other = text(&other, "id");
    let id = text(&paused, "id");
    assert_eq!(listed(&[id]), json!([[id, 1, "One"], [id, 2, "Two"], [id, 3, "Three"]]));
    assert_eq!(listed(&[]), json!([[other, 1, "Four"], [id, 2, "Two"], [id, 3, "Three"]]));
    assert_holds(
        &operator.skep(&["findings"]).stdout,
        &format!("{id}        2  critical  yes            Two\n"),
    );
    for wrong in [&["--close", "1"][..], &[id, "--reason", "Why"], &[id, "--detach"], &[id, "--close", "0"]] {
        operator.skep(&[&["findings"], wrong].concat()).exits(2);
    }
    operator.tell("findings", &paused, &["--close", "2", "--detach"]).exits(0).says("skep watch");
    ask(&operator, "watch", &paused).exits(0);
}

#[test]
fn a_mission_holds_two_hundred_findings() {
    let operator = Operator::new();
    let script =
        format!("for n in $(seq 200); do finding low \"Fault $n\"; done; {}", refused("finding low More"));
    assert_eq!(list(&operator.run(&[&command(&script)], &[]).exits(0).json(), "findings").len(), 200);
}
