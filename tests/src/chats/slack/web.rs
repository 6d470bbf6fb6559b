//! The Web API, for an app with the scopes that the manual gives for public channels and direct
//! messages.

use std::collections::BTreeSet;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::{APP_TOKEN, BOT, State, TEAM, TOKEN, id_of, text};
use crate::chats::{Post, Trouble, answer, bad_gateway, merge};
use crate::stub::Request;

/// Slack may give fewer items than were asked for.
const PAGE: usize = 15;

type Outcome = Result<Value, &'static str>;

pub fn serve(state: &Mutex<State>, sockets: SocketAddr, mut stream: TcpStream) -> io::Result<()> {
    let request = Request::read(&mut stream)?;
    let method = request.target().trim_start_matches("/api/");
    let arguments: Value = url::form_urlencoded::parse(&request.body).collect();
    let token = request.header("authorization").and_then(|it| it.strip_prefix("Bearer ")).unwrap_or_default();
    let mut state = state.lock().unwrap();
    let trouble = state.state.admit(method, &arguments);
    let outcome = match (trouble, method) {
        _ if token != TOKEN && token != APP_TOKEN => Err("invalid_auth"),
        _ if (token == APP_TOKEN) != (method == "apps.connections.open") => Err("not_allowed_token_type"),
        (Some(Trouble::BadGateway), _) => return bad_gateway(&mut stream),
        (Some(Trouble::SlowDown(seconds)), _) => {
            let head = format!("429 Too Many Requests\r\nRetry-After: {seconds}");
            return answer(&mut stream, &head, &json!({ "ok": false, "error": "ratelimited" }));
        }
        (_, "auth.test") => {
            Ok(json!({ "user_id": BOT, "bot_id": "B0SKEP", "team_id": TEAM, "user": "skep" }))
        }
        (_, "apps.connections.open") => {
            let ticket = format!("?ticket=made-up-{}", state.state.calls.len());
            state.tickets.push(ticket.clone());
            Ok(json!({ "url": format!("ws://{sockets}/link/{ticket}") }))
        }
        (_, "users.conversations") => state.channels(&arguments),
        (_, "conversations.history") => state.history(&arguments),
        (_, "conversations.replies") => state.replies(&arguments),
        (_, "chat.postMessage") => state.post(&arguments),
        (_, "chat.update") => state.update(&arguments),
        _ => Err("unknown_method"),
    };
    let mut body = json!({ "ok": outcome.is_ok() });
    match outcome {
        _ if trouble == Some(Trouble::AnswerLost) => return bad_gateway(&mut stream),
        Ok(fields) => merge(&mut body, &fields),
        Err(error) => {
            state.state.complain_if(!["invalid_auth", "missing_scope"].contains(&error), error);
            body["error"] = error.into();
        }
    }
    answer(&mut stream, "200 OK", &body)
}

/// A cursor names the item that comes next, so that new ones don't shift a page.
fn page(key: &str, items: Vec<Value>, arguments: &Value) -> Outcome {
    let limit: usize = arguments["limit"].as_str().map_or(100, |limit| limit.parse().unwrap());
    let name = |item: &Value| format!("{}{}", text(item, "id"), text(item, "ts"));
    let start = match arguments["cursor"].as_str() {
        _ if limit > 999 => return Err("invalid_limit"),
        Some(cursor) => items.iter().position(|item| name(item) == cursor).ok_or("invalid_cursor")?,
        None => 0,
    };
    let end = items.len().min(start + limit.min(PAGE));
    let next = json!({ "next_cursor": items.get(end).map(name).unwrap_or_default() });
    Ok(json!({ key: items[start..end], "has_more": end < items.len(), "response_metadata": next }))
}

impl State {
    fn channels(&self, arguments: &Value) -> Outcome {
        let letter = match arguments["types"].as_str().unwrap_or("public_channel") {
            "public_channel" => 'C',
            "im" => 'D',
            _ => return Err("missing_scope"),
        };
        let ids: BTreeSet<_> = self.messages.iter().map(|it| text(it, "channel")).collect();
        let listed = ids.into_iter().filter(|id| id.starts_with(letter)).map(|id| json!({ "id": id }));
        page("channels", listed.collect(), arguments)
    }

    /// As history shows them: with no channel, and each thread's last reply.
    fn listed(&self, arguments: &Value, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let here = || self.messages.iter().filter(|it| it["channel"] == arguments["channel"]);
        let show = |message: &Value| {
            let mut shown = message.clone();
            shown.as_object_mut().unwrap().remove("channel");
            if let Some(last) = here().rfind(|it| it["thread_ts"] == message["ts"]) {
                merge(&mut shown, &json!({ "thread_ts": message["ts"], "latest_reply": last["ts"] }));
            }
            shown
        };
        here().filter(|it| is_wanted(it)).map(show).collect()
    }

    fn history(&self, arguments: &Value) -> Outcome {
        let listed =
            self.listed(arguments, |it| it["thread_ts"].is_null() || it["subtype"] == "thread_broadcast");
        page("messages", listed.into_iter().rev().collect(), arguments)
    }

    fn replies(&self, arguments: &Value) -> Outcome {
        let listed =
            self.listed(arguments, |it| it["ts"] == arguments["ts"] || it["thread_ts"] == arguments["ts"]);
        if listed.is_empty() { Err("thread_not_found") } else { page("messages", listed, arguments) }
    }

    /// The blocks, and what people see of them.
    fn content(&mut self, arguments: &Value) -> Result<(Value, String), &'static str> {
        let blocks: Value =
            serde_json::from_str(text(arguments, "blocks")).or(Err("invalid_blocks_format"))?;
        let list = |of: &Value| of.as_array().filter(|it| !it.is_empty()).cloned().ok_or("invalid_blocks");
        let mut seen = Vec::new();
        for block in list(&blocks)? {
            if block["type"] != "rich_text" || text(&block, "block_id").len() > 255 {
                return Err("invalid_blocks");
            }
            for part in list(&block["elements"])? {
                let show = |element: &Value| match text(element, "type") {
                    "text" if element["text"] != "" => Ok(text(element, "text").to_owned()),
                    "link" => Ok(text(element, "url").to_owned()),
                    _ => Err("invalid_blocks"),
                };
                seen.push(list(&part["elements"])?.iter().map(show).collect::<Result<String, _>>()?);
            }
        }
        let notice = text(arguments, "text");
        let seen = seen.join("\n");
        // The limit is documented for `text` alone, and in characters. This is its strictest reading.
        if notice.len().max(seen.len()) > 4000 {
            return Err("msg_too_long");
        }
        let links_names = text(arguments, "link_names") == "true" || arguments["parse"] != "none";
        self.state.complain_if(notice.contains(['<', '>']) || links_names, "the text may ping");
        Ok((blocks, seen))
    }

    fn post(&mut self, arguments: &Value) -> Outcome {
        let (blocks, seen) = self.content(arguments)?;
        let channel = &arguments["channel"];
        let ts = &arguments["thread_ts"];
        let first = self.messages.iter().find(|it| it["channel"] == *channel && it["ts"] == *ts);
        let thread = id_of(first.filter(|it| it["thread_ts"].is_null()).ok_or("cannot_reply_to_message")?);
        let unfurls = arguments["unfurl_links"] != "false" || arguments["unfurl_media"] != "false";
        self.state.complain_if(unfurls, "a link may unfurl");
        let mut message = json!({ "user": BOT, "bot_id": "B0SKEP", "channel": channel, "thread_ts": ts });
        merge(&mut message, &json!({ "text": arguments["text"], "blocks": blocks }));
        let id = self.store(message);
        let sent = json!({ "channel": channel, "ts": id.split_once(':').unwrap().1 });
        self.state.posts.push(Post { id, thread, versions: vec![seen] });
        Ok(sent)
    }

    fn update(&mut self, arguments: &Value) -> Outcome {
        let (blocks, seen) = self.content(arguments)?;
        let id = id_of(arguments);
        let message = self.messages.iter_mut().find(|it| id_of(it) == id).ok_or("message_not_found")?;
        let post = self.state.posts.iter_mut().find(|post| post.id == id).ok_or("cant_update_message")?;
        let keeps_id = post.text() != seen && message["blocks"][0]["block_id"] == blocks[0]["block_id"];
        post.versions.push(seen);
        merge(message, &json!({ "text": arguments["text"], "blocks": blocks }));
        let channel = &arguments["channel"];
        let ts = &arguments["ts"];
        let mut changed = json!({ "type": "message", "subtype": "message_changed", "hidden": true });
        merge(&mut changed, &json!({ "channel": channel, "ts": ts, "message": message }));
        self.queue(changed);
        self.state.complain_if(keeps_id, "a changed block keeps its id");
        Ok(json!({ "channel": channel, "ts": ts }))
    }
}
