//! Socket Mode: one connection's greeting, envelopes, retries and end.

use std::io;
use std::net::TcpStream;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Error, Message, WebSocket};

use super::{State, TEAM};
use crate::stub::{Request, respond};

/// Slack's later retries wait minutes. Here each waits only as long as an acknowledgement may take.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRIES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Open,
    /// It is sent `disconnect` with this reason, and no more events.
    Ending(&'static str),
    /// It stays open, and nothing crosses it.
    Dead,
    Cut,
}

pub struct Envelope {
    number: usize,
    event: Value,
    tries: u32,
    due: Instant,
}

impl Envelope {
    pub fn new(number: usize, event: Value) -> Self {
        Self { number, event, tries: 0, due: Instant::now() }
    }

    fn id(&self) -> String {
        format!("envelope-{}", self.number)
    }

    fn send(&mut self) -> Value {
        let event_id = format!("Ev{}", self.number);
        let retry = self.tries;
        self.tries = retry + 1;
        self.due = Instant::now() + PATIENCE;
        json!({
            "type": "events_api",
            "envelope_id": self.id(),
            "accepts_response_payload": false,
            "retry_attempt": retry,
            "retry_reason": if retry == 0 { "" } else { "timeout" },
            "payload": { "type": "event_callback", "team_id": TEAM, "event_id": event_id, "event": self.event },
        })
    }
}

pub fn serve(state: &Mutex<State>, mut stream: TcpStream) -> io::Result<()> {
    let request = Request::read(&mut stream)?;
    let this = {
        let mut state = state.lock().unwrap();
        let ticket = state.tickets.iter().position(|ticket| request.target().ends_with(ticket));
        let is_upgrade = request.header("upgrade") == Some("websocket")
            && request.header("sec-websocket-version") == Some("13");
        let Some(ticket) = ticket.filter(|_| is_upgrade) else {
            state.state.complaints.push("a socket was opened wrongly, or with a used ticket".into());
            return respond(&mut stream, "401 Unauthorized", b"");
        };
        state.tickets.remove(ticket);
        state.links.push(Link::Open);
        state.links.len() - 1
    };
    let proof = derive_accept_key(request.header("sec-websocket-key").unwrap_or_default().as_bytes());
    let head = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade";
    io::Write::write_all(&mut stream, format!("{head}\r\nSec-WebSocket-Accept: {proof}\r\n\r\n").as_bytes())?;
    stream.set_read_timeout(Some(Duration::from_millis(20)))?;
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
    let mut frames = vec![json!({ "type": "hello", "num_connections": 1 })];
    let mut is_told = false;
    loop {
        let link = {
            let mut state = state.lock().unwrap();
            let link = state.links[this];
            let is_last = this + 1 == state.links.len();
            if link == Link::Open && is_last {
                let now = Instant::now();
                let before = state.unacknowledged.len();
                state.unacknowledged.retain(|it| it.tries <= RETRIES || it.due > now);
                let gave_up = state.unacknowledged.len() < before;
                state.state.complain_if(gave_up, "an envelope was never acknowledged");
                frames.extend(state.unacknowledged.iter_mut().filter(|it| it.due <= now).map(Envelope::send));
            }
            link
        };
        match link {
            Link::Cut => return Ok(()),
            Link::Dead => return swallow(socket.get_mut()),
            Link::Ending(reason) if !std::mem::replace(&mut is_told, true) => {
                frames.push(json!({ "type": "disconnect", "reason": reason }));
            }
            _ => {}
        }
        for frame in frames.drain(..) {
            socket.send(Message::text(frame.to_string())).map_err(io::Error::other)?;
        }
        match socket.read() {
            Ok(Message::Text(text)) => {
                let acknowledged: Value = serde_json::from_str(&text).unwrap_or_default();
                let mut state = state.lock().unwrap();
                state
                    .state
                    .complain_if(!acknowledged["envelope_id"].is_string(), "a frame names no envelope");
                state.unacknowledged.retain(|it| acknowledged["envelope_id"] != it.id());
            }
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            other => drop(other.map_err(io::Error::other)?),
        }
    }
}

fn swallow(stream: &mut TcpStream) -> io::Result<()> {
    stream.set_read_timeout(None)?;
    io::copy(stream, &mut io::sink()).map(drop)
}
