//! The settings that decide where jails run, and what they may use and see.

use std::path::PathBuf;

use serde::Deserialize;
use skep_core::limits::Limits;

use super::{CacheConfig, KubernetesConfig, Mode, Place};

/// All the tables of `config.toml` that a jail depends on.
#[derive(Clone, Debug, Default)]
pub struct JailSettings {
    pub jail: JailConfig,
    pub cache: CacheConfig,
    pub kubernetes: KubernetesConfig,
    pub limits: Limits,
    /// Paths of the configuration's that no jail may see, each with what to call it.
    pub private_paths: Vec<(PathBuf, &'static str)>,
}

/// The `[jail]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JailConfig {
    pub bwrap: Option<PathBuf>,
    pub workspace: Mode,
    pub launcher: Place,
}

impl JailConfig {
    /// Whether bees see an image, and nothing of this machine.
    pub fn runs_elsewhere(&self) -> bool {
        self.launcher == Place::Kubernetes
    }
}
