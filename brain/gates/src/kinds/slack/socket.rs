//! The life of one Socket Mode connection.

use std::time::Duration;

use futures_util::{FutureExt, SinkExt, StreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use skep_core::error::Context;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use skep_net::causes;
use skep_net::oidc::is_safe;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use url::Url;

use super::api::Api;
use super::history;
use super::posted::{Bot, Posted};
use crate::kinds::chat;
use crate::{Fault, GateResult, Inbox, Trigger};

/// After this much silence Slack is pinged, and after as much again the socket is dead.
const SILENCE: Duration = Duration::from_secs(10);
/// How often the cursor is moved, each time by a write to the ledger.
const CURSOR_EVERY: Duration = Duration::from_secs(600);
const MAX_FRAME_BYTES: usize = 4 << 20;
const MAX_BURST: usize = 100;

type Socket = WebSocketStream<reqwest::Upgraded>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    #[serde(rename = "type")]
    kind: String,
    envelope_id: Option<String>,
    reason: String,
    payload: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Payload<T> {
    event: T,
}

#[derive(Deserialize)]
struct Kind {
    #[serde(rename = "type")]
    kind: String,
}

/// History is read while the socket is, because an event must be acknowledged within three seconds.
pub async fn listen(api: &Api, bot: &Bot, inbox: &dyn Inbox) -> GateResult<()> {
    let address = api.socket_address().await?;
    let socket = timeout(chat::PATIENCE, connect(&api.client, address.expose())).await;
    let socket = socket.context("open Slack's socket")??;
    let opened = Instant::now();
    let greeted = SetOnce::new();
    let keep_up = async {
        // Whatever is written after the greeting comes over the socket, and the rest is in history.
        let mut complete = *greeted.wait().await;
        history::catch_up(api, bot, inbox).await?;
        loop {
            history::mark(inbox, complete).await?;
            // The time is taken first: a machine that wakes from sleep has missed what came meanwhile.
            complete = Timestamp::now();
            tokio::time::sleep(CURSOR_EVERY).await;
        }
    };
    let ended: GateResult<()> = tokio::select! {
        ended = receive(socket, bot, inbox, &greeted) => ended,
        failed = keep_up => failed,
    };
    // A server that ends each connection at once is not hammered.
    sleep_until(opened + Duration::from_secs(1)).await;
    ended
}

async fn connect(client: &reqwest::Client, address: &str) -> Result<Socket> {
    let url = address.strip_prefix("ws").and_then(|rest| Url::parse(&format!("http{rest}")).ok());
    let url = url.filter(is_safe).ok_or_else(|| Error::failed("Slack's socket is not at a wss address"))?;
    let key = generate_key();
    let request = client.get(url).header(CONNECTION, "Upgrade").header(UPGRADE, "websocket");
    let request = request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, &key);
    let answer = chat::reach("Slack's socket", request).await?;
    let proof = derive_accept_key(key.as_bytes());
    if answer.status() != 101 || answer.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|it| *it != proof) {
        return Err(Error::failed(format!("Slack's socket answered {}, with no WebSocket", answer.status())));
    }
    let stream = answer.upgrade().await.map_err(causes).context("open Slack's socket")?;
    let limit = Some(MAX_FRAME_BYTES);
    let limits = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(limits)).await)
}

async fn receive(
    mut socket: Socket,
    bot: &Bot,
    inbox: &dyn Inbox,
    greeted: &SetOnce<Timestamp>,
) -> GateResult<()> {
    loop {
        // A burst costs one write to the ledger, or its acknowledgements would come too late.
        let first = next(&mut socket).await?;
        let ready = std::iter::from_fn(|| socket.next().now_or_never()??.ok());
        let frames = std::iter::once(first).chain(ready).take(MAX_BURST);
        let envelopes: Vec<Envelope> =
            frames.filter_map(|frame| serde_json::from_str(frame.to_text().ok()?).ok()).collect();
        if envelopes.iter().any(|it| it.kind == "hello") {
            greeted.set(Timestamp::now()).ok();
        }
        let mut triggers = Vec::new();
        for envelope in &envelopes {
            triggers.extend(envelope.trigger(bot, inbox).await?);
        }
        inbox.accept(triggers, None).await?;
        for id in envelopes.iter().filter_map(|it| it.envelope_id.as_ref()) {
            send(&mut socket, Frame::text(json!({ "envelope_id": id }).to_string())).await?;
        }
        let Some(end) = envelopes.iter().find(|it| it.kind == "disconnect") else { continue };
        send(&mut socket, Frame::Close(None)).await.ok();
        return match end.reason.as_str() {
            "warning" | "refresh_requested" => Ok(()),
            "link_disabled" => Err(Fault::Permanent(
                Error::failed("Socket Mode is off").hint("turn it on in the Slack app's settings"),
            )),
            why => Err(Error::failed(format!("Slack closed its socket: {}", inert_line(why, 100))).into()),
        };
    }
}

impl Envelope {
    async fn trigger(&self, bot: &Bot, inbox: &dyn Inbox) -> Result<Option<Trigger>> {
        let payload = self.payload.as_deref().map_or("", RawValue::get);
        let is_other = |it: Payload<Kind>| !["message", "app_mention"].contains(&it.event.kind.as_str());
        if self.kind != "events_api" || serde_json::from_str(payload).is_ok_and(is_other) {
            return Ok(None);
        }
        match serde_json::from_str::<Payload<Posted>>(payload) {
            Ok(Payload { event }) if !event.channel.is_empty() => {
                Ok(event.trigger(&event.channel, bot, inbox.began()))
            }
            _ => {
                let id = format!("envelope:{}", self.envelope_id.as_deref().unwrap_or_default());
                inbox.set_aside(&id, "it can't be read").await.map(|()| None)
            }
        }
    }
}

/// The library answers Slack's pings.
async fn next(socket: &mut Socket) -> Result<Frame> {
    let frame = match timeout(SILENCE, socket.next()).await {
        Ok(frame) => frame,
        Err(_) => {
            send(socket, Frame::Ping(Default::default())).await?;
            timeout(SILENCE, socket.next()).await.map_err(|_| Error::failed("Slack's socket went silent"))?
        }
    };
    match frame {
        None | Some(Ok(Frame::Close(_))) => Err(Error::failed("Slack closed its socket")),
        Some(frame) => frame.context("read Slack's socket"),
    }
}

async fn send(socket: &mut Socket, frame: Frame) -> Result<()> {
    const STEP: &str = "write to Slack's socket";
    timeout(SILENCE, socket.send(frame)).await.context(STEP)?.context(STEP)
}
