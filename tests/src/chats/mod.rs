//! Mocks of Telegram and Slack, behind one trait so that a scenario runs on both.

mod slack;
mod telegram;

use std::collections::HashMap;
use std::io;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use serde_json::Value;
pub use slack::{Link, Slack};
pub use telegram::Telegram;

use crate::stub::respond;

/// People are numbered, and each service spells their ids in its own way.
pub type Person = u32;

/// A message of the bot's.
#[derive(Clone, Debug)]
pub struct Post {
    pub id: String,
    /// The message that it answers.
    pub thread: String,
    /// What people saw, from its posting to its last edit.
    pub versions: Vec<String>,
}

impl Post {
    pub fn text(&self) -> &str {
        self.versions.last().unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// A 502 in HTML, from a server that did nothing.
    BadGateway,
    /// The same, from one that did what was asked.
    AnswerLost,
    /// A 429 that asks for this many seconds.
    SlowDown(u64),
}

pub trait Chat: Sized + Send + Sync {
    const KIND: &str;
    /// The names of the methods that post and edit.
    const POST: &str;
    const EDIT: &str;

    fn start() -> Self;
    /// Its own keys of a `[[gates]]` table.
    fn keys(&self) -> String;
    /// The variables that those keys name, with good tokens. The first is the bot's.
    fn variables(&self) -> Vec<(&'static str, &'static str)>;
    /// As `owners` lists them.
    fn id(person: Person) -> String;

    /// Calls the bot in a group, and gives the message's id.
    fn call(&self, person: Person, text: &str) -> String;
    /// The same, a minute ago.
    fn called_earlier(&self, person: Person, text: &str) -> String;
    /// Writes to the bot alone.
    fn whisper(&self, person: Person, text: &str) -> String;
    /// Answers a message, with no mention.
    fn reply(&self, person: Person, to: &str, text: &str) -> String;
    /// Queues an item that no client can read.
    fn garble(&self);

    /// Whether everything that was sent has been confirmed or acknowledged.
    fn is_drained(&self) -> bool;
    fn with_state<T>(&self, act: impl FnOnce(&mut ChatState) -> T) -> T;

    fn posts(&self) -> Vec<Post> {
        self.with_state(|state| state.posts.clone())
    }

    /// The next call of `method` meets this.
    fn trouble(&self, method: &'static str, trouble: Trouble) {
        self.with_state(|state| state.troubles.push((method, trouble)));
    }

    /// The arguments of each call of `method`.
    fn calls(&self, method: &str) -> Vec<Value> {
        self.with_state(|state| {
            state.calls.iter().filter(|it| it.0 == method).map(|it| it.1.clone()).collect()
        })
    }
}

/// What both mocks keep.
#[derive(Default)]
pub struct ChatState {
    posts: Vec<Post>,
    calls: Vec<(String, Value)>,
    troubles: Vec<(&'static str, Trouble)>,
    embargoes: HashMap<String, Instant>,
    /// Each time that the client broke the service's rules, or would have pinged or unfurled.
    pub complaints: Vec<String>,
}

impl ChatState {
    /// Records a call, and gives the trouble that it meets.
    fn admit(&mut self, method: &str, arguments: &Value) -> Option<Trouble> {
        self.calls.push((method.to_owned(), arguments.clone()));
        if self.embargoes.get(method).is_some_and(|until| Instant::now() < *until) {
            self.complaints.push(format!("{method} was called before its pause was over"));
            return Some(Trouble::SlowDown(1));
        }
        let trouble = self.troubles.remove(self.troubles.iter().position(|it| it.0 == method)?).1;
        if let Trouble::SlowDown(seconds) = trouble {
            self.embargoes.insert(method.to_owned(), Instant::now() + Duration::from_secs(seconds));
        }
        Some(trouble)
    }

    fn complain_if(&mut self, is_wrong: bool, what: &str) {
        self.complaints.extend(is_wrong.then(|| what.to_owned()));
    }
}

fn bad_gateway(to: &mut TcpStream) -> io::Result<()> {
    respond(to, "502 Bad Gateway\r\nContent-Type: text/html", b"<html><h1>502 Bad Gateway</h1></html>")
}

fn answer(to: &mut TcpStream, head: &str, json: &Value) -> io::Result<()> {
    respond(to, &format!("{head}\r\nContent-Type: application/json"), json.to_string().as_bytes())
}

fn merge(into: &mut Value, more: &Value) {
    into.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
}
