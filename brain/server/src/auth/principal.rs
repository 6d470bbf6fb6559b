//! From a proof of who someone is to their name, roles and budget.

use std::sync::Arc;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use skep_core::access::Role;
use skep_core::daily::{Account, Daily};
use skep_core::home::Home;
use skep_core::principal::person;
use skep_core::{Result, blocking};
use skep_engine::invocation::Surroundings;
use tokio::sync::watch;
use tonic::Status;

use super::oidc::Claims;
use super::repos::Repos;
use super::{Auth, broken_configuration, refused};
use crate::config::Config;
use crate::config::server::AccessConfig;

/// A name's parts hold no colon, and nothing that a terminal or a page would act on.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'@').remove(b'+');

#[derive(Clone)]
pub enum Proof {
    /// The brain's own user, on its Unix socket.
    Socket,
    /// That user's browser, and where they ran `skep ui`. It is held to a remote caller's rules.
    Browser(Arc<Surroundings>),
    /// One of this brain's tokens, by id.
    Token(String),
    Oidc(Arc<Claims>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    pub role: Role,
    /// Those of the repositories that it is for, unless it is for all.
    pub keys: Option<Vec<String>>,
}

#[derive(Clone)]
pub struct Principal {
    /// As the ledger has it: `unix:UID`, `token:ID[:NAME]` or `oidc:SUBJECT[:EMAIL]`.
    pub name: String,
    pub proof: Proof,
    pub roles: Vec<Held>,
    /// Only a verified one.
    pub email: Option<String>,
    pub expires: Option<Timestamp>,
    /// The brain's own user has none.
    pub account: Option<Account>,
    pub(super) revocations: watch::Receiver<()>,
}

impl AccessConfig {
    fn admits(&self, claims: &Claims) -> bool {
        let emails = self.email.as_ref().zip(claims.email.as_ref());
        self.subject.as_ref().is_some_and(|listed| claims.has_subject(listed))
            || emails.is_some_and(|(listed, theirs)| listed.eq_ignore_ascii_case(theirs))
            || self.group.as_ref().is_some_and(|group| claims.groups.contains(group))
    }
}

/// A repository that can't be found grants nothing.
fn allowed(home: &Home, config: &Config, claims: &Claims) -> Result<(Vec<Held>, Daily)> {
    let repos = Repos::new(home, config)?;
    let lines = config.access.iter().filter(|line| line.admits(claims));
    let keys = |written: &String| {
        let keys = repos.keys_of_written(written);
        keys.inspect_err(|error| tracing::warn!("in [[access]]: {}", error.message)).unwrap_or_default()
    };
    let held = |line: &AccessConfig| Held {
        role: line.role,
        keys: line.repos.as_ref().map(|listed| listed.iter().flat_map(keys).collect()),
    };
    // A line for everyone to watch must not lift the budget of a line that lets some of them spend.
    let spending = lines.clone().filter(|line| line.role > Role::Observer);
    let daily = spending.map(|line| line.daily.or(config.server.daily)).reduce(Daily::widest);
    Ok((lines.map(held).collect(), daily.unwrap_or(config.server.daily)))
}

impl Auth {
    /// Judges the proof by the allowlist and the tokens as they are now.
    pub async fn principal(&self, proof: Proof) -> Result<Principal, Status> {
        let mut principal = Principal {
            name: format!("unix:{}", rustix::process::geteuid().as_raw()),
            proof: proof.clone(),
            roles: Vec::new(),
            email: None,
            expires: None,
            account: None,
            revocations: self.shared.revocations.subscribe(),
        };
        let daily = match proof {
            Proof::Socket | Proof::Browser(_) => {
                return Ok(Principal { roles: vec![Held { role: Role::Admin, keys: None }], ..principal });
            }
            Proof::Token(id) => {
                let terms = self.terms(&id).await?;
                if terms.revoked {
                    return Err(refused("the token was revoked"));
                }
                principal.name = terms.principal(&id);
                principal.expires = Some(terms.expires);
                principal.roles = vec![Held { role: terms.role, keys: terms.keys }];
                terms.daily.or(self.team_config()?.server.daily)
            }
            Proof::Oidc(claims) => {
                let home = self.instance.home.clone();
                let config = self.team_config()?;
                if config.oidc.as_ref().is_none_or(|oidc| oidc.issuer != claims.issuer) {
                    return Err(refused("the brain no longer signs people in with that provider"));
                }
                let parts = [&claims.subject].into_iter().chain(&claims.email);
                let parts: String =
                    parts.map(|part| format!(":{}", utf8_percent_encode(part, ESCAPED))).collect();
                principal.name = format!("oidc{parts}");
                principal.email = claims.email.clone();
                principal.expires = Some(claims.expires);
                let listed = blocking(move || allowed(&home, &config, &claims)).await;
                let (roles, daily) = listed.map_err(|error| broken_configuration(&error))?;
                principal.roles = roles;
                daily
            }
        };
        if principal.expires.is_some_and(|time| time <= Timestamp::now()) {
            return Err(refused("the token has expired"));
        }
        if principal.roles.is_empty() {
            return Err(Status::permission_denied(format!(
                "{} is not on this brain's allowlist\nhint: its admin can add an [[access]] table for you",
                principal.name
            )));
        }
        Ok(Principal { account: Some(Account { name: person(&principal.name), daily }), ..principal })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_is_the_same_whatever_their_email_or_which_of_their_tokens() {
        assert_eq!(person("oidc:7:a@example.com"), person("oidc:7"));
        assert_eq!(person("token:0123:ci"), person("token:4567:ci"));
        assert_ne!(person("token:0123"), person("token:4567"));
        assert_eq!(person("unix:0"), "unix:0");
    }
}
