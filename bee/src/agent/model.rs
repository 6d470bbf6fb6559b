//! Asks the model through the gateway, and tries again after a fault that may pass.

use std::time::Duration;

use hyper::body::Bytes;
use hyper::{Response, StatusCode};
use serde_json::json;
use skep_proto::MODEL_ADDRESS;
use skep_proto::json::Json;

use super::conversation::{Conversation, Ending, Round, shorten};
use super::{chat, emit, responses};
use crate::http;

const MAX_RETRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(60);
const MAX_REASON_BYTES: usize = 1000;

/// How providers and local servers say that a request is too long.
const TOO_LONG: [&str; 7] = [
    "context length",
    "context limit",
    "context size",
    "context window",
    "input is too long",
    "maximum number of tokens",
    "prompt is too long",
];

/// How providers say that they no longer take the thinking in a history.
const STALE_THINKING: [&str; 3] = ["`thinking` block", "thinking block", "encrypted content"];

/// A wire format.
pub struct Wire {
    pub path: &'static str,
    pub headers: &'static [(&'static str, &'static str)],
    pub request: fn(&Model, &Conversation) -> Json,
    pub reply: fn(&Json) -> Option<Round>,
    /// Takes the thinking out of [`Round::said`].
    pub drop_thinking: fn(&mut Vec<Json>),
}

pub struct Model<'a> {
    pub name: &'a str,
    /// As MCP declares them.
    pub tools: &'a [Json],
}

pub enum Fault {
    /// With how long the provider asks to be left alone.
    Passing(String, Option<Duration>),
    TooLong(String),
    StaleThinking(String),
    /// The server wants the other of OpenAI's two formats.
    WrongFormat(String, &'static Wire),
    Final(String),
}

impl Model<'_> {
    /// Each tool's name, description and schema. `schema_key` is what the format calls the last.
    pub fn declarations(&self, schema_key: &str) -> impl Iterator<Item = Json> {
        self.tools.iter().map(move |tool| {
            Json::default()
                .with("name", tool["name"].clone())
                .with("description", tool["description"].clone())
                .with(schema_key, tool["inputSchema"].clone())
        })
    }

    pub async fn ask(&self, conversation: &Conversation) -> Result<Round, Fault> {
        let wire = conversation.wire;
        let request = (wire.request)(self, conversation);
        for retry in 0..MAX_RETRIES {
            match once(wire, &request).await {
                Err(Fault::Passing(why, asked)) => {
                    emit(&json!({ "type": "retry", "reason": why }));
                    tokio::time::sleep(asked.unwrap_or(FIRST_PAUSE * (1 << retry)).min(MAX_PAUSE)).await;
                }
                settled => return settled,
            }
        }
        once(wire, &request).await
    }
}

async fn once(wire: &Wire, request: &Json) -> Result<Round, Fault> {
    let reply = http::post(MODEL_ADDRESS, wire.path, wire.headers, request)
        .await
        .map_err(|cause| Fault::Passing(format!("the model's reply did not arrive: {cause}"), None))?;
    let body: Json = serde_json::from_slice(reply.body()).unwrap_or_default();
    let round = if reply.status().is_success() { (wire.reply)(&body) } else { None };
    let mut round = round.ok_or_else(|| fault(wire, &reply, &body))?;
    // Its arguments may parse and still lack their end.
    if let Some(last) = round.calls.last_mut()
        && round.ending == Ending::Cut
    {
        last.fault = Some("the call was cut short at the limit on output: take smaller steps".to_owned());
    }
    Ok(round)
}

fn fault(wire: &Wire, reply: &Response<Bytes>, body: &Json) -> Fault {
    let status = reply.status();
    let text = String::from_utf8_lossy(reply.body());
    let words = body["error"]["message"].as_str().unwrap_or(&text);
    let what = if status.is_success() { "the model's reply is not understood" } else { "the request failed" };
    let mut why = format!("{what} (HTTP {}): {words}", status.as_u16());
    shorten(&mut why, MAX_REASON_BYTES);

    let header = |name| reply.headers().get(name)?.to_str().ok();
    let pause = |name, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
    let plain = text.to_lowercase().replace('_', " ");
    let is_busy = status == StatusCode::TOO_MANY_REQUESTS;
    let may_pass = is_busy || status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT;
    if status == StatusCode::PAYLOAD_TOO_LARGE || !is_busy && TOO_LONG.iter().any(|sign| plain.contains(sign))
    {
        Fault::TooLong(why)
    } else if let Some(other) = other_format(wire, status, &plain) {
        Fault::WrongFormat(why, other)
    } else if status == StatusCode::BAD_REQUEST && STALE_THINKING.iter().any(|sign| plain.contains(sign)) {
        Fault::StaleThinking(why)
    } else if may_pass && header("x-should-retry") != Some("false") {
        Fault::Passing(why, pause("retry-after-ms", 0.001).or_else(|| pause("retry-after", 1.0)))
    } else {
        Fault::Final(why)
    }
}

/// The format that an error calls for, if it is not `wire`.
fn other_format(wire: &Wire, status: StatusCode, words: &str) -> Option<&'static Wire> {
    let is_absent = matches!(status.as_u16(), 404 | 405 | 501);
    if wire.path == responses::WIRE.path && is_absent {
        return Some(&chat::WIRE);
    }
    (wire.path == chat::WIRE.path && words.contains("v1/responses")).then_some(&responses::WIRE)
}
