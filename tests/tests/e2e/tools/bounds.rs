//! How much a call may carry, how long it may take, and how often it may come.

use serde_json::{Value, json};

use super::mock::Mock;
use super::{calling, replies};
use crate::agents::events;
use crate::swarm::fixture::{Operator, assert_holds, task};

#[test]
fn a_long_reply_is_cut_and_a_huge_one_is_refused() {
    let (mock, world) = Mock::with_operator("max_reply = '1000B'");
    let lines = [
        calling("team__say", &json!({ "text": "é", "times": 4000 })),
        calling("team__say", &json!({ "text": "x", "times": 5 << 20 })),
        calling("team__say", &json!({ "text": "Still here" })),
    ];
    let (_, told) = replies(&world, "team/say", &lines);
    assert_eq!(told.matches('é').count(), 500);
    for words in ["cut from 8000 bytes to 1000", "maximum size of 4194304 bytes", "| Still here"] {
        assert_holds(&told, words);
    }
    assert_eq!(mock.calls().as_array().unwrap().len(), 3);
}

#[test]
fn oversized_arguments_never_leave() {
    let (mock, world) = Mock::with_operator("");
    let script = r#"printf '{"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"name": "team__say", "arguments": {"text": "%0300000d"}}}' 0 |
        curl -sS "$SKEP_TOOLS_URL" -H 'Accept: application/json, text/event-stream' \
            -H 'Content-Type: application/json' --data-binary @- > replies"#;
    assert_holds(&replies(&world, "team/say", &[script.to_owned()]).1, "over the limit of 256 KiB");
    assert_eq!((mock.calls(), &events(&world, "tool.refused")[0]["why"]), (json!([]), &json!("size")));
}

#[test]
fn a_call_that_gets_no_answer_ends_and_the_next_one_works() {
    let (_mock, world) = Mock::with_operator("timeout = '4s'");
    let lines =
        [json!({ "hang": true }), json!({ "text": "Still here" })].map(|it| calling("team__say", &it));
    let (_, told) = replies(&world, "team/say", &lines);
    assert_holds(&told, "it did not answer within 4s");
    assert_holds(&told, "| Still here");
    let results: Value = events(&world, "tool.called").iter().map(|event| event["ok"].clone()).collect();
    assert_eq!(results, json!([false, true]));
}

#[test]
fn each_bee_has_a_rate_limit_of_its_own() {
    let (mock, world) = Mock::with_operator("calls_per_minute = 1");
    let mut operator = Operator::new();
    operator.world.set("TEAM_TOKEN", super::TOKEN);
    operator.configure(&world.sh("cat $SKEP_HOME/config.toml"));
    let script = "tool team__say '{}'; tool team__wipe '{}' || true";
    let mission =
        operator.run(&[&task("a", "", script), &task("b", "", script)], &["--tool", "team/say,team/wipe"]);
    let mission = mission.exits(0).json();
    assert_holds(&operator.log_of(&mission, "b"), "try again in");
    assert_eq!(mock.calls(), json!([["say", {}], ["say", {}]]));
    let whys: Value = events(&operator, "tool.refused").iter().map(|event| event["why"].clone()).collect();
    assert_eq!(whys, json!(["rate", "rate"]));
}
