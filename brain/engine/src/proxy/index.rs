//! Private package indexes: which requests get a token, and the certificates that let the proxy add it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde::{Deserialize, Deserializer, de};
use skep_core::caller::Caller;
use skep_core::document::resolve;
use skep_core::egress::Rules;
use skep_core::egress::target::{Host, Target};
use skep_core::error::Context;
use skep_core::redact::{MIN_SECRET_BYTES, Redactor};
use skep_core::secret_source::{SecretCommand, SecretSource, sources};
use skep_core::{Error, Result};
use tokio_rustls::TlsAcceptor;
use url::Url;

const CERTIFY: &str = "make the mission's certificate authority";

/// An `[indexes.NAME]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexConfig {
    #[serde(deserialize_with = "address")]
    pub url: Url,
    pub token_env: Option<String>,
    pub token_file: Option<PathBuf>,
    token_command: Option<SecretCommand>,
    /// The token is this user's password.
    user: Option<String>,
    /// The token is this header's whole value.
    header: Option<String>,
}

fn address<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    let wrong = |problem| de::Error::custom(format!("an index's url {problem}"));
    let url = skep_net::web_url(&String::deserialize(from)?).map_err(wrong)?;
    if url.query().or(url.fragment()).is_some() {
        return Err(wrong("may not have a query or a fragment"));
    }
    Ok(url)
}

impl IndexConfig {
    pub fn settle(&mut self, name: &str, file: &Path) -> Result<(), String> {
        self.token_file = self.token_file.take().map(|path| resolve(file, &path));
        let rules = [
            (
                sources(&self.token_env, &self.token_file, &self.token_command) == 1,
                "needs one of token_env, token_file and token_command",
            ),
            (
                self.token_env.as_deref().is_none_or(skep_core::secret::is_variable_name),
                "takes the name of a variable in token_env, not the token itself",
            ),
            (self.user.is_none() || self.header.is_none(), "has both user and header: keep one"),
            (
                self.header.iter().all(|it| HeaderName::try_from(it).is_ok()),
                "has a header that is not a name",
            ),
        ];
        rules
            .iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, rule)| Err(format!("indexes.{name} {rule}")))
    }

    fn credential(&self, name: &str, callers: &[&Caller]) -> Result<Credential> {
        let variable = self.token_env.as_deref().unwrap_or_default();
        let command_name = format!("indexes.{name}.token_command");
        let source = SecretSource::new(
            command_name,
            self.token_env.as_deref(),
            self.token_file.as_deref(),
            self.token_command.as_ref(),
        );
        let unset = || {
            Error::missing_secret(format!("the index {name} has no token")).hint(format!("export {variable}"))
        };
        let token = crate::secrets::resolve(&source, callers)?.ok_or_else(unset)?;
        let wrong = |what: &str| Error::usage(format!("the token of the index {name} {what}"));
        if token.expose().len() < MIN_SECRET_BYTES {
            return Err(wrong(&format!("is under {MIN_SECRET_BYTES} bytes, too short to redact")));
        }
        let value = match (&self.user, &self.header) {
            (Some(user), _) => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", token.expose())))
            }
            (None, Some(_)) => token.expose().to_owned(),
            (None, None) => format!("Bearer {}", token.expose()),
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| wrong("is not one line"))?;
        value.set_sensitive(true);
        let header = self.header.as_deref().unwrap_or("authorization").try_into().context("name a header")?;
        Ok(Credential { header, value, redactor: Redactor::new([(name.to_owned(), token)])? })
    }
}

pub(super) struct Credential {
    pub header: HeaderName,
    pub value: HeaderValue,
    pub redactor: Redactor,
}

pub(super) struct Index {
    pub name: String,
    /// Only work that runs a jail needs the token.
    pub credential: Result<Credential>,
    target: Target,
    /// Without a final slash.
    path: String,
    /// For an `https` index.
    acceptor: Option<TlsAcceptor>,
}

/// The indexes on the hosts that one mission may reach.
#[derive(Default)]
pub struct Indexes {
    /// Longest path first.
    all: Vec<Index>,
    /// As PEM. Its key is dropped once it has signed for those hosts.
    pub authority: String,
}

impl Indexes {
    pub fn new(
        configured: &BTreeMap<String, IndexConfig>,
        rules: &Rules,
        callers: &[&Caller],
    ) -> Result<Self> {
        let mut all = Vec::new();
        let mut authority = None;
        for (name, config) in configured {
            let is_allowed = |target: &Target| rules.iter().any(|it| it.covers(target));
            let Some(target) = Target::of_url(&config.url).filter(is_allowed) else { continue };
            let acceptor = match (config.url.scheme(), &mut authority) {
                ("http", _) => None,
                (_, Some(authority)) => Some(certify(authority, &target.host)?),
                (_, none) => Some(certify(none.insert(new_authority()?), &target.host)?),
            };
            let credential = config.credential(name, callers);
            let path = config.url.path().trim_end_matches('/');
            all.push(Index { name: name.clone(), credential, target, path: path.to_owned(), acceptor });
        }
        all.sort_by_key(|index| std::cmp::Reverse(index.path.len()));
        Ok(Self { all, authority: authority.map(|it| it.pem()).unwrap_or_default() })
    }

    pub(crate) fn require_tokens(&self) -> Result<()> {
        self.all.iter().find_map(|index| index.credential.as_ref().err().cloned()).map_or(Ok(()), Err)
    }

    /// npm's audit is a POST, which would be refused and reported at every install.
    pub fn jail_variables(&self) -> Option<(String, String)> {
        (!self.all.is_empty()).then(|| ("npm_config_audit".to_owned(), "false".to_owned()))
    }

    pub(super) fn acceptor(&self, target: &Target) -> Option<&TlsAcceptor> {
        self.all.iter().filter(|index| index.target == *target).find_map(|index| index.acceptor.as_ref())
    }

    pub(super) fn holding(&self, target: &Target, is_secure: bool, path: &str) -> Option<&Index> {
        let is_it = |index: &&Index| index.target == *target && index.acceptor.is_some() == is_secure;
        self.all.iter().filter(is_it).find(|index| is_under(&index.path, path))
    }
}

/// Whether every server would read `path` as one under `folder`, however it decodes and splits it.
fn is_under(folder: &str, path: &str) -> bool {
    let Some(rest) = path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
        return false;
    };
    let rest: Vec<u8> = percent_decode_str(rest).collect();
    rest.iter().all(|byte| byte.is_ascii_graphic() && !b"%\\;".contains(byte))
        && !rest.split(|byte| *byte == b'/').any(|segment| segment.starts_with(b".."))
}

type Authority = CertifiedIssuer<'static, KeyPair>;

fn new_authority() -> Result<Authority> {
    let mut own = CertificateParams::default();
    own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    own.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    own.distinguished_name.push(DnType::CommonName, "Skep, for one mission");
    CertifiedIssuer::self_signed(own, KeyPair::generate().context(CERTIFY)?).context(CERTIFY)
}

fn certify(authority: &Authority, host: &Host) -> Result<TlsAcceptor> {
    let names = match host {
        Host::Name(name) => vec![name.clone()],
        // Through a proxy, npm checks an address's certificate against the name `localhost`.
        Host::Address(address) => vec![address.to_string(), "localhost".to_owned()],
    };
    let mut own = CertificateParams::new(names).context(CERTIFY)?;
    let key = KeyPair::generate().context(CERTIFY)?;
    own.use_authority_key_identifier_extension = true;
    let chain = vec![own.signed_by(&key, authority).context(CERTIFY)?.der().clone()];
    let builder = rustls::ServerConfig::builder_with_provider(skep_net::provider());
    let builder = builder.with_safe_default_protocol_versions().context(CERTIFY)?.with_no_client_auth();
    let config = builder.with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    Ok(Arc::new(config.context(CERTIFY)?).into())
}
