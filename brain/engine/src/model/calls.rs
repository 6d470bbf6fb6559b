//! Picks the model's calls of tools out of a reply's events, in each of the four formats.

use serde_json::Value;

use super::meter::{Format, MAX_EVENT_BYTES};

/// No provider puts nearly so many calls in one reply.
const MAX_CALLS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolCall {
    /// What its result will name. In Gemini's format, that is the tool.
    pub id: String,
    pub tool: String,
    /// JSON, or the text of a tool that takes text.
    pub input: String,
    /// By this, a stream's later pieces name it.
    place: (u64, u64),
}

/// What one reply has asked for so far.
#[derive(Default)]
pub struct Calls {
    /// Whether the bee may be about to act on the reply.
    pub has_begun: bool,
    calls: Vec<ToolCall>,
    /// How many of them have been taken.
    taken: usize,
    said: String,
    bytes: usize,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl Calls {
    /// The calls that have not been taken yet, and the model's words before them.
    pub fn take(&mut self) -> (Vec<ToolCall>, String) {
        let new = self.calls[self.taken..].iter_mut();
        let new =
            new.map(|call| ToolCall { input: std::mem::take(&mut call.input), ..call.clone() }).collect();
        self.taken = self.calls.len();
        (new, std::mem::take(&mut self.said))
    }

    pub(super) fn read(&mut self, format: Format, event: &Value) {
        match format {
            Format::Messages => self.read_messages(event),
            Format::Responses => self.read_responses(event),
            Format::ChatCompletions => self.read_chat(event),
            Format::Gemini => self.read_gemini(event),
        }
    }

    fn has_room_for(&mut self, piece: &str) -> bool {
        self.bytes = self.bytes.saturating_add(piece.len());
        self.bytes <= MAX_EVENT_BYTES
    }

    fn say(&mut self, words: &Value) {
        if let Some(words) = words.as_str().filter(|words| self.has_room_for(words)) {
            self.said += words;
        }
    }

    fn begin(&mut self, place: (u64, u64), id: &Value, tool: &Value, input: &Value) {
        self.has_begun = true;
        if self.calls.len() < MAX_CALLS {
            self.calls.push(ToolCall { id: text(id), tool: text(tool), input: String::new(), place });
            self.extend(place, input);
        }
    }

    fn extend(&mut self, place: (u64, u64), piece: &Value) {
        let piece = text(piece);
        if self.has_room_for(&piece)
            && let Some(call) = self.calls.iter_mut().rfind(|call| call.place == place)
        {
            // A stream of Anthropic's opens each call with an empty object.
            if call.input == "{}" && !piece.is_empty() {
                call.input.clear();
            }
            call.input += &piece;
        }
    }

    fn read_messages(&mut self, event: &Value) {
        let place = (0, event["index"].as_u64().unwrap_or_default());
        for block in items(&event["content"]).chain([&event["content_block"]]) {
            self.say(&block["text"]);
            if block["type"] == "tool_use" {
                self.begin(place, &block["id"], &block["name"], &block["input"]);
            }
        }
        self.say(&event["delta"]["text"]);
        if event["delta"]["partial_json"].is_string() {
            self.extend(place, &event["delta"]["partial_json"]);
        }
    }

    fn read_responses(&mut self, event: &Value) {
        let is_done = event["type"] == "response.output_item.done";
        let whole = items(&event.get("response").unwrap_or(event)["output"]);
        for item in whole.chain(is_done.then_some(&event["item"])) {
            let id = item.get("call_id").unwrap_or(&item["id"]);
            match item["type"].as_str().and_then(|kind| kind.strip_suffix("_call")) {
                // The last event repeats them all.
                Some(_) if self.calls.iter().any(|call| *id == *call.id) => {}
                Some(kind) => {
                    let input =
                        ["arguments", "input", "action", "operation"].iter().find_map(|name| item.get(name));
                    let tool = item.get("name").cloned().unwrap_or_else(|| kind.into());
                    self.begin((0, self.calls.len() as u64), id, &tool, input.unwrap_or(&Value::Null));
                }
                None if item["type"] == "message" && (is_done || event.get("response").is_none()) => {
                    items(&item["content"]).for_each(|part| self.say(&part["text"]));
                }
                None => {}
            }
        }
    }

    fn read_chat(&mut self, event: &Value) {
        for choice in items(&event["choices"]) {
            let message = choice.get("delta").unwrap_or(&choice["message"]);
            self.say(&message["content"]);
            for call in items(&message["tool_calls"]) {
                let [choice, index] = [choice, call].map(|it| it["index"].as_u64().unwrap_or_default());
                let function = call.get("function").unwrap_or(&call["custom"]);
                let input = function.get("arguments").unwrap_or(&function["input"]);
                // Some servers give every call the same index, and some repeat the id with each piece.
                let id = call["id"].as_str().unwrap_or_default();
                let open = self.calls.iter().rfind(|it| it.place == (choice, index));
                match open.filter(|open| id.is_empty() || open.id == id) {
                    Some(_) => self.extend((choice, index), input),
                    None => self.begin((choice, index), &call["id"], &function["name"], input),
                }
            }
        }
    }

    fn read_gemini(&mut self, event: &Value) {
        for part in items(&event["candidates"]).flat_map(|candidate| items(&candidate["content"]["parts"])) {
            if part["thought"] != true {
                self.say(&part["text"]);
            }
            if let Some(call) = part.get("functionCall") {
                self.begin((0, self.calls.len() as u64), &call["name"], &call["name"], &call["args"]);
            }
        }
    }
}
