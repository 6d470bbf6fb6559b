//! OpenAI's Chat Completions format, which most local servers speak.

use serde_json::{Value, json};

use super::conversation::{Call, Conversation, Ending, Round};
use super::items;
use super::model::{Model, Wire};

pub const WIRE: Wire = Wire { path: "/openai/v1/chat/completions", headers: &[], request, reply };

/// It states no limit on output: servers differ on that field's name, and on what they allow.
fn request(model: &Model, conversation: &Conversation) -> Value {
    let mut messages = vec![
        json!({ "role": "system", "content": conversation.system() }),
        json!({ "role": "user", "content": conversation.opening() }),
    ];
    for round in &conversation.rounds {
        messages.push(assistant(round));
        let result = |call: &Call| json!({ "role": "tool", "tool_call_id": call.id, "content": call.result });
        messages.extend(round.calls.iter().map(result));
        messages.extend(round.prod().map(|prod| json!({ "role": "user", "content": prod })));
    }
    let tools = model.tools.iter().map(|tool| {
        let function = json!({
            "name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"],
        });
        json!({ "type": "function", "function": function })
    });
    json!({ "model": model.name, "messages": messages, "tools": tools.collect::<Value>() })
}

fn assistant(round: &Round) -> Value {
    let mut message = json!({ "role": "assistant", "content": round.words() });
    if let Some(thought) = round.thoughts.first() {
        message["reasoning_content"] = thought.clone();
    }
    if !round.calls.is_empty() {
        let calls = round.calls.iter().map(|call| {
            let function = json!({ "name": call.name, "arguments": call.arguments.to_string() });
            json!({ "id": call.id, "type": "function", "function": function })
        });
        message["tool_calls"] = calls.collect();
    }
    message
}

fn reply(body: &Value) -> Option<Round> {
    let choice = &body["choices"][0];
    let message = choice.get("message").filter(|message| message.is_object())?;
    let texts = items(&message["content"]).map(|part| &part["text"]);
    let call =
        |call: &Value| Call::new(&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
    Some(Round {
        text: texts.chain([&message["content"], &message["refusal"]]).filter_map(Value::as_str).collect(),
        thoughts: message["reasoning_content"].as_str().map(Value::from).into_iter().collect(),
        calls: items(&message["tool_calls"]).map(call).collect(),
        ending: match choice["finish_reason"].as_str() {
            Some("length") => Ending::Cut,
            Some("content_filter") => Ending::Refused,
            _ if message["refusal"].as_str().is_some_and(|words| !words.is_empty()) => Ending::Refused,
            _ => Ending::Whole,
        },
    })
}
