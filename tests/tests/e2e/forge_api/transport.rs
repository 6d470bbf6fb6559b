//! What the HTTP layer does with redirects, rate limits, pages and bad answers.

use serde_json::{Value, json};
use skep_tests::forges::{Fault, Gitlab, Response};

use super::gitlab::with_pull;
use super::*;

const PULL: &str = "/merge_requests/1";

fn answer(status: u16) -> Response {
    Response::new(status, &json!({}))
}

#[tokio::test]
async fn token_for_one_forge_never_reaches_another() {
    let Fixture { repo, bot, .. } = Fixture::new(User::private_repo);
    let lab = Gitlab::start();
    let tea = Proxy::start(&Gitea::shared().url);
    let config = format!(
        "tea = {{ kind = 'gitea', url = '{}', token_env = 'TEA' }}\nlab = {{ kind = 'gitlab', url = '{}', token_env = 'LAB' }}",
        tea.url(),
        lab.proxy.url()
    );
    let caller = Caller::from_iter([("TEA", bot.token.as_str()), ("LAB", Gitlab::TOKEN)]);
    let forges = skep_engine::secrets::forges(&toml::from_str(&config).unwrap(), &[&caller]).unwrap();
    for (own, path, other) in [(&tea, repo.path.as_str(), &lab.proxy), (&lab.proxy, Gitlab::PROJECT, &tea)] {
        let remote = forges.locate(&format!("{}/{path}", own.url())).unwrap();
        let forge = forges.open(&remote, client()).unwrap().unwrap();
        let credential = forge.git_credential().await.unwrap();
        assert!(credential.covers(remote.url.as_str()) && !credential.covers(other.url()));
        for elsewhere in [other.url(), &format!("{}/neighbour", own.url())] {
            own.inject("GET", "", Fault::Redirect(format!("{elsewhere}/api/v1/user")));
            assert_fails(forge.inspect(BRANCH).await, "redirected outside its own API");
        }
        own.inject("GET", "/info/refs", Fault::Redirect(other.url().into()));
        forge.inspect(BRANCH).await.unwrap();
        forge.ensure_pull(&new_pull()).await.unwrap();
        let link = format!("<{}/api/v1/user>; rel=\"next\"", other.url());
        let page = json!([{ "id": 9, "body": "", "system": true, "author": Gitlab::person("dev") }]);
        for list in ["/comments", "/notes"] {
            own.inject("GET", list, Fault::Answer(Response::new(200, &page).header("link", &link)));
        }
        forge.ensure_comment(1, "note", "Done.").await.unwrap();
        assert!(own.exchanges().iter().any(|it| it.request.query("page").as_deref() == Some("2")));
    }
    assert_eq!(
        (tea.credentials(), lab.proxy.credentials()),
        ([bot.token].into(), [Gitlab::TOKEN.into()].into())
    );
}

#[tokio::test]
async fn an_unchanged_answer_is_not_sent_twice_and_a_changed_one_is_seen() {
    let (lab, forge) = with_pull().await;
    let first = forge.poll(1).await.unwrap();
    let before = lab.proxy.exchanges().len();
    assert_eq!(forge.poll(1).await.unwrap(), first);
    let statuses: Vec<u16> =
        lab.proxy.exchanges().drain(before..).map(|it| it.response.unwrap().status).collect();
    assert_eq!(statuses, [304; 4]);
    lab.store.update(PULL, json!({ "state": "closed" }));
    assert_ne!(forge.poll(1).await.unwrap(), first);
}

#[tokio::test]
async fn a_short_rate_limit_is_waited_out_and_a_long_one_is_reported_and_obeyed() {
    let (lab, forge) = with_pull().await;
    lab.proxy.inject("POST", "/notes", Fault::Answer(answer(429).header("retry-after", "1")));
    forge.ensure_comment(1, "note", "Done.").await.unwrap();
    assert_eq!(lab.proxy.count("POST", "/notes"), 2);

    lab.proxy.inject("GET", PULL, Fault::Answer(answer(403).header("retry-after", "1800")));
    for _ in 0..2 {
        assert_fails(forge.poll(1).await, "limiting the rate");
    }
    assert_eq!(lab.proxy.count("GET", PULL), 1);
}

#[tokio::test]
async fn a_read_is_tried_four_times() {
    let (lab, forge) = with_pull().await;
    let fail = |times| (0..times).for_each(|_| lab.proxy.inject("GET", PULL, Fault::Answer(answer(503))));
    lab.proxy.inject("GET", PULL, Fault::StoreThenHangUp);
    fail(2);
    forge.poll(1).await.unwrap();
    fail(4);
    assert_fails(forge.poll(1).await, "answered 503");
    assert_eq!(lab.proxy.count("GET", PULL), 8);
}

#[tokio::test]
async fn a_forges_error_text_is_short_inert_and_without_the_token() {
    let (lab, forge) = with_pull().await;
    let (start, end) = Gitlab::TOKEN.split_at(6);
    let message = format!("bad {}\n\x1b[2J{start}\x1b[m{end} {}", Gitlab::TOKEN, "x".repeat(9000));
    lab.proxy.inject("GET", PULL, Fault::Answer(Response::new(400, &json!({ "message": message }))));
    let error = forge.poll(1).await.unwrap_err().to_string();
    assert!(error.contains(": bad [redacted] [redacted] xxx") && error.len() < 500, "{error}");
}

#[tokio::test]
async fn an_answer_that_is_huge_endless_or_not_the_apis_is_refused() {
    let (lab, forge) = with_pull().await;
    lab.proxy.inject(
        "GET",
        PULL,
        Fault::Answer(Response { body: vec![b' '; 17 << 20].into(), ..answer(200) }),
    );
    assert_fails(forge.poll(1).await, "over 16 MiB");
    lab.proxy.inject("GET", PULL, Fault::Answer(Response { body: "<html>Sign in".into(), ..answer(200) }));
    assert_fails(forge.poll(1).await, "check its kind, url and api_url");
    (0..4).for_each(|_| lab.proxy.inject("GET", PULL, Fault::Redirect("1".into())));
    assert_fails(forge.poll(1).await, "too many times");
    for id in 0..100 {
        let page: Value = json!([{ "id": id, "body": "", "system": true, "author": Gitlab::person("dev") }]);
        lab.proxy.inject(
            "GET",
            "/notes",
            Fault::Answer(Response::new(200, &page).header("x-next-page", "2")),
        );
    }
    assert_fails(forge.poll(1).await, "over 100 pages");
}

#[tokio::test]
async fn input_over_its_limit_is_refused_before_anything_is_sent() {
    let (lab, forge) = with_pull().await;
    let before = lab.proxy.exchanges().len();
    assert_fails(forge.inspect("skep/../main").await, "not a branch name");
    assert_fails(forge.ensure_pull(&NewPull { title: " ".into(), ..new_pull() }).await, "title");
    assert_fails(forge.ensure_pull(&NewPull { labels: names(&["a"; 21]), ..new_pull() }).await, "20 labels");
    assert_fails(forge.ensure_comment(1, "long", &"x".repeat(65_001)).await, "65000 bytes");
    assert_fails(forge.ensure_comment(1, "a -->", "Done.").await, "marker");
    assert_fails(forge.set_status("../main", true, "").await, "full id");
    assert_eq!(lab.proxy.exchanges().len(), before);
}
