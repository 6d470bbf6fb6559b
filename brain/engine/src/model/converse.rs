//! The brain's own questions to a model. They pass the gateway like a bee's, and are metered like them.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use skep_core::error::{Cause, Context};
use skep_core::redact::Redactor;
use skep_core::untrusted::Untrusted;
use skep_core::usage::ModelFact;
use skep_core::{Error, Result};

use super::{Api, Budget, Gateway, ModelId, Route};
use crate::recorder::Recorder;

const MAX_REPLY_BYTES: usize = 4 << 20;
/// A local model on a slow processor needs minutes.
const PATIENCE: Duration = Duration::from_mins(10);
/// Before each further try, after an answer that says to try again.
const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
const CALL: &str = "call the model";

pub enum Turn {
    User(String),
    Model(Untrusted),
}

pub struct ModelClient {
    gateway: Gateway,
    model: ModelId,
    api: Api,
    max_tokens: u32,
}

impl ModelClient {
    pub fn new(route: Route, max_tokens: u32, redactor: Redactor, recorder: Recorder<ModelFact>) -> Self {
        Self::within(Vec::new(), route, max_tokens, redactor, recorder)
    }

    pub fn within(
        budgets: Vec<Budget>,
        route: Route,
        max_tokens: u32,
        redactor: Redactor,
        recorder: Recorder<ModelFact>,
    ) -> Self {
        let model = route.model.clone();
        let api = route.provider.api;
        Self { gateway: Gateway::new(vec![route], budgets, redactor, recorder), model, api, max_tokens }
    }

    pub async fn say(&self, system: &str, turns: &[Turn]) -> Result<Untrusted> {
        let (path, body) = self.request(system, turns);
        let mut pauses = PAUSES.into_iter();
        loop {
            let silent = |_| {
                Error::failed(format!("{} gave no answer in {} minutes", self.model, PATIENCE.as_secs() / 60))
            };
            let (status, reply) =
                tokio::time::timeout(PATIENCE, self.post(&path, &body)).await.map_err(silent)??;
            if status.is_success() {
                return self.text(&reply);
            }
            if let Some(error) = self.gateway.failure() {
                if error.cause == Some(Cause::DailyBudgetSpent) {
                    return Err(error);
                }
                return Err(
                    Error::failed(error.message).hint("`skep doctor` shows the providers and their keys")
                );
            }
            match pauses.next() {
                Some(pause) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                    tokio::time::sleep(pause).await;
                }
                _ => {
                    let words = reply.get(0).unwrap_or(&reply)["error"]["message"]
                        .as_str()
                        .unwrap_or("it gave no reason");
                    let status = status.as_u16();
                    let words = Untrusted::new(words).line(300);
                    return Err(Error::failed(format!(
                        "{} did not answer (HTTP {status}): {words}",
                        self.model
                    )));
                }
            }
        }
    }

    fn request(&self, system: &str, turns: &[Turn]) -> (String, Value) {
        let model = &self.model.name;
        let most = self.max_tokens;
        let messages = turns.iter().map(|turn| match (turn, self.api) {
            (Turn::User(text), Api::Gemini) => json!({ "role": "user", "parts": [{ "text": text }] }),
            (Turn::Model(text), Api::Gemini) => json!({ "role": "model", "parts": [{ "text": text.raw() }] }),
            (Turn::User(text), _) => json!({ "role": "user", "content": text }),
            (Turn::Model(text), _) => json!({ "role": "assistant", "content": text.raw() }),
        });
        let first = (self.api == Api::OpenAi).then(|| json!({ "role": "system", "content": system }));
        let messages: Vec<Value> = first.into_iter().chain(messages).collect();
        match self.api {
            Api::Anthropic => (
                "/anthropic/v1/messages".to_owned(),
                json!({ "model": model, "max_tokens": most, "system": system, "messages": messages }),
            ),
            Api::OpenAi => (
                "/openai/v1/chat/completions".to_owned(),
                json!({ "model": model, "max_completion_tokens": most, "messages": messages }),
            ),
            Api::Gemini => (
                format!("/gemini/v1beta/models/{model}:generateContent"),
                json!({
                    "systemInstruction": { "parts": [{ "text": system }] },
                    "contents": messages,
                    "generationConfig": { "maxOutputTokens": most },
                }),
            ),
        }
    }

    fn text(&self, reply: &Value) -> Result<Untrusted> {
        let joined = |parts: &Value| -> String {
            let spoken = parts.as_array().into_iter().flatten().filter(|part| part["thought"] != true);
            spoken.filter_map(|part| part["text"].as_str()).collect()
        };
        let text = match self.api {
            Api::Anthropic => joined(&reply["content"]),
            Api::OpenAi => reply["choices"][0]["message"]["content"].as_str().unwrap_or_default().to_owned(),
            Api::Gemini => joined(&reply["candidates"][0]["content"]["parts"]),
        };
        let endings = [
            &reply["stop_reason"],
            &reply["choices"][0]["finish_reason"],
            &reply["candidates"][0]["finishReason"],
        ];
        let is_cut =
            endings.iter().any(|it| matches!(it.as_str(), Some("max_tokens" | "length" | "MAX_TOKENS")));
        if is_cut || text.trim().is_empty() {
            let how = if is_cut { "was cut off in its reply" } else { "answered with no text" };
            return Err(Error::failed(format!("{} {how}", self.model))
                .hint("a model that reasons at length may need a higher oracle.max_tokens"));
        }
        Ok(Untrusted::new(text))
    }

    async fn post(&self, path: &str, body: &Value) -> Result<(StatusCode, Value)> {
        let request = Request::post(path).header("host", "gateway").header("anthropic-version", "2023-06-01");
        let request = request.body(Full::new(Bytes::from(body.to_string()))).context(CALL)?;
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(ours)).await.context(CALL)?;
        let exchange = async move {
            let (head, body) = sender.send_request(request).await.context(CALL)?.into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.context(CALL)?.to_bytes();
            Ok((head.status, serde_json::from_slice(&body).unwrap_or_default()))
        };
        // The other two end once the exchange drops its sender.
        tokio::join!(exchange, connection, self.gateway.serve(theirs)).0
    }
}
