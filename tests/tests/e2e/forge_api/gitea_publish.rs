//! Inspecting and publishing, on a real Gitea.

use serde_json::{Value, json};
use skep_core::untrusted::Untrusted;
use skep_forge::describe::Description;
use skep_forge::{State, describe};
use skep_tests::forges::{Fault, Hold, Response, eventually};

use super::*;

#[tokio::test]
async fn inspection_gives_the_forges_own_spelling_even_after_a_rename() {
    let Fixture { repo, bot, proxy, .. } = Fixture::new(User::private_repo);
    repo.api(&repo.owner, "PATCH", "", json!({ "name": "Renamed" }));
    let forge = open_gitea(proxy.url(), &bot.token, &repo.path.to_uppercase());
    let found = forge.inspect("skep/m2").await.unwrap();
    let url = format!("{}/{}/Renamed.git", proxy.url(), repo.owner.name);
    assert_eq!((found.default_branch.as_str(), found.remote.url.as_str()), ("main", url.as_str()));
    assert_eq!(forge.ensure_pull(&new_pull()).await.unwrap().number, 1);
}

#[tokio::test]
async fn each_reason_that_publishing_would_fail_is_named_beforehand() {
    let setting = Fixture::new(User::private_repo);
    let Fixture { repo, bot, forge, .. } = &setting;
    let inspect =
        async |token: &str, path: &str| open_gitea(&Gitea::shared().url, token, path).inspect(BRANCH).await;
    forge.inspect(BRANCH).await.unwrap();

    assert_fails(inspect(&bot.token, "no/such").await, "does not exist");
    assert_fails(inspect(&Gitea::shared().user("stranger").token, &repo.path).await, "can't see it");
    assert_fails(inspect("made-up-token", &repo.path).await, "put a valid token in SECRET");
    assert_fails(inspect(&setting.collaborator("read").token, &repo.path).await, "no write access");
    assert_fails(inspect(&bot.token_with(&["read:repository"]), &repo.path).await, "write:repository");
    assert_fails(inspect(&bot.token, &bot.empty_repo().path).await, "is empty");

    repo.protect("s*");
    inspect(&repo.owner.token, &repo.path).await.unwrap();
    repo.protect("skep/*");
    assert_fails(inspect(&repo.owner.token, &repo.path).await, "`skep/*`");
    assert_fails(forge.inspect(BRANCH).await, "would refuse a push");
    repo.api(&repo.owner, "PATCH", "", json!({ "has_pull_requests": false }));
    assert_fails(forge.inspect(BRANCH).await, "pull requests disabled");
    repo.api(&repo.owner, "PATCH", "", json!({ "archived": true }));
    assert_fails(forge.inspect(BRANCH).await, "archived");
}

#[tokio::test]
async fn what_is_stored_and_then_answered_badly_exists_once() {
    for fault in [|| Fault::StoreThenFail, || Fault::StoreThenHangUp] {
        let Fixture { repo, head, proxy, forge, .. } = Fixture::new(User::private_repo);
        let writes = ["/pulls", "/comments", &format!("/statuses/{head}")];
        writes.iter().for_each(|path| proxy.inject("POST", path, fault()));
        for _ in 0..2 {
            assert_eq!(forge.ensure_pull(&new_pull()).await.unwrap().number, 1);
            forge.ensure_comment(1, "round-1", "Done.").await.unwrap();
            forge.set_status(&head, true, "1 check passed").await.unwrap();
        }
        assert_eq!(writes.map(|path| proxy.count("POST", path)), [1, 1, 1]);
        assert_eq!((repo.pulls().len(), repo.comments(1)), (1, names(&["<!-- skep:round-1 -->\n\nDone."])));
        forge.set_status(&head, false, &"long 🐝 ".repeat(99)).await.unwrap();
        let status = &repo.get(&format!("/commits/{head}/status"))["statuses"][0];
        assert_eq!((&status["context"], &status["status"]), (&json!("skep/checks"), &json!("failure")));
    }
}

#[tokio::test]
async fn a_write_that_was_not_stored_is_sent_again_and_a_refused_one_is_not() {
    let Fixture { repo, proxy, forge, .. } = Fixture::new(User::private_repo);
    assert_fails(forge.ensure_pull(&NewPull { head: "skep/unpushed".into(), ..new_pull() }).await, "404");
    proxy.inject("POST", "/pulls", Fault::Answer(Response::new(502, &Value::Null)));
    forge.ensure_pull(&new_pull()).await.unwrap();
    assert_eq!((proxy.count("POST", "/pulls"), repo.pulls().len()), (3, 1));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_publisher_that_loses_a_race_finds_the_winners_pull_request() {
    let Fixture { repo, proxy, forge, .. } = Fixture::new(User::private_repo);
    let hold = Hold::default();
    let loser = forge.clone();
    proxy.inject("GET", "/pulls", Fault::Hold(hold.clone()));
    let loser = tokio::spawn(async move { loser.ensure_pull(&new_pull()).await });
    hold.wait();
    let won = forge.ensure_pull(&new_pull()).await;
    hold.release();
    assert_eq!(loser.await.unwrap(), won);
    assert!(proxy.exchanges().into_iter().filter_map(|it| it.response).any(|it| it.status == 409));
    assert_eq!(repo.pulls().len(), 1);
}

#[tokio::test]
async fn a_closed_merged_or_retargeted_pull_request_is_found_and_a_forks_is_not() {
    let Fixture { repo, forge, proxy: _proxy, .. } = Fixture::new(User::public_repo);
    let stranger = Gitea::shared().user("stranger");
    repo.api(&stranger, "POST", "/forks", json!({}));
    let head = format!("{}:{BRANCH}", stranger.name);
    repo.api(&stranger, "POST", "/pulls", json!({ "head": head, "base": "main", "title": "Theirs" }));
    let ensure = async || forge.ensure_pull(&new_pull()).await.map(|pull| (pull.number, pull.state)).unwrap();
    assert_eq!(ensure().await, (2, State::Open));

    repo.api(&repo.owner, "PATCH", "/pulls/2", json!({ "state": "closed" }));
    assert_eq!((ensure().await, forge.poll(2).await.unwrap().state), ((2, State::Closed), State::Closed));
    repo.commit(&repo.owner, "release/1", "b.txt", "b");
    repo.api(&repo.owner, "PATCH", "/pulls/2", json!({ "state": "open" }));
    repo.api(&repo.owner, "PATCH", "/pulls/2", json!({ "base": "release/1" }));
    assert_eq!(ensure().await, (2, State::Open));
    repo.merge(2);
    assert_eq!((ensure().await, forge.poll(2).await.unwrap().state), ((2, State::Merged), State::Merged));
}

#[tokio::test]
async fn a_bad_label_or_reviewer_is_a_warning_and_the_good_ones_are_set() {
    let Fixture { repo, forge, proxy: _proxy, .. } = Fixture::new(User::private_repo);
    repo.api(&repo.owner, "POST", "/labels", json!({ "name": "bot", "color": "#00aabb" }));
    let labels = names(&["unheard", "bot"]);
    let reviewers = names(&["nobody", &repo.owner.name]);
    let pull = forge.ensure_pull(&NewPull { draft: true, labels, reviewers, ..new_pull() }).await.unwrap();
    let steps: Vec<&str> = pull.warnings.iter().map(|warning| warning.split(':').next().unwrap()).collect();
    assert_eq!(steps, ["could not add the label unheard", "could not request a review from nobody"]);
    let it = repo.get("/pulls/1");
    assert_eq!(
        json!([
            it["html_url"],
            it["draft"],
            it["body"],
            it["labels"][0]["name"],
            it["requested_reviewers"][0]["login"]
        ]),
        json!([pull.url, true, new_pull().body, "bot", repo.owner.name])
    );
}

#[tokio::test]
async fn a_marked_comment_is_brought_up_to_date_and_a_strangers_copy_is_not_taken_for_it() {
    let Fixture { repo, bot, forge, proxy: _proxy, .. } = Fixture::with_pull(User::public_repo).await;
    let marked = |text: &str| format!("<!-- skep:note -->\n\n{text}");
    let comment =
        |user: &User, body: String| repo.api(user, "POST", "/issues/1/comments", json!({ "body": body }));
    comment(&Gitea::shared().user("stranger"), marked("Forged"));
    // More than a page, of a list that ignores paging.
    (0..50).for_each(|n| drop(comment(&repo.owner, n.to_string())));
    forge.ensure_comment(1, "note", "First").await.unwrap();
    comment(&bot, marked("First"));
    forge.ensure_comment(1, "note", "Second").await.unwrap();
    let left: Vec<String> = repo.comments(1).into_iter().filter(|body| body.starts_with("<!--")).collect();
    assert_eq!(left, [marked("Forged"), marked("Second")]);
}

#[tokio::test]
async fn inert_text_closes_no_issue_and_notifies_nobody_where_the_same_text_raw_does() {
    let Fixture { repo, bot, forge, proxy: _proxy, .. } = Fixture::new(User::public_repo);
    let words = |pinged: &User| {
        let issues = [(); 2].map(|()| repo.api(&repo.owner, "POST", "/issues", json!({ "title": "Bug" })));
        let number = &issues[0]["number"];
        let url = issues[1]["html_url"].as_str().unwrap();
        format!("fixes #{number} @{0}\n```\n\ncloses {url} @{0}\n", pinged.name)
    };
    let spared = Gitea::shared().user("spared");
    let pinged = Gitea::shared().user("pinged");
    let text = words(&spared);
    let raw = words(&pinged);
    let untrusted = Untrusted::new(&text);
    let body = describe::body(&Description {
        directive: text.clone(),
        checks: vec![(text.clone(), true)],
        hosts_refused: vec![untrusted.clone()],
        summary: untrusted.clone(),
        receipt: json!({ "host": text }).to_string(),
        template: Some(Untrusted::new(format!("{text}<!--\n<details>\n```\n"))),
        ..Description::default()
    });
    let page = bot.try_api("POST", "/markdown", json!({ "Mode": "comment", "Text": body })).body;
    assert!(String::from_utf8_lossy(&page).contains("<strong>Skep mission</strong>"), "{page:?}");
    let inert =
        forge.ensure_pull(&NewPull { title: describe::title(&text), body, ..new_pull() }).await.unwrap();
    forge.ensure_comment(inert.number, "quote", &describe::quote(&untrusted)).await.unwrap();
    repo.merge(inert.number);

    repo.commit(&bot, "skep/raw", "b.txt", "b");
    let control =
        forge.ensure_pull(&NewPull { head: "skep/raw".into(), body: raw, ..new_pull() }).await.unwrap();
    repo.merge(control.number);

    let states = || [1, 2, 3, 4].map(|number| repo.get(&format!("/issues/{number}"))["state"].clone());
    let notices = |user: &User| user.api("GET", "/notifications", Value::Null).as_array().unwrap().len();
    eventually("the raw text to act", || {
        (states()[2..] == ["closed", "closed"] && notices(&pinged) > 0).then_some(())
    });
    assert_eq!((json!(states()), notices(&spared)), (json!(["open", "open", "closed", "closed"]), 0));
}
