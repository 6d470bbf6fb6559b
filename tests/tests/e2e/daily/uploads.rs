//! Uploads that `skep` would never send, and what one caller can learn of another's.

use skep_proto::v1::brain_client::BrainClient;
use skep_proto::v1::checkouts_client::CheckoutsClient;
use skep_proto::v1::{OfferRequest, Order, RunRequest, UploadInput, UploadStart};
use skep_tests::World;
use tonic::transport::Channel;
use tonic::{Request, Status};

use super::laptop::{laptop_on_app, uploads};
use crate::dashboard::fixture::{Operator, Site};
use crate::mission::fixture::{ask, assert_holds, text};

fn signed<T>(caller: &World, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request
        .metadata_mut()
        .insert("authorization", format!("Bearer {}", caller.variables["SKEP_TOKEN"]).parse().unwrap());
    request
}

async fn channel(caller: &World) -> Channel {
    Channel::from_shared(caller.variables["SKEP_SERVER"].clone()).unwrap().connect().await.unwrap()
}

async fn known(caller: &World, commit: &str) -> bool {
    let offer = OfferRequest { repo: Some("app".into()), commits: vec![commit.into()], ..Default::default() };
    let reply = CheckoutsClient::new(channel(caller).await).offer(signed(caller, offer)).await;
    !reply.unwrap().into_inner().known.is_empty()
}

/// Sends those objects of the caller's repository, and announces `bytes`.
async fn upload(caller: &World, commit: &str, objects: &[&str], bytes: u64) -> Result<(), Status> {
    let start = UploadStart { repo: Some("app".into()), commit: commit.into(), objects: 1000, bytes };
    let mut parts = vec![UploadInput { start: Some(start), ..Default::default() }];
    std::fs::write(caller.path("wanted"), objects.join("\n")).unwrap();
    let batch =
        caller.command("sh").args(["-c", "git cat-file --batch < ../wanted"]).output().unwrap().stdout;
    let mut rest = &batch[..];
    while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
        let head: Vec<&str> = str::from_utf8(&rest[..end]).unwrap().split(' ').collect();
        let (data, after) = rest[end + 1..].split_at(head[2].parse().unwrap());
        parts.push(UploadInput { start: None, data: data.to_vec().into(), kind: head[1].into() });
        rest = &after[1..];
    }
    CheckoutsClient::new(channel(caller).await)
        .upload(signed(caller, tokio_stream::iter(parts)))
        .await
        .map(drop)
}

#[tokio::test]
async fn one_callers_upload_can_be_neither_read_nor_built_on_by_another() {
    let site = Site::start();
    let ann = laptop_on_app(&site, "ann");
    let bob = laptop_on_app(&site, "bob");
    ann.commit("echo private > draft");
    let mission = ann.run(&[], "touch new").exits(0).json();
    let commit = ann.sh("git rev-parse HEAD");
    let blob = ann.sh("git rev-parse HEAD:draft");
    let stash = site.sh("echo edit > README.md; git stash -q; git rev-parse stash");
    assert!(known(&ann, &commit).await && known(&bob, &bob.sh("git rev-parse HEAD")).await);
    assert!(!known(&bob, &commit).await && !known(&bob, &stash).await);

    let order = Order { repo: Some("app".into()), base: Some(commit), uploaded: true, ..Default::default() };
    let run =
        RunRequest { order: Some(Order { command: vec!["true".into()], ..order }), ..Default::default() };
    let mut brain = BrainClient::new(channel(&bob).await);
    assert_holds(brain.run(signed(&bob, run.clone())).await.unwrap_err().message(), "not among the commits");
    brain.run(signed(&ann, run)).await.unwrap();

    let tree = bob.sh(&format!("printf '100644 blob {blob}\\tstolen' | git mktree --missing"));
    let thief = bob.sh(&format!("git commit-tree -m Steal {tree}"));
    assert_holds(upload(&bob, &thief, &[&thief, &tree], 9999).await.unwrap_err().message(), "lacks the blob");

    ask(&bob, "fetch", &mission).exits(1).says("someone else uploaded");
    bob.skep(&["continue", text(&mission, "id"), "--", "cat", "draft"])
        .exits(1)
        .says("someone else uploaded");
    bob.skep(&["jail", "--from", text(&mission, "id"), "--", "cat", "draft"])
        .exits(1)
        .says("someone else uploaded");
    ask(&bob, "retry", &mission).exits(1).says("someone else uploaded");
    ask(&ann, "fetch", &mission).exits(0);
}

#[tokio::test]
async fn an_upload_that_is_malformed_incomplete_or_too_large_leaves_nothing() {
    let operator = Operator::new();
    operator.configure("[limits]\nchanged_file = '100 KiB'\nchanged_total = '1 MiB'");
    let site = Site::of(operator, "");
    let ann = laptop_on_app(&site, "ann");
    let blob = ann.sh("git rev-parse HEAD:README.md");
    let with = |entries: &str| {
        let raw = format!(
            "e() {{ printf '%s\\0' \"$1\"; printf \"$(sed 's/../\\\\x&/g' <<< {blob})\"; }}; {{ {entries}; }}"
        );
        let tree = ann.sh(&format!("{raw} | git hash-object -w -t tree --literally --stdin"));
        (ann.sh(&format!("git commit-tree -m Odd {tree}")), tree)
    };
    for (entries, why) in [
        ("e '100644 .GIT'", "not a path"),
        ("e '100644 ..'", "not a path"),
        ("e '100644 a/b'", "malformed"),
        ("e '120000 a'; e '100644 a'", "malformed"),
        ("e '40000 a'", "lacks the tree"),
    ] {
        let (commit, tree) = with(entries);
        assert_holds(upload(&ann, &commit, &[&commit, &tree, &blob], 9999).await.unwrap_err().message(), why);
        assert!(!known(&ann, &commit).await);
    }
    let (commit, tree) = with("e '100644 fine'");
    for (objects, bytes, why) in [
        (&[&commit[..], &tree][..0], 9999, "lacks the commit"),
        (&[&commit[..], &tree][..], 10, "more than it announced"),
        (&[&commit[..], &tree][..], 2 << 20, "limits.changed_total"),
    ] {
        assert_holds(upload(&ann, &commit, objects, bytes).await.unwrap_err().message(), why);
    }
    ann.commit("seq 100000 > large");
    ann.run(&[], "true").exits(1).says("limits.changed_file");
    ann.sh("git reset -q --hard HEAD^");
    ann.commit("deep=$(printf 'a/%.0s' {1..300}); mkdir -p $deep; touch $deep/file");
    ann.run(&[], "true").exits(1).says("over 256 deep");
    assert_eq!((uploads(&site).len(), site.sh("ls -A $SKEP_HOME/remotes | wc -l")), (0, "1".to_owned()));

    // What the commit does not reach is dropped.
    upload(&ann, &commit, &[&commit, &tree, "HEAD"], 9999).await.unwrap();
    assert!(known(&ann, &commit).await);
    assert_eq!(uploads(&site), [2]);
}
