//! The `[oracle]` table.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use skep_core::document;

/// The `[oracle]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OracleConfig {
    pub model: Option<String>,
    /// For one query.
    pub memory: ByteSize,
    #[serde(deserialize_with = "document::duration")]
    pub timeout: Duration,
    /// For one reply of the model's.
    pub max_tokens: u32,
}

impl Default for OracleConfig {
    fn default() -> Self {
        Self { model: None, memory: ByteSize::gib(1), timeout: Duration::from_secs(30), max_tokens: 4096 }
    }
}

impl OracleConfig {
    pub fn validate(&self) -> Result<(), String> {
        let memories = ByteSize::mib(16)..=ByteSize::tib(1);
        let timeouts = Duration::from_millis(100)..=Duration::from_hours(1);
        let rules = [
            (memories.contains(&self.memory), "memory must be from \"16MiB\" to \"1TiB\""),
            (timeouts.contains(&self.timeout), "timeout must be from 100ms to 1h"),
            ((16..=1_000_000).contains(&self.max_tokens), "max_tokens must be from 16 to 1000000"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(format!("oracle.{rule}")))
    }
}
