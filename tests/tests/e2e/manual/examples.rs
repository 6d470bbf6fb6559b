//! The examples that need only a model run as they are written.

use regex::Regex;
use serde_json::Value;
use skep_tests::World;
use skep_tests::scripted::ScriptedModel;

use super::{Page, project};
use crate::agents::scripted;
use crate::mission::fixture::{assert_holds, changed, text};

/// An operator with `skep` on their `PATH` and a copy of `examples`, and the demo's model.
fn newcomer() -> (World, ScriptedModel) {
    let rules: Vec<Value> = serde_json::from_str(&Page::at("examples/scripted-model.json").text).unwrap();
    let (mut world, model) = scripted(move |prompt| {
        let rule = rules.iter().find(|rule| prompt.contains(rule["when"].as_str().unwrap_or_default()));
        serde_json::from_value(rule.unwrap()["run"].clone()).unwrap()
    });
    let skep = world.skep_program();
    world.put_first_on_path(skep.parent().unwrap());
    world.sh(&format!("cp -R '{}' .", project().join("examples").display()));
    (world, model)
}

#[test]
fn the_readmes_example_runs_and_its_ledger_and_receipt_verify_as_their_pages_say() {
    let (world, _model) = newcomer();
    let readme = Page::at("README.md");
    let steps = readme.blocks("sh");
    let start = steps[1].strip_prefix("export ANTHROPIC_API_KEY=...\n").unwrap();
    let printed = world.sh(&format!("exec 2>&1\n{start}"));
    let varying = Regex::new(r"[0-9a-f]{12}|[0-9.]+s").unwrap();
    for line in readme.blocks("text")[0].lines() {
        assert_holds(&varying.replace_all(&printed, ""), &varying.replace_all(line, ""));
    }

    let missions = world.skep(&["ls", "--json"]).exits(0).json();
    let key = world.sh("skep peer id");
    let ledger = Page::at("docs/ledger.md");
    let receipts = Page::at("docs/receipts.md");
    let rest = [steps[2].clone(), ledger.blocks("sh").concat(), receipts.blocks("sh").concat()].concat();
    let ids = Regex::new(r"[0-9a-f]{12}|\[ID\]|\bID\b").unwrap();
    let rest = ids.replace_all(&rest, text(&missions[0], "id"));
    let rest = rest.replace("KEY", "ed25519:...").replace("ed25519:...", &key);
    world.sh(&format!("cd ~/durations\n{rest}node test.js"));

    let each = "import hashlib, json\nevent = json.loads(open('ledger.jsonl').readline())";
    world.sh(&format!("cd ~/durations\npython3 - <<'END'\n{each}\n{}END", ledger.blocks("python")[0]));
}

#[test]
fn the_example_mission_file_runs_both_of_its_tasks() {
    let (world, _model) = newcomer();
    world.commit("mv examples ..; cp -R ../examples/durations/. .");
    let mission = world.skep(&["run", "--json", "--file", "../examples/mission.toml"]).exits(0).json();
    assert_eq!(changed(&world, &mission), "A CHANGES.md\nM durations.js");
}
