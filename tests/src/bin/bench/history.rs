//! Gives a ledger a long history: a few real missions, recorded once and repeated under new ids.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use skep_core::chain::{EventKind, Record, digest};
use skep_core::home::Home;
use skep_core::principal::Principal;
use skep_engine::ledger::{Entry, Ledger, Snapshot, Stored};
use skep_tests::stub::{OUTSIDE, Request, Stub, respond};
use skep_tests::{Ran, World, until};

use crate::operator::Operator;

const MODELS: [&str; 4] = ["stub/small", "stub/medium", "stub/large", "stub/huge"];
const EVENTS_AT_ONCE: u64 = 50_000;

struct Recording {
    id: String,
    state: Stored,
    /// Each one's principal, kind and data.
    events: Vec<(String, EventKind, Value)>,
}

pub struct History {
    recordings: Vec<Recording>,
    /// What is left of the mission that is being repeated, last first. Its first event has its state.
    rest: Vec<(Record, Option<Stored>)>,
    /// How many it has added to the ledger.
    pub events: u64,
    missions: u64,
}

impl History {
    /// With each model, one mission that passes its check and one that fails it. Each calls its model
    /// 15 times and an allowed host 5 times.
    pub fn record(skep: &Path) -> Self {
        let stub = Stub::start(|mut socket| {
            Request::read(&mut socket)?;
            let answer = json!({ "usage": { "prompt_tokens": 1000, "completion_tokens": 100 } }).to_string();
            respond(&mut socket, "200 OK\r\nContent-Type: application/json", answer.as_bytes())
        });
        let world = Operator::new(skep).world;
        let host = stub.address.to_string();
        world.configure(&format!(
            "[egress]\nprivate = ['{OUTSIDE}']\n[providers.stub]\napi = 'openai'\nurl = 'http://{host}/v1'"
        ));
        let script = format!(
            r#"for n in $(seq 15); do curl -sSf "$OPENAI_BASE_URL/chat/completions" -d "$0"; done
            for n in $(seq 5); do curl -sSf http://{host}/; done
            touch new"#
        );
        let run = |model: &str, (check, code)| {
            let mut run = world.command(skep);
            run.args(["run", "--json", "Add a file", "--model", model, "--allow", &host, "--attempts", "1"]);
            run.args(["--check", check, "--", "sh", "-ec", &script]);
            run.arg(json!({ "model": model.trim_start_matches("stub/"), "messages": [] }).to_string());
            let mission = Ran::from(run.output().expect("skep starts")).exits(code).json();
            Recording::read(&home(&world), mission["id"].as_str().expect("an id"))
        };
        let both = |model| [("test -f new", 0), ("test ! -f new", 1)].map(|check| run(model, check));
        Self {
            recordings: MODELS.into_iter().flat_map(both).collect(),
            rest: Vec::new(),
            events: 0,
            missions: 0,
        }
    }

    /// Leaves out the calls of models and hosts, which are most of a mission's events.
    pub fn without_traffic(mut self) -> Self {
        for recording in &mut self.recordings {
            recording.events.retain(|(_, kind, _)| !["model", "egress"].contains(&kind.subject()));
        }
        self
    }

    pub fn extend_to_missions(&mut self, world: &World, missions: u64) {
        let shortest = self.recordings.iter().map(|it| it.events.len() as u64).min().expect("a recording");
        while self.missions < missions {
            self.extend(world, (missions - self.missions) * shortest);
        }
    }

    /// Adds events to the ledger of a brain that is not running.
    #[tokio::main(flavor = "current_thread")]
    pub async fn extend(&mut self, world: &World, events: u64) {
        let home = home(world).prepare().expect("a home");
        let end = self.events + events;
        let ledger = Ledger::open(&home, Arc::new(home.identity().expect("an identity"))).expect("a ledger");
        while self.events < end {
            let batch: Vec<_> =
                (0..EVENTS_AT_ONCE.min(end - self.events)).map(|_| self.next_event()).collect();
            let add = move |entry: &mut Entry<'_>| {
                batch.into_iter().try_for_each(|(record, state)| match state {
                    Some(state) => put_mission(entry, &state, record),
                    None => entry.append(record),
                })
            };
            ledger.transact(add).await.expect("events in the ledger");
        }
        drop(ledger);
        until("the ledger is closed", || (!home.state.join("ledger.db-wal").exists()).then_some(()));
    }

    fn next_event(&mut self) -> (Record, Option<Stored>) {
        if self.rest.is_empty() {
            let seed = digest(self.events.to_le_bytes());
            let choice = usize::from_str_radix(&seed[60..], 16).expect("hex") % self.recordings.len();
            self.rest = self.recordings[choice].repeat(&seed);
            self.rest.reverse();
            self.missions += 1;
        }
        self.events += 1;
        self.rest.pop().expect("a mission with events")
    }
}

impl Recording {
    fn read(home: &Home, id: &str) -> Self {
        let ledger = Snapshot::take(home).expect("a ledger");
        let mut events = Vec::new();
        let read = ledger.events(&(1..=ledger.last_but(&[]).expect("the last event")), |event| {
            if event.mission.as_deref() == Some(id) {
                let kind = event.known_kind().expect("an event of this version");
                events.push((event.principal, kind, event.data));
            }
            Ok(())
        });
        let (state, _) = read.and(ledger.mission(id)).expect("the ledger's events").expect("the mission");
        Self { id: id.to_owned(), state, events }
    }

    /// Ids and sizes come from `seed`, so that the rows compress no better than real ones.
    fn repeat(&self, seed: &str) -> Vec<(Record, Option<Stored>)> {
        let id = &seed[..self.id.len()];
        let parts = self.state.parts.iter().map(|(kind, part)| (kind.clone(), part.replace(&self.id, id)));
        let mut state = Some(Stored {
            state: self.state.state.replace(&self.id, id),
            parts: parts.collect(),
            requester: Principal::default(),
        });
        let repeat = |(at, (principal, kind, data)): (usize, &(String, EventKind, Value))| {
            let mut data = data.clone();
            let size = json!(u64::from_str_radix(&seed[at % 56..][..4], 16).expect("hex"));
            for field in ["/sent_bytes", "/received_bytes", "/usage/input_tokens", "/usage/output_tokens"] {
                data.pointer_mut(field).into_iter().for_each(|value| *value = size.clone());
            }
            data.get_mut("commit").into_iter().for_each(|commit| *commit = json!(seed[20..60]));
            let record = Record::new(&principal.replace(&self.id, id).into(), *kind, data);
            (Record { mission: Some(id.to_owned()), ..record }, state.take())
        };
        self.events.iter().enumerate().map(repeat).collect()
    }
}

/// Its parts are all tasks, so a part's place is its number.
fn put_mission(entry: &mut Entry<'_>, stored: &Stored, record: Record) -> skep_core::Result<()> {
    let id = record.mission.clone().expect("a mission's event");
    for (number, (kind, part)) in stored.parts.iter().enumerate() {
        entry.put_part(&id, kind, number, part)?;
    }
    entry.put_mission(false, &stored.state, record).map(drop)
}

fn home(world: &World) -> Home {
    Home { config: world.skep_home.join("config.toml"), state: world.skep_home.clone() }
}
