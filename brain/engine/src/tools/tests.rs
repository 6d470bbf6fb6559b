//! A hostile client of the tests' own, on one end of a pipe.

use std::sync::Arc;

use serde_json::json;
use skep_proto::pipe;
use skep_proto::v1::link_client::LinkClient;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

use super::server::{MAX_BODY_BYTES, MAX_HEAD_BYTES, MAX_IN_FLIGHT};
use super::*;
use crate::jail::link::{Offer, Served};

type Answer = oneshot::Sender<Result<String, String>>;
type Calls = mpsc::UnboundedReceiver<(Value, Answer)>;

/// Hands each call to the test, which answers it.
struct Asking(mpsc::UnboundedSender<(Value, Answer)>);

#[async_trait::async_trait]
impl Toolbox for Asking {
    fn tools(&self) -> Vec<Tool> {
        vec![Tool {
            name: "ask".to_owned(),
            description: "Asks.".to_owned(),
            schema: json!({ "type": "object" }),
        }]
    }

    async fn call(&self, _: &str, arguments: Value) -> Result<String, String> {
        let (answer, answered) = oneshot::channel();
        self.0.send((arguments, answer)).unwrap();
        answered.await.unwrap()
    }
}

fn server() -> (Server, Calls) {
    let (calls, called) = mpsc::unbounded_channel();
    (Server::new(Arc::new(Asking(calls))), called)
}

fn post(extra_header: &str, body: &str) -> String {
    format!(
        "POST /mcp HTTP/1.1\r\nHost: {TOOLS_ADDRESS}\r\nAccept: application/json, text/event-stream\r\n\
         Content-Type: application/json\r\nConnection: close\r\nX-Extra: {extra_header}\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn call(name: &str, arguments: &Value) -> String {
    let params = json!({ "name": name, "arguments": arguments });
    post("", &json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string())
}

async fn send(server: &Server, request: &str) -> DuplexStream {
    let (mut client, io) = tokio::io::duplex(4 * MAX_BODY_BYTES);
    let server = server.clone();
    client.write_all(request.as_bytes()).await.unwrap();
    tokio::spawn(async move { server.serve(io).await });
    client
}

async fn reply(mut client: DuplexStream) -> String {
    let mut text = String::new();
    client.read_to_string(&mut text).await.unwrap();
    text
}

/// A result's text, and whether it is an error.
async fn result(client: DuplexStream) -> Value {
    let reply = reply(client).await;
    let data = reply.lines().find_map(|line| line.strip_prefix("data: ")).expect(&reply);
    let result = serde_json::from_str::<Value>(data).unwrap()["result"].take();
    json!([result["content"][0]["text"], result["isError"]])
}

#[tokio::test]
async fn a_toolboxs_error_is_a_result_that_says_so() {
    let (server, mut calls) = server();
    for (given, expected) in
        [(Ok("yes".into()), json!(["yes", false])), (Err("no".into()), json!(["no", true]))]
    {
        let client = send(&server, &call("ask", &json!({ "a": [1] }))).await;
        let (arguments, answer) = calls.recv().await.unwrap();
        answer.send(given).unwrap();
        assert_eq!((arguments, result(client).await), (json!({ "a": [1] }), expected));
    }
}

#[tokio::test]
async fn a_tool_that_is_not_listed_is_never_called() {
    let (server, calls) = server();
    let client = send(&server, &call("other", &json!({}))).await;
    assert_eq!(result(client).await, json!(["there is no tool `other`: use one of ask", true]));
    assert!(calls.is_empty());
}

#[tokio::test]
async fn a_request_that_is_too_large_or_malformed_is_refused() {
    let (server, calls) = server();
    let ping = |bytes: usize| {
        let ping = r#"{"jsonrpc": "2.0", "id": 1, "method": "ping"}"#;
        ping.to_owned() + &" ".repeat(bytes - ping.len())
    };
    for (request, status) in [
        (post("", &ping(MAX_BODY_BYTES)), "200"),
        (post("", &ping(MAX_BODY_BYTES + 1)), "413"),
        (post(&"a".repeat(MAX_HEAD_BYTES / 2), &ping(100)), "200"),
        (post(&"a".repeat(MAX_HEAD_BYTES * 4), &ping(100)), "431"),
        (post("", &"[".repeat(100_000)), "4"),
        (post("", "{}"), "4"),
        ("\0\r\n\r\n".to_owned(), "400"),
    ] {
        let reply = reply(send(&server, &request).await).await;
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "not {status}: {reply}");
    }
    assert!(calls.is_empty());
}

#[tokio::test]
async fn calls_in_flight_are_bounded_and_end_with_their_connection() {
    let (server, mut calls) = server();
    let request = call("ask", &json!({}));
    let mut waiting = Vec::new();
    for _ in 0..MAX_IN_FLIGHT {
        waiting.push((send(&server, &request).await, calls.recv().await.unwrap().1));
    }
    let _further = send(&server, &request).await;
    // The same request, sent later to a server with room, arrives. So the further one has had its chance.
    let (other, mut other_calls) = self::server();
    let _later = send(&other, &request).await;
    other_calls.recv().await.unwrap();
    assert!(calls.is_empty());

    let (client, mut answer) = waiting.remove(0);
    drop(client);
    answer.closed().await;
    assert!(calls.recv().await.is_some());
}

#[tokio::test]
async fn a_waiting_call_has_begun_its_reply_and_is_gone_once_the_link_has_closed() {
    let (server, mut calls) = server();
    let (ours, theirs) = UnixStream::pair().unwrap();
    let served = Served::start(ours, Offer { tools: Some(server), ..Offer::default() });
    let mut bee = LinkClient::new(pipe::channel(theirs).await.unwrap());
    let (mut program, relayed) = tokio::io::duplex(1000);
    program.write_all(call("ask", &json!({})).as_bytes()).await.unwrap();
    let mut reply = bee.tools(pipe::chunks(relayed)).await.unwrap().into_inner();
    assert!(reply.message().await.unwrap().unwrap().data.starts_with(b"HTTP/1.1 200"));

    let (_, answer) = calls.recv().await.unwrap();
    assert!(!answer.is_closed());
    served.close().await;
    assert!(answer.is_closed());
}
