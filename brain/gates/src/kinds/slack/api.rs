//! Slack's Web API.

use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use skep_core::Error;
use skep_core::secret::Secret;
use skep_core::terminal::inert_line;

use crate::kinds::chat;
use crate::{Fault, GateResult};

pub(crate) const WHICH_TOKEN: &str =
    "token is the bot's (xoxb-…), and app_token is the app-level one (xapp-…)";
const OPEN: &str = "apps.connections.open";
const PAGE: &str = "200";
/// So 10,000 items of any one list are read.
const MAX_PAGES: usize = 50;

pub struct Api {
    pub client: reqwest::Client,
    pub url: String,
    pub token: Secret,
    pub app_token: Secret,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Once,
    /// Waits out rate limits, for work that would otherwise meet the same limit at each new start.
    Patient,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    error: Option<String>,
    needed: Option<String>,
    ok: bool,
}

#[derive(Deserialize)]
struct Page {
    #[serde(alias = "channels")]
    messages: Vec<Box<RawValue>>,
    response_metadata: Option<Next>,
}

#[derive(Deserialize)]
struct Next {
    next_cursor: Option<String>,
}

impl Api {
    /// Arguments go as a form, which every method takes. Only some take JSON.
    pub async fn call<T: DeserializeOwned>(&self, method: &str, arguments: &[(&str, &str)]) -> GateResult<T> {
        let (key, token) =
            if method == OPEN { ("app_token", &self.app_token) } else { ("token", &self.token) };
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(arguments).finish();
        let request = self.client.post(format!("{}/{method}", self.url)).bearer_auth(token.expose());
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
        let answer = chat::send("Slack", request.timeout(chat::PATIENCE)).await?;
        let outcome: Outcome = serde_json::from_slice(answer.body()).unwrap_or_default();
        if outcome.ok {
            let odd = |_| Error::failed(format!("Slack's answer to {method} can't be read"));
            return Ok(serde_json::from_slice(answer.body()).map_err(odd)?);
        }
        let said = outcome.error.as_ref().map_or(answer.status().to_string(), |code| inert_line(code, 100));
        let error = Error::failed(format!("Slack answered {method} with {said}"));
        let pause = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(match (answer.status().as_u16(), said.as_str()) {
            (429, _) | (_, "ratelimited" | "rate_limited") => chat::slow_down(pause, error),
            (408 | 500.., _)
            | (_, "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout") => {
                Fault::Transient(error)
            }
            _ if outcome.error.is_none() => Fault::Transient(error.hint("check url")),
            (_, "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive") => {
                Fault::Permanent(error.hint(format!("check the gate's {key}")))
            }
            (_, "not_allowed_token_type") => Fault::Permanent(error.hint(WHICH_TOKEN)),
            (_, "missing_scope") => {
                let scope = inert_line(outcome.needed.unwrap_or_default(), 100);
                Fault::Permanent(error.hint(format!("give the gate's {key} the scope {scope}")))
            }
            _ => Fault::Permanent(error),
        })
    }

    /// It is good for one connection.
    pub(crate) async fn socket_address(&self) -> GateResult<Secret> {
        #[derive(Deserialize)]
        struct Opened {
            url: String,
        }
        Ok(Secret::new(self.call::<Opened>(OPEN, &[]).await?.url))
    }

    /// Oldest first.
    pub async fn thread(&self, channel: &str, ts: &str, pace: Pace) -> GateResult<Vec<Box<RawValue>>> {
        self.list("conversations.replies", &[("channel", channel), ("ts", ts)], pace, |_| false).await
    }

    /// Reads pages until the last item of one `is_enough`.
    pub async fn list(
        &self,
        method: &str,
        arguments: &[(&str, &str)],
        pace: Pace,
        is_enough: impl Fn(&RawValue) -> bool,
    ) -> GateResult<Vec<Box<RawValue>>> {
        let mut items = Vec::new();
        let mut cursor = None::<String>;
        for _ in 0..MAX_PAGES {
            let mut arguments = [arguments, &[("limit", PAGE)]].concat();
            arguments.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let page = self.page(method, &arguments, pace).await?;
            items.extend(page.messages);
            cursor = page.response_metadata.and_then(|it| it.next_cursor).filter(|it| !it.is_empty());
            if cursor.is_none() || items.last().is_some_and(|last| is_enough(last)) {
                break;
            }
        }
        Ok(items)
    }

    async fn page(&self, method: &str, arguments: &[(&str, &str)], pace: Pace) -> GateResult<Page> {
        let mut failures = 0;
        loop {
            let pause = match self.call(method, arguments).await {
                Err(Fault::RetryAfter(pause, _)) if pace == Pace::Patient => pause,
                Err(Fault::Transient(_)) if pace == Pace::Patient && failures < 3 => {
                    failures += 1;
                    Duration::from_secs(failures)
                }
                answer => return answer,
            };
            tokio::time::sleep(pause).await;
        }
    }
}
