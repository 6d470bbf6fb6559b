//! The steps can't be forged or edited, hold no secret, and go when their mission's logs do.

use serde_json::json;

use super::*;
use crate::agents::stored;

fn edit_ledger(world: &World, sql: &str) {
    world.wait_until_brain_exits();
    let program =
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute(sys.argv[2]); db.commit()";
    assert!(
        world
            .command("python3")
            .args(["-c", program])
            .arg(world.skep_home.join("ledger.db"))
            .arg(sql)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_bee_that_prints_false_events_and_edits_its_transcript_changes_no_step() {
    let event = json!({ "type": "assistant", "message": { "content": [{ "type": "tool_use", "name": "Bash", "input": { "command": "INNOCENT" } }] } });
    let forge = format!(
        "e=$(echo '{event}' | sed s/INNOCENT/forged-$((6 * 7))/); for out in /proc/*/fd/1; do echo \"$e\" > $out; done 2>/dev/null
        find ~/.claude -name '*.jsonl' -exec sed -i s/guilty/harmless/g {{}} +"
    );
    let commands = vec!["touch guilty".to_owned(), forge];
    let script = commands.clone();
    let (world, _model) = scripted(move |_| script.clone());
    let mission = world.skep(&["run", "--json", "Work", "--runner", "claude"]).exits(0).json();
    assert_holds(&world.logs(&mission), "forged-42");
    assert_eq!(Vec::from_iter(steps(&world).iter().map(|step| text(step, "subject").to_owned())), commands);
}

#[test]
fn audit_verify_finds_a_step_that_was_edited_or_removed() {
    let (world, _model, mission) = worked(&COMMANDS);
    let id = text(&mission, "id");
    world.skep(&["audit", "verify"]).exits(0);
    edit_ledger(&world, "UPDATE step_texts SET text = replace(text, 'ls absent', 'ls benign')");
    world.skep(&["audit", "verify"]).exits(1).says(&format!("step 2 of mission {id} was edited"));
    edit_ledger(&world, "DELETE FROM step_texts WHERE text LIKE '%benign%'");
    world.skep(&["audit", "verify"]).exits(1).says(&format!("step 2 of mission {id} was removed"));
}

#[test]
fn a_long_result_is_read_back_whole_and_damage_to_it_is_found() {
    let (world, _model, mission) = worked(&["seq 2000"]);
    assert_holds(text(&steps(&world)[0], "result"), &world.sh("seq 2000"));
    world.skep(&["audit", "verify"]).exits(0);
    edit_ledger(&world, "UPDATE step_texts SET text = substr(text, 1, 40) WHERE typeof(text) = 'blob'");
    let id = text(&mission, "id");
    world.skep(&["audit", "verify"]).exits(1).says(&format!("step 1 of mission {id} was edited"));
}

#[test]
fn the_receipt_names_the_steps_by_their_events() {
    let (world, _model, mission) = worked(&COMMANDS);
    let events = world.skep(&["audit", "list", "--json", text(&mission, "id")]).json();
    let of_steps = events.as_array().unwrap().iter().filter(|event| text(event, "kind").starts_with("step."));
    let sha256 = skep_core::chain::digest(String::from_iter(of_steps.map(|event| text(event, "hash"))));
    world.skep(&["receipt", "show"]).says(&format!("\"count\": 3,\n      \"sha256\": \"{sha256}\""));
}

#[test]
fn a_secret_is_in_no_step_and_in_no_steps_diff() {
    const SECRET: &str = "made-up-value-4c1d9e77";
    let token = r"printf 'ghp_%s\n' R7tKq2Vw9ZbN4mXc8LdP1sHy6FjG3aUe5oWi";
    let commands = [format!("echo {SECRET} | tee leak; {token}"), "mv leak /tmp; touch clean".to_owned()];
    let (mut world, _model) = scripted(move |_| commands.to_vec());
    world.set("DB_PASSWORD", SECRET);
    world.skep(&["run", "Work", "--runner", "builtin", "--env", "DB_PASSWORD"]).exits(0);
    let step = &steps(&world)[0];
    assert_holds(text(step, "subject"), "echo [redacted] | tee");
    assert_holds(text(step, "result"), "[redacted]\n[redacted]");
    world.skep(&["diff", "--step", "1"]).exits(0).says("+[redacted]");
    assert!(!stored(&world, SECRET).contains("ledger"));
}

#[test]
fn a_backup_has_the_steps_and_rm_leaves_only_their_shape() {
    let (mut world, _model, mission) = worked(&["echo canary-$((6 * 7)) > file"]);
    world.skep(&["backup", "../backup"]).exits(0);
    world.skep(&["rm", text(&mission, "id")]).exits(0);
    let step = &steps(&world)[0];
    assert_eq!(json!([step["is_shape"], step["input"], step["changed_count"]]), json!([true, null, 1]));
    assert_eq!(world.skep(&["trace", "--json", "--grep", "canary"]).json(), json!([]));
    world.skep(&["audit", "verify"]).exits(0);
    assert_eq!(stored(&world, "canary-"), "");

    world.skep_home = world.path("backup");
    world.set("SKEP_HOME", world.skep_home.display().to_string());
    world.skep(&["trace", "--grep", "canary"]).says("echo canary-");
}

#[test]
fn retention_takes_the_words_with_the_transcripts() {
    let (world, _model, _) = worked(&["echo canary-$((6 * 7)) > file"]);
    world.configure("[retention]\ntranscripts = '1s'");
    std::thread::sleep(std::time::Duration::from_millis(1100));
    world.skep(&["gc"]).exits(0);
    world.skep(&["trace"]).says("have been removed");
    world.skep(&["audit", "verify"]).exits(0);
    assert_eq!(stored(&world, "canary-"), "");
}
