//! A mock of Slack's Web API and Socket Mode.
//!
//! It was read against Slack's own `@slack/web-api` 8.8.0 (arguments, answers, paging), `@slack/types`
//! 3.4.0 (events, blocks) and `@slack/socket-mode` 3.2.0 (envelopes, acknowledgements, disconnects),
//! and against Slack's pages on the Events API's retries and on `chat.update`'s errors. It was never
//! compared with the live service.

mod socket;
mod web;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use serde_json::{Value, json};

use self::socket::Envelope;
pub use self::socket::Link;
use super::{Chat, ChatState, Person, merge};
use crate::stub::Stub;

const TOKEN: &str = "xoxb-made-up-bot-token";
const APP_TOKEN: &str = "xapp-made-up-app-token";
const BOT: &str = "U0SKEP";
const TEAM: &str = "T0HOME";
const CHANNEL: &str = "C0WORK";

pub struct Slack {
    web: Stub,
    _sockets: Stub,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    state: ChatState,
    /// Oldest first, each with its `channel`.
    messages: Vec<Value>,
    last_micros: i64,
    /// Those that have yet to be used.
    tickets: Vec<String>,
    unacknowledged: VecDeque<Envelope>,
    envelopes: usize,
    /// One for each connection that there has been. Events go to the last.
    links: Vec<Link>,
}

impl Slack {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// A message in the channel, as Slack spells it, with `more` put over its fields. Its id is
    /// `CHANNEL:TS`.
    pub fn write(&self, person: Person, text: &str, more: &Value) -> String {
        let mut message = json!({ "user": Self::id(person), "team": TEAM, "channel": CHANNEL, "text": text });
        merge(&mut message, more);
        self.state().store(message)
    }

    pub fn mention(text: &str) -> String {
        format!("<@{BOT}> {}", escaped(text))
    }

    /// What becomes of the connection that is open.
    pub fn set_link(&self, link: Link) {
        *self.state().links.last_mut().unwrap() = link;
    }

    pub fn connections(&self) -> usize {
        self.state().links.len()
    }

    /// Slack has used up its retries, so only history has what was written.
    pub fn give_up_on_events(&self) {
        self.state().unacknowledged.clear();
    }

    /// Sends a message's events again, as when an acknowledgement was lost.
    pub fn deliver_again(&self, id: &str) {
        let mut state = self.state();
        let message = state.messages.iter().find(|it| id_of(it) == id).unwrap().clone();
        state.announce(&message);
    }
}

impl Chat for Slack {
    const KIND: &str = "slack";
    const POST: &str = "chat.postMessage";
    const EDIT: &str = "chat.update";

    fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let for_sockets = Arc::clone(&state);
        let for_web = Arc::clone(&state);
        let sockets = Stub::start(move |socket| socket::serve(&for_sockets, socket));
        let address = sockets.address;
        Self {
            web: Stub::start(move |socket| web::serve(&for_web, address, socket)),
            _sockets: sockets,
            state,
        }
    }

    fn keys(&self) -> String {
        let tokens = "token_env = 'SLACK_TOKEN'\napp_token_env = 'SLACK_APP_TOKEN'";
        format!("kind = 'slack'\nurl = 'http://{}/api'\n{tokens}\n", self.web.address)
    }

    fn variables(&self) -> Vec<(&'static str, &'static str)> {
        vec![("SLACK_TOKEN", TOKEN), ("SLACK_APP_TOKEN", APP_TOKEN)]
    }

    fn id(person: Person) -> String {
        format!("U{person}")
    }

    fn call(&self, person: Person, text: &str) -> String {
        self.write(person, &Self::mention(text), &json!({}))
    }

    fn called_earlier(&self, person: Person, text: &str) -> String {
        let ts = spelt(Timestamp::now().as_microsecond() - 60_000_000);
        self.write(person, &Self::mention(text), &json!({ "ts": ts }))
    }

    fn whisper(&self, person: Person, text: &str) -> String {
        self.write(person, &escaped(text), &json!({ "channel": format!("D{person}") }))
    }

    fn reply(&self, person: Person, to: &str, text: &str) -> String {
        let to = self.state().messages.iter().find(|it| id_of(it) == to).unwrap().clone();
        let place =
            json!({ "channel": to["channel"], "thread_ts": to.get("thread_ts").unwrap_or(&to["ts"]) });
        self.write(person, &escaped(text), &place)
    }

    fn garble(&self) {
        self.state().queue(json!({ "type": "message", "channel": CHANNEL, "ts": [], "text": 5 }));
    }

    fn is_drained(&self) -> bool {
        self.state().unacknowledged.is_empty()
    }

    fn with_state<T>(&self, act: impl FnOnce(&mut ChatState) -> T) -> T {
        act(&mut self.state().state)
    }
}

impl State {
    fn store(&mut self, fields: Value) -> String {
        self.last_micros = Timestamp::now().as_microsecond().max(self.last_micros + 1);
        let mut message = json!({ "type": "message", "ts": spelt(self.last_micros) });
        merge(&mut message, &fields);
        self.announce(&message);
        let id = id_of(&message);
        self.messages.push(message);
        self.messages.sort_by_key(|it| text(it, "ts").to_owned());
        id
    }

    /// An app that subscribes to both is told of a mention in a channel twice.
    fn announce(&mut self, message: &Value) {
        let mut event = message.clone();
        event["event_ts"] = message["ts"].clone();
        let is_direct = text(message, "channel").starts_with('D');
        if !is_direct && text(message, "text").contains(&format!("<@{BOT}>")) {
            let mut mention = event.clone();
            mention["type"] = "app_mention".into();
            self.queue(mention);
        }
        event["channel_type"] = if is_direct { "im" } else { "channel" }.into();
        self.queue(event);
    }

    fn queue(&mut self, event: Value) {
        self.envelopes += 1;
        self.unacknowledged.push_back(Envelope::new(self.envelopes, event));
    }
}

fn text<'a>(of: &'a Value, key: &str) -> &'a str {
    of[key].as_str().unwrap_or_default()
}

fn id_of(message: &Value) -> String {
    format!("{}:{}", text(message, "channel"), text(message, "ts"))
}

fn spelt(micros: i64) -> String {
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
