//! What a forge gate's idle poll costs on a real Gitea, with few comments and with many.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use skep_tests::forges::{Gitea, LoneGate, Proxy};

use crate::figure::{Figure, machine};

const FEW: u64 = 10;
const POLLS: usize = 100;

struct Watched {
    comments: u64,
    proxy: Proxy,
    lone_gate: LoneGate,
    /// How many exchanges came before the idle polls.
    before: usize,
    times: Vec<f64>,
}

async fn watch(comments: u64) -> Watched {
    let gitea = Gitea::shared();
    let repo = gitea.user("owner").private_repo();
    let proxy = Proxy::start(&gitea.url);
    let issues = comments.div_ceil(100);
    for issue in 1..=issues {
        repo.api(&repo.owner, "POST", "/issues", json!({ "title": "An old issue" }));
        let first = repo.comment(&repo.owner, issue, "@skep an old comment");
        gitea.copy_comment(first, (comments + issue - 1) / issues - 1);
    }
    let listed =
        repo.owner.try_api("GET", &format!("/repos/{}/issues/comments?limit=1", repo.path), json!(null));
    assert_eq!(listed.headers["x-total-count"], comments.to_string());
    // Gitea's dates are whole seconds, and these must all lie before the gate's first.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let forge = format!("kind = 'gitea'\nurl = '{}'", proxy.url());
    let url = format!("{}/{}", proxy.url(), repo.path);
    let lone_gate = LoneGate::open(&forge, &repo.owner.token, &url, "label = 'skep'").await;
    Watched { comments, before: proxy.exchanges().len(), proxy, lone_gate, times: Vec::new() }
}

/// Requests, bytes and the median time.
fn cost(Watched { comments, proxy, before, times, .. }: Watched) -> [Figure; 3] {
    let exchanges = proxy.exchanges().split_off(before);
    let bytes: usize = exchanges.iter().flat_map(|it| &it.response).map(|reply| reply.body.len()).sum();
    let name = format!("an idle poll with {comments} comments");
    let each = |what: &str, all: usize| Figure {
        name: format!("{name}, {what}"),
        value: all as f64 / POLLS as f64,
        unit: "each",
        target: None,
    };
    let [median, _] = Figure::spread(&name, times, None);
    [each("requests", exchanges.len()), each("bytes of answers' bodies", bytes), median]
}

pub fn measure(_skep: &Path, many: u64) -> Vec<Figure> {
    println!("{POLLS} polls of each repository, in turns; {}", machine());
    let both = tokio::runtime::Runtime::new().expect("a runtime").block_on(async {
        let mut both = [watch(FEW).await, watch(many).await];
        for turn in 0..2 * POLLS {
            let watched = &mut both[turn % 2];
            let began = Instant::now();
            assert_eq!(watched.lone_gate.poll().await.expect("a poll"), []);
            watched.times.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        both
    });
    let [few, many] = both.map(cost);
    let ratios = [("requests", 101.0), ("bytes", 101.0), ("time", 150.0)].into_iter().enumerate();
    let ratios = ratios.map(|(at, (what, target))| Figure {
        name: format!("many comments against few, {what}"),
        value: 100.0 * many[at].value / few[at].value,
        unit: "%",
        target: Some(target),
    });
    let ratios: Vec<Figure> = ratios.collect();
    few.into_iter().chain(many).chain(ratios).collect()
}
