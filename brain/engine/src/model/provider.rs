//! Which providers exist for a command, with their addresses and keys.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use skep_core::caller::Caller;
use skep_core::environment::{self, BEARER_VARIABLE, SUBSCRIPTION_VARIABLE};
use skep_core::secret::Secret;
use skep_core::secret_source::{SecretCommand, SecretSource, sources};
use skep_core::untrusted::Untrusted;
use skep_core::{Error, Result};
use url::Url;

use super::Api;

/// How a subscription's token begins, whichever setting carries it.
const SUBSCRIPTION_PREFIX: &str = "sk-ant-oat";

/// Where Azure serves models, in its public and its national clouds.
const AZURE_DOMAINS: [&str; 5] = [
    ".openai.azure.com",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
    ".openai.azure.us",
    ".openai.azure.cn",
];

/// What an API's own SDK assumes.
pub(super) struct Usual {
    pub key_variable: &'static str,
    pub url_variable: &'static str,
    url: &'static str,
}

const ANTHROPIC: Usual = Usual {
    key_variable: environment::ANTHROPIC_KEY,
    url_variable: environment::ANTHROPIC_URL,
    url: "https://api.anthropic.com",
};
const OPENAI: Usual = Usual {
    key_variable: environment::OPENAI_KEY,
    url_variable: environment::OPENAI_URL,
    url: "https://api.openai.com/v1",
};
const GEMINI: Usual = Usual {
    key_variable: environment::GEMINI_KEY,
    url_variable: environment::GEMINI_URL,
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

/// A `[providers.NAME]` table. With no key setting, the server needs no key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub api: Api,
    pub url: Option<String>,
    pub key_env: Option<String>,
    pub key_file: Option<PathBuf>,
    pub key_command: Option<SecretCommand>,
    /// Sends the key as `Authorization: Bearer`, whatever the API's own header.
    #[serde(default)]
    pub bearer: bool,
    /// Whether agents that have both of OpenAI's formats use Responses, or else Chat Completions.
    pub responses: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SignIn {
    #[default]
    Key,
    Bearer,
    /// A bearer token that is for Claude Code alone.
    Subscription,
    /// The caller gave a built-in provider's URL and no key, so the server may need none.
    UrlAlone,
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    pub api: Api,
    pub url: Url,
    pub key: Option<Secret>,
    /// If there is one, `key` is set only by [`Self::keyed`].
    pub command: Option<SecretCommand>,
    pub sign_in: SignIn,
    /// Whether it serves someone other than the brain's own user.
    pub is_shared: bool,
    pub responses: Option<bool>,
}

/// What a runner knows of a provider, to choose its wire format.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub api: Api,
    /// The operator's choice between OpenAI's two formats, if they made one.
    pub responses: Option<bool>,
    pub is_azure: bool,
}

impl Provider {
    /// With its command's present key, or a newer one than it has. It blocks.
    pub fn keyed(self) -> Result<Self> {
        let Some(command) = &self.command else { return Ok(self) };
        let setting = format!("providers.{}.key_command", self.name);
        let key = sendable(crate::secrets::run_command(command, &setting, self.key.as_ref())?, &setting)?;
        Self { key: Some(key), ..self }.permitted()
    }

    pub fn dialect(&self) -> Dialect {
        let host = self.url.host_str().unwrap_or_default();
        let is_azure =
            AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain)) || self.name.contains("azure");
        Dialect { api: self.api, responses: self.responses, is_azure }
    }

    /// The error for a server that wants a key, if the caller's environment has only its URL.
    pub(crate) fn missing_key(&self) -> Option<Error> {
        (self.sign_in == SignIn::UrlAlone).then(|| unset(&self.name, Usual::of(self.api).key_variable))
    }

    /// Anthropic's terms keep a subscription to the one person who bought it.
    fn permitted(self) -> Result<Self> {
        let is_subscription = self.sign_in == SignIn::Subscription
            || self.key.as_ref().is_some_and(|key| key.expose().starts_with(SUBSCRIPTION_PREFIX));
        if self.is_shared && is_subscription {
            return Err(Error::missing_secret(format!(
                "the provider `{}` has a Claude subscription's token, which serves only the missions of the brain's own user",
                self.name
            ))
            .hint(format!("for anyone else, start `skep serve` with an API key, as in {}", ANTHROPIC.key_variable)));
        }
        Ok(self)
    }

    /// `user` is a runner's name.
    pub fn serving(self, user: &str) -> Result<Self> {
        if self.sign_in == SignIn::Subscription && user != "claude" {
            return Err(Error::missing_secret(format!(
                "{SUBSCRIPTION_VARIABLE} is for Claude Code alone, not {user}"
            ))
            .hint(format!("use --runner claude, or export {}", ANTHROPIC.key_variable)));
        }
        Ok(self)
    }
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

    /// For work that anyone but the brain's own user asked for, which gets no subscription.
    pub fn share(&mut self) {
        for (_, provider) in self.0.values_mut() {
            *provider = provider.clone().and_then(|it| Provider { is_shared: true, ..it }.permitted());
        }
    }

    pub fn get(&self, name: &str) -> Result<Provider> {
        let Some((_, provider)) = self.0.get(name) else {
            let known = self.0.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            return Err(Error::usage(format!("there is no provider `{}`", Untrusted::new(name).line(80)))
                .hint(format!("use one of {known}, or add it under [providers] in config.toml")));
        };
        provider.clone()
    }

    /// Runs the key's command, if the provider of this `PROVIDER/NAME` has one. It blocks.
    pub fn keyed(&self, model: &str) -> Result<()> {
        self.get(model.split('/').next().unwrap_or_default())?.keyed().map(drop)
    }

    /// In order of name.
    pub fn all(&self) -> Vec<(String, Api, Result<Provider>)> {
        self.0.iter().map(|(name, (api, provider))| (name.clone(), *api, provider.clone())).collect()
    }
}

/// The key and the URL come from one caller, so that nobody's URL receives another's key.
fn built_in(api: Api, callers: &[&Caller]) -> Result<Provider> {
    let Usual { key_variable, url_variable, url } = Usual::of(api);
    let ways = [
        (key_variable, SignIn::Key),
        (BEARER_VARIABLE, SignIn::Bearer),
        (SUBSCRIPTION_VARIABLE, SignIn::Subscription),
    ];
    let ways = &ways[..if api == Api::Anthropic { ways.len() } else { 1 }];
    let held =
        |caller: &Caller| ways.iter().find_map(|(name, way)| Some((caller.secret(name)?, *name, *way)));
    let caller =
        callers.iter().find(|caller| caller.setting(key_variable).or(caller.setting(url_variable)).is_some());
    let caller = caller.or_else(|| callers.iter().find(|caller| held(caller).is_some()));
    let url = caller.and_then(|caller| caller.setting(url_variable)).unwrap_or(url);
    let (key, sign_in) = match caller.and_then(|caller| held(caller)) {
        Some((key, variable, sign_in)) => (Some(sendable(key, variable)?), sign_in),
        // A server without TLS is someone's own. A hosted one always wants a key.
        None if url.starts_with("http://") => (None, SignIn::UrlAlone),
        None => return Err(unset(api.name(), key_variable)),
    };
    let url = base_url(url, url_variable)?;
    Ok(Provider {
        name: api.name().to_owned(),
        api,
        url,
        key,
        command: None,
        sign_in,
        is_shared: false,
        responses: None,
    })
}

fn configured(name: &str, table: &ProviderConfig, callers: &[&Caller]) -> Result<Provider> {
    let url = table.url.as_deref().unwrap_or(Usual::of(table.api).url);
    let url = base_url(url, &format!("providers.{name}.url"))?;
    if table.key_command.is_some() && sources(&table.key_env, &table.key_file, &table.key_command) > 1 {
        return Err(Error::usage(format!("providers.{name} has key_command and another key"))
            .hint("keep one of them in config.toml"));
    }
    if table.key_env.is_some() && table.key_file.is_some() {
        return Err(Error::usage(format!("providers.{name} has both key_env and key_file"))
            .hint("keep one of them in config.toml"));
    }
    // The command runs only once the provider is used.
    let source = SecretSource::new("", table.key_env.as_deref(), table.key_file.as_deref(), None);
    let key = match (crate::secrets::resolve_named(&source, callers)?, &table.key_env) {
        (Some((origin, key)), _) => Some(sendable(key, &origin)?),
        (None, Some(variable)) => return Err(unset(name, variable)),
        (None, None) => None,
    };
    let command = table.key_command.clone();
    let sign_in = if table.bearer { SignIn::Bearer } else { SignIn::Key };
    Ok(Provider {
        name: name.to_owned(),
        api: table.api,
        url,
        key,
        command,
        sign_in,
        is_shared: false,
        responses: table.responses,
    })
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
