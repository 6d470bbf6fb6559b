//! What the record of steps costs a reply and the disk, and how long a search of it takes.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use serde_json::{Value, json};
use skep_tests::stub::{Request, Stub};

use crate::figure::{Figure, machine, percentile};
use crate::operator::Operator;
use crate::turns::in_turns;

const CLIENT: &str = include_str!("../../../tools/conversation.py");
const HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
/// The conversations in which replies are timed have this many turns, and are held this often each way.
const TIMED_TURNS: u64 = 30;
const ROUNDS: u64 = 5;
const STEPS_EACH: u64 = 500;
const SEARCHES: u32 = 20;

/// A brain that keeps no steps can be given, to see what looking for them costs.
pub fn record(skep: &Path, turns: u64) -> Vec<Figure> {
    println!("{ROUNDS} conversations of {TIMED_TURNS} turns each way, then one of {turns}; {}", machine());
    let provider = Stub::start(answer);
    let operator = with_provider(skep, &provider);
    operator.serving(|_| {
        let times = in_turns(ROUNDS, ["words", "tools"], |mode| converse(&operator, TIMED_TURNS, mode).0);
        let [plain, recorded] = times.map(|rounds| rounds.concat());
        let before = bytes_of_steps(&operator);
        let (_, last_request) = converse(&operator, turns, "tools");
        let stored = bytes_of_steps(&operator) - before;
        vec![
            Figure::median("first event, with no step to record", &plain, "ms"),
            Figure::median("first event, with a step to record", &recorded, "ms"),
            Figure::plain("added", percentile(&recorded, 50) - percentile(&plain, 50), "ms").under(1.0),
            Figure::plain("the last request", last_request / 1e3, "kB"),
            Figure::plain(
                "the steps' words, index and events, as a share of it",
                100.0 * stored / last_request,
                "%",
            )
            .under(200.0),
        ]
    })
}

pub fn grep(skep: &Path, steps: u64) -> Vec<Figure> {
    println!("{steps} steps in {} missions; {}", steps / STEPS_EACH, machine());
    let provider = Stub::start(answer);
    let operator = with_provider(skep, &provider);
    operator.serving(|_| {
        converse(&operator, 2, "tools");
        let sql = include_str!("steps.sql")
            .replace(":steps", &steps.to_string())
            .replace(":each", &STEPS_EACH.to_string());
        ledger(&operator).execute_batch(&sql).expect("the steps");
        let searches = [
            ("a text in one step", "case_777 "),
            ("a path in one step of 5,000", "src/part1234.rs"),
            ("a text in every fourth step", "cargo test"),
            ("a text in none", "cargo publish"),
            ("two letters", "rg"),
        ];
        let search = |(what, text): (&str, &str)| {
            let once = |_| {
                let (ms, found) = operator.time(&["trace", "--json", "--grep", text]);
                assert!(steps < 5000 || found[0].is_null() == what.ends_with("none"), "{what}");
                ms
            };
            Figure::spread(&format!("search for {what}"), (0..SEARCHES).map(once).collect(), Some(200.0))
        };
        searches.into_iter().flat_map(search).collect()
    })
}

fn with_provider<'a>(skep: &'a Path, provider: &Stub) -> Operator<'a> {
    let mut operator = Operator::new(skep);
    operator.world.set("OPENAI_API_KEY", "made-up-key-of-the-benchmark");
    operator.world.set("OPENAI_BASE_URL", format!("http://{}/v1", provider.address));
    operator
}

fn ledger(operator: &Operator<'_>) -> Connection {
    Connection::open(operator.world.skep_home.join("ledger.db")).expect("the ledger")
}

/// The pages of the steps' own tables, and the rows of their events.
fn bytes_of_steps(operator: &Operator<'_>) -> f64 {
    let sql = "SELECT (SELECT total(pgsize) FROM dbstat WHERE name LIKE 'step%') + total(
                   length(time || principal || mission || kind || data || prev || hash || mission) + 24)
               FROM events WHERE kind LIKE 'step.%'";
    ledger(operator).query_row(sql, [], |row| row.get(0)).expect("the size of the steps")
}

/// The milliseconds until each reply's first event, and the bytes of the last request.
fn converse(operator: &Operator<'_>, turns: u64, mode: &str) -> (Vec<f64>, f64) {
    let script = format!("python3 -c \"$0\" {turns} {mode} > /tmp/times; mv /tmp/times .");
    let (_, mission) = operator.time(&[
        "run",
        "--json",
        "Talk",
        "--model",
        "openai/small",
        "--",
        "sh",
        "-c",
        &script,
        CLIENT,
    ]);
    let printed = operator.world.sh(&format!("git show {}:times", mission["branch"]));
    let mut numbers = Vec::from_iter(printed.lines().map(|line| line.parse().expect("a number")));
    let bytes = numbers.pop().expect("the last request's size");
    (numbers, bytes)
}

/// Each reply has a word, and a moment later a call, unless the conversation is one of words.
fn answer(mut socket: TcpStream) -> io::Result<()> {
    let chunk = |data: &str| format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + "data: \n\n".len());
    let delta = |delta: Value| chunk(&json!({ "choices": [{ "delta": delta }] }).to_string());
    socket.set_nodelay(true)?;
    let mut requests = BufReader::new(socket.try_clone()?);
    loop {
        let body = Request::read(&mut requests)?.body;
        socket.write_all([HEAD, &delta(json!({ "content": "Let me look." }))].concat().as_bytes())?;
        std::thread::sleep(Duration::from_millis(10));
        let arguments =
            json!({ "command": format!("rg -n 'value_{}' src | head -60", body.len()) }).to_string();
        let call = json!({ "index": 0, "id": format!("call_{}", body.len()), "function": { "name": "shell", "arguments": arguments } });
        let has_tools = String::from_utf8_lossy(&body).contains("Work with tools");
        let rest = if has_tools { json!({ "tool_calls": [call] }) } else { json!({ "content": "" }) };
        socket.write_all([&delta(rest), &chunk("[DONE]"), "0\r\n\r\n"].concat().as_bytes())?;
    }
}
