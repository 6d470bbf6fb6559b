//! The window for message text.

use std::fs;

use serde_json::{Value, json};
use skep_tests::World;

use super::{EVERY_WINDOW, Serve, age, events, gc, holders};
use crate::swarm::fixture::*;

fn texts_with(world: &World, words: &str) -> u32 {
    let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
    let ledger = rusqlite::Connection::open_with_flags(world.skep_home.join("ledger.db"), flags).unwrap();
    ledger.query_row("SELECT count(*) FROM texts WHERE instr(text, ?)", [words], |row| row.get(0)).unwrap()
}

#[test]
fn every_kind_of_text_leaves_the_files_and_the_chain_still_verifies() {
    let operator = Operator::new();
    let serve = Serve::start(&operator);
    let question = call("ask_operator", &json!({ "question": "canary-question" }));
    let found = json!({ "severity": "low", "title": "canary-title", "evidence": "canary-evidence", "path": "canary-path" });
    let review = format!("{}; verdict true canary-verdict", call("report_finding", &found));
    let parts = [
        "directive = 'canary-directive'\nsetup = ['echo canary-setup']",
        &task(
            "build",
            "prompt = 'canary-prompt'\nchecks = ['echo canary-own']",
            &format!("{question}; touch new"),
        ),
        &task("review", "role = 'reviewer'\nneeds = ['build']", &review),
        &role("builder", "echo canary-role"),
    ];
    let first = operator.start(&parts, &["--subject", "canary-subject"]);
    operator.once(&first, |now| !list(now, "questions").is_empty());
    operator.tell("answer", &first, &["canary-answer"]).exits(0);
    ask(&operator, "watch", &first).exits(0);
    operator.tell("findings", &first, &["--close", "1", "--reason", "canary-reason"]);
    let criterion = "[[criterion]]\nid = 'c'\ntext = 'canary-criterion'\ncheck = 'echo canary-check; false'";
    let failed = operator
        .run(&[&command("date +%N > new # canary-command"), criterion], &["--attempts", "2"])
        .exits(1)
        .json();
    operator.skep(&["jail", "--", "echo", "canary-trial"]).exits(0);
    let export = operator.skep(&["audit", "export"]).stdout;
    let before = ask(&operator, "show", &first).json();
    assert_holds(&holders(&operator, "canary"), "ledger.db");

    operator.configure(EVERY_WINDOW);
    age();
    let report = gc(&operator, &[]);
    assert_eq!(holders(&operator, "canary"), "");
    assert_eq!(events(&operator, "retention.erased")[0]["data"], json!({ "texts": report["texts"] }));
    let head: Value = serde_json::from_str(export.lines().last().unwrap()).unwrap();
    operator.skep(&["audit", "verify", "--head", text(&head, "head")]).exits(0);
    fs::write(operator.path("export"), operator.skep(&["audit", "export"]).stdout).unwrap();
    operator.skep(&["audit", "verify", "--file", "../export"]).exits(0);
    let after = ask(&operator, "show", &first).json();
    let lasting = ["status", "commit", "branch", "changes", "ended", "usage"];
    assert_eq!((pick(&after, &lasting), states(&after)), (pick(&before, &lasting), states(&before)));
    assert_eq!(after["directive"], "[removed by retention]");
    assert_holds(&operator.report(&failed), "note: retention removed its text on 2");
    fs::write(
        operator.path("receipt"),
        operator.skep(&["receipt", "show", "--json", text(&first, "id")]).stdout,
    )
    .unwrap();
    operator.skep(&["receipt", "verify", "../receipt"]).exits(0);
    assert_eq!(texts_with(&operator, "payloadType"), 1);
    operator.run(&[&command("touch more")], &[]).exits(0);
    serve.stop();
}

#[test]
fn a_text_stays_while_a_mission_that_is_kept_shares_it() {
    let world = World::new();
    let failed = world.run(&["Shared words", "--attempts", "1"], "echo own words; false").exits(1).json();
    let waiting = world.run(&["Shared words", "--review"], "touch new").exits(3).json();
    world.configure("[retention]\nmessages = '1s'");
    age();
    let _serve = Serve::start(&world);
    gc(&world, &[]);
    // The directive, and the waiting mission's plan.
    assert_eq!((texts_with(&world, "Shared words"), texts_with(&world, "own words")), (2, 0));
    ask(&world, "retry", &failed).exits(1).says("retention removed its text");
    assert_holds(&world.logs(&failed), "own words");
    ask(&world, "approve", &waiting).exits(0);
    age();
    gc(&world, &[]);
    assert_eq!(texts_with(&world, "Shared words"), 0);
}

#[test]
fn copies_that_an_older_ledger_left_in_its_free_pages_go_too() {
    let world = World::new();
    world.run(&["Work"], "touch new").exits(0);
    world.wait_until_brain_exits();
    let ledger = rusqlite::Connection::open(world.skep_home.join("ledger.db")).unwrap();
    ledger.execute_batch("PRAGMA secure_delete = OFF").unwrap();
    ledger.execute("INSERT INTO texts VALUES ('', ?)", ["canary".repeat(50_000)]).unwrap();
    ledger.execute("DELETE FROM texts WHERE sha256 = ''", []).unwrap();
    drop(ledger);
    assert_eq!(holders(&world, "canary"), "./ledger.db");
    world.configure("[retention]\nmessages = '1s'");
    age();
    gc(&world, &[]);
    assert_eq!(holders(&world, "canary"), "");
}

#[test]
fn the_fleets_rows_stay_and_their_directive_leaves_this_brain_the_store_and_its_peers() {
    let world = World::new();
    let peer = World::new();
    let fleet = format!("[fleet]\nstore = {}\npublish = ['missions', 'tasks']\n", json!(world.path("store")));
    world.configure(&format!(
        "name = 'own'\n{fleet}[retention]\ntranscripts = '1s'\nmessages = '1s'\nworkspaces = '1s'"
    ));
    peer.configure(&format!("name = 'peer'\n{fleet}"));
    world.run(&["canary"], "echo made > new").exits(0);
    let rows = || {
        [&world, &peer].map(|brain| {
            brain.skep(&["fleet", "sync"]).exits(0);
            let query = "SELECT directive, m.status, lines_added, t.attempts FROM missions m JOIN tasks t USING (mission)";
            brain.skep(&["sql", "--json", query]).exits(0).json()["rows"].take()
        })
    };
    assert_eq!(rows(), [(); 2].map(|()| json!([["canary", "succeeded", 1, 1]])));
    age();
    gc(&world, &[]);
    assert!(
        !holders(&world, "canary").contains("fleet/segments")
            && !holders(&world, "canary").contains("database")
    );
    assert_eq!(rows(), [(); 2].map(|()| json!([[null, "succeeded", 1, 1]])));
    assert_eq!(
        [holders(&world, "canary"), holders(&peer, "canary"), world.sh("grep -rl canary ../store || true")],
        ["", "", ""]
    );
}
