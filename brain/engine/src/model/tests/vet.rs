//! A request can't make the provider reach out on the bee's behalf.

use serde_json::{Value, json};

use crate::model::meter::Format::{self, ChatCompletions, Gemini, Messages, Responses};
use crate::model::vet::{MAX_PUNCTUATION, vet};

fn passed(format: Format, body: &Value) -> Option<Value> {
    let vetted = vet(format, Some("m"), body.to_string().as_bytes()).ok()?;
    let mut body: Value = serde_json::from_slice(&vetted.body).unwrap();
    if format == Responses {
        assert_eq!(body.as_object_mut().unwrap().remove("store"), Some(json!(false)));
    }
    Some(body)
}

/// A request whose one message has this one part.
fn holding(format: Format, part: &Value) -> Value {
    match format {
        Messages => json!({ "messages": [{ "content": [{ "type": "tool_result", "content": [part] }] }] }),
        ChatCompletions => json!({ "messages": [{ "role": "user", "content": [part] }] }),
        Responses => json!({ "input": [part] }),
        Gemini => json!({ "contents": [{ "parts": [part] }] }),
    }
}

#[test]
fn data_that_is_named_is_refused_and_data_that_is_carried_passes() {
    let far = "https://example.test/x";
    let near = "data:image/png;base64,AA==";
    let inline = json!({ "source": { "type": "base64", "data": "AA==" } });
    for (format, named, carried) in [
        (Messages, json!({ "source": { "type": "url", "url": far } }), inline.clone()),
        (Messages, json!({ "source": { "type": "file", "file_id": "f" } }), inline.clone()),
        (Messages, json!({ "Source": inline["source"] }), inline.clone()),
        (Messages, json!({ "ſource": inline["source"] }), inline),
        (
            Messages,
            json!({ "type": "container_upload" }),
            json!({ "source": { "type": "text", "data": far } }),
        ),
        (
            Messages,
            json!({ "input": { "url": far } }),
            json!({ "type": "tool_use", "input": { "URL": far } }),
        ),
        (ChatCompletions, json!({ "image_url": { "url": far } }), json!({ "image_url": { "url": near } })),
        (ChatCompletions, json!({ "video_url": [far] }), json!({ "text": far })),
        (ChatCompletions, json!({ "file": { "file_data": far } }), json!({ "file": { "file_data": near } })),
        (
            Responses,
            json!({ "content": [{ "file_url": far }] }),
            json!({ "content": [{ "image_url": near }] }),
        ),
        (Responses, json!({ "file_id": "f" }), json!({ "file_id": null })),
        (
            Responses,
            json!({ "type": "item_reference", "id": "i" }),
            json!({ "type": "reasoning", "id": "i" }),
        ),
        (Responses, json!({ "id": "i" }), json!({ "id": "i", "role": "assistant" })),
        (Gemini, json!({ "fileData": { "fileUri": far } }), json!({ "inlineData": { "data": "AA==" } })),
        (Gemini, json!({ "file_data": {} }), json!({ "functionCall": { "args": { "fileUri": far } } })),
    ] {
        assert_eq!(passed(format, &holding(format, &named)), None, "{named}");
        assert_eq!(passed(format, &holding(format, &carried)), Some(holding(format, &carried)));
    }
}

#[test]
fn a_field_that_asks_for_more_than_inference_is_refused_unless_it_is_unset() {
    for (format, field, value) in [
        (Messages, "mcp_servers", json!([{}])),
        (Messages, "container", json!("c")),
        (Responses, "background", json!(true)),
        (Responses, "previous_response_id", json!("r")),
        (Responses, "prompt", json!({ "id": "p" })),
        (ChatCompletions, "web_search_options", json!({})),
        (ChatCompletions, "n", json!(50)),
        (ChatCompletions, "stream", json!(1)),
        (Gemini, "cached_content", json!("c")),
        (Gemini, "generationConfig", json!({ "candidate_count": 8 })),
    ] {
        assert_eq!(passed(format, &json!({ field: value })), None, "{field}");
        assert!(passed(format, &json!({ field: null })).is_some(), "{field}");
    }
}

#[test]
fn only_tools_that_the_agent_runs_are_kept() {
    let schema = json!({ "properties": { "url": { "type": "string" }, "Model": {}, "file_id": {} } });
    let function = json!({ "type": "function", "name": "f", "parameters": schema });
    let typed = |kinds: &str| kinds.split(' ').map(|kind| json!({ "type": kind })).collect::<Vec<_>>();
    for (format, kept, removed) in [
        (
            Messages,
            json!({ "name": "web_search", "input_schema": schema }),
            typed("web_search_20250305 web_fetch_20250910 code_execution_20250825 mcp_toolset advisor_1 new"),
        ),
        (
            Responses,
            function.clone(),
            typed("web_search mcp code_interpreter image_generation shell tool_search"),
        ),
        (ChatCompletions, function, typed("web_search browser_search")),
        (
            Gemini,
            json!({ "functionDeclarations": [{ "parametersJsonSchema": schema }] }),
            vec![json!({ "googleSearch": {}, "url_context": {} }), json!([{ "codeExecution": {} }])],
        ),
    ] {
        let all = [removed.clone(), vec![kept.clone()]].concat();
        assert_eq!(passed(format, &json!({ "tools": all })), Some(json!({ "tools": [kept] })));
        assert_eq!(passed(format, &json!({ "tools": removed, "tool_choice": "required" })), Some(json!({})));
        assert_eq!(passed(format, &json!({ "tools": removed[0] })), None);
    }
}

#[test]
fn tools_nested_in_the_input_or_in_a_count_are_vetted_too() {
    let nested = |tools: Value| json!({ "input": [{ "type": "additional_tools", "tools": [{ "type": "namespace", "tools": tools }] }] });
    let body = nested(json!([{ "type": "mcp" }, { "type": "custom" }]));
    assert_eq!(passed(Responses, &body), Some(nested(json!([{ "type": "custom" }]))));

    let count = json!({ "generateContentRequest": { "model": "other", "tools": [{ "urlContext": {} }] } });
    let expected = json!({ "generateContentRequest": { "model": "models/m", "tools": [] } });
    assert_eq!(passed(Gemini, &count), Some(expected));
}

#[test]
fn a_chat_stream_always_asks_for_usage_and_unknown_fields_are_dropped() {
    let body = json!({ "stream": true, "stream_options": { "include_usage": false }, "plugins": ["web"] });
    let expected = json!({ "stream": true, "stream_options": { "include_usage": true } });
    assert_eq!(passed(ChatCompletions, &body), Some(expected));
    assert_eq!(passed(ChatCompletions, &json!({ "service_tier": "priority" })), Some(json!({})));
}

#[test]
fn the_output_limit_is_the_loosest_that_a_server_could_read() {
    let limit = |body: &str| vet(ChatCompletions, None, body.as_bytes()).unwrap().max_output;
    assert_eq!(limit(r#"{"max_tokens":1,"max_completion_tokens":9}"#), Some(9));
    assert_eq!(limit(r#"{"max_tokens":-1,"max_completion_tokens":9}"#), None);
    assert_eq!(limit(r#"{"max_output_tokens":1}"#), None);
}

#[test]
fn a_body_that_would_swell_in_memory_or_is_no_object_is_refused() {
    let commas = "0,".repeat(MAX_PUNCTUATION);
    let deep = format!(r#"{{"messages":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    for body in [&format!(r#"{{"messages":[{commas}0]}}"#), &deep, "[]", "{} {}", ""] {
        assert!(vet(Messages, None, body.as_bytes()).is_err());
    }
    assert!(vet(Messages, None, format!(r#"{{"messages":["\"{commas}"]}}"#).as_bytes()).is_ok());
}
