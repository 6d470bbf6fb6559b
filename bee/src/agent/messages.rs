//! Anthropic's Messages format.

use serde_json::{Value, json};

use super::conversation::{Call, Conversation, Ending, Round};
use super::items;
use super::model::{Model, Wire};

pub const WIRE: Wire =
    Wire { path: "/anthropic/v1/messages", headers: &[("anthropic-version", "2023-06-01")], request, reply };

/// Few enough for a reply that is not streamed.
const MAX_OUTPUT_TOKENS: u32 = 16_384;

fn request(model: &Model, conversation: &Conversation) -> Value {
    let mut turns = vec![("user", vec![text(&conversation.opening())])];
    for round in &conversation.rounds {
        let call = |call: &Call| json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments });
        let words = Some(round.words()).filter(|words| !words.is_empty()).map(text);
        let said = round.thoughts.iter().cloned().chain(words).chain(round.calls.iter().map(call));
        let results = round.calls.iter().map(|call| {
            json!({
                "type": "tool_result", "tool_use_id": call.id, "content": call.result, "is_error": call.failed,
            })
        });
        turns.push(("assistant", said.collect()));
        turns.push(("user", results.chain(round.prod().map(text)).collect()));
    }
    // The cache is written at the end of this request, and read at the end of the one before.
    let mut system = text(conversation.system());
    let ends = turns.iter_mut().rev().step_by(2).take(2).filter_map(|(_, blocks)| blocks.last_mut());
    for block in ends.chain([&mut system]) {
        block["cache_control"] = json!({ "type": "ephemeral" });
    }
    let messages = turns.iter().map(|(role, blocks)| json!({ "role": role, "content": blocks }));
    let tools = model.tools.iter().map(|tool| {
        json!({ "name": tool["name"], "description": tool["description"], "input_schema": tool["inputSchema"] })
    });
    json!({
        "model": model.name, "max_tokens": MAX_OUTPUT_TOKENS, "system": [system],
        "messages": messages.collect::<Value>(), "tools": tools.collect::<Value>(),
    })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn reply(body: &Value) -> Option<Round> {
    body["content"].as_array()?;
    let ending = match body["stop_reason"].as_str() {
        Some("max_tokens" | "model_context_window_exceeded") => Ending::Cut,
        Some("refusal") => Ending::Refused,
        _ => Ending::Whole,
    };
    let mut round = Round { ending, ..Round::default() };
    for block in items(&body["content"]) {
        match block["type"].as_str() {
            Some("text") => round.text.extend(block["text"].as_str()),
            Some("tool_use") => round.calls.push(Call::new(&block["id"], &block["name"], &block["input"])),
            Some("thinking" | "redacted_thinking") => round.thoughts.push(block.clone()),
            _ => {}
        }
    }
    Some(round)
}
