//! One mission through the whole swarm, with real agents: Claude Code plans and builds, and Codex reviews.

use serde_json::json;

use super::fixture::*;

fn script(prompt: &str) -> Vec<String> {
    let plan = json!({ "tasks": [
        { "id": "greet", "prompt": "Add a greeting" },
        { "id": "part", "prompt": "Add a farewell" },
        { "id": "review", "prompt": "Read it all", "role": "reviewer", "needs": ["greet", "part"] },
    ] });
    let found =
        json!({ "severity": "high", "title": "A typo", "evidence": "It says godbye", "path": "README.md" });
    // Claude Code adds the latest commits' subjects to a prompt, so the later tasks' rules come first.
    let rules = [
        ("You are the planner", vec![format!("tool submit_plan {plan}")]),
        ("Your task is to verify a repair", vec!["grep -c goodbye README.md".to_owned(), PASS.to_owned()]),
        ("Your task is to repair", vec!["sed -i s/godbye/goodbye/ README.md".to_owned()]),
        (
            "Read it all",
            vec![
                "touch scribble".to_owned(),
                format!("tool report_finding {found}"),
                PASS.replace("true", "false"),
            ],
        ),
        ("conflicts with another task's", vec![r"sed -i '/^[<|=>]\{7\}/d' README.md".to_owned()]),
        ("Add a greeting", vec!["hold; echo welcome >> README.md".to_owned()]),
        ("Add a farewell", vec!["hold; echo godbye >> README.md".to_owned()]),
    ];
    rules.into_iter().find(|(words, _)| prompt.contains(words)).map(|(_, steps)| steps).unwrap_or_default()
}

#[test]
fn a_mission_is_planned_built_in_parallel_merged_reviewed_repaired_and_verified_into_one_branch() {
    let (operator, model) = Operator::with_model(script);
    operator.configure("[roles.reviewer]\nrunner = 'codex'");
    let flags = ["Be polite", "--plan", "--runner", "claude", "--check", "grep welcome README.md"];
    let mission = operator.start(&[], &flags);
    operator.until_held(&["greet", "part"]);
    operator.open("greet");
    operator.once_task(&mission, "greet", "succeeded");
    operator.open("part");

    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(
        each(&mission, "tasks", &["id", "runner", "status", "attempts", "conflicts", "verdict"]),
        json!([
            ["plan:1", "claude", "succeeded", 1, 0, null],
            ["greet", "claude", "succeeded", 1, 0, null],
            ["part", "claude", "succeeded", 2, 1, null],
            ["review", "codex", "succeeded", 1, 0, "fail"],
            ["repair:1", "claude", "succeeded", 1, 0, null],
            ["verify:1", "codex", "succeeded", 1, 0, "pass"],
        ])
    );
    assert_eq!(each(&mission, "findings", &["title", "closed_by"]), json!([["A typo", "verification"]]));
    assert_eq!(
        (branches(&operator), &mission["checked"]),
        (vec![text(&mission, "branch").to_owned()], &json!(true))
    );
    assert_eq!(operator.commits(&mission), ["planned:1", "planned:2", "repair:1"]);
    assert_eq!(changed(&operator, &mission), "M README.md");
    assert_eq!(file(&operator, &mission, "README.md"), "hello\nwelcome\ngoodbye");
    let spent = list(&mission, "tasks").iter().map(|task| task["usage"]["input_tokens"].as_u64().unwrap());
    assert_eq!(spent.sum::<u64>(), model.usage().0);
    operator.skep(&["audit", "verify"]).exits(0);
}
