//! What a mission may spend, and what tokens cost.

use std::collections::BTreeMap;

use futures_util::FutureExt;

use super::*;
use crate::model::budget::Budget;
use crate::model::meter::Tokens;

/// Ten requests at once, each costing 150 tokens or $0.0011. Returns how many were served.
async fn ten_at_once(allowance: Allowance) -> (usize, Option<Error>) {
    let mut rig = Rig::with(|plan| plan.allowance = allowance).await;
    let asked: Vec<_> = (0..10).map(|_| whole(rig.post(MESSAGES, &question()))).collect();
    let mut replies = std::pin::pin!(futures_util::future::join_all(asked));
    let replies = loop {
        tokio::select! {
            arrived = rig.arrival() => arrived.answer(200, &costing(50, 100)),
            replies = &mut replies => break replies,
        }
    };
    assert!(replies.iter().all(|(status, text)| *status == 200 || text.contains("insufficient_quota")));
    (replies.iter().filter(|(status, _)| *status == 200).count(), rig.gateway.failure())
}

#[tokio::test]
async fn ten_requests_on_the_last_of_the_budget_overshoot_by_one_at_most() {
    assert_eq!(ten_at_once(Allowance::default()).await, (10, None));
    for (tokens, micro_usd, served, flag) in [
        (Some(1), None, 1, "--max-tokens"),
        (Some(301), None, 3, "--max-tokens"),
        (None, Some(1101), 2, "--max-usd"),
        (None, Some(0), 0, "--max-usd"),
    ] {
        let (count, failure) = ten_at_once(Allowance { tokens, micro_usd, ..Allowance::default() }).await;
        assert_eq!(count, served);
        assert_eq!(failure.unwrap().message, format!("the mission has spent what {flag} allows"));
    }
}

#[test]
fn a_request_waits_only_while_those_in_flight_could_use_up_the_budget() {
    let budget = Budget::new(Allowance { tokens: Some(100), ..Allowance::default() });
    let worst = Usage { input_tokens: 60, ..Usage::default() };
    let first = budget.hold(worst).now_or_never().unwrap().unwrap();
    let _second = budget.hold(worst).now_or_never().unwrap().unwrap();
    let mut third = Box::pin(budget.hold(worst));
    assert!((&mut third).now_or_never().is_none());
    drop(first);
    assert!(third.now_or_never().unwrap().is_ok());
}

#[tokio::test]
async fn a_spent_budget_is_refused_in_the_way_that_stops_retries() {
    let rig = Rig::with(|plan| plan.allowance.tokens = Some(0)).await;
    for (path, agent, status) in
        [(MESSAGES, "claude-cli/2", 429), (CHAT, "", 429), (CHAT, "opencode/1", 403), (GENERATE, "", 403)]
    {
        let request = Request::post(path).header("user-agent", agent).body(question().to_string().into());
        let response = rig.send(request.unwrap()).await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["x-should-retry"], "false");
    }
    assert_eq!(rig.gateway.fatal().await.hint.unwrap(), "run it again with a higher --max-tokens");
}

#[tokio::test]
async fn a_dollar_limit_refuses_a_model_with_no_price() {
    let mut rig =
        Rig::with(|plan| (plan.allowance.micro_usd, plan.routes[1].price) = (Some(9999), None)).await;
    assert_eq!(rig.exchange(MESSAGES, 200, &costing(1, 1)).await.0, 200);
    assert_eq!(whole(rig.post(CHAT, &question())).await.0, 429);
    assert!(rig.gateway.fatal().await.message.contains("no known price"));
}

#[test]
fn each_kind_of_token_has_its_own_rate() {
    let price = toml::from_str("input = 2\noutput = 10\ncached = 0.25\ncache_write = 2.5").ok();
    let tokens = Tokens { input: 1111, cached: 1000, cache_write: 110, long_cache_write: 10, output: 3 };
    let expected = Usage { input_tokens: 1111, output_tokens: 3, micro_usd: Some(2 + 250 + 250 + 40 + 30) };
    assert_eq!(crate::model::price::priced(tokens, price), expected);
}

#[test]
fn the_most_specific_price_wins_and_a_snapshot_has_its_familys() {
    let overrides: BTreeMap<String, Price> =
        toml::from_str("gpt-5 = { input = 1, output = 1 }\n'work/gpt-5' = { input = 2, output = 2 }")
            .unwrap();
    let million_in = |model: &str| {
        let price = price_of(&overrides, &model.parse().unwrap());
        crate::model::price::priced(Tokens { input: 1_000_000, ..Tokens::default() }, price).micro_usd
    };
    assert_eq!(million_in("work/gpt-5-2025-08-07"), Some(2_000_000));
    assert_eq!(million_in("openai/gpt-5"), Some(1_000_000));
    assert_eq!(million_in("anthropic/claude-opus-4-5-20251101"), Some(5_000_000));
    assert_eq!(million_in("openai/gpt-5-unlisted"), None);
}

#[test]
fn a_negative_or_misspelt_price_is_an_error() {
    for table in ["input = -1\noutput = 1", "input = nan\noutput = 1", "input = 1\noutput = 1\ncache = 1"] {
        assert!(toml::from_str::<Price>(table).is_err(), "{table}");
    }
}
