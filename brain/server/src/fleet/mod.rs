//! This brain's part in a fleet: the rows that its ledger gives, what it publishes, and whom it hears.
//!
//! The ledger is the only record. Everything under the state's `fleet/` folder can be made again.

mod claims;

pub(crate) mod database;
pub(crate) mod exchange;
mod holdings;
pub(crate) mod lease;

mod peers;
mod preview;
mod publish;
mod pull;
mod rows;
mod scope;
mod segment_folder;
pub(crate) mod sync;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use skep_core::Error;
use skep_core::home::Home;
use skep_engine::instance::Instance;
use tokio::sync::{Mutex, Notify, RwLock, watch};

pub(crate) use self::claims::ClaimRequest;
pub(crate) use self::holdings::Holdings;
use crate::config::ConfigSnapshot;

/// The ledger's document in which retention counts its rounds of erasing text. Each withdraws rows.
pub(crate) const RETENTION_DOCUMENT: &str = "retention";
const QUERIES_AT_ONCE: u32 = 4;

/// This brain's part in its fleet: its rows, its claims and its peers. Clones share their turns.
#[derive(Clone)]
pub struct Fleet {
    pub(crate) instance: Arc<Instance>,
    pub(crate) config: ConfigSnapshot,
    pub(crate) turns: Arc<Turns>,
}

impl Fleet {
    pub fn new(instance: Arc<Instance>) -> Self {
        let turns = Turns {
            syncing: Mutex::default(),
            claiming: Mutex::default(),
            revoked: Notify::new(),
            loading: Mutex::default(),
            database: RwLock::with_max_readers((), QUERIES_AT_ONCE),
            leases: watch::Sender::default(),
        };
        Self { config: ConfigSnapshot::new(&instance.home), instance, turns: Arc::new(turns) }
    }

    /// The same, acting on this reading of the configuration.
    pub fn with(&self, config: ConfigSnapshot) -> Self {
        Self { config, ..self.clone() }
    }

    /// The same, for a new round of background work.
    pub fn anew(&self) -> Self {
        self.with(ConfigSnapshot::new(&self.instance.home))
    }
}

/// Whose turn it is. A task that takes several takes them in this order.
pub struct Turns {
    pub(crate) syncing: Mutex<()>,
    /// It holds the last announcement's failure, and when that came.
    claiming: Mutex<Option<(Instant, Error)>>,
    /// Stops a load that a revocation has made pointless.
    pub(crate) revoked: Notify,
    /// For changing which segments are kept, or loading them.
    pub(crate) loading: Mutex<()>,
    /// Queries read. A load writes.
    pub(crate) database: RwLock<()>,
    /// For each mission, how many of its claims are yet to be released.
    pub(crate) leases: watch::Sender<BTreeMap<String, usize>>,
}

pub(crate) fn folder(home: &Home) -> PathBuf {
    home.state.join("fleet")
}

/// It holds `own/`, and a folder for each peer under `peers/`.
pub(crate) fn segments(home: &Home) -> PathBuf {
    folder(home).join("segments")
}
