//! All that a gate is given when it is opened: its own secrets, and nothing else that signs in.

use std::collections::BTreeMap;
use std::path::Path;

use skep_core::remote::Remote;
use skep_core::secret::Secret;
use skep_core::secret_source::SecretCommand;
use skep_core::{Error, Result};
use skep_forge::Forge;

/// Where a secret is: `KEY_env`, `KEY_file` or `KEY_command`.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// Such as `token` or `app_token`.
    pub key: &'static str,
    pub env: Option<&'a str>,
    pub file: Option<&'a Path>,
    pub command: Option<&'a SecretCommand>,
}

/// What a kind of gate is opened with.
pub struct Setup<'a> {
    /// The repository that the gate's missions work on.
    pub repo: &'a str,
    /// It has the operator's proxy and authorities, follows no redirect, and has no time-out. It
    /// speaks HTTP/1.1, so a WebSocket is an upgrade of one of its responses.
    pub client: reqwest::Client,
    /// What became of each secret that the gate's own table names, by its key.
    pub secrets: BTreeMap<&'static str, Result<Secret>>,
    /// Opens `repo` on its forge.
    pub open_forge: &'a dyn Fn() -> Result<(Forge, Remote)>,
}

impl Setup<'_> {
    pub(crate) fn secret(&self, source: Source<'_>) -> Result<Secret> {
        let unnamed = || Error::failed(format!("the gate has not asked for its {}", source.key));
        self.secrets.get(source.key).ok_or_else(unnamed)?.clone()
    }
}
