//! The engine: what holds keys and runs missions.
//!
//! It never opens a path that a bee could write, and never runs a repository's code. Whatever a bee sends is
//! hostile input. It knows nothing of who may do what, which is the server's job.

pub mod busy;
pub mod catalog;
pub mod daily;
pub mod instance;
pub mod invocation;
pub mod jail;
pub mod knowledge;
pub mod ledger;
pub mod mcp;
pub mod mission;
pub mod model;
pub mod proxy;
pub mod recorder;
pub mod runner;
pub mod secrets;
pub mod settings;
pub mod tools;
