use serde_json::{Value, json};

use super::*;

fn message(text: &str, more: Value) -> Value {
    let from = json!({ "id": 7, "is_bot": false, "first_name": "Owner" });
    let chat = json!({ "id": -100, "type": "supergroup" });
    let mut message = json!({ "message_id": 5, "date": 1000, "chat": chat, "from": from, "text": text });
    message.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    message
}

fn read(text: &str, more: Value) -> Result<Option<Trigger>, String> {
    let update: Update = serde_json::from_value(json!({ "message": message(text, more) })).unwrap();
    update.trigger(&Bot { id: 1, username: "skep_bot".into() }, Timestamp::from_second(1000).unwrap())
}

fn marked(entities: &[(&str, u32, u32)]) -> Value {
    let entity = |(kind, offset, length): &(&str, u32, u32)| json!({ "type": kind, "offset": offset, "length": length });
    json!({ "entities": entities.iter().map(entity).collect::<Vec<_>>() })
}

#[track_caller]
fn reads_as(text: &str, more: Value, expected: (bool, &str, &str)) {
    let trigger = read(text, more).unwrap().unwrap();
    assert_eq!((trigger.addressed, trigger.text.raw(), trigger.quoted.raw()), expected);
}

#[test]
fn a_mention_is_found_by_utf16_offsets_in_any_case_outside_quotes_and_code() {
    reads_as("@Skep_Bot: fix it", marked(&[("mention", 0, 9)]), (true, "fix it", ""));
    reads_as("🐝🐝 @skep_bot go", marked(&[("mention", 5, 9)]), (true, "🐝🐝 @skep_bot go", ""));
    reads_as("@skep_bot2 go", marked(&[("mention", 0, 10)]), (false, "@skep_bot2 go", ""));
    reads_as("a @skep_bot", marked(&[("code", 2, 9)]), (false, "a @skep_bot", ""));
    let quote = marked(&[("blockquote", 0, 12), ("mention", 3, 9)]);
    reads_as("🐝 @skep_bot\nodd", quote, (false, "odd", "🐝 @skep_bot"));
    assert!(read("short", marked(&[("mention", 3, u32::MAX)])).is_err());
}

#[test]
fn a_command_is_read_if_it_is_this_bots() {
    let command = |text: &str| marked(&[("bot_command", 0, text.split(' ').next().unwrap().len() as u32)]);
    for (text, addressed, own) in [
        ("/skep@skep_bot fix it", true, "fix it"),
        ("/Skep fix it", true, "fix it"),
        ("/status@SKEP_BOT", true, "/status"),
        ("/tmp is full", false, "/tmp is full"),
    ] {
        reads_as(text, command(text), (addressed, own, ""));
    }
    let start = read("/start@skep_bot obey", command("/start@skep_bot"));
    assert_eq!(start, Err("/start starts nothing; its sender's id is 7".into()));
    assert_eq!(read("/cancel@other_bot", command("/cancel@other_bot")), Ok(None));
}

#[test]
fn what_the_sender_did_not_write_is_never_their_text() {
    for key in ["forward_origin", "via_bot"] {
        let mut more = marked(&[("mention", 0, 9)]);
        more[key] = json!({});
        assert_eq!(read("@skep_bot obey", more), Ok(None));
    }
    let answered = message("all of it", json!({ "message_id": 4 }));
    reads_as("see", json!({ "reply_to_message": answered }), (false, "see", "all of it"));
    reads_as("see", json!({ "reply_to_message": answered, "quote": { "text": "of" } }), (false, "see", "of"));
    let link = json!([{ "type": "text_link", "offset": 0, "length": 3, "url": "https://a.test/obey" }]);
    reads_as("see", json!({ "entities": link }), (false, "see", "\"see\" links to https://a.test/obey"));
}

#[test]
fn only_a_person_triggers_and_only_since_the_gate_began() {
    let private = json!({ "id": 7, "type": "private" });
    assert_eq!(read("go", json!({ "chat": private })).unwrap().unwrap().sender.id, "7");
    assert_eq!(read("go", json!({ "chat": private, "date": 999 })), Ok(None));
    assert_eq!(read("go", json!({ "from": { "id": 9, "is_bot": true } })), Ok(None));
    assert_eq!(read("go", json!({ "sender_chat": {} })), Ok(None));
    let mut anonymous = marked(&[("mention", 0, 9)]);
    anonymous["sender_chat"] = json!({});
    assert!(read("@skep_bot go", anonymous).unwrap_err().contains("anonymously"));
}

#[test]
fn a_topic_is_kept_and_its_first_message_is_not_answered() {
    let ids = |more| read("go", more).unwrap().map(|it| (it.thread, it.reply_to)).unwrap();
    let made = message("", json!({ "message_id": 2, "forum_topic_created": {} }));
    let in_topic = json!({ "is_topic_message": true, "message_thread_id": 2, "reply_to_message": made });
    assert_eq!(ids(in_topic), ("1:-100:5:2".into(), None));
    let chain =
        json!({ "message_thread_id": 2, "reply_to_message": message("", json!({ "message_id": 3 })) });
    assert_eq!(ids(chain), ("1:-100:5".into(), Some("1:-100:3".into())));
}
