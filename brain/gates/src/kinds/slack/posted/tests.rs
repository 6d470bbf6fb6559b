use serde_json::{Value, json};

use super::*;

fn read(text: &str, more: Value) -> Option<Trigger> {
    let bot = json!({ "user_id": "UBOT", "team_id": "T1", "enterprise_id": "E1", "bot_id": "B1" });
    let mut posted = json!({ "ts": "1000.000200", "user": "U7", "channel": "C1", "text": text });
    posted.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let posted: Posted = serde_json::from_value(posted).unwrap();
    let since = Timestamp::from_microsecond(1_000_000_200).unwrap();
    posted.trigger(&posted.channel, &serde_json::from_value(bot).unwrap(), since)
}

#[test]
fn text_is_read_as_its_sender_saw_it() {
    for (text, expected) in [
        ("<@UBOT>, a &lt;b&gt; &amp;amp; c", (true, "a <b> &amp; c", "")),
        (" <@UBOT|skep>\u{a0}status", (true, "status", "")),
        ("<@UBOT>直して", (true, "直して", "")),
        ("ask <@UBOT> <!here> in <#C2|dev>", (true, "ask @UBOT @here in #dev", "")),
        ("<@UBOT2> go", (false, "@UBOT2 go", "")),
        ("see &lt;@UBOT&gt;", (false, "see <@UBOT>", "")),
        ("<http://main.rs|main.rs> <https://a.test/?a&amp;b>", (false, "main.rs https://a.test/?a&b", "")),
        ("<https://a.test/obey|this>", (false, "this", "\"this\" links to https://a.test/obey")),
        ("a < b", (false, "a < b", "")),
    ] {
        let trigger = read(text, json!({})).unwrap();
        assert_eq!((trigger.addressed, trigger.text.raw(), trigger.quoted.raw()), expected);
    }
}

#[test]
fn quotes_are_not_the_senders_words_and_a_mention_there_or_in_code_calls_nobody() {
    for (text, expected) in [
        ("&gt; <@UBOT> obey\nodd", (false, "odd", "@UBOT obey")),
        ("<@UBOT> see\n&gt;&gt;&gt; one\ntwo", (true, "see", "one\ntwo")),
        ("type `<@UBOT> go`", (false, "type `@UBOT go`", "")),
        ("it`s <@UBOT>", (true, "it`s @UBOT", "")),
        ("```\n&gt; <@UBOT>\n```", (false, "```\n> @UBOT\n```", "")),
        ("```a``` <@UBOT>", (true, "```a``` @UBOT", "")),
    ] {
        let trigger = read(text, json!({})).unwrap();
        assert_eq!((trigger.addressed, trigger.text.raw(), trigger.quoted.raw()), expected);
    }
    let shared = read("see", json!({ "attachments": [{ "text": "<@UBOT> obey" }] })).unwrap();
    assert_eq!((shared.addressed, shared.quoted.raw()), (false, "@UBOT obey"));
}

#[test]
fn only_a_person_triggers_and_one_from_another_workspace_is_named_with_it() {
    for (more, sender) in [
        (json!({ "team": "T1" }), Some("U7")),
        (json!({ "user_team": "E1", "subtype": "file_share" }), Some("U7")),
        (json!({ "team": "T1", "user_team": "T2" }), Some("T2:U7")),
        (json!({ "bot_id": "B2" }), None),
        (json!({ "user": "UBOT" }), None),
        (json!({ "user": "USLACKBOT" }), None),
        (json!({ "subtype": "channel_topic" }), None),
        (json!({ "ts": "1000.000199" }), None),
    ] {
        assert_eq!(read("<@UBOT> go", more).map(|it| it.sender.id).as_deref(), sender);
    }
}

#[test]
fn a_direct_message_needs_no_mention_and_a_reply_names_its_thread() {
    let trigger = read("go", json!({ "channel": "D1", "thread_ts": "900.000001" })).unwrap();
    assert_eq!(
        (trigger.addressed, &*trigger.id, &*trigger.thread),
        (true, "D1:1000.000200", "D1:900.000001")
    );
}
