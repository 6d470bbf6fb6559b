//! This brain's part in a fleet: the rows that its ledger gives, what it publishes, and whom it hears.
//!
//! The ledger is the only record. Everything under the state's `fleet/` folder can be made again.

mod claims;
mod config;
mod exchange;
mod holdings;
pub mod names;
mod peers;
mod preview;
mod publish;
mod pull;
mod rows;
mod scope;
mod shelf;
mod sync;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use skep_core::Error;
use skep_core::home::Home;
use tokio::sync::{Mutex, Notify, RwLock, watch};

pub(crate) use self::claims::Stake;
pub use self::claims::subject;
pub use self::config::FleetConfig;
pub(crate) use self::holdings::Holdings;

const QUERIES_AT_ONCE: u32 = 4;

/// Whose turn it is. A task that takes several takes them in this order.
pub struct Turns {
    syncing: Mutex<()>,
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

impl Default for Turns {
    fn default() -> Self {
        let (syncing, claiming, revoked, loading, leases) = Default::default();
        Self {
            syncing,
            claiming,
            revoked,
            loading,
            database: RwLock::with_max_readers((), QUERIES_AT_ONCE),
            leases,
        }
    }
}

pub(crate) fn folder(home: &Home) -> PathBuf {
    home.state.join("fleet")
}

/// It holds `own/`, and a folder for each peer under `peers/`.
pub(crate) fn segments(home: &Home) -> PathBuf {
    folder(home).join("segments")
}
