//! Documents and lessons, in two tiers. An entry is data until a person has vetted its very text.
//!
//! Events name an entry by its id and its digest, so removing it leaves none of its text in the ledger.

mod fetch;
mod intake;
pub(crate) mod query;
pub(crate) mod search;
pub(crate) mod store;

use std::sync::Arc;

use skep_core::chain::{EventKind, digest};
use skep_core::principal::Principal;
use skep_core::redact::Redactor;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result, blocking, scan};
use skep_forge::Forges;
use skep_git::key;
use skep_proto::v1::{self, AddEntryReply, AddEntryRequest, KnowledgeEntry, RemoveEntryReply};

pub(crate) use self::intake::tidy;
use self::query::Query;
pub use self::store::Scopes;
use self::store::{Draft, EVERYONE};
use crate::instance::Instance;
use crate::invocation::Invocation;
use crate::ledger::Snapshot;

const USUAL_RESULTS: u32 = 10;
const MAX_RESULTS: u32 = 100;
const MAX_SOURCE_BYTES: usize = 4096;

/// The documents and lessons that this brain holds.
#[derive(Clone)]
pub struct Knowledge {
    instance: Arc<Instance>,
}

impl Knowledge {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self { instance }
    }

    async fn repo_keys(&self, repo: Option<String>, invocation: &Invocation) -> Result<Option<Vec<String>>> {
        let Some(repo) = repo else { return Ok(None) };
        let forges = Forges::addresses(&invocation.settings()?.forges)?;
        let from = invocation.directory.clone();
        blocking(move || key::of_text(&forges, &from, &repo).map(Some)).await
    }

    /// What a caller who may see `scopes` gets, with or without `--repo`.
    async fn narrowed(
        &self,
        scopes: Scopes,
        repo: Option<String>,
        invocation: &Invocation,
    ) -> Result<Scopes> {
        Ok(self
            .repo_keys(repo, invocation)
            .await?
            .map_or(scopes.clone(), |keys| scopes.within(Scopes::of_repository(keys))))
    }

    pub async fn add_entry(&self, request: AddEntryRequest, invocation: Invocation) -> Result<AddEntryReply> {
        let AddEntryRequest { source, content, repo, allow, .. } = request;
        if source.trim().is_empty() || source.len() > MAX_SOURCE_BYTES {
            return Err(Error::usage(format!("a source's name has 1 to {MAX_SOURCE_BYTES} bytes")));
        }
        let config = invocation.settings()?;
        let redactor = Redactor::new(config.secrets(&[&invocation.caller, &self.instance.own]))?;
        let scope = self
            .repo_keys(repo, &invocation)
            .await?
            .map_or(EVERYONE.to_owned(), |mut keys| keys.swap_remove(0));
        let document = match content {
            Some(bytes) => intake::Document::of_file(&source, bytes),
            None => self.fetch(&config, &invocation, &source, &allow, scope == EVERYONE).await?,
        };
        let text = self.text_of(&config, document).await?;
        let draft = blocking(move || {
            let [source, text] = [source, text].map(|text| scan::mask(&redactor, &text));
            Ok(Draft { kind: "document", scope, source, text, author: invocation.principal, mission: None })
        });
        let draft = draft.await?;
        let (known, outcome) = self.instance.ledger.transact(move |entry| store::add(entry, draft)).await?;
        Ok(AddEntryReply { entry: Some(known.into()), outcome: outcome.to_owned() })
    }

    pub async fn entries(
        &self,
        scopes: Scopes,
        request: v1::ListEntriesRequest,
        invocation: &Invocation,
    ) -> Result<Vec<KnowledgeEntry>> {
        let scopes = self.narrowed(scopes, request.repo, invocation).await?;
        let home = self.instance.home.clone();
        let all =
            blocking(move || store::list(Snapshot::take(&home)?.db(), &scopes, request.unvetted)).await?;
        Ok(all.into_iter().map(Into::into).collect())
    }

    pub async fn search_entries(
        &self,
        scopes: Scopes,
        request: v1::SearchEntriesRequest,
        invocation: Invocation,
    ) -> Result<Vec<KnowledgeEntry>> {
        let limit =
            Some(request.limit.unwrap_or(USUAL_RESULTS)).filter(|limit| (1..=MAX_RESULTS).contains(limit));
        let limit =
            limit.ok_or_else(|| Error::usage(format!("--limit must be from 1 to {MAX_RESULTS}")))? as usize;
        let scopes = self.narrowed(scopes, request.repo, &invocation).await?;
        let home = self.instance.home.clone();
        let query = Query::typed(&request.query);
        let hits =
            blocking(move || search::search(Snapshot::take(&home)?.db(), &query, &scopes, false, limit))
                .await?;
        self.instance
            .ledger
            .transact(move |entry| {
                hits.iter().try_for_each(|hit| {
                    entry.append(hit.known.record(&invocation.principal, EventKind::KnowledgeRead))
                })?;
                Ok(hits
                    .into_iter()
                    .map(|hit| KnowledgeEntry { passage: Some(hit.passage), ..hit.known.into() })
                    .collect())
            })
            .await
    }

    pub async fn entry(&self, principal: Principal, scopes: Scopes, id: String) -> Result<KnowledgeEntry> {
        self.instance
            .ledger
            .transact(move |entry| {
                let mut known = store::resolve(entry.db(), &scopes, &id)?;
                let text = known.text(entry.db())?;
                known.sha256 = digest(&text);
                entry.append(known.record(&principal, EventKind::KnowledgeRead))?;
                Ok(KnowledgeEntry { text: Some(text), ..known.into() })
            })
            .await
    }

    /// `sha256` is the digest of the text that the person saw.
    pub async fn vet_entry(
        &self,
        principal: Principal,
        scopes: Scopes,
        id: String,
        sha256: String,
    ) -> Result<KnowledgeEntry> {
        self.instance
            .ledger
            .transact(move |entry| {
                let known = store::resolve(entry.db(), &scopes, &id)?;
                if digest(known.text(entry.db())?) != sha256 {
                    let changed = format!(
                        "the text of {} does not have the digest {}",
                        known.id,
                        inert_line(&sha256, 64)
                    );
                    return Err(
                        Error::failed(changed).hint("it has changed since you read it: read it again")
                    );
                }
                store::vet(entry, known, &principal, sha256).map(Into::into)
            })
            .await
    }

    pub async fn remove_entry(
        &self,
        principal: Principal,
        scopes: Scopes,
        id: String,
    ) -> Result<RemoveEntryReply> {
        self.instance
            .ledger
            .transact(move |entry| {
                let known = store::resolve(entry.db(), &scopes, &id)?;
                Ok(RemoveEntryReply { missions: store::remove(entry, &known, &principal)?, id: known.id })
            })
            .await
    }
}
