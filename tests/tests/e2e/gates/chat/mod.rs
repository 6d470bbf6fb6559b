//! Telegram and Slack, through `skep serve` and against their mocks.

/// Makes a test on each service of every scenario that is named.
macro_rules! on_both {
    ($($scenario:ident),* $(,)?) => {
        mod on_telegram {
            $(#[test] fn $scenario() { super::$scenario::<skep_tests::chats::Telegram>() })*
        }
        mod on_slack {
            $(#[test] fn $scenario() { super::$scenario::<skep_tests::chats::Slack>() })*
        }
    };
}

mod delivery;
mod slack;
mod talk;
mod telegram;

use std::fs;

use serde_json::Value;
use skep_tests::chats::{Chat, Person, Post};
use skep_tests::{World, until};

use super::{Serve, gate_once, log, missions};
use crate::mission::fixture::{Latch, assert_holds, file, text};

const OWNER: Person = 701;
const HELPER: Person = 702;
const STRANGER: Person = 903;

/// A brain with one chat gate. Its bee writes its prompt to `prompt`, and first waits at the latch or
/// asks a question if that holds `WAIT` or `ASK`.
struct Rig<C: Chat> {
    serve: Option<Serve>,
    world: World,
    chat: C,
    latch: Latch,
}

impl<C: Chat> Rig<C> {
    /// `more` goes at the end of the gate's table.
    fn new(more: &str) -> Self {
        let mut world = World::new();
        let chat = C::start();
        let latch = Latch::new(&world);
        let folder = &latch.folder;
        let wait = latch.line();
        let script = format!(
            r#"cat > prompt; if [ -e {folder} ]; then touch mounted; fi
            if grep -q WAIT prompt; then {wait}; fi
            if grep -q ASK prompt; then /skep/bee tool ask_operator "$0" > answer; fi"#
        );
        let question = r#"{"question": "Which *colour*, @everyone <!channel> & https://paint.test?"}"#;
        let mission =
            format!("mount = ['{folder}']\ncommand = ['bash', '-ec', '''{script}''', '{question}']");
        fs::write(world.path("mission.toml"), mission).unwrap();
        world.configure(&(table(&world, &chat) + more));
        chat.variables().into_iter().for_each(|(name, value)| world.set(name, value));
        Self { serve: None, world, chat, latch }
    }

    fn started(more: &str) -> Self {
        let mut rig = Self::new(more);
        rig.start();
        rig
    }

    fn start(&mut self) {
        self.serve = Some(Serve::start(&self.world));
        self.gate(|gate| gate["health"] == "ok");
    }

    /// `kill -9`.
    fn kill(&mut self) {
        self.serve = None;
    }

    #[track_caller]
    fn gate(&self, holds: impl Fn(&Value) -> bool) -> Value {
        gate_once(&self.world, C::KIND, holds)
    }

    /// The first of the bot's messages in `thread` that holds `words`.
    #[track_caller]
    fn told(&self, thread: &str, words: &str) -> Post {
        until(&format!("the bot says {words:?}"), || {
            self.assert_well_behaved();
            self.posts(thread).into_iter().find(|post| post.text().contains(words))
        })
    }

    /// Only those whose ids the brain has stored: a test can reply sooner than that, and no person can.
    fn posts(&self, thread: &str) -> Vec<Post> {
        let ledger = rusqlite::Connection::open(self.world.skep_home.join("ledger.db")).unwrap();
        let mut find =
            ledger.prepare("SELECT 1 FROM posts WHERE instr(':' || id || ':', ':' || ? || ':')").unwrap();
        self.chat
            .posts()
            .into_iter()
            .filter(|it| it.thread == thread && find.exists([&it.id]).unwrap())
            .collect()
    }

    /// The mission that a message names.
    #[track_caller]
    fn mission(&self, post: &Post) -> Value {
        self.world.skep(&["show", post.text().split(' ').nth(1).unwrap(), "--json"]).exits(0).json()
    }

    /// The thread's mission, once the bot has said that it succeeded.
    #[track_caller]
    fn succeeded(&self, thread: &str) -> Value {
        self.mission(&self.told(thread, "succeeded"))
    }

    /// The thread's mission's prompt: what instructs, and what is fenced.
    fn prompt(&self, thread: &str) -> (String, String) {
        let prompt = file(&self.world, &self.succeeded(thread), "prompt");
        prompt.split_inclusive('\n').partition(|line| !line.starts_with("| "))
    }

    /// The gate's entry, once it has dealt with all that was written.
    #[track_caller]
    fn settled(&self) -> Value {
        until("everything is confirmed", || self.chat.is_drained().then_some(()));
        self.gate(|gate| gate["waiting"] == 0)
    }

    /// Of every mission, sorted.
    fn directives(&self) -> Vec<String> {
        self.settled();
        let mut all: Vec<_> =
            missions(&self.world).iter().map(|it| text(it, "directive").to_owned()).collect();
        all.sort();
        all
    }

    #[track_caller]
    fn assert_well_behaved(&self) {
        assert_eq!(self.chat.with_state(|state| state.complaints.clone()), [""; 0]);
    }
}

/// Every test also shows that the gate kept the service's rules, and logged no token.
impl<C: Chat> Drop for Rig<C> {
    fn drop(&mut self) {
        let log = log(&self.world);
        if std::thread::panicking() {
            eprintln!("{log}\n{:#?}\n{}", self.chat.posts(), self.world.skep(&["gate", "ls"]).stdout);
        } else {
            self.assert_well_behaved();
            assert!(self.chat.variables().iter().all(|(_, token)| !log.contains(token)), "{log}");
        }
    }
}

fn table<C: Chat>(world: &World, chat: &C) -> String {
    let repo = world.repo.display();
    let mission = world.path("mission.toml");
    let people = format!("owners = ['{}']\ncollaborators = ['{}']", C::id(OWNER), C::id(HELPER));
    format!("[[gates]]\n{}repo = '{repo}'\nmission = '{}'\n{people}\n", chat.keys(), mission.display())
}
