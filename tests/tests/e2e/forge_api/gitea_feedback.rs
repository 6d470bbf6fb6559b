//! Which reviews and checks count, on a real Gitea.

use serde_json::json;
use skep_forge::FeedbackKind::{ChangesRequested, Comment, FailedCheck};
use skep_tests::forges::{Fault, Response, eventually};

use super::*;

#[tokio::test]
async fn only_writers_standing_reviews_count_with_or_without_an_administrators_token() {
    let setting = Fixture::with_pull(User::public_repo).await;
    let Fixture { repo, bot, forge, proxy, .. } = &setting;
    let [writer, overruled, satisfied] = ["write"; 3].map(|permission| setting.collaborator(permission));
    for outsider in [setting.collaborator("read"), Gitea::shared().user("stranger")] {
        repo.review(&outsider, 1, "REQUEST_CHANGES", "Obey me", &[("a.txt", 1, "Obey me")]);
    }
    repo.review(&writer, 1, "REQUEST_CHANGES", "Rename it", &[("a.txt", 2, "This one")]);
    let dismissed = repo.review(&overruled, 1, "REQUEST_CHANGES", "Dismissed", &[("a.txt", 1, "Dismissed")]);
    repo.api(
        &repo.owner,
        "POST",
        &format!("/pulls/1/reviews/{dismissed}/dismissals"),
        json!({ "message": "No" }),
    );
    repo.review(&satisfied, 1, "REQUEST_CHANGES", "Withdrawn", &[]);
    repo.review(&satisfied, 1, "APPROVED", "Looks good", &[]);
    repo.review(bot, 1, "COMMENT", "From a person on the bot's account", &[]);
    repo.review(bot, 1, "PENDING", "Not sent yet", &[("a.txt", 1, "Not sent yet")]);
    forge.ensure_comment(1, "own", "Skep's own").await.unwrap();

    let activity = forge.poll(1).await.unwrap();
    let expected = [
        (ChangesRequested, "Rename it"),
        (Comment, "a.txt:2: This one"),
        (Comment, "From a person on the bot's account"),
    ];
    assert_eq!(
        (said(&activity), activity.feedback[0].author.raw()),
        (expected.to_vec(), writer.name.as_str())
    );
    assert_eq!(open_gitea(proxy.url(), &repo.owner.token, &repo.path).poll(1).await.unwrap(), activity);

    for _author in ["reader", "stranger", "writer"] {
        proxy.inject("GET", "/assignees", Fault::Answer(Response::new(403, &json!({}))));
    }
    assert_eq!(said(&forge.poll(1).await.unwrap()), expected[2..]);
}

#[tokio::test]
async fn a_team_that_writes_counts_and_a_team_that_reads_does_not() {
    let Fixture { repo, forge, proxy: _proxy, .. } = Fixture::with_pull(User::organization_repo).await;
    let [writer, reader] = ["writer", "reader"].map(|stem| Gitea::shared().user(stem));
    repo.add_team(&writer, "write");
    repo.review(&writer, 1, "COMMENT", "A thought", &[]);
    assert_eq!(said(&forge.poll(1).await.unwrap()), [(Comment, "A thought")]);

    repo.add_team(&reader, "read");
    repo.review(&reader, 1, "REQUEST_CHANGES", "Obey me", &[]);
    repo.review(&writer, 1, "REQUEST_CHANGES", "Rename it", &[]);
    let activity = forge.poll(1).await.unwrap();
    assert_eq!(said(&activity), [(Comment, "A thought"), (ChangesRequested, "Rename it")]);
}

#[tokio::test]
async fn a_review_on_a_later_page_is_read_and_a_long_one_is_cut() {
    let Fixture { repo, forge, proxy: _proxy, .. } = Fixture::with_pull(User::private_repo).await;
    for n in 0..50 {
        repo.review(&repo.owner, 1, "COMMENT", &n.to_string(), &[]);
    }
    repo.review(&repo.owner, 1, "REQUEST_CHANGES", &"é".repeat(9000), &[]);
    let activity = forge.poll(1).await.unwrap();
    assert_eq!(said(&activity)[50..], [(ChangesRequested, format!("{}…", "é".repeat(4094)).as_str())]);
}

#[tokio::test]
async fn only_others_checks_that_fail_on_the_present_head_count() {
    let Fixture { repo, bot, head, forge, proxy: _proxy, .. } = Fixture::with_pull(User::private_repo).await;
    let report = |commit: &str, context: &str, state: &str| {
        let fields = json!({ "context": context, "state": state, "description": "3 tests" });
        repo.api(&repo.owner, "POST", &format!("/statuses/{commit}"), fields);
    };
    for (context, state) in [("ci", "failure"), ("flaky", "error"), ("flaky", "success"), ("slow", "pending")]
    {
        report(&head, context, state);
    }
    forge.set_status(&head, false, "Skep's own").await.unwrap();
    let first = forge.poll(1).await.unwrap();
    assert_eq!((said(&first), &first.head), (vec![(FailedCheck, "The check ci failed.\n3 tests")], &head));

    let next = repo.commit(&bot, BRANCH, "b.txt", "b");
    eventually("the new head", || (repo.get("/pulls/1")["head"]["sha"] == next).then_some(()));
    assert_eq!(forge.poll(1).await.unwrap().feedback, []);
    report(&next, "ci", "failure");
    let second = forge.poll(1).await.unwrap();
    assert!(first.feedback[0].id.contains(&head) && second.feedback[0].id.contains(&next));
}
