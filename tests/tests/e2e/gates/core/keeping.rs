//! Where a trigger's words and a gate's secrets go, and where they don't.

use std::fs;
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::swarm::fixture::{assert_holds, file};

/// The files under a folder beside the repository that hold `words`.
fn holders(rig: &Rig, folder: &str, words: &str) -> String {
    rig.sh(&format!("cd ../{folder}; grep -rlaF -D skip -e '{words}' . | sort | xargs"))
}

#[test]
fn a_triggers_words_enter_neither_the_fleet_nor_a_sink_and_retention_deletes_them() {
    let mut rig = Rig::new("");
    rig.sh("mkdir ../store ../sink");
    let lanes = "publish = ['missions', 'tasks', 'findings', 'actions', 'usage']\nintents = true";
    let sink = "[[telemetry.sinks]]\nfile = '../sink/events.jsonl'\nceiling = 'internal'";
    let before = format!("name = 'lab'\n[fleet]\nstore = '../store'\n{lanes}\n{sink}");
    rig.settle(&before, PEOPLE);
    rig.start();
    let named = |id: Person| json!({ "id": id, "is_bot": false, "first_name": "CANARY name" });
    let quoted = rig.chat.write(STRANGER, "CANARY quoted", &json!({}));
    let more = json!({ "from": named(OWNER), "reply_to_message": rig.chat.message(&quoted) });
    let thread = rig.chat.write(OWNER, "/skep@skep_bot CANARY first\n$ hold", &more);
    rig.chat.write(STRANGER, "/skep@skep_bot STRANGERS words", &json!({ "from": named(STRANGER) }));
    // Once the gate has edited its message, it knows that message's id, and so what the reply is to.
    rig.told(&thread, "Now: attempt");
    rig.reply(OWNER, &thread, "CANARY second");
    rig.told(&thread, "this comes next");
    let subjects = listed(&rig, &["intent", "ls"]);
    assert!(subjects.iter().all(|it| text(it, "subject").starts_with("repo#chat:")), "{subjects:?}");
    rig.open("all");
    rig.gate(|gate| gate["waiting"] == 0);
    let mission = rig.once(&rig.mission(&thread, "Mission"), |it| it["status"] == "succeeded");
    assert_holds(&file(&rig, &mission, "prompt"), "CANARY second");
    rig.world.run(&["OPERATORS words"], "touch made").exits(0);

    let leaving = rig.skep(&["fleet", "sync", "--dry-run", "--json"]).exits(0).stdout;
    assert!(
        leaving.contains("OPERATORS") && leaving.contains("gate:chat:1") && !leaving.contains("CANARY"),
        "{leaving}"
    );
    rig.skep(&["fleet", "sync"]).exits(0);
    until("the sink has the mission", || {
        (!holders(&rig, "sink", text(&mission, "id")).is_empty()).then_some(())
    });
    let found =
        [("store", "CANARY"), ("sink", "CANARY"), ("skep", "STRANGERS")].map(|it| holders(&rig, it.0, it.1));
    assert_eq!(found, [""; 3]);

    assert_holds(&holders(&rig, "skep", "CANARY quoted"), "ledger.db");
    rig.settle(
        &format!("{before}\n[retention]\nmessages = '1s'\ntranscripts = '1s'\nworkspaces = '1s'"),
        PEOPLE,
    );
    std::thread::sleep(Duration::from_millis(1500));
    rig.skep(&["gc"]).exits(0);
    assert_eq!(holders(&rig, "skep", "CANARY"), "");
    assert_eq!(rig.refusal(1), "removed by retention");
    rig.skep(&["audit", "verify"]).exits(0);
}

#[test]
fn a_gates_token_is_redacted_scanned_for_and_kept_out_of_jails() {
    let rig = Rig::started("");
    let token = rig.chat.variables()[0].1;
    let mission = rig.mission(&rig.chat.call(OWNER, &format!("Use {token}\n$ env > seen")), "succeeded");
    assert_holds(&file(&rig, &mission, "prompt"), "Use [redacted]");
    assert!(!file(&rig, &mission, "seen").contains(token));

    let (start, end) = token.split_at(9);
    let thread = rig.chat.call(OWNER, &format!("Leak\n$ printf %s '{start}' '{end}' | tee leaked"));
    assert_holds(&rig.told(&thread, "failed"), "TELEGRAM_TOKEN");
    // Refusing to publish is not deleting, so the bee's own file stays in its workspace.
    let holders = holders(&rig, "skep", token);
    assert!(holders.split(' ').count() == 1 && holders.ends_with("/workspace/leaked"), "{holders}");

    fs::write(rig.path("kit/token"), token).unwrap();
    let table = "[[gates]]\nkind = 'telegram'\nrepo = '../repo'\ntoken_file = '../kit/token'";
    rig.configure(table);
    rig.world.run(&["--mount", "../kit"], "true").exits(2).says("a secret's file");
}

#[test]
fn a_webhook_needs_a_gate_that_takes_it_and_a_body_within_the_limit() {
    let mut rig = Rig::new("");
    rig.settle("[server]\nlisten = '127.0.0.1:0'", PEOPLE);
    rig.start();
    let url = rig.serve.as_ref().unwrap().url.clone().unwrap();
    let post = |name: &str, bytes: u32| {
        let curl = "curl -s -o /dev/null -w '%{http_code}' --data-binary @-";
        rig.sh(&format!("head -c {bytes} /dev/zero | {curl} {url}/gates/{name}/webhook || true"))
    };
    assert_eq!([post("chat", 10), post("other", 10), post("chat", (4 << 20) + 1)], ["401", "404", "413"]);
}

#[test]
fn a_commits_subject_mentions_nobody_and_closes_nothing() {
    let rig = Rig::started("");
    let mission = rig.mission(&rig.chat.call(HELPER, "Fixes #12 for @acme/everyone"), "succeeded");
    let subject = rig.sh(&format!("git log -1 --format=%s {}", text(&mission, "branch")));
    assert!(!subject.contains("#12") && !subject.contains("@acme"), "{subject}");
    assert_eq!(subject.replace('\u{200b}', ""), "Fixes #12 for @acme/everyone");
}

#[test]
fn a_commits_subject_switches_no_ci_off() {
    let rig = Rig::started("");
    let markers = ["[skip ci]", "[CI SKIP]", "[no ci]", "[skip actions]", "[actions skip]", "[skip-ci]"];
    let mission = rig.mission(&rig.chat.call(HELPER, &format!("Do {}", markers.concat())), "succeeded");
    let subject = rig.sh(&format!("git log -1 --format=%s {}", text(&mission, "branch")));
    assert!(markers.iter().all(|marker| !subject.contains(marker)), "{subject}");
    assert_eq!(subject.replace('\u{200b}', ""), format!("Do {}", markers.concat()));
}

#[test]
fn a_backup_leaves_a_gates_token_file_out_and_names_it() {
    let rig = Rig::new("");
    let token = rig.chat.variables()[0].1;
    let path = rig.skep_home.join("token");
    rig.configure(&format!(
        "[[gates]]\nrepo = '../repo'\n{}",
        rig.chat
            .keys()
            .lines()
            .filter(|it| !it.contains("token_env"))
            .fold("token_file = 'token'\n".to_owned(), |table, line| table + line + "\n")
    ));
    fs::write(&path, token).unwrap();
    let report = rig.skep(&["backup", "../backup", "--json"]).exits(0).json();
    assert_eq!((&report["left_out"], holders(&rig, "backup", token)), (&json!([path]), String::new()));
}
