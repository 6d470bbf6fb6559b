//! The `[fleet]` table, and the way to its store.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use skep_core::caller::Caller;
use skep_core::environment::aws::{ACCESS_KEY, ENDPOINT, REGION, SECRET_KEY, SESSION_TOKEN};
use skep_core::secret_source::{SecretCommand, SecretSource, sources};
use skep_core::{Error, Result, document};
use skep_fleet::Lane;
use skep_fleet::store::{S3, Store};
use skep_net::Network;

use super::Config;

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_hours(24);
pub(crate) const LIFETIMES: RangeInclusive<Duration> = SECOND..=DAY;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FleetConfig {
    pub store: Option<String>,
    pub publish: BTreeSet<Lane>,
    pub directives: bool,
    pub intents: bool,
    pub strict: bool,
    /// Without it, this brain's own tables are whole.
    #[serde(deserialize_with = "some_duration")]
    pub retention: Option<Duration>,
    #[serde(deserialize_with = "document::duration")]
    pub interval: Duration,
    #[serde(deserialize_with = "document::duration")]
    pub claim_ttl: Duration,
    endpoint: Option<String>,
    region: Option<String>,
    access_key_env: Option<String>,
    secret_key_env: Option<String>,
    pub access_key_file: Option<PathBuf>,
    pub secret_key_file: Option<PathBuf>,
    access_key_command: Option<SecretCommand>,
    secret_key_command: Option<SecretCommand>,
}

fn some_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    document::duration(from).map(Some)
}

impl Default for FleetConfig {
    fn default() -> Self {
        Self {
            store: None,
            publish: BTreeSet::new(),
            directives: true,
            intents: false,
            strict: false,
            retention: None,
            interval: 10 * SECOND,
            claim_ttl: 600 * SECOND,
            endpoint: None,
            region: None,
            access_key_env: None,
            secret_key_env: None,
            access_key_file: None,
            secret_key_file: None,
            access_key_command: None,
            secret_key_command: None,
        }
    }
}

impl FleetConfig {
    /// `file` is the configuration's, from which a relative folder starts.
    pub fn settle(&mut self, file: &Path) -> Result<(), String> {
        let rules = [
            (
                (SECOND..=36_525 * DAY).contains(&self.shared_retention()),
                "retention must be from 1s to 100 years",
            ),
            ((SECOND / 10..=DAY).contains(&self.interval), "interval must be from 100ms to 24h"),
            (LIFETIMES.contains(&self.claim_ttl), "claim_ttl must be from 1s to 24h"),
            (self.store.is_some() || self.publish.is_empty(), "publish needs fleet.store"),
            (self.store.is_some() || !self.intents, "intents needs fleet.store"),
            (
                self.access_key_env.is_none() || self.access_key_file.is_none(),
                "access_key_env and access_key_file are both set",
            ),
            (
                self.secret_key_env.is_none() || self.secret_key_file.is_none(),
                "secret_key_env and secret_key_file are both set",
            ),
            (
                sources(&self.access_key_env, &self.access_key_file, &self.access_key_command) < 2
                    && sources(&self.secret_key_env, &self.secret_key_file, &self.secret_key_command) < 2,
                "access_key_command or secret_key_command is set beside its _env or _file",
            ),
        ];
        if let Some((_, rule)) = rules.iter().find(|(holds, _)| !holds) {
            return Err(format!("fleet.{rule}"));
        }
        let Some(store) = self.store.as_deref().map(str::trim) else { return Ok(()) };
        let is_bucket = |rest: &str| {
            let bucket = rest.split('/').next().unwrap_or_default();
            !bucket.is_empty() && bucket.bytes().all(|c| c.is_ascii_alphanumeric() || b".-_".contains(&c))
        };
        let folder = |path: &str| skep_core::document::resolve(file, path.as_ref()).display().to_string();
        self.store = Some(match store.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") && is_bucket(rest) => {
                format!("s3://{rest}")
            }
            Some(("file", path)) if path.starts_with('/') => folder(path),
            None if !store.is_empty() => folder(store),
            _ => return Err("fleet.store must be a folder or s3://BUCKET/PREFIX".to_owned()),
        });
        Ok(())
    }

    /// How long this brain's rows stay in the store, and its peers' rows here.
    pub(crate) fn shared_retention(&self) -> Duration {
        self.retention.unwrap_or(90 * DAY)
    }

    /// The bucket and the prefix.
    fn s3(&self) -> Option<(&str, &str)> {
        let rest = self.store.as_ref()?.strip_prefix("s3://")?;
        Some(rest.split_once('/').unwrap_or((rest, "")))
    }

    pub fn folder(&self) -> Option<&Path> {
        self.store.as_deref().filter(|_| self.s3().is_none()).map(Path::new)
    }

    fn key_variables(&self) -> [&str; 2] {
        [
            self.access_key_env.as_deref().unwrap_or(ACCESS_KEY),
            self.secret_key_env.as_deref().unwrap_or(SECRET_KEY),
        ]
    }
}

/// `None` if no store is configured. `own` is what `skep serve` was started with.
pub fn open(config: &Config, caller: &Caller, own: &Caller) -> Result<Option<Store>> {
    let fleet = &config.fleet;
    let unusable = |cause| Error::usage(format!("fleet.store can't be used: {cause}"));
    let Some((bucket, prefix)) = fleet.s3() else {
        return fleet.folder().map(Store::folder).transpose().map_err(unusable);
    };
    // All comes from one caller, so that nobody's endpoint receives another's key.
    let from = caller.or(own, &fleet.key_variables());
    let key = |file: &Option<PathBuf>, command: &Option<SecretCommand>, variable: &str| {
        let unset = || {
            Error::missing_secret(format!("the fleet's store has no key: {variable} is not set"))
                .hint(format!("export {variable}"))
        };
        let source =
            SecretSource::new("a command under [fleet]", Some(variable), file.as_deref(), command.as_ref());
        let key = skep_engine::secrets::resolve(&source, &[from])?.ok_or_else(unset)?;
        sendable(key.expose(), "key").map(drop).map(|()| key)
    };
    let [access_variable, secret_variable] = fleet.key_variables();
    let access = key(&fleet.access_key_file, &fleet.access_key_command, access_variable)?;
    let secret = key(&fleet.secret_key_file, &fleet.secret_key_command, secret_variable)?;
    // A shell's endpoint and session belong with that shell's keys, and no others.
    let is_usual_key = fleet.secret_key_file.is_none()
        && fleet.secret_key_command.is_none()
        && secret_variable == SECRET_KEY;
    let usual = |names: &[&str]| names.iter().find_map(|name| from.setting(name)).filter(|_| is_usual_key);
    let endpoint = fleet.endpoint.as_deref().or_else(|| usual(&ENDPOINT));
    let endpoint =
        endpoint.map(|url| skep_engine::model::base_url(url, "the store's endpoint")).transpose()?;
    let s3 = S3 {
        bucket,
        prefix,
        endpoint: endpoint.as_ref().map(url::Url::as_str),
        region: fleet
            .region
            .as_deref()
            .or_else(|| usual(&REGION))
            .map(|it| sendable(it, "region"))
            .transpose()?,
        access_key: access.expose(),
        secret_key: secret.expose(),
        session_token: usual(&[SESSION_TOKEN]).map(|it| sendable(it, "session token")).transpose()?,
        client: Network::for_caller(&config.egress, caller, own)?.client()?,
    };
    Store::s3(s3).map(Some).map_err(unusable)
}

/// `object_store` panics on what can't be a header's value.
fn sendable<'a>(text: &'a str, what: &str) -> Result<&'a str> {
    let odd =
        || Error::usage(format!("the store's {what} holds a space, a line break or a non-ASCII character"));
    text.bytes().all(|byte| byte.is_ascii_graphic()).then_some(text).ok_or_else(odd)
}
