//! The brain's own tokens: `skep_ID_SECRET`. The ledger keeps a digest, and never the token.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use skep_core::access::Role;
use skep_core::chain::{EventKind, Record, digest};
use skep_core::daily::Daily;
use skep_core::error::Context;
use skep_core::principal::Principal;
use skep_core::{Error, Result, blocking, random_hex, surely};
use skep_engine::ledger::{Entry, READ};
use skep_proto::v1::{CreateTokenRequest, Token};
use tonic::Status;

use super::repos::Repos;
use super::{Auth, Proof, refused};

pub const PREFIX: &str = "skep_";
const ID_BYTES: usize = 6;
const USUAL_LIFE: Duration = Duration::from_hours(30 * 24);
const LONGEST_LIFE: Duration = Duration::from_hours(366 * 24);
const MAX_REPOS: usize = 100;
const UNKNOWN: &str = "this brain has no such token";

#[derive(Serialize, Deserialize)]
pub struct Terms {
    name: Option<String>,
    pub role: Role,
    pub keys: Option<Vec<String>>,
    pub daily: Daily,
    pub(super) created_by: Principal,
    created: Timestamp,
    pub expires: Timestamp,
    pub revoked: bool,
}

impl Terms {
    pub fn principal(&self, id: &str) -> Principal {
        Principal::Token { id: id.to_owned(), name: self.name.clone() }
    }

    fn present(self, id: String) -> Token {
        let unrevoked = if self.expires <= Timestamp::now() { "expired" } else { "valid" };
        Token {
            id,
            token: None,
            name: self.name,
            role: self.role.name().to_owned(),
            repos: self.keys.unwrap_or_default(),
            status: if self.revoked { "revoked" } else { unrevoked }.to_owned(),
            created_by: self.created_by.to_string(),
            created: format!("{:.3}", self.created),
            expires: format!("{:.3}", self.expires),
        }
    }
}

pub(super) fn read(entry: &Entry<'_>, id: &str) -> Result<Option<Terms>> {
    let terms = entry.value::<String>("SELECT terms FROM tokens WHERE id = ?", [id])?;
    terms.map(|terms| serde_json::from_str(&terms).context(READ)).transpose()
}

/// The id in a whole token, or the id itself.
fn id_in(text: &str) -> String {
    let text = text.trim().to_ascii_lowercase();
    text.trim_start_matches(PREFIX).split('_').next().unwrap_or_default().to_owned()
}

impl Auth {
    pub(super) async fn prove_token(&self, token: &str) -> Result<Proof, Status> {
        // Comparing digests tells someone who times it nothing about the token.
        let values = [id_in(token), digest(token)];
        let found = self.instance.ledger.transact(|entry| {
            let sql = "SELECT id FROM tokens WHERE id = ? AND sha256 = ?";
            entry.value::<String>(sql, values)
        });
        found.await?.map(Proof::Token).ok_or_else(|| refused(UNKNOWN))
    }

    pub(super) async fn terms(&self, id: &str) -> Result<Terms, Status> {
        let id = id.to_owned();
        self.instance.ledger.transact(move |entry| read(entry, &id)).await?.ok_or_else(|| refused(UNKNOWN))
    }

    /// A path among the request's repositories starts at `from`. Without that, there may be none.
    pub async fn create_token(
        &self,
        principal: Principal,
        request: CreateTokenRequest,
        from: Option<PathBuf>,
    ) -> Result<Token> {
        let CreateTokenRequest { role, name, repos, ttl_ms, daily, .. } = request;
        let role = Role::ALL.into_iter().find(|it| it.name() == role);
        let role = role.ok_or_else(|| Error::usage("the role is observer, operator or admin"))?;
        let name = name.map(|name| name.trim().to_ascii_lowercase());
        let is_word = |name: &String| {
            (1..=64).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@+".contains(c))
        };
        if !name.iter().all(is_word) {
            return Err(Error::usage(
                "a token's name has 1 to 64 ASCII letters, digits and signs from ._-@+",
            ));
        }
        let life = ttl_ms.map_or(USUAL_LIFE, Duration::from_millis);
        if !(Duration::from_secs(1)..=LONGEST_LIFE).contains(&life) {
            return Err(Error::usage("--ttl must be from 1s to 366d"));
        }
        if repos.len() > MAX_REPOS {
            return Err(Error::usage(format!("a token is for all repositories, or at most {MAX_REPOS}")));
        }
        let daily = daily.unwrap_or_default().try_into().map_err(Error::usage)?;
        let home = self.instance.home.clone();
        let config = self.config.get()?;
        let keys = blocking(move || {
            let known = Repos::new(&home, &config)?;
            let keys = |text: &String| match &from {
                Some(from) => known.keys(text, from),
                None => known.keys_of_written(&known.offered(text)?),
            };
            let keys = repos.iter().map(keys).collect::<Result<Vec<_>>>()?;
            Ok((!repos.is_empty()).then(|| keys.concat()))
        });
        let keys = keys.await?;
        let created = Timestamp::now();
        let id = random_hex(ID_BYTES)?;
        let terms = Terms {
            name,
            role,
            keys,
            daily,
            created_by: principal,
            created,
            expires: created + life,
            revoked: false,
        };
        let token = format!("{PREFIX}{id}_{}", random_hex(32)?);
        self.instance.ledger
            .transact(move |entry| {
                let values = [&id, &digest(&token), &json!(terms).to_string()];
                entry.execute("INSERT INTO tokens VALUES (?, ?, ?)", values)?;
                let data = json!({ "token": id, "name": terms.name, "role": role, "repos": terms.keys, "expires": terms.expires });
                entry.append(Record::new(&terms.created_by, EventKind::TokenCreated, data))?;
                Ok(Token { token: Some(token), ..terms.present(id) })
            })
            .await
    }

    /// Newest first.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.instance
            .ledger
            .transact(|entry| {
                let sql = "SELECT id, terms FROM tokens ORDER BY rowid DESC";
                let rows: Vec<(String, String)> = entry.rows(sql, [], |row| row.try_into())?;
                let present = |(id, terms): (String, String)| -> Result<Token> {
                    Ok(serde_json::from_str::<Terms>(&terms).context(READ)?.present(id))
                };
                rows.into_iter().map(present).collect()
            })
            .await
    }

    /// `typed` is an id, or a whole token that has been found somewhere.
    pub async fn revoke_token(&self, principal: Principal, typed: &str) -> Result<Token> {
        let id = id_in(typed);
        let revocations = self.shared.revocations.clone();
        let revoked = self.instance.ledger.transact(move |entry| {
            let unknown = || Error::usage(UNKNOWN).hint("`skep token ls` lists their ids");
            let mut terms = read(entry, &id)?.ok_or_else(unknown)?;
            if !std::mem::replace(&mut terms.revoked, true) {
                let values = [&json!(terms).to_string(), &id];
                entry.execute("UPDATE tokens SET terms = ? WHERE id = ?", values)?;
                entry.append(Record::new(&principal, EventKind::TokenRevoked, json!({ "token": id })))?;
            }
            Ok(terms.present(id))
        });
        surely(async move { revoked.await.inspect(|_| revocations.send_replace(())) }).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_in_a_token_of_either_case() {
        for typed in ["skep_0a1b_ff", " SKEP_0A1B_FF\n", "Skep_0a1b", "0A1B"] {
            assert_eq!(id_in(typed), "0a1b", "{typed:?}");
        }
    }
}
