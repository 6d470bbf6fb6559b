//! Where the configuration says that a secret is. Only the engine's `secrets` reads one from there.

use std::path::Path;

use serde::Deserialize;

/// A `*_command` setting: the operator's own program, which prints a secret.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a command is a shell line, or a list of its words")]
pub enum SecretCommand {
    Line(String),
    Words(Vec<String>),
}

impl SecretCommand {
    /// What messages call any command's secret.
    pub const NAME: &str = "a command's secret";
}

/// The three settings of one secret: `KEY_env`, `KEY_file` and `KEY_command`.
#[derive(Clone, Debug, Default)]
pub struct SecretSource<'a> {
    /// What a message calls the command, such as `mcp.docs.token_command`.
    pub command_name: String,
    /// The first of these that is set holds the secret.
    pub variables: Vec<&'a str>,
    pub file: Option<&'a Path>,
    pub command: Option<&'a SecretCommand>,
}

impl<'a> SecretSource<'a> {
    pub fn new(
        command_name: impl Into<String>,
        variable: Option<&'a str>,
        file: Option<&'a Path>,
        command: Option<&'a SecretCommand>,
    ) -> Self {
        Self { command_name: command_name.into(), variables: Vec::from_iter(variable), file, command }
    }
}

/// How many of a setting's `*_env`, `*_file` and `*_command` are given.
pub fn sources<E, F>(env: &Option<E>, file: &Option<F>, command: &Option<SecretCommand>) -> usize {
    [env.is_some(), file.is_some(), command.is_some()].into_iter().filter(|is_given| *is_given).count()
}
