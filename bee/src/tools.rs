//! A client of Skep's tools. Their MCP server is stateless, so a request needs no handshake.

use serde_json::{Value, json};
use skep_proto::{TOOLS_ADDRESS, TOOLS_PATH};

use crate::http;

const USAGE: &str = "usage: /skep/bee tool [NAME [JSON]]";
const HEADERS: [(&str, &str); 2] =
    [("accept", "application/json, text/event-stream"), ("mcp-protocol-version", "2025-11-25")];

/// `/skep/bee tool`: returns what to print.
pub async fn command(arguments: &[String]) -> Result<String, String> {
    match arguments {
        [] => Ok(Value::from(list().await?).to_string()),
        [name] => call(name, json!({})).await,
        [name, text] => match serde_json::from_str(text) {
            Ok(object @ Value::Object(_)) => call(name, object).await,
            Ok(_) => Err("the arguments must be a JSON object".to_owned()),
            Err(cause) => Err(format!("the arguments are not JSON: {cause}")),
        },
        _ => Err(USAGE.to_owned()),
    }
}

/// Each tool has a `name`, a `description` and an `inputSchema`.
pub async fn list() -> Result<Vec<Value>, String> {
    Ok(request("tools/list", json!({})).await?["tools"].as_array().cloned().unwrap_or_default())
}

pub async fn call(name: &str, arguments: Value) -> Result<String, String> {
    let result = request("tools/call", json!({ "name": name, "arguments": arguments })).await?;
    let blocks = result["content"].as_array().into_iter().flatten();
    let text = blocks.filter_map(|block| block["text"].as_str()).collect();
    if result["isError"] == true { Err(text) } else { Ok(text) }
}

async fn request(method: &str, params: Value) -> Result<Value, String> {
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let reply = http::post(TOOLS_ADDRESS, TOOLS_PATH, &HEADERS, &body)
        .await
        .map_err(|cause| format!("Skep's tools did not answer, and only a runner has them: {cause}"))?;
    let text = String::from_utf8_lossy(reply.body());
    // The answer is one line, alone or as the data of an event.
    let lines = text.lines().map(|line| line.strip_prefix("data:").unwrap_or(line));
    let mut messages = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
    match messages.find(|message| message["id"] == 1) {
        Some(mut message) if message["result"].is_object() => Ok(message["result"].take()),
        Some(message) => Err(format!("Skep's tools refused the request: {}", message["error"]["message"])),
        None => Err(format!("Skep's tools refused the request ({}): {}", reply.status(), text.trim())),
    }
}
