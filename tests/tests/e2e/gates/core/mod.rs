//! What all gates share. Telegram's mock stands for any service.

mod claims;
mod keeping;
mod pulls;
mod threads;
mod tiers;

use std::ops::Deref;

use serde_json::Value;
use skep_tests::chats::{Chat, Person, Telegram};
use skep_tests::until;

use super::{Serve, gate_once, listed, log, missions};
use crate::swarm::fixture::{Operator, command, text};

const OWNER: Person = 1;
const HELPER: Person = 2;
const STRANGER: Person = 3;
const PEOPLE: &str = "owners = [1]\ncollaborators = [' 2', 22]";
/// It keeps its prompt, and runs those lines of it that start with "$ ".
const OBEDIENT: &str = r#"cat > prompt; bash -ec "$(sed -n 's/^\$ //p' prompt)""#;

/// A brain with one gate, called `chat`.
struct Rig {
    serve: Option<Serve>,
    operator: Operator,
    chat: Telegram,
}

impl Deref for Rig {
    type Target = Operator;

    fn deref(&self) -> &Operator {
        &self.operator
    }
}

impl Rig {
    /// `file` is added to the mission file.
    fn new(file: &str) -> Self {
        let mut operator = Operator::new();
        let chat = Telegram::start();
        operator.write(&[file, &command(OBEDIENT)]);
        operator.world.variables.extend(chat.variables().iter().map(|it| (it.0.to_owned(), it.1.to_owned())));
        Self { serve: None, operator, chat }
    }

    fn started(more: &str) -> Self {
        let mut rig = Self::new("");
        rig.settle("", &format!("{PEOPLE}\n{more}"));
        rig.start();
        rig
    }

    /// `more` ends the gate's table.
    fn settle(&self, before: &str, more: &str) {
        let own = "name = 'chat'\nrepo = '../repo'\nmission = '../mission.toml'";
        self.configure(&format!("{before}\n[[gates]]\n{own}\n{}{more}\n", self.chat.keys()));
    }

    fn start(&mut self) {
        self.serve = Some(Serve::start(self));
        self.gate(|gate| gate["health"] == "ok");
    }

    #[track_caller]
    fn gate(&self, holds: impl Fn(&Value) -> bool) -> Value {
        gate_once(self, "chat", holds)
    }

    /// The reason for the refusal that brings their number to `count`.
    #[track_caller]
    fn refusal(&self, count: u32) -> String {
        text(&self.gate(|gate| gate["refused"] == count)["refusals"][0], "reason").to_owned()
    }

    fn said(&self, thread: &str) -> Vec<String> {
        self.chat.posts().iter().filter(|it| it.thread == thread).map(|it| it.text().to_owned()).collect()
    }

    /// The first of the gate's messages in the thread that holds `words`.
    #[track_caller]
    fn told(&self, thread: &str, words: &str) -> String {
        until(&format!("the gate says {words:?}"), || {
            self.said(thread).into_iter().find(|it| it.contains(words))
        })
    }

    /// The mission of which the thread is told `words`.
    #[track_caller]
    fn mission(&self, thread: &str, words: &str) -> Value {
        let told = self.told(thread, words);
        self.skep(&["show", told.split(' ').nth(1).unwrap(), "--json"]).exits(0).json()
    }

    /// Replies to the gate's first message in the thread.
    fn reply(&self, person: Person, thread: &str, words: &str) {
        let post = until("it has spoken", || self.chat.posts().into_iter().find(|it| it.thread == thread));
        self.chat.reply(person, &post.id, words);
    }

    /// What the mission's last start or continuation gave it.
    fn authority(&self, mission: &Value) -> Value {
        let mut its = self.events().into_iter().rev().filter(|event| event["mission"] == mission["id"]);
        its.find_map(|event| event["data"].get("authority").cloned()).unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\n{:#?}\n{}", log(self), self.chat.posts(), self.skep(&["gate", "ls"]).stdout);
        }
    }
}
