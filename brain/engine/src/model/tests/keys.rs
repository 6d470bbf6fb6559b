//! The key goes to the provider and never to the bee, and a provider that won't serve ends the mission.

use super::*;
use crate::model::health::MAX_STRIKES;

#[tokio::test]
async fn the_provider_gets_the_real_key_and_none_of_the_bees_own_headers_or_query() {
    let mut rig = Rig::new().await;
    for (path, sent_to, key_header, passed) in [
        (MESSAGES, "/base/v1/messages?beta=true", "x-api-key", Some("anthropic-beta")),
        (CHAT, "/base/chat/completions", "authorization", None),
        (GENERATE, "/base/v1beta/models/m:generateContent?alt=sse", "x-goog-api-key", None),
    ] {
        let mut request = Request::post(format!("{path}?key=bee&beta=true&alt=sse"));
        for name in ["x-api-key", "authorization", "x-goog-api-key", "cookie", "host", "anthropic-beta"] {
            request = request.header(name, "bee");
        }
        let asked = rig.send(request.body(question().to_string().into()).unwrap());
        let arrived = rig.arrival().await;
        let headers = &arrived.head.headers;
        assert_eq!(arrived.head.uri, sent_to);
        assert_eq!(headers[key_header].to_str().unwrap().trim_start_matches("Bearer "), KEY);
        let bees = headers.iter().filter(|(_, value)| *value == "bee").map(|(name, _)| name.as_str());
        assert_eq!(bees.collect::<Vec<_>>(), Vec::from_iter(passed));
        arrived.answer(200, &json!({}));
        assert_eq!(whole(asked).await, (200, "{}".to_owned()));
    }
}

/// The headers and body that a bee sees when the provider echoes the key in both, across two chunks.
async fn echoed(status: u16, change: impl FnOnce(&mut Plan)) -> (Vec<String>, String) {
    let mut rig = Rig::with(change).await;
    let asked = rig.post(MESSAGES, &question());
    let feed =
        rig.arrival().await.begin(status, &[("request-id", KEY), ("set-cookie", "a"), ("retry-after", "1")]);
    feed.send(&format!("\"bad {}", &KEY[..9]));
    feed.send(&format!("{}\"", &KEY[9..]));
    drop(feed);
    let (head, body) = asked.await.unwrap().into_parts();
    let names = ["request-id", "set-cookie", "retry-after"].into_iter();
    let values = names.filter_map(|name| Some(head.headers.get(name)?.to_str().unwrap().to_owned()));
    (values.collect(), String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap())
}

#[tokio::test]
async fn a_key_that_the_provider_echoes_never_reaches_the_bee() {
    for status in [200, 400] {
        assert_eq!(echoed(status, |_| {}).await, (vec!["1".into()], "\"bad [redacted]\"".into()));
        let unguarded = echoed(status, |plan| plan.redactor = Redactor::default()).await;
        assert_eq!(unguarded, (vec![KEY.into(), "1".into()], format!("\"bad {KEY}\"")));
    }
}

#[tokio::test]
async fn a_wrong_key_is_fatal_at_its_first_use_and_no_part_of_it_is_shown() {
    let words = format!("Incorrect key {}***", &KEY[..10]);
    let invalid = json!({ "error": { "message": words, "details": [{ "reason": "API_KEY_INVALID" }] } });
    for (path, name, status, reply) in [
        (MESSAGES, "anthropic", 401, json!({ "error": { "message": words } })),
        (GENERATE, "gemini", 400, invalid),
    ] {
        let mut rig = Rig::new().await;
        rig.exchange(path, 400, &json!({ "error": { "message": "too long" } })).await;
        assert_eq!(rig.gateway.failure(), None);

        let (_, seen) = rig.exchange(path, status, &reply).await;
        let expected = format!("the provider `{name}` refused the key (HTTP {status})");
        assert!(seen.contains(&expected) && !seen.contains(&KEY[..10]), "{seen}");
        assert_eq!(rig.gateway.fatal().await.message, expected);
        assert!(whole(rig.post(path, &question())).await.1.contains(&expected));
        assert!(rig.arrivals.is_empty());
    }
}

#[tokio::test]
async fn an_unknown_model_is_fatal_only_several_times_running() {
    let mut rig = Rig::new().await;
    let unknown = json!({ "error": { "message": "no such model" } });
    for status in [[404; MAX_STRIKES as usize - 1].as_slice(), &[200], &[404; MAX_STRIKES as usize]].concat()
    {
        assert_eq!(rig.gateway.failure(), None);
        assert_eq!(rig.exchange(MESSAGES, status, &unknown).await.0, status);
    }
    assert_eq!(
        rig.gateway.fatal().await.message,
        "the provider declined anthropic/m (HTTP 404): no such model"
    );
}

#[tokio::test]
async fn a_provider_that_cannot_be_reached_costs_nothing_and_becomes_fatal() {
    // Bound and not listening, so that the port is this test's and refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    let mut rig = Rig::with(|plan| plan.routes[0].provider.url = url.parse().unwrap()).await;
    for _ in 0..MAX_STRIKES {
        assert_eq!(rig.gateway.failure(), None);
        assert_eq!(whole(rig.post(MESSAGES, &question())).await.0, 502);
    }
    assert!(
        rig.gateway
            .fatal()
            .await
            .message
            .starts_with(&format!("could not reach the provider `anthropic` at {url}"))
    );
    assert_eq!(rig.answers(1).await, [(502, 0, 0, false); MAX_STRIKES as usize]);
}

#[tokio::test]
async fn a_redirect_or_a_compressed_reply_is_not_passed_on() {
    let mut rig = Rig::new().await;
    for (status, header, seen) in [
        (307, ("location", "/elsewhere"), 502),
        (200, ("content-encoding", "gzip"), 502),
        (200, ("content-encoding", "identity"), 200),
    ] {
        let asked = rig.post(MESSAGES, &question());
        let _feed = rig.arrival().await.begin(status, &[header]);
        assert_eq!(asked.await.unwrap().status(), seen);
    }
}
