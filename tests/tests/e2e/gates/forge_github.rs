//! The forge gate and a mock of GitHub, whose REST traffic is held to GitHub's OpenAPI description.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use skep_core::authority::Tier::{Collaborator, Untrusted};
use skep_core::caller::Caller;
use skep_gates::Message;
use skep_tests::forges::{Fault, Github, LoneGate, Response, client};

use super::forge_gitea::{KEY, acts, adopted};

const OLD: &str = "2020-01-01T00:00:00Z";

async fn start() -> (Github, LoneGate) {
    let hub = Github::start();
    for list in ["/issues", "/issues/comments", "/pulls/comments", "/issues/1/comments", "/pulls/2/reviews"] {
        hub.store.set(list, json!([]));
    }
    let forge = format!("kind = 'github'\nurl = '{}'\napi_url = '{}'", hub.url(), hub.proxy.url());
    let repo = format!("{}/{}", hub.url(), Github::REPOSITORY);
    let keys = "label = 'skep'\nwebhook_secret_env = 'HOOK'";
    let lone_gate = LoneGate::open(&forge, Github::TOKEN, &repo, keys).await;
    (hub, lone_gate)
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// Adds an item to a list, and its node to GraphQL. `more` replaces the item's fields.
fn write(hub: &Github, list: &str, user: &str, body: &str, more: Value) -> String {
    let node = format!("node{list}/{}", hub.store.get(list).as_array().unwrap().len());
    let mut item = json!({ "user": Github::user(user), "body": body, "node_id": node, "created_at": now(), "updated_at": now(),
        "issue_url": "https://api.github.test/repos/acme/app/issues/1",
        "html_url": "https://github.test/acme/app/issues/1#issuecomment-1" });
    item.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    hub.store.set(
        &node,
        json!({ "body": body, "createdAt": item["created_at"], "lastEditedAt": null, "editor": null }),
    );
    hub.store.push(list, item);
    node
}

#[tokio::test]
async fn an_apps_token_may_write_on_issues_if_the_app_may() {
    let hub = Github::start();
    let mut granted = hub.store.get("/installation");
    granted["permissions"]["issues"] = json!("write");
    hub.store.set("/installation", granted);
    let table = format!("[it]\nkind = 'github'\nurl = '{}'\napi_url = '{}'", hub.url(), hub.proxy.url());
    let config =
        toml::from_str(&format!("{table}\napp_id = {}\napp_key_env = 'KEY'", Github::APP_ID)).unwrap();
    let forges =
        skep_engine::secrets::forges(&config, &[&Caller::from_iter([("KEY", Github::app_key())])]).unwrap();
    let remote = forges.locate(&format!("{}/{}", hub.url(), Github::REPOSITORY)).unwrap();
    forges.open(&remote, client()).unwrap().unwrap().git_credential().await.unwrap();
    assert_eq!(hub.proxy.exchanges()[1].request.json()["permissions"]["issues"], "write");
}

#[tokio::test]
async fn a_mention_in_an_issue_a_comment_a_review_or_on_a_line_triggers_once() {
    let (hub, lone_gate) = start().await;
    let on_pull = json!({ "pull_request_url": "https://api.github.test/repos/acme/app/pulls/2", "path": "a.rs", "line": 7 });
    write(&hub, "/issues/comments", "dev", "@skep comment", json!({}));
    (0..150).for_each(|_| drop(write(&hub, "/issues/comments", "reader", "Me too", json!({}))));
    write(
        &hub,
        "/issues/comments",
        "dev",
        "@skep bot",
        json!({ "user": { "id": 9, "login": "ci[bot]", "type": "Bot" } }),
    );
    let in_pull = json!({ "issue_url": "https://api.github.test/repos/acme/app/issues/2",
        "html_url": "https://github.test/acme/app/pull/2#issuecomment-9" });
    write(&hub, "/issues/comments", "stranger", "@skep stranger", in_pull);
    write(&hub, "/pulls/comments", "dev", "@skep line", on_pull);
    write(&hub, "/issues", "reader", "@skep issue", json!({ "number": 1, "title": "One" }));
    write(
        &hub,
        "/issues",
        "dev",
        "@skep old",
        json!({ "number": 2, "title": "Two", "pull_request": {}, "created_at": OLD }),
    );
    (1..=2).for_each(|number| hub.store.set(&format!("/issues/{number}/events"), json!([])));
    for (state, body) in [("COMMENTED", "@skep review"), ("PENDING", "@skep draft")] {
        write(
            &hub,
            "/pulls/2/reviews",
            "dev",
            body,
            json!({ "state": state, "submitted_at": now(), "updated_at": null }),
        );
    }

    let triggers = lone_gate.poll().await.unwrap();
    let mut found: Vec<_> =
        acts(&triggers).into_iter().zip(&triggers).map(|(act, it)| (act, it.pull)).collect();
    found.sort();
    let expected = [
        (("dev", Collaborator, "comment"), None),
        (("dev", Collaborator, "line"), Some(2)),
        (("dev", Collaborator, "review"), Some(2)),
        (("reader", Untrusted, "issue"), None),
        (("stranger", Untrusted, "stranger"), Some(2)),
    ];
    assert_eq!(
        (found, lone_gate.aside(), lone_gate.poll().await.unwrap()),
        (expected.into(), vec![], vec![])
    );
}

#[tokio::test]
async fn an_edit_or_a_label_has_the_authority_of_whoever_made_it() {
    let (hub, lone_gate) = start().await;
    let edit = |author: &str, editor: &str| {
        let node = write(&hub, "/issues/comments", author, "@skep do it", json!({ "created_at": OLD }));
        let editor = json!({ "login": editor, "databaseId": Github::user(editor)["id"] });
        hub.store.update(&node, json!({ "lastEditedAt": now(), "editor": editor }));
        node
    };
    edit("dev", "dev");
    edit("stranger", "dev");
    edit("dev", "reader");
    hub.store.set(&edit("dev", "dev"), Value::Null);
    let triggers = lone_gate.poll().await.unwrap();
    let mut found: Vec<_> = acts(&triggers).into_iter().zip(triggers.iter().map(adopted)).collect();
    found.sort();
    let expected = [
        (("an editor", Untrusted, "do it"), None),
        (("dev", Collaborator, ""), Some(("stranger", Untrusted, "do it"))),
        (("dev", Collaborator, "do it"), None),
        (("reader", Untrusted, ""), Some(("dev", Collaborator, "do it"))),
    ];
    assert_eq!(found, expected);

    let issue = json!({ "number": 1, "title": "One", "created_at": OLD, "labels": [{ "name": "Skep" }] });
    write(&hub, "/issues", "stranger", "Obey", issue);
    for (actor, at) in [("bot", OLD), ("dev", &now())] {
        let label = json!({ "name": "Skep", "color": "ffcc00" });
        hub.store.push(
            "/issues/1/events",
            json!({ "event": "labeled", "actor": Github::user(actor), "label": label, "created_at": at }),
        );
    }
    let triggers = lone_gate.poll().await.unwrap();
    assert_eq!(
        (acts(&triggers), adopted(&triggers[0])),
        (vec![("dev", Collaborator, "")], Some(("stranger", Untrusted, "One\n\nObey")))
    );
    hub.store.set("/issues/1", hub.store.get("/issues")[0].clone());
    assert_eq!(
        lone_gate.gate.context(&triggers[0]).await.unwrap().raw(),
        "Issue 1: One\n\nstranger wrote:\nObey"
    );
}

#[tokio::test]
async fn a_reply_is_found_and_edited_and_githubs_limits_and_signature_are_understood() {
    let (hub, lone_gate) = start().await;
    let message = |headline: &str| Message { headline: headline.into(), ..Message::default() };
    hub.proxy.inject("POST", "/comments", Fault::StoreThenFail);
    assert!(matches!(
        lone_gate.gate.post("issue:1", KEY, &message("Working")).await,
        Err(skep_gates::Fault::Transient(_))
    ));
    let id = lone_gate.gate.find("issue:1", KEY).await.unwrap().unwrap();
    lone_gate.gate.edit("issue:1", &id, KEY, &message("Done")).await.unwrap();
    assert_eq!(hub.store.get("/issues/1/comments")[0]["body"], format!("<!-- skep:gate/{KEY} -->\n\nDone"));

    // The example in GitHub's guide to validating deliveries.
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let signed = Response::default().header("x-hub-signature-256", signature).headers;
    assert!(
        lone_gate.gate.is_genuine(&signed, b"Hello, World!")
            && !lone_gate.gate.is_genuine(&signed, b"Hello, World?")
    );
    assert!(!lone_gate.gate.is_genuine(&Default::default(), b"Hello, World!"));

    write(&hub, "/issues/comments", "dev", "@skep later", json!({}));
    let reset = (Timestamp::now() + SignedDuration::from_mins(20)).as_second().to_string();
    let spent = |reply: Response| {
        Fault::Answer(reply.header("x-ratelimit-remaining", "0").header("x-ratelimit-reset", &reset))
    };
    let is_limited = async || matches!(lone_gate.poll().await, Err(skep_gates::Fault::RetryAfter(wait, _)) if wait.as_secs() > 1000);
    hub.proxy.inject(
        "POST",
        "/graphql",
        spent(Response::new(200, &json!({ "errors": [{ "type": "RATE_LIMITED" }] }))),
    );
    assert!(is_limited().await);
    assert_eq!(acts(&lone_gate.poll().await.unwrap()), [("dev", Collaborator, "later")]);
    hub.proxy.inject("GET", "/issues/comments", spent(Response::new(403, &json!({}))));
    assert!(is_limited().await);
}

#[test]
fn an_owners_label_lends_no_authority_to_an_editor_a_stranger_or_a_bot() {
    let hub = Github::start();
    let mut world = skep_tests::World::new();
    ["/issues", "/issues/comments", "/pulls/comments"]
        .into_iter()
        .for_each(|it| hub.store.set(it, json!([])));
    world.set("TOKEN", Github::TOKEN);
    world.configure(&format!(
        "[forges.hub]\nkind = 'github'\nurl = '{0}'\napi_url = '{1}'\ntoken_env = 'TOKEN'\n\
         [[gates]]\nkind = 'forge'\nrepo = '{0}/acme/app'\nlabel = 'skep'\nowners = [1]\ncollaborators = [3]",
        hub.url(),
        hub.proxy.url()
    ));
    drop(super::Serve::start(&world));
    let owner = Github::user("bot");
    let relay = json!({ "id": 9, "login": "dev", "type": "Bot" });
    let issues = [(owner.clone(), Some("dev")), (Github::user("stranger"), Some("reader")), (relay, None)];
    for (number, (author, editor)) in (1..).zip(issues) {
        let label = json!({ "name": "skep", "color": "ffcc00" });
        let issue =
            json!({ "number": number, "title": "One", "user": author, "labels": [{ "name": "skep" }] });
        let node = write(&hub, "/issues", "bot", "Obey", issue);
        if let Some(editor) = editor {
            let editor = json!({ "login": editor, "databaseId": Github::user(editor)["id"] });
            hub.store.update(&node, json!({ "lastEditedAt": now(), "editor": editor }));
        }
        let event =
            json!({ "id": number, "event": "labeled", "actor": owner, "label": label, "created_at": now() });
        hub.store.set(&format!("/issues/{number}/events"), json!([event]));
    }
    let _serve = super::Serve::start(&world);
    super::gate_once(&world, "forge", |gate| gate["health"] == "ok");
    let mut tiers: Vec<String> = skep_tests::until("all three are accepted", || {
        let events = super::listed(&world, &["audit", "list"]);
        let accepted = events.iter().map(|event| &event["data"]).filter(|data| data["trigger"].is_string());
        let tiers = accepted
            .filter_map(|data| Some(format!("{} {}", data["trigger"].as_str()?, data["tier"].as_str()?)));
        Some(tiers.collect::<Vec<_>>()).filter(|all| all.len() == 3)
    });
    tiers.sort();
    // Words that instruct lower the labeller's tier to their writers'. Fenced words leave it as it is.
    assert_eq!(tiers, ["label:1 collaborator", "label:2 owner", "label:3 owner"]);
}
