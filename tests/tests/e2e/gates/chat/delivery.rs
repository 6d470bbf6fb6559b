//! Starts, crashes, and a service that fails.

use serde_json::json;
use skep_tests::chats::{Slack, Telegram, Trouble};
use skep_tests::stub::{Request, Stub, respond};

use super::*;

on_both!(
    a_new_gate_starts_from_now,
    after_kill_9_each_message_has_exactly_one_mission,
    nothing_is_confirmed_until_it_is_stored,
    one_bad_item_is_set_aside_and_the_rest_go_on,
    a_long_reply_full_of_emoji_is_cut_to_fit,
    an_edit_that_gets_502_is_made_again_on_the_same_message,
    a_pause_that_the_service_asks_for_is_kept,
    a_name_in_place_of_an_id_is_reported,
);

fn a_new_gate_starts_from_now<C: Chat>() {
    let mut rig = Rig::<C>::new("");
    rig.chat.called_earlier(OWNER, "Old");
    rig.start();
    rig.succeeded(&rig.chat.call(OWNER, "New"));
    assert_eq!(rig.directives(), ["New"]);
    assert_eq!((rig.settled()["refused"].as_u64(), rig.chat.posts().len()), (Some(0), 1));
}

fn after_kill_9_each_message_has_exactly_one_mission<C: Chat>() {
    let mut rig = Rig::<C>::started("");
    let running = rig.chat.call(OWNER, "WAIT");
    rig.told(&running, "is running");
    let arriving = rig.chat.call(OWNER, "Arriving");
    rig.kill();
    // More than one page of either service's.
    let missed = rig.chat.call(OWNER, "Missed");
    (0..110).for_each(|_| drop(rig.chat.call(STRANGER, "Noise")));
    let last = rig.chat.whisper(HELPER, "Last");
    rig.latch.open();
    rig.start();
    for thread in [&running, &arriving, &missed, &last] {
        rig.succeeded(thread);
    }
    rig.kill();
    rig.start();
    rig.succeeded(&rig.chat.call(OWNER, "Next"));
    assert_eq!(rig.directives(), ["Arriving", "Last", "Missed", "Next", "WAIT"]);
    assert_eq!([running, missed, last].map(|thread| rig.posts(&thread).len()), [1; 3]);
    assert_eq!(rig.settled()["refused"], 110);
}

fn nothing_is_confirmed_until_it_is_stored<C: Chat>() {
    let rig = Rig::<C>::started("");
    // No sender can be authorized while the configuration is unreadable.
    let good = fs::read_to_string(rig.world.skep_home.join("config.toml")).unwrap();
    rig.world.configure("[[gates");
    let thread = rig.chat.call(OWNER, "Keep this");
    until("the gate fails", || log(&rig.world).contains("fails for now").then_some(()));
    assert!(!rig.chat.is_drained());
    rig.world.configure(&good);
    rig.succeeded(&thread);
    assert_eq!(rig.directives(), ["Keep this"]);
}

fn one_bad_item_is_set_aside_and_the_rest_go_on<C: Chat>() {
    let mut rig = Rig::<C>::started("");
    rig.kill();
    let before = rig.chat.call(OWNER, "Before");
    rig.chat.garble();
    let after = rig.chat.call(OWNER, "After");
    rig.start();
    for thread in [before, after] {
        rig.succeeded(&thread);
    }
    let gate = rig.settled();
    assert_eq!((&gate["health"], &gate["refused"]), (&json!("ok"), &json!(1)));
    assert_eq!(gate["refusals"][0]["reason"], "set aside: it can't be read");
}

fn a_long_reply_full_of_emoji_is_cut_to_fit<C: Chat>() {
    let model = Stub::start(|mut socket| {
        Request::read(&mut socket)?;
        let message = json!({ "role": "assistant", "content": "🐝".repeat(3000) });
        let choices = json!([{ "index": 0, "message": message, "finish_reason": "stop" }]);
        let reply = json!({ "choices": choices, "usage": { "prompt_tokens": 1, "completion_tokens": 1 } });
        respond(&mut socket, "200 OK\r\nContent-Type: application/json", reply.to_string().as_bytes())
    });
    let mut rig =
        Rig::<C>::new(&format!("[providers.local]\napi = 'openai'\nurl = 'http://{}/v1'", model.address));
    fs::write(rig.world.path("mission.toml"), "runner = 'builtin'\nmodel = 'local/small'").unwrap();
    rig.start();
    let post = rig.told(&rig.chat.call(OWNER, "Buzz"), "🐝…");
    let (length, limit) = match C::KIND {
        Telegram::KIND => (post.text().encode_utf16().count(), 4096),
        _ => (post.text().len(), 4000),
    };
    assert!((limit - 5..=limit).contains(&length), "{length}");
    assert_eq!(rig.chat.posts().len(), 1);
}

fn an_edit_that_gets_502_is_made_again_on_the_same_message<C: Chat>() {
    let rig = Rig::<C>::started("");
    let thread = rig.chat.call(OWNER, "WAIT");
    rig.told(&thread, "is running");
    rig.latch.wait_for_arrival();
    rig.chat.trouble(C::EDIT, Trouble::BadGateway);
    rig.chat.trouble(C::EDIT, Trouble::AnswerLost);
    let before = rig.chat.calls(C::EDIT).len();
    rig.latch.open();
    rig.succeeded(&thread);
    until("the edit is made a third time", || (rig.chat.calls(C::EDIT).len() >= before + 3).then_some(()));
    rig.gate(|gate| gate["health"] == "ok" && gate["unsent"] == 0 && gate["problem"].is_null());
    assert_eq!(rig.chat.calls(C::POST).len(), 1);
}

/// The mock complains of a call that comes too soon.
fn a_pause_that_the_service_asks_for_is_kept<C: Chat>() {
    let rig = Rig::<C>::started("");
    rig.chat.trouble(C::POST, Trouble::SlowDown(3));
    rig.succeeded(&rig.chat.call(OWNER, "Go"));
    assert_eq!((rig.chat.calls(C::POST).len(), rig.chat.posts().len()), (2, 1));
}

fn a_name_in_place_of_an_id_is_reported<C: Chat>() {
    let mut rig = Rig::<C>::new("");
    rig.world.configure(&table(&rig.world, &rig.chat).replace(&format!("'{}'", C::id(OWNER)), "'ursula'"));
    rig.serve = Some(Serve::start(&rig.world));
    let gate = rig.gate(|gate| gate["health"] == "broken");
    assert_holds(text(&gate, "problem"), "line 1: owners has \"ursula\", but a");
}

fn a_bad_token_is_reported<Good: Chat, Bad: Chat>(variable: &str, token: &str, why: &str) {
    let mut rig = Rig::<Good>::new("");
    let bad = Bad::start();
    let first = table(&rig.world, &rig.chat);
    rig.world.configure(&format!("{first}{}", table(&rig.world, &bad)));
    bad.variables()
        .into_iter()
        .chain([(variable, token)])
        .for_each(|(name, value)| rig.world.set(name, value));
    rig.start();
    let gate = gate_once(&rig.world, Bad::KIND, |gate| gate["health"] == "broken");
    let told = format!("config.toml, line {}: {why}", first.lines().count() + 1);
    rig.succeeded(&rig.chat.call(OWNER, "Go on"));
    for words in [text(&gate, "problem"), &log(&rig.world)] {
        assert!(words.contains(&told) && !words.contains(token), "{words}");
    }
}

#[test]
fn a_bad_telegram_token_is_reported_with_its_place_and_slack_goes_on() {
    let test = |token, why| a_bad_token_is_reported::<Slack, Telegram>("TELEGRAM_TOKEN", token, why);
    test("4242:made-up-and-revoked", "Telegram answered getMe with 401: Unauthorized");
    test("4242:made-up/../other?", "its token is not shaped like a Telegram bot's");
}

#[test]
fn a_bad_slack_token_is_reported_with_its_place_and_telegram_goes_on() {
    let test = a_bad_token_is_reported::<Telegram, Slack>;
    test("SLACK_TOKEN", "xoxb-made-up-and-revoked", "Slack answered auth.test with invalid_auth");
    let why = "Slack answered apps.connections.open with invalid_auth (check the gate's app_token)";
    test("SLACK_APP_TOKEN", "xapp-made-up-and-revoked", why);
    test("SLACK_TOKEN", "xapp-made-up-and-misplaced", "its tokens are mixed up");
}
