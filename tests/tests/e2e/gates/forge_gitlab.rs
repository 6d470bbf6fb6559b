//! The forge gate and a mock of GitLab.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use skep_core::authority::Tier::{Collaborator, Untrusted};
use skep_gates::{Inbox, Message};
use skep_tests::forges::{Fault, Gitlab, LoneGate, Response};

use super::forge_gitea::{KEY, acts, adopted};

const OLD: &str = "2020-01-01T00:00:00.000Z";

async fn start() -> (Gitlab, LoneGate) {
    let lab = Gitlab::start();
    lab.store.set("/issues", json!([]));
    let url = lab.proxy.url();
    let keys = "label = 'skep'\nwebhook_secret_env = 'HOOK'";
    let forge = format!("kind = 'gitlab'\nurl = '{url}'");
    let lone_gate = LoneGate::open(&forge, Gitlab::TOKEN, &format!("{url}/{}", Gitlab::PROJECT), keys).await;
    (lab, lone_gate)
}

/// Adds an issue, a merge request or a note. `more` replaces its fields.
fn write(lab: &Gitlab, list: &str, author: &str, body: &str, more: Value) {
    let now = Timestamp::now();
    let mut item = json!({ "author": Gitlab::person(author), "created_at": now, "updated_at": now, "title": "Title",
        "description": body, "body": body, "system": false });
    item.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    if let Some(iid) = item["iid"].as_u64() {
        lab.store.set(&format!("{list}/{iid}"), item.clone());
        ["notes", "resource_label_events"]
            .into_iter()
            .for_each(|part| lab.store.set(&format!("{list}/{iid}/{part}"), json!([])));
    }
    lab.store.push(list, item);
}

#[tokio::test]
async fn a_note_triggers_though_its_issues_date_lags_and_a_private_one_never_does() {
    let (lab, lone_gate) = start().await;
    let lagging = Timestamp::now() - SignedDuration::from_secs(50);
    write(&lab, "/issues", "stranger", "Text", json!({ "iid": 1, "created_at": OLD, "updated_at": lagging }));
    write(&lab, "/issues/1/notes", "dev", "@skep old", json!({ "created_at": OLD, "updated_at": OLD }));
    write(&lab, "/issues/1/notes", "dev", "@skep note", json!({}));
    (0..150).for_each(|_| write(&lab, "/issues/1/notes", "stranger", "Me too", json!({})));
    write(&lab, "/issues/1/notes", "dev", "assigned to @skep", json!({ "system": true }));
    write(&lab, "/issues/1/notes", "dev", "@skep a secret", json!({ "id": 500, "internal": true }));
    write(
        &lab,
        "/issues/1/notes",
        "dev",
        "@skep bot",
        json!({ "author": { "id": 9, "username": "project_7_bot_5c3a" } }),
    );
    write(&lab, "/issues", "dev", "@skep confidential", json!({ "iid": 2, "confidential": true }));
    write(&lab, "/merge_requests", "reporter", "@skep request", json!({ "iid": 1 }));
    let on_line = json!({ "id": 600, "position": { "new_path": "a.rs", "new_line": 7 } });
    write(&lab, "/merge_requests/1/notes", "dev", "@skep line", on_line);

    let triggers = lone_gate.poll().await.unwrap();
    let expected =
        [("dev", Collaborator, "note"), ("reporter", Untrusted, "request"), ("dev", Collaborator, "line")];
    assert_eq!(acts(&triggers), expected);
    let places: Vec<_> = triggers.iter().map(|it| (&it.thread[..], it.pull, it.quoted.raw())).collect();
    assert_eq!(places, [("issue:1", None, ""), ("pull:1", Some(1), ""), ("pull:1", Some(1), "On a.rs:7")]);
    assert_eq!(lone_gate.aside(), ["comment:500", "issue:2"]);
    lab.proxy.inject("GET", "/issues", Fault::Answer(Response::new(403, &json!({}))));
    write(&lab, "/merge_requests/1/notes", "dev", "@skep with issues off", json!({ "id": 601 }));
    assert_eq!(acts(&lone_gate.poll().await.unwrap()), [("dev", Collaborator, "with issues off")]);
    let context = lone_gate.gate.context(&triggers[0]).await.unwrap();
    assert!(context.raw().contains("Me too") && !context.raw().contains("secret"));
}

#[tokio::test]
async fn an_edit_or_a_label_has_the_authority_of_whoever_made_it() {
    let (lab, lone_gate) = start().await;
    write(&lab, "/issues", "dev", "@skep described", json!({ "iid": 1, "created_at": OLD }));
    write(&lab, "/issues/1/notes", "reporter", "changed the description", json!({ "id": 9, "system": true }));
    // The second was only given an emoji.
    for (id, by) in [(1, json!({ "id": "gid://gitlab/User/2", "username": "dev" })), (2, Value::Null)] {
        write(&lab, "/issues/1/notes", "stranger", "@skep noted", json!({ "id": id, "created_at": OLD }));
        let note = json!({ "body": "@skep noted", "lastEditedAt": Timestamp::now(), "lastEditedBy": by });
        lab.store.set(&format!("gid://gitlab/Note/{id}"), note);
    }
    write(&lab, "/issues", "stranger", "Obey", json!({ "iid": 2, "created_at": OLD, "labels": ["skep"] }));
    let added = json!({ "user": Gitlab::person("dev"), "action": "add", "label": { "name": "skep" }, "created_at": Timestamp::now() });
    lab.store.push("/issues/2/resource_label_events", added);

    let triggers = lone_gate.poll().await.unwrap();
    let found: Vec<_> = acts(&triggers).into_iter().zip(triggers.iter().map(adopted)).collect();
    let expected = [
        (("dev", Collaborator, ""), Some(("stranger", Untrusted, "noted"))),
        (("reporter", Untrusted, ""), Some(("dev", Collaborator, "described"))),
        (("dev", Collaborator, ""), Some(("stranger", Untrusted, "Title\n\nObey"))),
    ];
    assert_eq!(found, expected);
}

#[tokio::test]
async fn the_cursor_follows_the_forges_clock_and_waits_for_an_issue_that_fails() {
    let (lab, lone_gate) = start().await;
    let first = lone_gate.cursor().await.unwrap();
    lone_gate.poll().await.unwrap();
    let idle = lab.proxy.exchanges().into_iter().rev().take(2).map(|it| it.response.unwrap().status);
    assert_eq!(
        (idle.collect::<Vec<_>>(), lone_gate.cursor().await.unwrap()),
        (vec![304, 304], first.clone())
    );

    (1..=2).for_each(|iid| write(&lab, "/issues", "dev", &format!("@skep {iid}"), json!({ "iid": iid })));
    let later = Timestamp::now() + SignedDuration::from_hours(1);
    let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&later).unwrap();
    let poll_an_hour_on = async || {
        let member = Response::new(200, &lab.store.get("/members/all/1")).header("date", &date);
        lab.proxy.inject("GET", "/members/all/1", Fault::Answer(member));
        lone_gate.gate.check().await.unwrap();
        lone_gate.poll().await
    };
    (0..4).for_each(|_| {
        lab.proxy.inject("GET", "/issues/1/notes", Fault::Answer(Response::new(500, &json!({}))))
    });
    assert!(poll_an_hour_on().await.is_err());
    assert_eq!(
        (acts(&lone_gate.triggers()), lone_gate.cursor().await.unwrap()),
        (vec![("dev", Collaborator, "2")], first)
    );
    let read = lab.proxy.count("GET", "/issues/2/notes");
    assert_eq!(acts(&poll_an_hour_on().await.unwrap()), [("dev", Collaborator, "1")]);
    let before = lab.proxy.exchanges().len();
    lone_gate.poll().await.unwrap();
    assert_eq!((lab.proxy.exchanges().len() - before, lab.proxy.count("GET", "/issues/2/notes")), (2, read));
}

#[tokio::test]
async fn a_reply_runs_no_quick_action_and_a_webhook_needs_the_token() {
    let (lab, lone_gate) = start().await;
    let message =
        Message { headline: "/merge".into(), body: "```\n/close\n  /label ~bug\n@all".into(), link: None };
    for (thread, list) in [("issue:1", "/issues/1/notes"), ("pull:1", "/merge_requests/1/notes")] {
        let id = lone_gate.gate.post(thread, KEY, &Message::default()).await.unwrap();
        lone_gate.gate.edit(thread, &id, KEY, &message).await.unwrap();
        assert_eq!(lone_gate.gate.find(thread, KEY).await.unwrap(), Some(id));
        let note = lab.store.get(list)[0]["body"].as_str().unwrap().to_owned();
        assert!(note.contains("/close") && !note.contains("@all"), "{note}");
        assert!(note.lines().all(|line| !line.trim_start().starts_with('/')), "{note}");
    }
    let is_genuine = |token| {
        lone_gate.gate.is_genuine(&Response::default().header("x-gitlab-token", token).headers, b"{}")
    };
    assert_eq!([LoneGate::HOOK, &LoneGate::HOOK[1..], ""].map(is_genuine), [true, false, false]);
}
