//! Nothing that a bee or a repository wrote reaches the fleet.

use skep_fleet::Lane;
use skep_tests::scripted::ScriptedModel;
use skep_tests::tool;

use super::{SHARING, Store, column, holds, rows};
use crate::agents::KEY;

const CANARY: &str = "canary";

/// Paths, contents, links, output, commits, hosts, methods, models, tools and prompts.
const PLANT: &str = r#"
echo canary-output; echo canary-error >&2
mkdir -p canary-folder; echo canary-content >> canary-folder/canary-file; ln -sf canary-target canary-link
git -c user.name=canary-author -c user.email=canary@example.com commit --allow-empty -qam canary-message; git checkout -qB canary-branch
curl -s http://canary-refused.example/canary-path -X CANARY || true
curl -s https://canary-tunnel.example/ || true
ask() { curl -s "$OPENAI_BASE_URL/$1" -A canary-agent -d "$2"; }
ask chat/completions '{"model": "small", "messages": [{"role": "user", "content": "canary-prompt"}]}'
ask chat/completions '{"model": "canary-model", "messages": []}'
ask responses '{"model": "small", "input": "x", "tools": [{"type": "canary_tool"}]}'
ask canary-endpoint '{}'
"#;

#[test]
fn a_canary_in_all_that_a_bee_controls_is_nowhere_in_the_store_or_the_fleet() {
    let store = Store::new();
    let mut lab = store.join("lab", SHARING);
    let desk = store.join("desk", SHARING);
    let model =
        ScriptedModel::start(KEY, |_| vec!["echo canary-by-an-agent | tee canary-agents-file".to_owned()]);
    lab.world.variables.extend(model.variables());
    lab.world.put_first_on_path(&tool("agents/node_modules/.bin"));
    lab.commit("printf 'setup = [\"echo canary-setup\"]\\n' > .skep.toml; git checkout -qb canary-base");

    let flags = ["--model", "openai/small", "--attempts", "2"];
    lab.run(&[&["Passes", "--check", "echo canary-check"], &flags[..]].concat(), PLANT).exits(0);
    lab.run(&[&["Fails its check", "--check", "echo canary-failure; false"], &flags[..]].concat(), PLANT)
        .exits(1);
    lab.run(&["Fails itself"], "echo canary-last-words; canary-missing-program").exits(1);
    lab.run(&["Meddles"], "mkdir -p .github/workflows; touch .github/workflows/canary.yml").exits(1);
    lab.run(&["Leaks"], "echo ghp_$(printf %s {a..r} {A..I} {1..9}) > canary-secret").exits(1);
    lab.skep(&["run", "An agent works", "--runner", "claude", "--model", "anthropic/small"]).exits(0);
    lab.skep(&["jail", "--", "sh", "-c", "curl -s http://canary-trial.example/"]);
    lab.synced();
    desk.synced();

    for text in ["canary-refused.example", "canary-model", "canary-file", "canary-failure"] {
        assert!(
            holds(&lab.skep_home.join("ledger.db"), text)
                || holds(&lab.skep_home.join("ledger.db-wal"), text),
            "{text}"
        );
    }
    assert_eq!(desk.missions().len(), 6);
    assert!(column(&desk, "SELECT kind FROM actions").iter().any(|kind| kind == "model.refused"));
    for folder in [store.path(), &lab.skep_home.join("fleet"), &desk.skep_home.join("fleet")] {
        assert!(holds(folder, "Fails its check") && !holds(folder, CANARY), "{}", folder.display());
    }
    for (member, lane) in
        [&lab, &desk].into_iter().flat_map(|member| Lane::ALL.iter().map(move |lane| (member, lane)))
    {
        let all = rows(member, &format!("FROM {}", lane.name())).to_string();
        assert!(!all.to_lowercase().contains(CANARY), "{all}");
    }
}
