//! The bee's part in Skep's caches. The brain never opens what a jail has written, so it asks for these jobs.

mod cargo;
mod dependencies;
mod downloads;
mod fingerprint;
mod reads;
mod setup;
mod tracked;

use std::io::{self, Write};

pub(crate) use self::reads::Reads;
use crate::Error;

/// Answers with one number for the state of all the layers that the brain has mounted.
pub fn fingerprint() -> Result<u8, Error> {
    crate::enter()?;
    answer(&fingerprint::of_mounted_layers()?.into())
}

/// Copies the dependencies that a check may be given from the workspace and the home into a new layer.
pub fn keep_dependencies() -> Result<u8, Error> {
    crate::enter()?;
    answer(&dependencies::keep()?)
}

/// Copies a layer of dependencies into a fresh workspace and home.
pub fn lend_dependencies() -> Result<u8, Error> {
    crate::enter()?;
    dependencies::lend()?;
    Ok(0)
}

/// Prints which tracked files `setup` has read, and which it has altered.
pub fn inspect_setup() -> Result<u8, Error> {
    write!(io::stdout(), "{}", setup::inspect())?;
    Ok(0)
}

fn answer(value: &serde_json::Value) -> Result<u8, Error> {
    crate::socket()?.write_all(value.to_string().as_bytes())?;
    Ok(0)
}
