//! A value that must not be printed, logged or stored.

mod classify;
mod command;

use std::io::Read;
use std::path::Path;

use secrecy::{ExposeSecret, SecretString};

pub use self::classify::{Class, classify, is_placeholder_key, is_well_known, passwords_in};
pub use self::command::SecretCommand;
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 64 * 1024;

/// How many of a setting's `*_env`, `*_file` and `*_command` are given.
pub fn sources<E, F>(env: &Option<E>, file: &Option<F>, command: &Option<SecretCommand>) -> usize {
    [env.is_some(), file.is_some(), command.is_some()].into_iter().filter(|is_given| *is_given).count()
}

/// A message names the variable, so a token pasted in its place must not pass for one.
pub(crate) fn is_variable_name(name: &str) -> bool {
    let long_and_mixed = name.len() >= 32 && name.contains(|c: char| c.is_ascii_lowercase());
    (1..=128).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !long_and_mixed
}

/// It has no `Display` and no `Serialize`, and its `Debug` hides it.
///
/// ```compile_fail
/// println!("{}", skep_brain::secret::Secret::new("key"));
/// ```
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(SecretString::from(value.into()))
    }

    /// Reads a `*_file` setting's file, without the mark and the white space that editors add.
    pub fn from_file(path: &Path) -> Result<Self> {
        let mut text = String::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
            .map_err(|cause| {
                Error::missing_secret(format!("could not read {}: {cause}", path.display()))
                    .hint("put the secret there as UTF-8 text, or correct the path in config.toml")
            })?;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::usage(format!("{} is over 64 KiB, too large for a secret", path.display())));
        }
        match text.trim_start_matches('\u{feff}').trim() {
            "" => {
                Err(Error::missing_secret(format!("{} is empty", path.display()))
                    .hint("put the secret in it"))
            }
            value => Ok(Self::new(value)),
        }
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}
