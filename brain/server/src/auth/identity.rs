//! Tells whether two principals may be one person, for `server.second_approver`.
//!
//! The answer only ever refuses an approval, so any sign that two are the same counts, even an email
//! address that nobody has verified.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use skep_core::Result;
use skep_core::chain::digest;
use skep_core::principal::Principal;
use skep_engine::ledger::Entry;

use super::{Auth, Authenticated, Proof, token};

/// The digests of all the names that a person is known by.
type Names = BTreeSet<String>;

/// Why a caller's approval does not count as a second person's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotSecond {
    /// They asked for the mission, under this name or another of theirs.
    IsRequester,
    /// One person holds or made both their token and the requester's.
    SharesMaker,
    UnnamedToken,
    /// The requester signed in at the provider, and the token's name can't be compared with theirs.
    TokenWithoutEmail,
    /// The provider's token is a program's, or does not say whose it is.
    NoPerson,
}

fn name_digest(name: &str) -> String {
    digest(name.to_lowercase())
}

fn aliases_document(principal: &Principal) -> String {
    format!("aliases/{}", digest(principal.person()))
}

fn own_names(entry: &Entry<'_>, principal: &Principal) -> Result<Names> {
    Ok(match principal {
        Principal::Token { name: Some(name), .. } => [name_digest(name)].into(),
        Principal::Oidc { subject, email } => {
            let mut names: Names = entry.document(&aliases_document(principal))?;
            let parts = [subject].into_iter().chain(email);
            names.extend(parts.map(|part| name_digest(&percent_decode_str(part).decode_utf8_lossy())));
            names
        }
        _ => [name_digest(&principal.to_string())].into(),
    })
}

/// A remote admin has seen each token that they made, and could have kept it. The brain's own user is
/// left out, because they decide whether there is a second approver at all.
fn names_with_makers(entry: &Entry<'_>, principal: &Principal) -> Result<Names> {
    let mut names = own_names(entry, principal)?;
    let mut holder = principal.to_owned();
    while let Principal::Token { id, .. } = &holder
        && let Some(terms) = token::read(entry, id)?
        && terms.created_by.is_remote()
    {
        names.extend(own_names(entry, &terms.created_by)?);
        holder = terms.created_by;
    }
    Ok(names)
}

fn compare(entry: &Entry<'_>, approver: &Principal, requester: &Principal) -> Result<Option<NotSecond>> {
    if !own_names(entry, approver)?.is_disjoint(&own_names(entry, requester)?) {
        return Ok(Some(NotSecond::IsRequester));
    }
    if !names_with_makers(entry, approver)?.is_disjoint(&names_with_makers(entry, requester)?) {
        return Ok(Some(NotSecond::SharesMaker));
    }
    Ok(match (approver, requester) {
        (Principal::Token { name: None, .. }, _) => Some(NotSecond::UnnamedToken),
        (Principal::Token { name: Some(name), .. }, Principal::Oidc { .. }) if !name.contains('@') => {
            Some(NotSecond::TokenWithoutEmail)
        }
        _ => None,
    })
}

impl Auth {
    /// Keeps the other names that the provider gives this person, to know them by later.
    pub(crate) async fn remember_aliases(&self, principal: &Authenticated) -> Result<()> {
        let Proof::Oidc(claims) = &principal.proof else { return Ok(()) };
        let document = aliases_document(&principal.name);
        let aliases: Names = claims.aliases.iter().map(|alias| name_digest(alias)).collect();
        let remember = self.instance.ledger.transact(move |entry| {
            let known: Names = entry.document(&document)?;
            if aliases.is_subset(&known) {
                Ok(())
            } else {
                entry.put_document(&document, &(&known | &aliases))
            }
        });
        remember.await
    }

    /// Gives `None` if `approver` is a person other than each of `requesters`, as far as the brain can tell.
    pub(crate) async fn why_not_second(
        &self,
        approver: &Authenticated,
        requesters: Vec<Principal>,
    ) -> Result<Option<NotSecond>> {
        self.remember_aliases(approver).await?;
        let name = approver.name.clone();
        let is_no_person = matches!(&approver.proof, Proof::Oidc(claims) if !claims.names_a_person);
        let compared = self.instance.ledger.transact(move |entry| {
            requesters.iter().find_map(|requester| compare(entry, &name, requester).transpose()).transpose()
        });
        Ok(compared.await?.or(is_no_person.then_some(NotSecond::NoPerson)))
    }
}
