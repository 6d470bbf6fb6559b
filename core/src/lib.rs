//! Skep's types and pure rules, which the client and every part of the brain share.
//!
//! Nothing here opens a connection, starts a program or stores anything.

pub mod authority;
pub mod caller;
pub mod chain;
pub mod classify;
pub mod document;
pub mod egress;
pub mod error;
pub mod home;
pub mod limits;
pub mod receipt;
pub mod redact;
pub mod remote;
mod runtime;
pub mod scan;
pub mod secret;
pub mod secret_command;
pub mod terminal;
pub mod untrusted;
pub mod wording;

pub use self::error::{Error, Result};
pub use self::runtime::{blocking, lock, random_hex, surely};
