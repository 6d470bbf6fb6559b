//! What a reply costs.

use serde_json::{Value, json};
use skep_tests::World;
use skep_tests::stub::{Request, Stub, respond};

use super::KEY;

/// The tokens and millionths of a dollar that one request is charged, if the provider gives `reply`.
fn charged(model: &str, config: &str, kind: &'static str, reply: String) -> Value {
    let provider = Stub::start(move |mut socket| {
        Request::read(&mut socket)?;
        respond(&mut socket, &format!("200 OK\r\nContent-Type: {kind}"), reply.as_bytes())
    });
    let mut world = World::new();
    world.configure(config);
    let (maker, name) = model.split_once('/').unwrap();
    let variable = maker.to_uppercase();
    world.set(&format!("{variable}_API_KEY"), KEY);
    world.set(&format!("{variable}_BASE_URL"), format!("http://{}", provider.address));
    let path = if maker == "openai" { "chat/completions" } else { "v1/messages" };
    let ask = format!("curl -sSf ${variable}_BASE_URL/{path} -d '{}'", json!({ "model": name }));
    let usage = world.run(&["--model", model], &ask).exits(0).json()["usage"].take();
    json!([
        usage["input_tokens"],
        usage["output_tokens"],
        (usage["usd"].as_f64().unwrap() * 1e6).round() as u64
    ])
}

fn whole(model: &str, config: &str, usage: Value) -> Value {
    charged(model, config, "application/json", json!({ "usage": usage }).to_string())
}

#[test]
fn a_request_is_charged_at_the_list_price_of_its_context_band() {
    let cost = |input: u64, cached: u64, output: u64| {
        let details = json!({ "cached_tokens": cached });
        let usage =
            json!({ "prompt_tokens": input, "prompt_tokens_details": details, "completion_tokens": output });
        whole("openai/gpt-6.2-sol", "", usage)[2].take()
    };
    assert_eq!(cost(400_000, 0, 0), 1_600_000);
    assert_eq!(cost(272_000, 0, 1000), 544_000 + 10_000);
    // Cached input counts towards the band, and the band prices every kind of token.
    assert_eq!(cost(272_001, 270_000, 1000), 8_004 + 54_000 + 15_000);
}

#[test]
fn an_operators_price_can_have_a_band_and_thinking_that_only_the_total_counts_is_charged() {
    let config =
        "[prices.small]\ninput = 1\noutput = 1\nlong_context = { above = 10, input = 2, output = 3 }";
    let usage = json!({ "prompt_tokens": 11, "completion_tokens": 5, "total_tokens": 116 });
    assert_eq!(whole("openai/small", config, usage), json!([11, 105, 22 + 315]));
}

#[test]
fn a_compaction_is_charged_once_and_in_its_own_band() {
    let compaction = json!({ "type": "compaction", "input_tokens": 180_000, "output_tokens": 3000 });
    let message = json!({ "type": "message", "input_tokens": 20_000, "output_tokens": 1000 });
    let usage = json!({ "input_tokens": 20_000, "output_tokens": 1000, "iterations": [compaction, message] });
    // This model's rates are five times as high above 100,000 tokens.
    let model = "anthropic/claude-haiku-5-5";
    let expected = json!([200_000, 4000, (90_000 + 7_500) + (2_000 + 500)]);
    assert_eq!(whole(model, "", usage.clone()), expected);

    let events = [
        json!({ "type": "message_start", "message": { "usage": { "iterations": [compaction] } } }),
        json!({ "type": "message_delta", "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    let stream = events.map(|event| format!("data: {event}\n\n")).concat();
    assert_eq!(charged(model, "", "text/event-stream", stream), expected);
}
