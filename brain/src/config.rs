//! The operator's `config.toml`, read anew for each command.

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Deserialize;
use skep_core::caller::Caller;
use skep_core::classify::{is_well_known, passwords_in};
use skep_core::document::resolve;
use skep_core::egress::EgressConfig;
use skep_core::home::Home;
use skep_core::limits::Limits;
use skep_core::secret::Secret;
use skep_core::secret_command::SecretCommand;
use skep_core::{Error, Result, document};
use skep_fleet::{Lane, pins};
use skep_forge::ForgeConfig;

use crate::auth::oidc::OidcConfig;
use crate::auth::{AccessConfig, ServerConfig};
use crate::egress::IndexConfig;
use crate::fleet::FleetConfig;
use crate::jail;
use crate::jail::{CacheConfig, KubernetesConfig};
use crate::knowledge::KnowledgeConfig;
use crate::mission::{Roles, SwarmConfig};
use crate::model::{self, Price, ProviderConfig};
use crate::oracle::OracleConfig;
use crate::retention::RetentionConfig;
use crate::runner::Runners;
use crate::telemetry::TelemetryConfig;
use crate::tools::upstream::Servers;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// This brain, as peers see it.
    pub name: Option<String>,
    pub jail: JailConfig,
    pub cache: CacheConfig,
    pub kubernetes: KubernetesConfig,
    pub limits: Limits,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub runners: Runners,
    pub prices: BTreeMap<String, Price>,
    pub forges: BTreeMap<String, ForgeConfig>,
    pub egress: EgressConfig,
    pub indexes: BTreeMap<String, IndexConfig>,
    pub repos: Vec<RepoConfig>,
    pub fleet: FleetConfig,
    pub oracle: OracleConfig,
    pub telemetry: TelemetryConfig,
    pub retention: RetentionConfig,
    pub swarm: SwarmConfig,
    pub roles: Roles,
    pub knowledge: KnowledgeConfig,
    pub mcp: Servers,
    pub server: ServerConfig,
    pub oidc: Option<OidcConfig>,
    pub access: Vec<AccessConfig>,
    pub gates: Vec<crate::gate::GateConfig>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JailConfig {
    pub bwrap: Option<PathBuf>,
    pub workspace: jail::Mode,
    pub launcher: jail::Place,
}

impl JailConfig {
    /// Whether bees see an image, and nothing of this machine.
    pub fn is_in_pods(&self) -> bool {
        self.launcher == jail::Place::Kubernetes
    }
}

/// The operator's settings for one repository.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepoConfig {
    pub repo: String,
    /// What remote callers, who can name no path, call it.
    pub name: Option<String>,
    #[serde(default)]
    pub allow: Vec<String>,
    #[serde(default)]
    pub allow_setup: Vec<String>,
    /// Addresses of submodules that may be fetched with a token, or from a private place.
    #[serde(default)]
    pub submodules: Vec<String>,
    /// Paths that every check gets as the base commit left them.
    #[serde(default)]
    pub cache: Vec<String>,
    /// A ceiling under `fleet.publish`.
    pub publish: Option<BTreeSet<Lane>>,
}

impl Config {
    fn parse(home: &Home, text: &str) -> Result<Self> {
        let name = home.config.display().to_string();
        let mut config: Self = document::toml(&name, text.as_bytes())?;
        let settled =
            config.limits.validate().and(config.oracle.validate()).and(config.fleet.settle(&home.config));
        let settled = settled.and(config.telemetry.settle(&home.config)).and(config.retention.validate());
        let settled = settled.and(config.swarm.validate()).and(config.roles.settle());
        let settled = settled.and(config.knowledge.validate()).and(config.mcp.settle(&home.config));
        let settled = settled.and(config.settle_team(&home.config)).and(config.settle_gates(&home.config));
        let settled = settled.and(config.runners.settle(&home.config));
        let settled = settled.and(config.kubernetes.settle(&home.config, config.jail.launcher));
        let mut indexes = config.indexes.iter_mut();
        let settled = settled.and(indexes.try_for_each(|(name, index)| index.settle(name, &home.config)));
        settled.map_err(|problem| Error::usage(format!("{name}: {problem}")))?;
        if config
            .name
            .as_ref()
            .is_some_and(|it| it.trim().is_empty() || it.len() > 64 || it.contains(char::is_control))
        {
            return Err(Error::usage(format!("{name}: name must be one line of 1 to 64 bytes")));
        }
        if config.fleet.store.is_some() && config.name.as_deref().is_some_and(|it| !pins::is_brain_name(it)) {
            return Err(Error::usage(format!("{name}: with fleet.store, name must be {}", pins::NAME_RULE)));
        }
        let keys = config.providers.values_mut().filter_map(|provider| provider.key_file.as_mut());
        let tokens = config
            .forges
            .values_mut()
            .flat_map(|forge| [&mut forge.token_file, &mut forge.app_key_file])
            .flatten();
        let store = config.fleet.access_key_file.iter_mut().chain(&mut config.fleet.secret_key_file);
        let prompts = config.roles.0.values_mut().filter_map(|role| role.prompt.as_mut());
        for path in keys
            .chain(tokens)
            .chain(store)
            .chain(prompts)
            .chain(&mut config.egress.ca_files)
            .chain(&mut config.jail.bwrap)
        {
            *path = resolve(&home.config, path);
        }
        Ok(config)
    }

    pub fn name(&self) -> String {
        let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        let usable = || Some(host()).filter(|host| pins::is_brain_name(host));
        self.name.clone().or_else(usable).unwrap_or_else(|| "skep".to_owned())
    }

    /// The variables that hold keys.
    pub fn secret_variables(&self) -> Vec<String> {
        let keys = self.providers.values().filter_map(|provider| provider.key_env.as_deref());
        let tokens = self.forges.values().flat_map(|forge| [&forge.token_env, &forge.app_key_env]).flatten();
        let usual = [model::KEY_VARIABLES, skep_forge::VARIABLES, &self.fleet.secret_variables()].concat();
        let tokens = tokens.chain(self.mcp.0.values().filter_map(|server| server.token_env.as_ref()));
        let tokens = tokens.chain(self.oidc.iter().filter_map(|oidc| oidc.client_secret_env.as_ref()));
        let tokens = tokens.chain(self.indexes.values().filter_map(|index| index.token_env.as_ref()));
        let of_gates = self.gates.iter().flat_map(|gate| gate.secret_variables());
        keys.chain(tokens.map(String::as_str)).chain(of_gates).chain(usual).map(str::to_owned).collect()
    }

    /// Every variable that the brain may want from a caller.
    pub fn variables(&self) -> Vec<String> {
        let usual =
            [model::VARIABLES, skep_net::VARIABLES, jail::VARIABLES, &self.fleet.other_variables()].concat();
        usual.into_iter().map(str::to_owned).chain(self.secret_variables()).collect()
    }

    pub fn secret_files(&self) -> Vec<PathBuf> {
        let tokens = self.forges.values().flat_map(|forge| [&forge.token_file, &forge.app_key_file]);
        let keys = self.providers.values().map(|provider| &provider.key_file);
        let tokens = tokens.chain(self.mcp.0.values().map(|server| &server.token_file));
        let tokens = tokens.chain(self.oidc.iter().map(|oidc| &oidc.client_secret_file));
        let tokens = tokens.chain(self.indexes.values().map(|index| &index.token_file));
        keys.chain(tokens)
            .chain([&self.fleet.secret_key_file, &self.server.key_file, &self.kubernetes.kubeconfig])
            .flatten()
            .cloned()
            .chain(self.gates.iter().flat_map(|gate| gate.secret_files()))
            .collect()
    }

    /// The keys that are written into a provider's or a tool server's URL, as in `?api_key=`.
    fn secrets_in_urls(&self) -> impl Iterator<Item = (String, Secret)> {
        let providers = self.providers.iter().map(|(name, it)| (format!("providers.{name}"), &it.url));
        let servers = self.mcp.0.iter().map(|(name, it)| (format!("mcp.{name}"), &it.url));
        providers.chain(servers).flat_map(|(table, url)| {
            let keys = passwords_in(url.as_deref().unwrap_or_default());
            keys.map(move |key| (format!("the key in {table}.url"), key))
        })
    }

    /// Every key and token that these callers or the files hold, each with what to call it.
    pub fn secrets(&self, callers: &[&Caller]) -> Vec<(String, Secret)> {
        let held =
            |name: String| callers.iter().filter_map(move |from| Some((name.clone(), from.secret(&name)?)));
        let from_file = |path: PathBuf| Some((path.display().to_string(), Secret::from_file(&path).ok()?));
        let in_files = self.secret_files().into_iter().filter_map(from_file);
        self.secret_variables()
            .into_iter()
            .flat_map(held)
            .chain(in_files)
            .chain(SecretCommand::known())
            .chain(self.secrets_in_urls())
            .filter(|(source, secret)| {
                !is_well_known(secret) && !model::is_placeholder(&self.providers, source, secret)
            })
            .collect()
    }
}
