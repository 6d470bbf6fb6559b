//! The brain: the one process that holds secrets, writes the ledger, and does git and network work.
//!
//! It never opens a path that a bee could write and never runs a repository's code. Whatever a bee
//! sends is hostile input. The library does no terminal I/O.

pub mod authority;
pub mod caller;
pub mod egress;
pub mod error;
pub mod model;
pub mod redact;
pub mod runner;
pub mod scan;
pub mod secret;
pub mod terminal;
pub mod untrusted;
pub mod witness;

pub use error::{Error, Result};
