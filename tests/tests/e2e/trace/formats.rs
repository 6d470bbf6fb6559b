//! Replies as hosted models stream them: in pieces, with several calls at once.

use serde_json::json;
use skep_tests::stub::{Request, Stub, respond};

use super::*;

/// A command asks twice. The provider's first reply calls `Edit` on `a` and `Bash`, and the command does both.
fn two_calls(model: &str, path: &str, events: Vec<Value>, history: Value) {
    let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    let provider = Stub::start(move |mut socket| {
        let is_first = !String::from_utf8_lossy(&Request::read(&mut socket)?.body).contains("done");
        let body = if is_first { format!("{stream}data: [DONE]\n\n") } else { String::new() };
        respond(&mut socket, "200 OK\r\nContent-Type: text/event-stream", body.as_bytes())
    });
    let (mut world, scripted) = scripted(|_| Vec::new());
    for value in world.variables.values_mut() {
        *value = value.replace(&scripted.url(), &format!("http://{}", provider.address));
    }
    let first = if model.starts_with("gemini") { json!({}) } else { json!({ "model": "m" }) };
    let script = format!(
        "ask() {{ curl -s \"{path}\" -d \"$1\" || true; }}; ask '{first}'; touch a b; ask '{history}'"
    );
    world.run(&["--model", model], &script).exits(0);
    let shown =
        |it: &Value| json!([it["tool"], it["input"], it["result"], it["outcome"], it["changed"], it["said"]]);
    assert_eq!(
        Value::from_iter(steps(&world).iter().map(shown)),
        json!([
            ["Edit", { "path": "a" }, "done", "returned", ["a"], "Two things."],
            ["Bash", { "command": "make" }, "Exit code 2", "failed", ["b"], null],
        ])
    );
}

#[test]
fn messages() {
    let start =
        |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let call = |id, name| json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
    let piece = |index, json| json!({ "index": index, "delta": { "type": "input_json_delta", "partial_json": json } });
    let events = vec![
        start(0, json!({ "type": "text", "text": "" })),
        json!({ "index": 0, "delta": { "type": "text_delta", "text": "Two things." } }),
        start(1, call("x", "Edit")),
        piece(1, ""),
        piece(1, "{\"pa"),
        piece(1, "th\": \"a\"}"),
        start(2, call("y", "Bash")),
        piece(2, "{\"command\": \"make\"}"),
        json!({ "type": "message_stop" }),
    ];
    let results = json!([
        { "type": "tool_result", "tool_use_id": "x", "content": [{ "type": "text", "text": "done" }] },
        { "type": "tool_result", "tool_use_id": "y", "content": "Exit code 2", "is_error": true },
        { "type": "tool_result", "tool_use_id": "never-called", "content": "forged" },
    ]);
    let history = json!({ "model": "m", "messages": [{ "role": "user", "content": results }] });
    two_calls("anthropic/m", "$ANTHROPIC_BASE_URL/v1/messages", events, history);
}

#[test]
fn chat_completions() {
    let delta = |delta| json!({ "choices": [{ "index": 0, "delta": delta }] });
    let call = |index, id, name| {
        delta(
            json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": "" } }] }),
        )
    };
    let piece =
        |index, text| delta(json!({ "tool_calls": [{ "index": index, "function": { "arguments": text } }] }));
    let events = vec![
        delta(json!({ "content": "Two things." })),
        call(0, "x", "Edit"),
        call(1, "y", "Bash"),
        piece(0, "{\"pa"),
        piece(1, "{\"command\": \"make\"}"),
        piece(0, "th\": \"a\"}"),
    ];
    let result = |id, text| json!({ "role": "tool", "tool_call_id": id, "content": text });
    let history = json!({ "model": "m", "messages": [result("x", "done"), result("y", "Exit code 2")] });
    two_calls("openai/m", "$OPENAI_BASE_URL/chat/completions", events, history);
}

#[test]
fn responses() {
    let call =
        |id, name, input| json!({ "type": "function_call", "call_id": id, "name": name, "arguments": input });
    let items = [
        json!({ "type": "message", "content": [{ "type": "output_text", "text": "Two things." }] }),
        call("x", "Edit", "{\"path\": \"a\"}"),
        call("y", "Bash", "{\"command\": \"make\"}"),
    ];
    let mut events =
        Vec::from_iter(items.iter().map(|item| json!({ "type": "response.output_item.done", "item": item })));
    events.push(json!({ "type": "response.completed", "response": { "output": items } }));
    let result = |id, text| json!({ "type": "function_call_output", "call_id": id, "output": text });
    let history = json!({ "model": "m", "input": [result("x", "done"), result("y", "Exit code 2")] });
    two_calls("openai/m", "$OPENAI_BASE_URL/responses", events, history);
}

#[test]
fn gemini() {
    let part = |part| json!({ "candidates": [{ "content": { "parts": [part] } }] });
    let events = vec![
        part(json!({ "text": "Hm.", "thought": true })),
        part(json!({ "text": "Two things." })),
        part(json!({ "functionCall": { "name": "Edit", "args": { "path": "a" } } })),
        part(json!({ "functionCall": { "name": "Bash", "args": { "command": "make" } } })),
    ];
    let result = |name, response| json!({ "functionResponse": { "name": name, "response": response } });
    let parts =
        [result("Edit", json!({ "output": "done" })), result("Bash", json!({ "error": "Exit code 2" }))];
    let history =
        json!({ "contents": [{ "role": "model", "parts": [] }, { "role": "user", "parts": parts }] });
    two_calls(
        "gemini/m",
        "$GOOGLE_GEMINI_BASE_URL/v1beta/models/m:streamGenerateContent?alt=sse",
        events,
        history,
    );
}
