//! Only inference on the mission's models leaves, and only on the record.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::model::gateway::{MAX_BODY_BYTES, REFUSAL_BURST};

#[tokio::test]
async fn only_inference_endpoints_pass() {
    let mut rig = Rig::new().await;
    for (method, path) in [
        ("GET", MESSAGES),
        ("POST", "/anthropic/v1/messages/batches"),
        ("POST", "/anthropic/v1/messages/../files"),
        ("POST", "/anthropic/v1/files"),
        ("POST", "/anthropic/responses"),
        ("POST", "/openai/v1/batches"),
        ("POST", "/openai/v1/responses/resp_1/cancel"),
        ("POST", "/gemini/v1beta/models/m:batchGenerateContent"),
        ("POST", "/gemini/v1beta/cachedContents"),
        ("POST", "/v1/messages"),
    ] {
        let request = Request::builder().method(method).uri(path).body(question().to_string().into());
        let (status, text) = whole(rig.send(request.unwrap())).await;
        assert!(status == 403 && text.contains("is not an inference endpoint"), "{path}: {text}");
    }
    assert!(rig.arrivals.is_empty());
    for path in [
        MESSAGES,
        "/anthropic/v1/messages/count_tokens",
        "/openai/v1/responses",
        CHAT,
        GENERATE,
        "/gemini/v1beta/models/m:streamGenerateContent",
        "/gemini/v1/models/m:countTokens",
    ] {
        assert_eq!(rig.exchange(path, 200, &json!({})).await.0, 200, "{path}");
    }
}

#[tokio::test]
async fn only_the_missions_model_passes_however_the_body_spells_another() {
    let mut rig = Rig::new().await;
    let post = |rig: &Rig, path, body: &'static str| rig.send(Request::post(path).body(body.into()).unwrap());
    for (path, body, status) in [
        (MESSAGES, r#"{"model":"other"}"#, 403),
        (MESSAGES, r#"{"model":"m","mod\u0065l":"other"}"#, 403),
        (MESSAGES, r#"{"model":["m"]}"#, 400),
        (CHAT, "{}", 400),
        ("/gemini/v1beta/models/other:generateContent", r#"{"model":"m"}"#, 403),
        ("/gemini/v1beta/models/m/../other:generateContent", "{}", 403),
    ] {
        assert_eq!(whole(post(&rig, path, body)).await.0, status, "{path} {body}");
    }
    assert!(rig.arrivals.is_empty());

    let asked = post(&rig, CHAT, r#"{"model":"other","model":"m","Model":"other","models":["other"]}"#);
    let arrived = rig.arrival().await;
    assert_eq!(arrived.body, r#"{"model":"m"}"#);
    arrived.answer(200, &json!({}));
    assert_eq!(whole(asked).await.0, 200);
}

#[tokio::test]
async fn a_model_is_not_served_on_another_api_and_no_model_names_the_flag() {
    for (routes, words) in [(1, "`m` on the anthropic API, not `m` on the openai API"), (0, "--model")] {
        let rig = Rig::with(|plan| plan.routes.truncate(routes)).await;
        let (status, text) = whole(rig.post(CHAT, &question())).await;
        assert!(status == 403 && text.contains(words), "{text}");
    }
}

#[tokio::test]
async fn a_providers_own_tool_is_removed_on_the_record() {
    let mut rig = Rig::new().await;
    let asked = rig.post(CHAT, &json!({ "model": "m", "tools": [{ "type": "web_search" }] }));
    let arrived = rig.arrival().await;
    assert_eq!(arrived.body, r#"{"model":"m"}"#);
    arrived.answer(200, &json!({}));
    assert_eq!(whole(asked).await.0, 200);
    let reason = Untrusted::new("removed the tool `web_search`, which the provider would run");
    assert_eq!(rig.facts()[0], ModelFact::Refused { reason });
}

#[tokio::test]
async fn a_request_that_cannot_be_recorded_does_not_leave() {
    let mut rig = Rig::with(|plan| plan.ledger_works = false).await;
    assert_eq!(whole(rig.post(MESSAGES, &question())).await.0, 429);
    assert!(rig.arrivals.is_empty());
    assert_eq!(rig.gateway.fatal().await.message, "the ledger is broken");
    assert_eq!(rig.answers(1).await, [(499, 0, 0, false)]);
}

#[tokio::test]
async fn a_flood_of_refusals_leaves_few_short_entries() {
    let rig = Rig::new().await;
    for _ in 0..10 * REFUSAL_BURST {
        assert_eq!(whole(rig.post(&"/long".repeat(1000), &question())).await.0, 403);
    }
    let facts = rig.facts();
    assert!((REFUSAL_BURST..2 * REFUSAL_BURST).contains(&(facts.len() as u32)));
    assert!(
        facts.iter().all(|fact| matches!(fact, ModelFact::Refused { reason } if reason.raw().len() < 500))
    );
}

#[tokio::test]
async fn an_oversized_body_or_an_older_http_is_refused() {
    let rig = Rig::new().await;
    let over = MAX_BODY_BYTES + 1;
    for (head, filler, status) in [
        (format!("HTTP/1.1\r\ncontent-length: {over}\r\n\r\n"), 0, "413"),
        (format!("HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n{over:x}\r\n"), over, "413"),
        ("HTTP/1.0\r\ncontent-length: 13\r\n\r\n{\"model\":\"x\"}".to_owned(), 0, "400"),
        ("HTTP/1.1\r\ncontent-length: 13\r\n\r\n{\"model\":\"x\"}".to_owned(), 0, "403"),
    ] {
        let (mut bee, link) = tokio::io::duplex(1 << 20);
        let gateway = rig.gateway.clone();
        tokio::spawn(async move { gateway.serve(link).await });
        bee.write_all(format!("POST {MESSAGES} {head}{}", " ".repeat(filler)).as_bytes()).await.unwrap();
        let mut line = [0; 12];
        bee.read_exact(&mut line).await.unwrap();
        assert_eq!(&line[9..], status.as_bytes(), "{head}");
    }
}
