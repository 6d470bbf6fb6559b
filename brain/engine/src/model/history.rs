//! Reads from a request's history which conversation it belongs to, and what the agent's tools gave.

use std::hash::{DefaultHasher, Hash, Hasher};

use http::HeaderMap;
use skep_core::step::both_ends;
use skep_proto::json::Json;

use super::meter::Format;

/// More than is kept, so that a secret which this cuts in two lies in the part that is dropped later.
const MAX_RESULT_BYTES: usize = 256 * 1024;
/// Agents name a subagent's thread in one of these.
const THREAD_HEADERS: [&str; 5] =
    ["x-claude-code-agent-id", "thread-id", "session_id", "x-openai-subagent", "x-session-affinity"];

/// What the agent says that one of its tools gave.
#[derive(Debug, PartialEq, Eq)]
pub struct ToolResult {
    pub id: String,
    pub text: String,
    pub has_failed: bool,
}

fn messages(request: &Json) -> impl DoubleEndedIterator<Item = &Json> {
    ["messages", "input", "contents"].into_iter().flat_map(|name| request[name].items())
}

/// The pieces of text in a message's content, which is a string or a list of parts.
fn texts(content: &Json) -> impl Iterator<Item = &str> {
    content.items().map(|part| &part["text"]).chain([content]).filter_map(Json::as_str)
}

/// What the user said before the model first spoke.
pub fn opening(request: &Json) -> impl Iterator<Item = &str> {
    let is_models = |message: &Json| {
        let is_item =
            message["type"].as_str().is_some_and(|kind| kind.ends_with("_call") || kind == "reasoning");
        is_item || message["role"] == "assistant" || message["role"] == "model"
    };
    let first = messages(request).take_while(move |message| !is_models(message));
    first
        .filter(|message| message["role"] == "user")
        .flat_map(|it| texts(&it["content"]).chain(texts(&it["parts"])))
}

/// A number that stays the same through one conversation.
pub fn conversation(request: &Json, headers: &HeaderMap) -> u64 {
    let mut hasher = DefaultHasher::new();
    opening(request).for_each(|text| text.hash(&mut hasher));
    THREAD_HEADERS.iter().for_each(|name| headers.get(*name).hash(&mut hasher));
    hasher.finish()
}

/// The results for the `awaited` calls, oldest first. An agent sends each again with every later request.
pub fn results(format: Format, request: &Json, mut awaited: Vec<String>) -> Vec<ToolResult> {
    let mut found = Vec::new();
    for message in messages(request).rev() {
        // Gemini's results name only their tool, so older turns would answer newer calls.
        if awaited.is_empty() || (format == Format::Gemini && message["role"] == "model") {
            break;
        }
        for part in message["content"].items().chain(message["parts"].items()).chain([message]).rev() {
            let (id, content) = match format {
                Format::Messages => (&part["tool_use_id"], &part["content"]),
                Format::ChatCompletions => (&part["tool_call_id"], &part["content"]),
                Format::Responses if part["type"].as_str().is_some_and(|it| it.ends_with("_output")) => {
                    (&part["call_id"], &part["output"])
                }
                Format::Responses => continue,
                Format::Gemini => (&part["functionResponse"]["name"], &part["functionResponse"]["response"]),
            };
            if let Some(place) = awaited.iter().position(|call| id.as_str() == Some(call)) {
                let text = both_ends(&words(content), MAX_RESULT_BYTES);
                let is_error = part["is_error"] == Json::Bool(true) || !content["error"].is_unset();
                found.push(ToolResult {
                    id: awaited.swap_remove(place),
                    has_failed: is_error || names_failure(&text),
                    text,
                });
            }
        }
    }
    found.reverse();
    found
}

/// A picture is only named.
fn words(content: &Json) -> String {
    match content {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(parts) => Vec::from_iter(parts.iter().map(words)).join("\n"),
        _ => match (
            ["text", "output", "error"].iter().find_map(|name| content[*name].as_str()),
            content["type"].as_str(),
        ) {
            (Some(text), _) => text.to_owned(),
            (None, Some(kind)) => format!("[{kind}]"),
            (None, None) => content.to_string(),
        },
    }
}

/// Only Anthropic's format has a flag for this. Agents put a command's status in a line before or after its output.
fn names_failure(text: &str) -> bool {
    const LEADS: [&str; 4] = ["exit code", "exit status", "exited with code", "\"exit_code\""];
    text.lines().take(5).chain(text.lines().rev().take(5)).any(|line| {
        let line = line[..line.floor_char_boundary(120)].to_ascii_lowercase();
        let status = LEADS.iter().find_map(|lead| line.split_once(lead)).map(|(_, rest)| rest);
        status.is_some_and(|rest| rest.trim_start_matches([':', ' ']).starts_with(|c| matches!(c, '1'..='9')))
    })
}
