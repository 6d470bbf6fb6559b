//! The operator's `config.toml`, read anew for each command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::egress::{self, EgressConfig};
use crate::forge::{self, ForgeConfig};
use crate::home::Home;
use crate::jail::{self, Limits};
use crate::model::{self, Price, ProviderConfig};
use crate::{Error, Result, document};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// This brain, as peers see it.
    pub name: Option<String>,
    pub jail: JailConfig,
    pub limits: Limits,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub prices: BTreeMap<String, Price>,
    pub forges: BTreeMap<String, ForgeConfig>,
    pub egress: EgressConfig,
    pub repos: Vec<RepoConfig>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JailConfig {
    pub bwrap: Option<PathBuf>,
}

/// The operator's settings for one repository.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepoConfig {
    pub repo: String,
    #[serde(default)]
    pub allow: Vec<String>,
    #[serde(default)]
    pub allow_setup: Vec<String>,
    /// Addresses of submodules that may be fetched with a token, or from a private place.
    #[serde(default)]
    pub submodules: Vec<String>,
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let name = home.config.display().to_string();
        let mut config: Self = match std::fs::File::open(&home.config) {
            Ok(file) => document::toml(&name, file)?,
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Self::default(),
            Err(cause) => return Err(Error::usage(format!("could not read {name}: {cause}"))),
        };
        config.limits.validate().map_err(|problem| Error::usage(format!("{name}: {problem}")))?;
        if config
            .name
            .as_ref()
            .is_some_and(|it| it.trim().is_empty() || it.len() > 64 || it.contains(char::is_control))
        {
            return Err(Error::usage(format!("{name}: name must be one line of 1 to 64 bytes")));
        }
        let keys = config.providers.values_mut().filter_map(|provider| provider.key_file.as_mut());
        let tokens = config
            .forges
            .values_mut()
            .flat_map(|forge| [&mut forge.token_file, &mut forge.app_key_file])
            .flatten();
        for path in keys.chain(tokens).chain(&mut config.egress.ca_files).chain(&mut config.jail.bwrap) {
            *path = resolve(&home.config, path);
        }
        Ok(config)
    }

    pub fn name(&self) -> String {
        let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        self.name.clone().unwrap_or_else(host)
    }

    /// The variables that hold keys.
    pub fn secret_variables(&self) -> Vec<String> {
        let keys = self.providers.values().filter_map(|provider| provider.key_env.as_deref());
        let tokens = self.forges.values().flat_map(|forge| [&forge.token_env, &forge.app_key_env]).flatten();
        let usual = [model::KEY_VARIABLES, forge::VARIABLES].concat();
        keys.chain(tokens.map(String::as_str)).chain(usual).map(str::to_owned).collect()
    }

    /// Every variable that the brain may want from a caller.
    pub fn variables(&self) -> Vec<String> {
        let usual = [model::VARIABLES, egress::VARIABLES, jail::VARIABLES].concat();
        usual.into_iter().map(str::to_owned).chain(self.secret_variables()).collect()
    }

    pub fn secret_files(&self) -> Vec<PathBuf> {
        let tokens = self.forges.values().flat_map(|forge| [&forge.token_file, &forge.app_key_file]);
        self.providers.values().map(|provider| &provider.key_file).chain(tokens).flatten().cloned().collect()
    }
}

/// A path as written in `file`: `~` is the user's home, and a relative one starts at the file's folder.
pub fn resolve(file: &Path, written: &Path) -> PathBuf {
    match (written.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => file.parent().unwrap_or(file).join(written),
    }
}
