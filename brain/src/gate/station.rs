//! Keeps each configured gate running, apart from the others, and knows how it fares.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use serde_json::json;
use skep_core::error::Context;
use skep_core::redact::Redactor;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result, blocking, lock, scan};
use skep_net::Network;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::desk::{Desk, REOPENING};
use super::errand::Brief;
use super::{Gate, GateConfig, Setup};
use crate::Brain;
use crate::config::Config;
use crate::ledger::{READ, Record};
use crate::mission::BRAIN;
use crate::pace::Pace;

/// The gates that `skep serve` found at its start.
#[derive(Default)]
pub(crate) struct Gates(OnceLock<Vec<Arc<Station>>>);

#[derive(Clone, Default)]
pub struct Health {
    pub last_poll: Option<Timestamp>,
    /// Why it does not listen, and whether that needs a person.
    pub fault: Option<(String, bool)>,
    /// Why the last message could not be sent, and how many are being tried again.
    pub mute: Option<String>,
    pub unsent: usize,
}

pub struct Station {
    pub key: String,
    pub name: String,
    /// The file and the line of its table.
    place: String,
    pub began: Timestamp,
    health: Mutex<Health>,
    gate: Mutex<Option<Arc<dyn Gate>>>,
    pub pace: Pace<String>,
    pub woken: Notify,
    pub queued: Notify,
    pub posted: Notify,
}

impl Gates {
    pub(super) fn all(&self) -> &[Arc<Station>] {
        self.0.get().map_or(&[], Vec::as_slice)
    }

    /// Ends a gate's rest if the webhook is genuine, and gives whether it is. There may be no such gate.
    pub fn wake(&self, name: &str, headers: &http::HeaderMap, body: &[u8]) -> Option<bool> {
        let station = self.all().iter().find(|station| station.name == name)?;
        let gate = lock(&station.gate).clone();
        let is_genuine = gate.is_some_and(|gate| gate.is_genuine(headers, body));
        if is_genuine {
            station.woken.notify_one();
        }
        Some(is_genuine)
    }
}

impl Brain {
    /// A new gate starts from the next whole second, which this waits for. Services date in whole seconds,
    /// so only that parts what was written before the start from what was written after it.
    pub(crate) async fn enrol_gates(&self) -> Result<()> {
        let mut stations = Vec::new();
        let mut is_any_new = false;
        let start = Timestamp::from_second(Timestamp::now().as_second() + 1).context("read the clock")?;
        for (number, table) in Config::load(&self.home)?.gates.into_iter().enumerate() {
            let key = table.key();
            let name = table.name().to_owned();
            let kind = table.kind.table().kind();
            let of = key.clone();
            let data = json!({ "gate": name, "kind": kind });
            let began = self.ledger.transact(move |entry| {
                let sql = "INSERT OR IGNORE INTO gates (key, began) VALUES (?, ?)";
                if entry.execute(sql, [&of, &format!("{start:.3}")])? == 1 {
                    entry.append(Record::new(BRAIN, "gate.added", data))?;
                }
                entry.value::<String>("SELECT began FROM gates WHERE key = ?", [&of])
            });
            let began: Timestamp = began.await?.unwrap_or_default().parse().context(READ)?;
            is_any_new |= began == start;
            let place = super::config::place(&self.home.config, number);
            let (health, gate, pace, woken, queued, posted) = Default::default();
            stations.push(Arc::new(Station {
                key,
                name,
                place,
                began,
                health,
                gate,
                pace,
                woken,
                queued,
                posted,
            }));
        }
        self.gates.0.get_or_init(|| stations);
        if is_any_new {
            let wait = Duration::try_from(start.duration_since(Timestamp::now())).unwrap_or_default();
            tokio::time::sleep(wait.min(Duration::from_secs(1))).await;
        }
        Ok(())
    }

    /// They run until the set is dropped.
    pub(crate) fn run_gates(self: &Arc<Self>) -> JoinSet<()> {
        self.gates.all().iter().map(|station| Arc::clone(station).keep(Arc::clone(self))).collect()
    }
}

impl Station {
    pub fn health(&self) -> MutexGuard<'_, Health> {
        lock(&self.health)
    }

    pub fn note_poll(&self) {
        let mut health = self.health();
        health.last_poll = Some(Timestamp::now());
        if health.fault.take().is_some() {
            tracing::info!("the gate {} works again", self.name);
        }
    }

    /// The log has each problem once.
    pub fn note_fault(&self, redactor: &Redactor, error: &Error, needs_person: bool) {
        let hint = error.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
        let words = inert_line(scan::mask(redactor, &format!("{}{hint}", error.message)), 1000);
        let fault = (format!("{}: {words}", self.place), needs_person);
        if self.health().fault.replace(fault.clone()).as_ref() != Some(&fault) {
            match needs_person {
                true => tracing::error!("the gate {} is broken: {}", self.name, fault.0),
                false => tracing::warn!("the gate {} fails for now: {}", self.name, fault.0),
            }
        }
    }

    /// The configuration as it is now, and this gate's table in it.
    pub fn settings(&self, brain: &Brain) -> Result<(Config, GateConfig)> {
        let config = Config::load(&brain.home)?;
        let table = config.gates.iter().find(|table| table.key() == self.key).cloned().ok_or_else(|| {
            Error::usage("its table is gone, or has another name, kind or repo")
                .hint("start `skep serve` again")
        })?;
        Ok((config, table))
    }

    async fn keep(self: Arc<Self>, brain: Arc<Brain>) {
        loop {
            let station = Arc::clone(&self);
            let shared = Arc::clone(&brain);
            let broken = match blocking(move || station.open(shared)).await {
                Ok(desk) => {
                    let ran = std::panic::AssertUnwindSafe(desk.run()).catch_unwind().await;
                    ran.err().map(|_| Error::failed("the brain hit a bug; see its log"))
                }
                Err(error) => Some(error),
            };
            if let Some(error) = broken {
                let secrets = Config::load(&brain.home).map(|config| config.secrets(&[&brain.own]));
                self.note_fault(&secrets.and_then(Redactor::new).unwrap_or_default(), &error, true);
                tokio::time::sleep(REOPENING).await;
            }
        }
    }

    /// It blocks.
    fn open(self: Arc<Self>, brain: Arc<Brain>) -> Result<Desk> {
        let (config, table) = self.settings(&brain)?;
        table.validate(&config)?;
        let brief = Brief::read(&brain, &config, &table)?;
        let network = Network::new(&config.egress, &brain.own)?;
        let repo = brief.order.repo.as_deref().unwrap_or_default();
        let client = network.client()?;
        let setup = Setup { config: &config, file: &brain.home.config, own: &brain.own, repo, client };
        let gate: Arc<dyn Gate> = table.kind.table().open(&setup)?.into();
        *lock(&self.gate) = Some(Arc::clone(&gate));
        let redactor = Redactor::new([network.secrets(), config.secrets(&[&brain.own])].concat())?;
        Ok(Desk { brain, station: self, gate, redactor })
    }
}
