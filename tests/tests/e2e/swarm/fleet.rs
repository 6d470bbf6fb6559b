//! What the fleet and the ledger's export learn of a swarm.

use serde_json::json;
use skep_fleet::Lane;

use super::fixture::*;
use crate::agents::{ASK, MODEL};

#[test]
fn findings_become_rows_and_nothing_that_a_bee_chose_enters_the_fleet() {
    let (operator, _model) = Operator::with_model(|_| Vec::new());
    let store = tempfile::tempdir().unwrap();
    let lanes = "publish = ['missions', 'tasks', 'findings', 'actions', 'usage']";
    operator.configure(&format!("name = 'lab'\n[fleet]\nstore = '{}'\n{lanes}", store.path().display()));
    let plan = json!({ "tasks": [
        { "id": "canary-build", "prompt": "canary-prompt", "checks": ["true canary-check"] },
        { "id": "canary-review", "prompt": "canary-prompt", "role": "reviewer", "needs": ["canary-build"] },
    ] });
    let builder = [
        call("report_progress", &json!({ "message": "canary-progress" })),
        call("spawn_task", &json!({ "prompt": "canary-child", "after_me": true })),
        call("ask_operator", &json!({ "question": "canary-question" })),
    ];
    let found = json!({ "severity": "high", "title": "canary-title", "evidence": "canary-evidence", "path": "canary-path" });
    let parts = [
        role("planner", &call("submit_plan", &plan)),
        role("builder", &format!("{ASK}; test -f new || {{ {}; }}; echo more >> new", builder.join("; "))),
        role(
            "reviewer",
            &format!(
                "case $SKEP_TASK in verify:*) ;; *) {}; finding low canary-small;; esac; verdict true canary-verdict",
                call("report_finding", &found)
            ),
        ),
    ];
    let mission = operator.start(&[&parts.join("\n")], &["The directive", "--plan", MODEL[0], MODEL[1]]);
    operator.once(&mission, |now| !list(now, "questions").is_empty());
    operator.tell("answer", &mission, &["canary-answer"]).exits(0);
    assert_holds(&ask(&operator, "watch", &mission).exits(0).stdout, "canary-title");
    operator.skep(&["fleet", "sync"]).exits(0);

    let rows = |sql: &str| operator.skep(&["sql", "--json", sql]).exits(0).json()["rows"].take();
    assert_eq!(
        rows("SELECT finding, task, severity, status FROM findings ORDER BY finding"),
        json!([[1, "planned:2", "high", "closed"], [2, "planned:2", "low", "open"]])
    );
    assert_eq!(rows("SELECT count(*) FROM tasks"), json!([[6]]));
    assert_eq!(rows("SELECT count(*) FROM usage WHERE task = 'planned:1'"), json!([[1]]));
    let tables = Lane::ALL.iter().map(|lane| rows(&format!("FROM {}", lane.name())).to_string());
    for all in tables.chain([operator.skep(&["audit", "export"]).exits(0).stdout]) {
        assert!(!all.contains("canary"), "{all}");
    }
    let holders =
        |words| operator.sh(&format!("grep -rlaF '{words}' {} || test $? = 1", store.path().display()));
    assert_eq!((holders("canary").is_empty(), holders("The directive").is_empty()), (true, false));
}
