//! Streams pass event by event, and are charged however they end.

use super::*;

const START: &str = "data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":70}}}\n\n";
const WORDS: &str = "data: {\"type\":\"content_block_delta\",\"delta\":{\"text\":\"twelve bytes\"}}\n\n";
const END: &str = "data: {\"type\":\"message_delta\",\"usage\":{\"output_tokens\":9}}\n\n\
                   data: {\"type\":\"message_stop\"}\n\n";

/// A stream whose first two events have each reached the bee before the provider sent more.
async fn begun(rig: &mut Rig) -> (Feed, Incoming) {
    let asked = rig.post(MESSAGES, &question());
    let feed = rig.arrival().await.stream();
    let mut body = asked.await.unwrap().into_body();
    for event in [START, WORDS] {
        feed.send(event);
        assert_eq!(next(&mut body, event.len()).await, event);
    }
    (feed, body)
}

#[tokio::test]
async fn each_event_is_passed_on_before_the_next_and_the_stream_is_metered() {
    let mut rig = Rig::new().await;
    let (feed, body) = begun(&mut rig).await;
    feed.send(END);
    drop(feed);
    assert_eq!(body.collect().await.unwrap().to_bytes(), END);

    let model = "anthropic/m".to_owned();
    let reserved = Usage { input_tokens: 11, output_tokens: 0, micro_usd: Some(22) };
    let usage = Usage { input_tokens: 70, output_tokens: 9, micro_usd: Some(230) };
    let expected = [
        ModelFact::Requested { model: model.clone(), endpoint: "messages", reserved },
        ModelFact::Answered { model, status: 200, reserved, usage, estimated: false },
    ];
    assert_eq!(rig.facts(), expected);
}

#[tokio::test]
async fn a_stream_whose_connection_breaks_is_an_error_and_is_charged() {
    let mut rig = Rig::new().await;
    let (feed, body) = begun(&mut rig).await;
    feed.0.send(Err(io::Error::other("cut"))).unwrap();
    assert!(body.collect().await.is_err());
    assert_eq!(rig.answers(1).await, [(200, 70, 3, true)]);
}

#[tokio::test]
async fn a_stream_that_closes_cleanly_before_its_last_event_is_an_error() {
    let mut rig = Rig::new().await;
    let (feed, body) = begun(&mut rig).await;
    drop(feed);
    assert!(body.collect().await.is_err());
}

#[tokio::test]
async fn a_stream_that_the_bee_drops_is_charged_and_the_provider_is_hung_up_on() {
    let mut rig = Rig::new().await;
    let (feed, body) = begun(&mut rig).await;
    drop(body);
    assert_eq!(rig.answers(1).await, [(200, 70, 3, true)]);
    feed.0.closed().await;
}

#[tokio::test]
async fn dropping_the_serving_future_charges_a_request_that_has_no_answer_yet() {
    let mut rig = Rig::new().await;
    let asked = rig.post(MESSAGES, &question());
    let mut arrived = rig.arrival().await;
    asked.abort();
    rig.serving.lock().unwrap().iter().for_each(JoinHandle::abort);
    assert_eq!(rig.answers(1).await, [(499, 11, 0, true)]);
    arrived.reply.closed().await;
}

#[tokio::test]
async fn a_reply_with_no_usage_is_estimated_and_an_error_or_a_count_is_free() {
    let mut rig = Rig::new().await;
    rig.exchange(MESSAGES, 200, &json!({ "content": [{ "type": "text", "text": "8 bytes." }] })).await;
    rig.exchange(MESSAGES, 500, &costing(5, 5)).await;
    rig.exchange("/anthropic/v1/messages/count_tokens", 200, &json!({ "input_tokens": 5 })).await;
    assert_eq!(rig.answers(3).await, [(200, 11, 2, true), (500, 0, 0, false), (200, 0, 0, false)]);
}
