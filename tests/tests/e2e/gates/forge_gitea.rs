//! What the forge gate makes of a real Gitea, before the core has decided anything.

use std::time::Duration;

use serde_json::{Value, json};
use skep_core::authority::Tier;
use skep_core::authority::Tier::{Collaborator, Untrusted};
use skep_gates::{Message, Trigger};
use skep_tests::forges::{Fault, Gitea, LoneGate, Proxy, Repo, Response, User};

pub const KEY: &str = "0123456789abcdef0123456789abcdef";

/// Who acted, their standing, and their own words.
pub fn acts(triggers: &[Trigger]) -> Vec<(&str, Tier, &str)> {
    triggers.iter().map(|it| (it.sender.name.raw(), it.sender.standing, it.text.raw())).collect()
}

/// The author of the words that it adopts, their standing, and those words.
pub fn adopted(trigger: &Trigger) -> Option<(&str, Tier, &str)> {
    trigger.adopted.as_ref().map(|it| (it.author.name.raw(), it.author.standing, it.text.raw()))
}

struct Fixture {
    repo: Repo,
    proxy: Proxy,
    bot: User,
    writer: User,
}

impl Fixture {
    fn new() -> Self {
        let gitea = Gitea::shared();
        let repo = gitea.user("owner").public_repo();
        let bot = gitea.user("bot");
        let writer = gitea.user("writer");
        [&bot, &writer].into_iter().for_each(|user| repo.add_collaborator(user, "write"));
        repo.api(&writer, "POST", "/issues", json!({ "title": "It crashes", "body": "On start" }));
        repo.api(&writer, "POST", "/labels", json!({ "name": "skep", "color": "#ffcc00" }));
        Self { repo, proxy: Proxy::start(&gitea.url), bot, writer }
    }

    async fn lone_gate(&self) -> LoneGate {
        let url = self.proxy.url();
        let token = self.bot.token_with(&["write:repository", "write:issue"]);
        let forge = format!("kind = 'gitea'\nurl = '{url}'");
        LoneGate::open(&forge, &token, &format!("{url}/{}", self.repo.path), "label = 'skep'").await
    }
}

/// Gitea's dates are whole seconds.
async fn let_seconds_pass(seconds: u64) {
    tokio::time::sleep(Duration::from_millis(seconds * 1000 + 50)).await;
}

#[tokio::test]
async fn the_bots_own_comment_never_triggers_and_a_person_on_its_account_does() {
    let setting = Fixture::new();
    let Fixture { repo, bot, writer, .. } = &setting;
    let lone_gate = setting.lone_gate().await;
    let body = format!("@skep again\n```\n@{} fixes #1 <b>x</b>\n/close", writer.name);
    let message =
        Message { headline: format!("**@skep** @{} [a](http://a.test)", writer.name), body, link: None };
    repo.comment(
        &Gitea::shared().user("stranger"),
        1,
        &format!("<!-- skep:gate/{KEY} -->\n\nA copy of the mark"),
    );
    assert_eq!(lone_gate.gate.find("issue:1", KEY).await.unwrap(), None);
    let id = lone_gate.gate.post("issue:1", KEY, &message).await.unwrap();
    assert_eq!(lone_gate.gate.find("issue:1", KEY).await.unwrap(), Some(id));

    let render = |text: &str| {
        let asked = json!({ "Text": text, "Mode": "comment", "Context": format!("/{}", repo.path) });
        String::from_utf8(writer.try_api("POST", "/markdown", asked).body.to_vec()).unwrap()
    };
    let is_active = |html: String| ["<a ", "<strong>", "<b>"].map(|tag| html.contains(tag));
    assert_eq!(is_active(render(&message.plain().replace("```", ""))), [true; 3]);
    assert_eq!(is_active(render(&repo.comments(1)[1])), [false; 3], "{}", render(&repo.comments(1)[1]));

    repo.comment(bot, 1, "<!-- skep:3f2a/1 -->\n\n@skep reworked");
    repo.comment(bot, 1, "@skep a person's wish");
    assert_eq!(acts(&lone_gate.poll().await.unwrap()), [(&bot.name[..], Collaborator, "a person's wish")]);
}

#[tokio::test]
async fn an_edit_borrows_nobodys_authority() {
    let setting = Fixture::new();
    let Fixture { repo, bot, writer, .. } = &setting;
    let old = repo.comment(&repo.owner, 1, "An old remark");
    let lone_gate = setting.lone_gate().await;
    let_seconds_pass(1).await;
    repo.api(writer, "PATCH", &format!("/issues/comments/{old}"), json!({ "body": "@skep as the owner" }));
    repo.api(&repo.owner, "POST", "/issues", json!({ "title": "Two", "body": "Mine" }));
    repo.api(writer, "POST", "/issues", json!({ "title": "Three", "body": "@skep as I wrote it" }));
    let_seconds_pass(3).await;
    repo.api(bot, "PATCH", "/issues/2", json!({ "body": "@skep in the owner's issue" }));
    repo.comment(bot, 3, "A comment is no edit");
    let triggers = lone_gate.poll().await.unwrap();
    let mut found = acts(&triggers);
    found.sort();
    let expected = [
        ("an editor", Untrusted, "as the owner"),
        ("an editor", Untrusted, "in the owner's issue"),
        (&writer.name[..], Collaborator, "as I wrote it"),
    ];
    assert_eq!((found, triggers.iter().filter(|it| it.sender.id == "unknown").count()), (expected.into(), 2));
}

#[tokio::test]
async fn a_label_adopts_its_issue_once_and_without_a_title_that_another_wrote() {
    let setting = Fixture::new();
    let Fixture { repo, bot, writer, .. } = &setting;
    let lone_gate = setting.lone_gate().await;
    repo.api(bot, "PATCH", "/issues/1", json!({ "title": "Another's words" }));
    let labels = repo.api(&repo.owner, "POST", "/issues/1/labels", json!({ "labels": ["skep"] }));
    let triggers = lone_gate.poll().await.unwrap();
    assert_eq!(acts(&triggers), [(&repo.owner.name[..], Collaborator, "")]);
    assert_eq!(adopted(&triggers[0]), Some((&writer.name[..], Collaborator, "On start")));
    repo.api(
        writer,
        "POST",
        "/issues",
        json!({ "title": "Both", "body": "@skep once", "labels": [labels[0]["id"]] }),
    );
    assert_eq!(acts(&lone_gate.poll().await.unwrap()), [(&writer.name[..], Collaborator, "once")]);
    assert_eq!(lone_gate.poll().await.unwrap(), []);
}

#[tokio::test]
async fn a_review_triggers_once_it_is_submitted() {
    let setting = Fixture::new();
    let Fixture { repo, bot, writer, .. } = &setting;
    let lone_gate = setting.lone_gate().await;
    repo.commit(writer, "topic", "a.txt", "one\n");
    repo.api(writer, "POST", "/pulls", json!({ "head": "topic", "base": "main", "title": "A change" }));
    let draft = repo.review(bot, 2, "PENDING", "@skep not yet", &[("a.txt", 1, "@skep this line")]);
    assert_eq!(lone_gate.poll().await.unwrap(), []);
    repo.api(
        bot,
        "POST",
        &format!("/pulls/2/reviews/{draft}"),
        json!({ "event": "COMMENT", "body": "@skep all" }),
    );
    let mut triggers = lone_gate.poll().await.unwrap();
    triggers.sort_by(|a, b| a.id.cmp(&b.id));
    assert_eq!(acts(&triggers), ["this line", "all"].map(|words| (&bot.name[..], Collaborator, words)));
    assert!(triggers.iter().all(|it| it.pull == Some(2) && it.thread == "pull:2"));
}

#[tokio::test]
async fn a_failed_look_up_is_untrusted_a_rate_limit_waits_and_a_bad_item_is_set_aside() {
    let setting = Fixture::new();
    let Fixture { repo, proxy, writer, .. } = &setting;
    let lone_gate = setting.lone_gate().await;
    repo.comment(writer, 1, "@skep one");
    (0..4).for_each(|_| proxy.inject("GET", "/permission", Fault::Answer(Response::new(500, &json!({})))));
    let triggers = lone_gate.poll().await.unwrap();
    assert_eq!(acts(&triggers), [(&writer.name[..], Untrusted, "one")]);
    assert!(triggers[0].sender.doubt.as_ref().unwrap().contains("500"));

    repo.comment(writer, 1, "@skep two");
    let mut listed = repo.get("/issues/comments");
    listed[0] = json!({ "id": 7, "body": ["not", "text"] });
    proxy.inject("GET", "/issues/comments", Fault::Answer(Response::new(200, &listed)));
    assert_eq!(acts(&lone_gate.poll().await.unwrap()), [(&writer.name[..], Collaborator, "two")]);
    assert_eq!(lone_gate.aside(), ["comment:7"]);

    repo.comment(writer, 1, "@skep three");
    proxy.inject(
        "GET",
        "/permission",
        Fault::Answer(Response::new(429, &Value::Null).header("retry-after", "900")),
    );
    let limited = lone_gate.poll().await;
    assert!(
        matches!(limited, Err(skep_gates::Fault::RetryAfter(wait, _)) if wait.as_secs() > 890),
        "{limited:?}"
    );
    assert_eq!(lone_gate.triggers().len(), 2);
}

#[tokio::test]
async fn a_long_thread_keeps_its_issue_and_a_long_reply_full_of_emoji_is_taken() {
    let setting = Fixture::new();
    let Fixture { repo, writer, .. } = &setting;
    let lone_gate = setting.lone_gate().await;
    Gitea::shared().copy_comment(repo.comment(writer, 1, &"word ".repeat(200)), 200);
    repo.comment(writer, 1, "The last word");
    repo.comment(writer, 1, "@skep mend it");
    let context = lone_gate.gate.context(&lone_gate.poll().await.unwrap()[0]).await.unwrap();
    let context = context.raw();
    assert!(context.starts_with("Issue 1: It crashes\n") && context.contains("On start"), "{context}");
    assert!(context.ends_with("The last word") && (30_000..64 << 10).contains(&context.len()));

    let long = Message { headline: "Done.".into(), body: "🐝@".repeat(40_000), link: None };
    lone_gate.gate.post("issue:1", KEY, &long.cut(|it| lone_gate.gate.fits(it))).await.unwrap();
    let posted = repo.comments(1).pop().unwrap();
    assert!((60_000..=65_536).contains(&posted.len()) && posted.ends_with("…\n```"));
}

#[tokio::test]
async fn an_issue_that_the_forge_refuses_to_show_holds_no_other_back() {
    let setting = Fixture::new();
    let Fixture { repo, proxy, writer, .. } = &setting;
    let lone_gate = setting.lone_gate().await;
    repo.api(writer, "POST", "/issues", json!({ "title": "Two", "body": "@skep hidden" }));
    repo.comment(writer, 1, "@skep plain");
    proxy.inject("GET", "/issues/2/timeline", Fault::Answer(Response::new(403, &json!({}))));
    assert!(matches!(lone_gate.poll().await, Err(skep_gates::Fault::Transient(_))));
    assert_eq!(acts(&lone_gate.triggers()), [(&writer.name[..], Collaborator, "plain")]);
    assert_eq!(acts(&lone_gate.poll().await.unwrap()), [(&writer.name[..], Collaborator, "hidden")]);
}
