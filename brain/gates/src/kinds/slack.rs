//! Slack: events over Socket Mode, and everything else over the Web API.

mod api;
mod history;
mod posted;
mod socket;

use std::path::PathBuf;
use std::sync::OnceLock;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use sha2::{Digest, Sha256};
use skep_core::secret_source::SecretCommand;
use skep_core::untrusted::Untrusted;
use skep_core::{Error, Result};

use self::api::Api;
use self::posted::{Bot, Posted};
use super::{Table, chat};
use crate::{Fault, Gate, GateResult, Inbox, Message, Setup, Source, Trigger};

const API: &str = "https://slack.com/api";
/// `chat.update` takes 4,000 characters. Bytes are the strictest reading of that.
const MAX_BYTES: usize = 4000;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlackTable {
    url: Option<String>,
    token_env: Option<String>,
    token_file: Option<PathBuf>,
    token_command: Option<SecretCommand>,
    app_token_env: Option<String>,
    app_token_file: Option<PathBuf>,
    app_token_command: Option<SecretCommand>,
}

impl SlackTable {
    fn tokens(&self) -> [Source<'_>; 2] {
        [
            Source {
                key: "token",
                env: self.token_env.as_deref(),
                file: self.token_file.as_deref(),
                command: self.token_command.as_ref(),
            },
            Source {
                key: "app_token",
                env: self.app_token_env.as_deref(),
                file: self.app_token_file.as_deref(),
                command: self.app_token_command.as_ref(),
            },
        ]
    }
}

impl Table for SlackTable {
    fn kind(&self) -> &'static str {
        "slack"
    }

    fn secrets(&self) -> Vec<Source<'_>> {
        self.tokens().into()
    }

    fn check_id(&self, id: &str) -> Result<(), &'static str> {
        let shape = |id: &str, letters: [char; 2]| {
            let is_name = id.contains(char::is_lowercase) && id.chars().all(char::is_alphabetic);
            id.to_uppercase().starts_with(letters)
                && id.chars().all(|c| c.is_ascii_alphanumeric())
                && !is_name
        };
        let (team, user) = id.split_once(':').unwrap_or(("T", id));
        let is_id = shape(team, ['T', 'E']) && shape(user, ['U', 'W']);
        is_id.then_some(()).ok_or("a member id on Slack is like U012AB3CD: copy it from the person's profile")
    }

    fn open(&self, setup: &Setup<'_>) -> Result<Box<dyn Gate>> {
        let url = chat::address(self.url.as_deref(), API)?;
        let [token, app_token] = self.tokens().map(|source| setup.secret(source));
        let api = Api { client: setup.client.clone(), url, token: token?, app_token: app_token? };
        if api.token.expose().starts_with("xapp-") || api.app_token.expose().starts_with("xox") {
            return Err(Error::usage("its tokens are mixed up").hint(api::WHICH_TOKEN));
        }
        Ok(Box::new(Slack { api, bot: OnceLock::new() }))
    }
}

struct Slack {
    api: Api,
    bot: OnceLock<Bot>,
}

impl Slack {
    fn bot(&self) -> Result<&Bot> {
        self.bot.get().ok_or_else(|| Error::failed("Slack has yet to say who the bot is"))
    }

    async fn thread(&self, thread: &str) -> GateResult<impl Iterator<Item = Posted>> {
        let (channel, ts) = parts(thread)?;
        let messages = self.api.thread(channel, ts, api::Pace::Once).await?;
        Ok(messages.into_iter().filter_map(|message| serde_json::from_str(message.get()).ok()))
    }

    /// `chat.update` can't turn markup off, so the words go in rich text, which is never parsed.
    /// `text` is only what a notification shows.
    async fn show<T: serde::de::DeserializeOwned>(
        &self,
        method: &str,
        place: &[(&str, &str)],
        key: &str,
        message: &Message,
    ) -> GateResult<T> {
        let text = |text: &str| json!({ "type": "text", "text": text });
        let mut head = vec![text(&message.headline)];
        if let Some(link) = &message.link {
            head.extend([text("\n"), json!({ "type": "link", "url": link })]);
        }
        let mut parts = vec![json!({ "type": "rich_text_section", "elements": head })];
        if !message.body.is_empty() {
            parts.push(json!({ "type": "rich_text_preformatted", "elements": [text(&message.body)] }));
        }
        // Each version of a message needs an id of its own.
        let id = format!("{key}-{}", hex::encode(&Sha256::digest(message.plain())[..8]));
        let blocks = json!([{ "type": "rich_text", "block_id": id, "elements": parts }]).to_string();
        let notice = escaped(&message.headline);
        let words = [("text", &notice[..]), ("blocks", &blocks), ("parse", "none"), ("link_names", "false")];
        self.api.call(method, &[place, &words].concat()).await
    }
}

#[async_trait]
impl Gate for Slack {
    async fn check(&self) -> GateResult<()> {
        let bot: Bot = self.api.call("auth.test", &[]).await?;
        if bot.bot_id.is_none() {
            return Err(Fault::Permanent(Error::usage("its token is a person's").hint(api::WHICH_TOKEN)));
        }
        self.api.socket_address().await?;
        self.bot.get_or_init(|| bot);
        Ok(())
    }

    async fn listen(&self, inbox: &dyn Inbox) -> GateResult<()> {
        socket::listen(&self.api, self.bot()?, inbox).await
    }

    async fn context(&self, trigger: &Trigger) -> GateResult<Untrusted> {
        if trigger.id == trigger.thread {
            return Ok(Untrusted::default());
        }
        let bot = self.bot()?;
        let (_, ts) = parts(&trigger.id)?;
        let before = self.thread(&trigger.thread).await?.take_while(|message| message.ts.text != ts);
        Ok(Untrusted::new(before.filter_map(|message| message.transcript(bot)).collect::<String>()))
    }

    fn fits(&self, message: &Message) -> bool {
        escaped(&message.plain()).len() <= MAX_BYTES
    }

    async fn post(&self, thread: &str, key: &str, message: &Message) -> GateResult<String> {
        #[derive(Deserialize)]
        struct Sent {
            ts: String,
        }
        let (channel, ts) = parts(thread)?;
        let place = [("channel", channel), ("thread_ts", ts)];
        let inert = [("mrkdwn", "false"), ("unfurl_links", "false"), ("unfurl_media", "false")];
        let sent: Sent = self.show("chat.postMessage", &[&place[..], &inert].concat(), key, message).await?;
        Ok(format!("{channel}:{}", sent.ts))
    }

    async fn find(&self, thread: &str, key: &str) -> GateResult<Option<String>> {
        let bot = self.bot()?;
        let (channel, _) = parts(thread)?;
        let found = self.thread(thread).await?.find(|message| message.is_by(bot) && message.has_key(key));
        Ok(found.map(|message| message.id(channel)))
    }

    async fn edit(&self, _thread: &str, id: &str, key: &str, message: &Message) -> GateResult<()> {
        let (channel, ts) = parts(id)?;
        self.show::<IgnoredAny>("chat.update", &[("channel", channel), ("ts", ts)], key, message)
            .await
            .map(drop)
    }
}

/// A message is named `CHANNEL:TS`, and a thread by its first message.
fn parts(id: &str) -> GateResult<(&str, &str)> {
    id.split_once(':').ok_or_else(|| Fault::Permanent(Error::failed(format!("{id} is not a Slack message"))))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
