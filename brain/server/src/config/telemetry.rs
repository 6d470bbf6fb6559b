//! The `[telemetry]` table. A brain reads it once, when it starts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use skep_core::document::resolve;

const MAX_SINKS: usize = 8;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetryConfig {
    pub log: LogFormat,
    pub level: Option<Level>,
    pub(crate) sinks: Vec<SinkConfig>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SinkConfig {
    pub file: PathBuf,
    #[serde(default)]
    pub ceiling: Sensitivity,
}

impl TelemetryConfig {
    /// `file` is the configuration's own path.
    pub(crate) fn settle(&mut self, file: &Path) -> Result<(), String> {
        if self.sinks.len() > MAX_SINKS {
            return Err(format!("telemetry.sinks takes up to {MAX_SINKS} entries"));
        }
        let mut seen = BTreeSet::new();
        for sink in &mut self.sinks {
            if sink.file.file_name().is_none() {
                return Err("each of telemetry.sinks needs a file's name".to_owned());
            }
            sink.file = resolve(file, &sink.file).components().collect();
            if !seen.insert(sink.file.clone()) {
                return Err(format!("telemetry.sinks names {} twice", sink.file.display()));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sensitivity {
    /// It says nothing of who works on what.
    #[default]
    Public,
    Internal,
}
