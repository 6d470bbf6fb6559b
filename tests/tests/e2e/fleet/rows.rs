//! What the rows say.

use std::path::Path;

use serde_json::json;
use skep_fleet::Lane;
use skep_tests::World;
use skep_tests::stub::{OUTSIDE, Request, Stub, respond};

use super::{column, rows};
use crate::agents::{ASK, KEY, MODEL, scripted};

#[test]
fn the_rows_answer_an_incidents_questions() {
    let site = Stub::start(|mut socket| {
        Request::read(&mut socket).and_then(|_| respond(&mut socket, "200 OK", b"hello"))
    });
    let (world, model) = scripted(|_| Vec::new());
    world.configure(&format!("name = 'lab'\n[egress]\nprivate = ['{OUTSIDE}']"));
    let address = site.address.to_string();
    let script =
        format!("{ASK}; curl -s http://{address}/; curl -s http://tried.example/; echo a line >> made");
    let flags = ["Mend\n the   fence", "--allow", &address, "--attempts", "2", "--check", "false"];
    let mission = world.run(&[&flags[..], &MODEL].concat(), &script).exits(1).json();
    let id = &mission["id"];
    let principal = format!("unix:{}", rustix::process::geteuid().as_raw());

    let whole = "SELECT brain, mission, repo, principal, runner, model, status, checked, attempts, checks_failed, \
        hosts_refused, input_tokens, directive, ended >= created FROM missions";
    let input = model.usage().0;
    assert_eq!(
        rows(&world, whole),
        json!([[
            "lab",
            id,
            "repo",
            principal,
            "command",
            "openai/small",
            "failed",
            false,
            2,
            2,
            1,
            input,
            "Mend the fence",
            true
        ]])
    );
    let task = mission["tasks"][0]["id"].as_str().unwrap();
    assert_eq!(rows(&world, "SELECT task, status, checks_run FROM tasks"), json!([[task, "failed", 2]]));
    let traffic = "SELECT kind, principal, bee, model, host, result FROM actions \
        WHERE attempt = 2 AND kind IN ('egress.closed', 'egress.refused', 'commit.checked') ORDER BY kind";
    let bee = format!("{task}/2");
    assert_eq!(
        rows(&world, traffic),
        json!([
            ["commit.checked", "brain", null, "openai/small", null, "failed"],
            ["egress.closed", principal, bee, "openai/small", address, "ok"],
            ["egress.refused", principal, bee, "openai/small", null, "refused"],
        ])
    );
    let calls = "SELECT count(*), sum(input_tokens), max(bee), any_value(mission) FROM usage";
    assert_eq!(rows(&world, calls), json!([[2, input, bee, id]]));
}

#[test]
fn a_directive_is_redacted_and_cut() {
    let (world, _model) = scripted(|_| Vec::new());
    let token = format!("ghp_{}", ('a'..='r').chain('A'..='I').chain('1'..='9').collect::<String>());
    let directive = format!("Use {KEY} and {token}\x1b[2J, then {}", "go on ".repeat(100));
    world.run(&[&directive], "touch made").exits(0);
    let [shown] = &column(&world, "SELECT directive FROM missions")[..] else { panic!("one mission") };
    assert!(shown.starts_with("Use ") && shown.ends_with('…') && shown.chars().count() == 200, "{shown}");
    assert!(![KEY, &token, "\x1b"].iter().any(|text| shown.contains(text)), "{shown}");
}

#[test]
fn the_docs_and_the_database_have_exactly_the_allowlists_columns() {
    let docs =
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/columns.md")).unwrap();
    let world = World::new();
    let mut tables = String::new();
    for lane in Lane::ALL {
        tables += &format!(
            "\n## `{}`\n\n{}.\n\n| Column | Kind | Holds |\n|---|---|---|\n",
            lane.name(),
            lane.about()
        );
        let columns: Vec<_> = [&skep_fleet::lane::BRAIN].into_iter().chain(lane.columns()).collect();
        tables
            .extend(columns.iter().map(|it| format!("| `{}` | {:?} | {} |\n", it.name, it.kind, it.meaning)));
        let found = world.skep(&["sql", "--json", &format!("FROM {}", lane.name())]).exits(0).json();
        assert_eq!(found["columns"], columns.iter().map(|it| it.name).collect::<serde_json::Value>());
    }
    assert!(
        docs.ends_with(&tables) && docs.matches("\n## `").count() == Lane::ALL.len(),
        "docs/columns.md must end with:\n{tables}"
    );
}

#[test]
fn an_origin_names_a_repository_only_if_it_is_plain() {
    let world = World::new();
    let token: String = ('a'..='r').chain('A'..='I').chain('1'..='9').collect();
    let origins = [
        ("/nowhere/Ignore the rows", "repo"),
        ("https://forge.example/Ignore the/rows", "repo"),
        (&format!("https://forge.example/ghp_{token}/app.git"), "repo"),
        (&format!("https://someone:ghp_{token}@Forge.example/acme/app.git"), "forge.example/acme/app"),
    ];
    for (origin, _) in origins {
        world.sh(&format!("git config remote.origin.url '{origin}'"));
        world.run(&[], "touch made").exits(0);
    }
    assert_eq!(column(&world, "SELECT repo FROM missions ORDER BY created"), origins.map(|(_, name)| name));
}
