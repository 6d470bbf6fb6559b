//! What the gateway adds to the wait for a streamed reply's first event.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use skep_tests::stub::{Request, Stub};

use crate::figure::{Figure, machine, percentile};
use crate::operator::Operator;
use crate::process::timed;
use crate::turns::in_turns;

const TARGET_MS: f64 = 2.0;
const CLIENT: &str = include_str!("../../../tools/first_event.py");
/// The replies of one turn. A jail's requests are paced only after many more.
const AT_A_TIME: u64 = 10;
/// An agent's first words, and its history some turns later.
const PROMPT_KILOBYTES: [u64; 2] = [1, 100];
/// After the first event, so that a gateway that waited for more would show.
const GAP: Duration = Duration::from_millis(10);
const HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
const FIRST: &str = r#"{"choices": [{"delta": {"content": "first"}}]}"#;
const USAGE: &str = r#"{"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}"#;

pub fn measure(skep: &Path, replies: u64) -> Vec<Figure> {
    let rounds = replies / AT_A_TIME;
    println!("{rounds} turns of {AT_A_TIME} replies each way; medians (p10 to p90); {}", machine());
    let provider = Stub::start(answer);
    let mut operator = Operator::new(skep);
    operator.world.set("OPENAI_API_KEY", "made-up-key-of-the-benchmark");
    operator.world.set("OPENAI_BASE_URL", format!("http://{}/v1", provider.address));
    let [short, long] = PROMPT_KILOBYTES;
    let contenders = [(short, false), (short, true), (long, false), (long, true)];
    let times = operator.serving(|brain| {
        in_turns(rounds, contenders, |(kilobytes, is_jailed)| {
            operator.wait_until_idle(brain);
            ask(&operator, *kilobytes, *is_jailed)
        })
    });
    let times = times.map(|turns| turns.concat());
    let compare = |(kilobytes, both): (u64, &[Vec<f64>])| {
        let name = format!("{kilobytes} kB prompt");
        let added = percentile(&both[1], 50) - percentile(&both[0], 50);
        [
            Figure::median(&format!("{name}, first event directly"), &both[0], "ms"),
            Figure::median(&format!("{name}, first event in a jail"), &both[1], "ms"),
            Figure::plain(&format!("{name}, added"), added, "ms").under(TARGET_MS),
        ]
    };
    [short, long].into_iter().zip(times.chunks(2)).flat_map(compare).collect()
}

/// The milliseconds of one turn's replies.
fn ask(operator: &Operator<'_>, kilobytes: u64, is_jailed: bool) -> Vec<f64> {
    let client = format!("python3 -c \"$0\" {AT_A_TIME} {}", kilobytes * 1000);
    let printed = if is_jailed {
        let script = format!("{client} > times");
        let run = ["run", "--json", "Ask", "--model", "openai/small", "--", "sh", "-c", &script, CLIENT];
        let (_, mission) = operator.time(&run);
        assert_eq!(mission["usage"]["requests"], AT_A_TIME);
        operator.world.sh(&format!("git show {}:times", mission["branch"]))
    } else {
        timed(operator.world.command("sh").args(["-c", &client, CLIENT])).1.stdout
    };
    printed.lines().map(|line| line.parse().expect("a time")).collect()
}

/// Answers a connection's requests until it is closed.
fn answer(mut socket: TcpStream) -> io::Result<()> {
    let chunk = |data: &str| format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + "data: \n\n".len());
    socket.set_nodelay(true)?;
    let mut requests = BufReader::new(socket.try_clone()?);
    loop {
        Request::read(&mut requests)?;
        socket.write_all([HEAD, &chunk(FIRST)].concat().as_bytes())?;
        std::thread::sleep(GAP);
        socket.write_all([&chunk(USAGE), &chunk("[DONE]"), "0\r\n\r\n"].concat().as_bytes())?;
    }
}
