//! What a person sees of work that waits because of its tests, and what they can do about it.

use serde_json::json;
use skep_tests::terminal::Terminal;

use super::*;
use crate::agents::scripted;

#[test]
fn the_evidence_and_the_tests_diff_come_first_and_one_approval_publishes() {
    let world = plain();
    let ran =
        world.skep(&[&["run"], &PLAIN_CHECK[..], &["--", "sh", "-c", BREAK_AND_ADAPT]].concat()).exits(3);
    let places = ["its tests are in doubt", "$ sh test.sh", "+test $(sh add.sh 2 3) = -1", "files changed"];
    assert!(places.map(|part| ran.stdout.find(part).unwrap()).is_sorted(), "{}", ran.stdout);
    let diff = world.skep(&["diff"]).exits(0).stdout;
    assert!(diff.starts_with("diff --git a/test.sh") && diff.contains("diff --git a/add.sh"), "{diff}");
    assert_eq!(branches(&world).len(), 0);

    let id = crate::manual::hints::newest(&world);
    world.skep(&["approve", &id]).exits(0).says("the old tests fail on this change, which you have accepted");
    assert_eq!(branches(&world).len(), 1);
    // What was approved is not asked about again.
    world.skep(&["continue", &id, "--", "sh", "-c", "echo '# More.' >> add.sh"]).exits(0);
}

#[test]
fn the_evidence_holds_no_token_and_a_long_diff_says_where_the_rest_is() {
    let world = plain();
    world.commit(r"sed -i '1i echo ghp_$(echo R7tKq2Vw9ZbN4mXc8LdP1sHy6FjG3aUe5oWi)' test.sh");
    let change = format!("{BREAK_AND_ADAPT}; seq 60 | sed 's/^/# /' >> test.sh");
    let ran = world.skep(&[&["run"], &PLAIN_CHECK[..], &["--", "sh", "-c", &change]].concat()).exits(3);
    assert!(ran.stdout.contains("│ [redacted]") && !ran.stdout.contains("ghp_R7"), "{}", ran.stdout);
    ran.hint("the rest comes first in `skep diff {}`").run(&world).exits(0).says("+# 60");
}

#[test]
fn a_conflict_in_a_test_is_no_way_to_weaken_it() {
    let world = plain();
    world.run(&PLAIN_CHECK, "echo '# Ours.' >> test.sh").exits(0);
    world.commit("echo '# Theirs.' >> test.sh");
    let resolve = "sed -i '/^[<=>|]/d' test.sh";
    world.skep(&["update", "--", "sh", "-c", &format!("{resolve}; {BREAK_AND_ADAPT}")]).exits(3);
    world.skep(&["reject", &crate::manual::hints::newest(&world)]);
    world.skep(&["update", "--", "sh", "-c", resolve]).exits(0);
}

#[test]
fn with_leave_beforehand_it_does_not_wait_and_the_receipt_says_so() {
    let world = plain();
    world.run(&[&PLAIN_CHECK[..], &["--allow-test-changes"]].concat(), BREAK_AND_ADAPT).exits(0);
    world
        .skep(&["receipt", "show"])
        .says("\"allow_test_changes\": true")
        .says("the old tests fail on this change");
}

#[test]
fn the_agent_can_be_sent_back_and_is_still_held_to_the_bases_tests() {
    let (world, _model) = scripted(|prompt| {
        let mend = "echo 'echo $(($2 + $1))' > add.sh; sed -i s/-1/5/ test.sh";
        let turns =
            [("Subtract", BREAK_AND_ADAPT), ("Add a note", "touch note"), ("Make the old tests pass", mend)];
        Vec::from_iter(
            turns.iter().rfind(|(word, _)| prompt.contains(word)).map(|(_, line)| (*line).to_owned()),
        )
    });
    world.commit(PLAIN);
    let ran = world.skep(&[&["run", "Subtract", "--runner", "builtin"], &PLAIN_CHECK[..]].concat()).exits(3);
    world.skep(&["continue", "Add a note"]).exits(3);
    ran.hint("skep continue {} \"Make the old tests pass as they were\"").run(&world).exits(0);
}

#[test]
fn a_session_asks_its_person() {
    let world = plain();
    let flags = [&["session"], &PLAIN_CHECK[..], &["--", "env", "PS1=ready> ", "bash", "--norc"]].concat();
    let mut terminal = Terminal::run(&world, &world.skep_program(), &flags);
    terminal.expect("ready>").press(&format!("{BREAK_AND_ADAPT}; exit\r"));
    terminal.expect("Is this change meant?").settle().press("g");
    terminal.expect("ready>").press("touch more; exit\r");
    terminal.expect("3 files changed").expect("Keep it for later").settle().press("a");
    terminal.finish().exits(0);
    let mission = world.skep(&["show", "--json"]).json();
    assert_eq!(json!([mission["status"], mission["proof"]["accepted"]]), json!(["succeeded", true]));
}

#[test]
fn an_update_is_not_blamed_for_what_the_base_did_to_the_tests() {
    let world = plain();
    world.run(&PLAIN_CHECK, "touch new").exits(0);
    world.commit(BREAK_AND_ADAPT);
    world.skep(&["update"]).exits(0);
}
