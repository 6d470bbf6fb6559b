//! Keeps each configured gate running, apart from the others, and knows how it fares.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use serde_json::json;
use skep_core::chain::{EventKind, Record};
use skep_core::document::resolve;
use skep_core::error::Context;
use skep_core::principal::Principal;
use skep_core::redact::Redactor;
use skep_core::remote::Remote;
use skep_core::secret::{Secret, is_variable_name};
use skep_core::secret_source::{SecretSource, sources};
use skep_core::terminal::inert_line;
use skep_core::{Error, Result, blocking, lock, scan};
use skep_engine::instance::Instance;
use skep_engine::ledger::READ;
use skep_engine::secrets;
use skep_forge::Forge;
use skep_gates::{Gate, Setup, Source};
use skep_net::Network;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::Gates;
use super::open_gate::{OpenGate, REOPENING};
use super::request::GateOrder;
use crate::config::Config;
use crate::config::gate::GateConfig;
use crate::pace::Pace;

#[derive(Clone, Default)]
pub struct Health {
    pub last_poll: Option<Timestamp>,
    /// Why it does not listen, and whether that needs a person.
    pub fault: Option<(String, bool)>,
    /// Why the last message could not be sent, and how many are being tried again.
    pub mute: Option<String>,
    pub unsent: usize,
}

pub struct GateMonitor {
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
    pub(super) fn all(&self) -> &[Arc<GateMonitor>] {
        self.running.get().map_or(&[], Vec::as_slice)
    }

    /// Ends a gate's rest if the webhook is genuine, and gives whether it is. There may be no such gate.
    pub fn wake(&self, name: &str, headers: &http::HeaderMap, body: &[u8]) -> Option<bool> {
        let monitor = self.all().iter().find(|monitor| monitor.name == name)?;
        let gate = lock(&monitor.gate).clone();
        let is_genuine = gate.is_some_and(|gate| gate.is_genuine(headers, body));
        if is_genuine {
            monitor.woken.notify_one();
        }
        Some(is_genuine)
    }
}

impl Gates {
    /// A new gate starts from the next whole second, which this waits for. Services date in whole seconds,
    /// so only that parts what was written before the start from what was written after it.
    pub(crate) async fn enrol_gates(&self, config: &Config) -> Result<()> {
        let mut monitors = Vec::new();
        let mut is_any_new = false;
        let start = Timestamp::from_second(Timestamp::now().as_second() + 1).context("read the clock")?;
        for (number, table) in config.gates.iter().enumerate() {
            let key = table.key();
            let name = table.name().to_owned();
            let kind = table.kind.table().kind();
            let of = key.clone();
            let data = json!({ "gate": name, "kind": kind });
            let began = self.instance.ledger.transact(move |entry| {
                let sql = "INSERT OR IGNORE INTO gates (key, began) VALUES (?, ?)";
                if entry.execute(sql, [&of, &format!("{start:.3}")])? == 1 {
                    entry.append(Record::new(&Principal::Brain, EventKind::GateAdded, data))?;
                }
                entry.value::<String>("SELECT began FROM gates WHERE key = ?", [&of])
            });
            let began: Timestamp = began.await?.unwrap_or_default().parse().context(READ)?;
            is_any_new |= began == start;
            let place = crate::config::gate::place(&self.instance.home.config, number);
            monitors.push(Arc::new(GateMonitor {
                key,
                name,
                place,
                began,
                health: Mutex::default(),
                gate: Mutex::default(),
                pace: Pace::default(),
                woken: Notify::new(),
                queued: Notify::new(),
                posted: Notify::new(),
            }));
        }
        self.running.get_or_init(|| monitors);
        if is_any_new {
            let wait = Duration::try_from(start.duration_since(Timestamp::now())).unwrap_or_default();
            tokio::time::sleep(wait.min(Duration::from_secs(1))).await;
        }
        Ok(())
    }

    /// They run until the set is dropped.
    pub(crate) fn run_gates(&self) -> JoinSet<()> {
        self.all().iter().map(|monitor| Arc::clone(monitor).keep(self.clone())).collect()
    }
}

impl GateMonitor {
    pub fn health(&self) -> MutexGuard<'_, Health> {
        lock(&self.health)
    }

    pub(crate) fn note_poll(&self) {
        let mut health = self.health();
        health.last_poll = Some(Timestamp::now());
        if health.fault.take().is_some() {
            tracing::info!("the gate {} works again", self.name);
        }
    }

    /// The log has each problem once.
    pub(crate) fn note_fault(&self, redactor: &Redactor, error: &Error, needs_person: bool) {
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
    pub fn settings(&self, gates: &Gates) -> Result<(Config, GateConfig)> {
        let config = Config::load(&gates.instance.home)?;
        let table = config.gates.iter().find(|table| table.key() == self.key).cloned().ok_or_else(|| {
            Error::usage("its table is gone, or has another name, kind or repo")
                .hint("start `skep serve` again")
        })?;
        Ok((config, table))
    }

    async fn keep(self: Arc<Self>, gates: Gates) {
        loop {
            let monitor = Arc::clone(&self);
            let shared = gates.clone();
            let broken = match blocking(move || monitor.open(shared)).await {
                Ok(open_gate) => {
                    let ran = std::panic::AssertUnwindSafe(open_gate.run()).catch_unwind().await;
                    ran.err().map(|_| Error::failed("the brain hit a bug; see its log"))
                }
                Err(error) => Some(error),
            };
            if let Some(error) = broken {
                let secrets =
                    Config::load(&gates.instance.home).map(|config| config.secrets(&[&gates.instance.own]));
                self.note_fault(&secrets.and_then(Redactor::new).unwrap_or_default(), &error, true);
                tokio::time::sleep(REOPENING).await;
            }
        }
    }

    /// It blocks.
    fn open(self: Arc<Self>, gates: Gates) -> Result<OpenGate> {
        let (config, table) = self.settings(&gates)?;
        table.validate(&config)?;
        let gate_order = GateOrder::read(&gates.instance, &config, &table)?;
        let network = Network::new(&config.egress, &gates.instance.own)?;
        let repo = gate_order.order.repo.as_deref().unwrap_or_default();
        let client = network.client()?;
        let sources = table.kind.table().secrets().into_iter();
        let secrets = sources.map(|source| (source.key, resolve_secret(&gates.instance, source))).collect();
        let open_forge = || open_forge(&gates.instance, &config, repo, client.clone());
        let setup = Setup { repo, client: client.clone(), secrets, open_forge: &open_forge };
        let gate: Arc<dyn Gate> = table.kind.table().open(&setup)?.into();
        *lock(&self.gate) = Some(Arc::clone(&gate));
        let redactor = Redactor::new([network.secrets(), config.secrets(&[&gates.instance.own])].concat())?;
        Ok(OpenGate { gates, monitor: self, gate, redactor })
    }
}

fn resolve_secret(instance: &Instance, Source { key, env, file, command }: Source<'_>) -> Result<Secret> {
    if sources(&env, &file, &command.cloned()) != 1 {
        return Err(Error::usage(format!(
            "it needs exactly one of {key}_env and {key}_file, or {key}_command"
        )));
    }
    if env.is_some_and(|name| !is_variable_name(name)) {
        return Err(Error::usage(format!("{key}_env takes the name of a variable, not the secret itself")));
    }
    let file = file.map(|path| resolve(&instance.home.config, path));
    let source = SecretSource::new(format!("{key}_command"), env, file.as_deref(), command);
    secrets::resolve(&source, &[&instance.own])?.ok_or_else(|| {
        let name = env.unwrap_or_default();
        Error::missing_secret(format!("{key}_env names {name}, which is not set"))
            .hint(format!("export {name}, then start `skep serve` again"))
    })
}

fn open_forge(
    instance: &Instance,
    config: &Config,
    repo: &str,
    client: reqwest::Client,
) -> Result<(Forge, Remote)> {
    let forges = secrets::forges(&config.forges, &[&instance.own])?;
    let remote = forges.locate(repo)?;
    let unknown = || {
        Error::usage(format!("repo names {}, which is on no forge that Skep knows", remote.url))
            .hint("add a [forges.NAME] table with its kind, url and token_env")
    };
    Ok((forges.open(&remote, client)?.ok_or_else(unknown)?, remote))
}

impl GateMonitor {
    /// The gate itself, for what has no sender.
    pub fn principal(&self) -> Principal {
        Principal::Gate { name: self.name.clone(), sender: None }
    }
}
