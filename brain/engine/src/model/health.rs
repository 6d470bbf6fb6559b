//! Decides when a provider's answers mean that the mission can't go on.

use std::sync::atomic::{AtomicU32, Ordering};

use http::StatusCode;
use serde_json::Value;
use skep_core::Error;
use skep_core::untrusted::Untrusted;
use tokio::sync::SetOnce;

use super::Route;
use super::refusal::Refusal;

/// How many faults in a row, of a kind that could pass, end the mission.
pub(crate) const MAX_STRIKES: u32 = 5;

#[derive(Default)]
pub struct Health {
    /// The first cause stands.
    pub failure: SetOnce<Error>,
    strikes: AtomicU32,
}

impl Health {
    /// Ends the mission, and gives the answer that tells the bee.
    pub fn fail(&self, error: Error) -> Refusal {
        let refusal = Refusal::fatal(&error);
        let _ = self.failure.set(error);
        refusal
    }

    pub fn answered(&self) {
        self.strikes.store(0, Ordering::Relaxed);
    }

    /// For a provider that gave no usable answer. `cause` is already redacted.
    pub fn unreachable(&self, route: &Route, cause: &str) -> Refusal {
        let name = &route.provider.name;
        let origin = route.provider.url.origin().ascii_serialization();
        self.strike(
            Error::failed(format!("could not reach the provider `{name}` at {origin}: {cause}"))
                .hint("check its base URL, and that this machine can connect to it"),
        );
        Refusal::bad_gateway(format!("could not reach the provider `{name}`: {cause}"))
    }

    /// Fails if the error is about the key, since providers quote parts of a key that no redactor knows.
    pub(crate) fn check_key(&self, route: &Route, status: StatusCode, body: &[u8]) -> Result<(), Refusal> {
        let error = error_of(body);
        let mut details = error["details"].as_array().into_iter().flatten();
        if status != StatusCode::UNAUTHORIZED && !details.any(|detail| detail["reason"] == "API_KEY_INVALID")
        {
            return Ok(());
        }
        if let Some(error) = route.provider.missing_key() {
            return Err(self.fail(error));
        }
        let name = &route.provider.name;
        let status = status.as_u16();
        let error = match route.provider.key {
            Some(_) => Error::failed(format!("the provider `{name}` refused the key (HTTP {status})"))
                .hint("give it a valid key, then retry the mission"),
            None => Error::failed(format!("the provider `{name}` wants a key (HTTP {status})"))
                .hint(format!("set key_env or key_file under [providers.{name}] in config.toml")),
        };
        Err(self.fail(error))
    }

    /// For any other error from an inference endpoint. `body` is already redacted.
    pub(crate) fn declined(&self, route: &Route, status: StatusCode, body: &[u8]) {
        let error = error_of(body);
        let hint = match status {
            StatusCode::NOT_FOUND => "check the name in --model, and the provider's base URL",
            StatusCode::PAYMENT_REQUIRED | StatusCode::FORBIDDEN => {
                "check that the account may use this model"
            }
            _ if error["type"] == "insufficient_quota" => "check the account's credit with the provider",
            _ => return self.answered(),
        };
        let words = error["message"].as_str().map_or_else(|| Untrusted::from_bytes(body), Untrusted::new);
        let model = &route.model;
        let status = status.as_u16();
        let words = words.line(200);
        self.strike(
            Error::failed(format!("the provider declined {model} (HTTP {status}): {words}")).hint(hint),
        );
    }

    fn strike(&self, error: Error) {
        if self.strikes.fetch_add(1, Ordering::Relaxed) >= MAX_STRIKES - 1 {
            self.fail(error);
        }
    }
}

/// The `error` of a reply, which Gemini may wrap in an array.
fn error_of(body: &[u8]) -> Value {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    reply.get(0).unwrap_or(&reply)["error"].clone()
}
