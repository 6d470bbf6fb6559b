//! The brain: the one process that holds secrets, writes the ledger, and does git and network work.
//!
//! It never opens a path that a bee could write and never runs a repository's code. Whatever a bee
//! sends is hostile input. The library does no terminal I/O.

pub mod api;
pub mod auth;
pub mod authority;
mod backup;
mod busy;
pub mod caller;
pub mod config;
pub mod daily;
mod doctor;
pub mod document;
pub mod egress;
pub mod error;
pub mod fleet;
pub mod forge;
pub mod gate;
pub mod home;
pub mod jail;
pub mod knowledge;
pub mod ledger;
pub mod mission;
pub mod model;
pub mod oracle;
pub mod pace;
pub mod receipt;
pub mod redact;
pub mod repo;
pub mod retention;
pub mod runner;
pub mod scan;
pub mod secret;
pub mod telemetry;
pub mod terminal;
pub mod tools;
pub mod untrusted;
pub mod web;
pub mod witness;
pub mod wording;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use error::{Error, Result};

/// What every request and mission of one brain shares.
pub struct Brain {
    home: home::Home,
    identity: Arc<skep_fleet::Identity>,
    ledger: ledger::Ledger,
    /// What `skep serve` took from its own environment. An on-demand brain has nothing here.
    own: caller::Caller,
    /// Whether this is `skep serve`.
    persistent: bool,
    telemetry: telemetry::Telemetry,
    upkeep: retention::Turn,
    activity: busy::Activity,
    live: mission::live::Board,
    memory: mission::Memory,
    places: mission::Places,
    fleet: fleet::Turns,
    feeds: mission::Feeds,
    forwards: mission::forward::Forwards,
    purses: daily::Purses,
    door: auth::Door,
    gates: gate::Gates,
}

/// `bytes` random bytes, in hex.
fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    error::Context::context(getrandom::fill(&mut random), "get random bytes").map(|()| hex::encode(random))
}

/// A panic in one request must not fail every later one, so a poisoned lock is taken all the same.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs git or file work off the threads that serve links and clients.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    error::Context::context(tokio::task::spawn_blocking(work).await, "finish a step")?
}

/// Runs to its end even if the client that asked for it goes away.
async fn surely<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    error::Context::context(tokio::spawn(work).await, "finish the request")?
}
