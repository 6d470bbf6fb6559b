//! The brain: the one process that holds secrets, writes the ledger, and does git and network work.
//!
//! It never opens a path that a bee could write and never runs a repository's code. Whatever a bee
//! sends is hostile input. The library does no terminal I/O.

pub mod api;
pub mod auth;

mod backup;
mod busy;

pub mod config;
pub mod daily;
mod doctor;

pub mod egress;

pub mod fleet;

pub mod gate;

pub mod jail;
pub mod knowledge;
pub mod ledger;
pub mod mission;
pub mod model;
pub mod oracle;
pub mod pace;

pub mod retention;
pub mod runner;

pub mod telemetry;

pub mod tools;

pub mod web;
pub mod witness;

use std::sync::Arc;

use skep_core::{caller, home};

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
