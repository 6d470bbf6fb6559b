//! Which providers exist for a command, with their addresses and keys.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use url::Url;

use super::Api;
use crate::caller::Caller;
use crate::secret::Secret;
use crate::untrusted::Untrusted;
use crate::{Error, Result};

/// The variables that the built-in providers read.
pub const VARIABLES: &[&str] = &[
    ANTHROPIC.key_variable,
    ANTHROPIC.url_variable,
    OPENAI.key_variable,
    OPENAI.url_variable,
    GEMINI.key_variable,
    GEMINI.url_variable,
];

/// The secret ones among [`VARIABLES`].
pub const KEY_VARIABLES: &[&str] = &[ANTHROPIC.key_variable, OPENAI.key_variable, GEMINI.key_variable];

/// What an API's own SDK assumes.
pub(super) struct Usual {
    pub key_variable: &'static str,
    pub url_variable: &'static str,
    url: &'static str,
}

const ANTHROPIC: Usual = Usual {
    key_variable: "ANTHROPIC_API_KEY",
    url_variable: "ANTHROPIC_BASE_URL",
    url: "https://api.anthropic.com",
};
const OPENAI: Usual = Usual {
    key_variable: "OPENAI_API_KEY",
    url_variable: "OPENAI_BASE_URL",
    url: "https://api.openai.com/v1",
};
const GEMINI: Usual = Usual {
    key_variable: "GEMINI_API_KEY",
    url_variable: "GOOGLE_GEMINI_BASE_URL",
    url: "https://generativelanguage.googleapis.com",
};

impl Usual {
    pub fn of(api: Api) -> Self {
        match api {
            Api::Anthropic => ANTHROPIC,
            Api::OpenAi => OPENAI,
            Api::Gemini => GEMINI,
        }
    }
}

/// A `[providers.NAME]` table. With neither key setting, the server needs no key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub api: Api,
    pub url: Option<String>,
    pub key_env: Option<String>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    pub api: Api,
    pub url: Url,
    pub key: Option<Secret>,
}

/// Every provider, each either usable or with the reason why not.
pub struct Providers(BTreeMap<String, (Api, Result<Provider>)>);

impl Providers {
    /// `callers` are in order of preference. A configured provider replaces a built-in namesake.
    pub fn new(config: &BTreeMap<String, ProviderConfig>, callers: &[&Caller]) -> Self {
        let built_in = Api::ALL.map(|api| (api.name().to_owned(), (api, built_in(api, callers))));
        let configured =
            config.iter().map(|(name, table)| (name.clone(), (table.api, configured(name, table, callers))));
        Self(built_in.into_iter().chain(configured).collect())
    }

    pub fn get(&self, name: &str) -> Result<Provider> {
        let Some((_, provider)) = self.0.get(name) else {
            let known = self.0.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            return Err(Error::usage(format!("there is no provider `{}`", Untrusted::new(name).line(80)))
                .hint(format!("use one of {known}, or add it under [providers] in config.toml")));
        };
        provider.clone()
    }

    /// In order of name.
    pub fn all(&self) -> Vec<(String, Api, Result<Provider>)> {
        self.0.iter().map(|(name, (api, provider))| (name.clone(), *api, provider.clone())).collect()
    }
}

/// The key and the URL come from one caller, so that nobody's URL receives another's key.
fn built_in(api: Api, callers: &[&Caller]) -> Result<Provider> {
    let Usual { key_variable, url_variable, url } = Usual::of(api);
    let caller =
        callers.iter().find(|caller| caller.setting(key_variable).or(caller.setting(url_variable)).is_some());
    let key = caller
        .and_then(|caller| caller.secret(key_variable))
        .ok_or_else(|| unset(api.name(), key_variable))?;
    Ok(Provider {
        name: api.name().to_owned(),
        api,
        url: base_url(caller.and_then(|caller| caller.setting(url_variable)).unwrap_or(url), url_variable)?,
        key: Some(sendable(key, key_variable)?),
    })
}

fn configured(name: &str, table: &ProviderConfig, callers: &[&Caller]) -> Result<Provider> {
    let url = table.url.as_deref().unwrap_or(Usual::of(table.api).url);
    let url = base_url(url, &format!("providers.{name}.url"))?;
    let key = match (&table.key_env, &table.key_file) {
        (None, None) => None,
        (Some(variable), None) => {
            let key = callers.iter().find_map(|caller| caller.secret(variable));
            Some(sendable(key.ok_or_else(|| unset(name, variable))?, variable)?)
        }
        (None, Some(file)) => Some(sendable(Secret::from_file(file)?, &file.display().to_string())?),
        (Some(_), Some(_)) => {
            return Err(Error::usage(format!("providers.{name} has both key_env and key_file"))
                .hint("keep one of them in config.toml"));
        }
    };
    Ok(Provider { name: name.to_owned(), api: table.api, url, key })
}

fn unset(provider: &str, variable: &str) -> Error {
    Error::missing_secret(format!("the provider `{provider}` has no key: {variable} is not set"))
        .hint(format!("export {variable}"))
}

fn sendable(key: Secret, source: &str) -> Result<Secret> {
    if key.expose().bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(key);
    }
    Err(Error::usage(format!("the key in {source} holds a space, a line break or a non-ASCII character"))
        .hint("copy the key again, with nothing around it"))
}

/// No error quotes the text, which may hold a password.
pub fn base_url(text: &str, source: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        Error::usage(format!("{source} is not an http or https URL"))
            .hint("write it in full, as in http://127.0.0.1:8081/v1")
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::usage(format!("{source} holds a user name or a password"))
            .hint("remove them from the URL, and set a key instead"));
    }
    Ok(url)
}
