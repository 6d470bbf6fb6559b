//! A host has one spelling, and no bytes make a proxy without rules resolve, dial or hang.

#![no_main]

use skep_core::egress::Opening;
use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use libfuzzer_sys::fuzz_target;
use skep_core::caller::Caller;
use skep_core::egress::policy::{Policy, Rule, Verdict};
use skep_core::egress::target::{Host, Target};
use skep_core::egress::{EgressConfig, EgressFact};
use skep_engine::proxy::Proxy;
use skep_engine::recorder::Recorder;
use skep_net::Network;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};

/// It has no I/O driver, and its clock jumps ahead whenever every task waits.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().start_paused(true).build().unwrap());

fn check_spelling(target: &Target) {
    let host = target.host.to_string();
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"._:[]-".contains(&byte);
    assert!(host.len() <= 253 && host.bytes().all(plain), "{host:?}");
    assert_eq!(Target::of_request("CONNECT", &target.to_string()).as_ref(), Some(target));
    // The rule that a refusal suggests does allow the target.
    let rules = Rule::parse(&Rule::allowing(target).to_string()).into_iter().collect();
    assert_ne!(Policy { rules, private: Vec::new() }.judge(target, &[]), Verdict::Unlisted, "{target}");
}

fn proxy_without_rules() -> Proxy {
    let config = EgressConfig::default();
    let network = Network::new(&config, &Caller::default()).unwrap();
    let network = network.with_resolver(|name| panic!("{name} was looked up"));
    let recorder = Recorder::new(|fact| {
        let EgressFact::Refused { host, port, .. } = fact else { panic!("{fact:?}") };
        check_spelling(&Target { host: Host::parse(&host).unwrap(), port });
        std::future::ready(Ok(())).boxed()
    });
    Proxy::new(&BTreeSet::new(), Opening::Allow, &config, network, None, recorder).unwrap()
}

async fn answer(request: &[u8]) -> Vec<u8> {
    let proxy = proxy_without_rules();
    let (bee, link) = io::duplex(256);
    let (mut from, mut to) = io::split(bee);
    let mut answer = Vec::new();
    let send = async {
        // The proxy may hang up halfway.
        let _ = to.write_all(request).await;
        let _ = to.shutdown().await;
    };
    let talk = async { tokio::join!(proxy.serve(link), send, from.read_to_end(&mut answer)).2 };
    tokio::time::timeout(Duration::from_secs(3600), talk).await.expect("the proxy hung").unwrap();
    answer
}

fuzz_target!(|request: &[u8]| {
    let text = String::from_utf8_lossy(request);
    let word = text.split(' ').nth(1).unwrap_or(&text);
    ["CONNECT", "GET"].iter().filter_map(|method| Target::of_request(method, word)).for_each(|target| {
        check_spelling(&target);
    });
    let answer = RUNTIME.block_on(answer(request));
    let is_refusal = matches!(answer.get(8..10), None | Some(b" 4"));
    assert!(is_refusal, "{}", String::from_utf8_lossy(&answer));
});
