//! Which rows may go where: `fleet.publish`, and the repositories' ceilings under it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use skep_core::chain::digest;
use skep_core::terminal::inert_line;
use skep_core::{Result, blocking};
use skep_fleet::Lane;
use skep_forge::Forges;
use skep_git::names;

use super::Fleet;
use crate::config::Config;

/// For each `[[repos]]` entry as it is written, every name that it has stood for.
const RESOLVED: &str = "ceilings";

#[derive(Clone, Debug, Serialize)]
pub struct Scope {
    lanes: BTreeSet<Lane>,
    /// A repository's names, and the lanes that it permits.
    ceilings: BTreeSet<(BTreeSet<String>, BTreeSet<Lane>)>,
    pub directives: bool,
}

/// The repository that a row tells of.
#[derive(Clone, Copy)]
pub enum About<'a> {
    Repository(&'a BTreeSet<String>),
    /// There may be one, but the ledger does not say which.
    Unknown,
    Nothing,
}

impl<'a> About<'a> {
    pub fn of(repo_names: &'a BTreeSet<String>) -> Self {
        if repo_names.is_empty() { Self::Unknown } else { Self::Repository(repo_names) }
    }
}

impl Scope {
    /// For this brain's own database.
    pub fn everything(config: &Config) -> Self {
        let lanes = Lane::ALL.iter().copied().collect();
        Self { lanes, ceilings: BTreeSet::new(), directives: config.fleet.directives }
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn admits(&self, lane: Lane, about: About<'_>) -> bool {
        self.lanes.contains(&lane) && self.over(about).all(|ceiling| ceiling.contains(&lane))
    }

    pub(crate) fn admits_claims(&self, about: About<'_>) -> bool {
        self.over(about).all(|ceiling| !ceiling.is_empty())
    }

    fn over(&self, about: About<'_>) -> impl Iterator<Item = &BTreeSet<Lane>> {
        let applies = move |names: &BTreeSet<String>| match about {
            About::Repository(its) => !names.is_disjoint(its),
            About::Unknown => true,
            About::Nothing => false,
        };
        self.ceilings.iter().filter(move |(names, _)| applies(names)).map(|(_, lanes)| lanes)
    }
}

impl Fleet {
    /// What may leave, with a warning for each ceiling that seems to name no repository.
    pub(super) async fn publishing_scope(&self, config: &Config) -> Result<(Scope, Vec<String>)> {
        let ceilings: Vec<_> =
            config.repos.iter().filter_map(|it| Some((it.repo.clone(), it.publish.clone()?))).collect();
        let forges = Forges::addresses(&config.forges)?;
        let file = self.instance.home.config.clone();
        let entries = ceilings.clone();
        let resolve = move || {
            Ok(entries.into_iter().map(|(text, _)| (names::of_entry(&forges, &file, &text), text)).collect())
        };
        let found: Vec<((BTreeSet<String>, bool), String)> = blocking(resolve).await?;
        let lost = found.iter().filter(|((_, is_known), _)| !is_known);
        let warnings = lost.map(|(_, text)| {
            let shown = if text.contains('@') { "an entry".to_owned() } else { inert_line(text, 200) };
            format!("{shown} in [[repos]] is not a repository here, so check that its `publish` holds for what you meant")
        });
        let warnings = warnings.collect();
        // A link that is removed or a checkout that is deleted must not lift a ceiling.
        let remember = self.instance.ledger.transact(move |entry| {
            let before = entry.document::<BTreeMap<String, BTreeSet<String>>>(RESOLVED)?;
            let mut now = BTreeMap::new();
            for ((names, _), text) in found {
                let text = digest(text);
                let all: BTreeSet<String> =
                    before.get(&text).into_iter().flatten().cloned().chain(names).collect();
                now.insert(text, all);
            }
            if now != before {
                entry.put_document(RESOLVED, &now)?;
            }
            Ok(now)
        });
        let resolved = remember.await?;
        let ceiling = |(text, lanes)| Some((resolved.get(&digest(text))?.clone(), lanes));
        let ceilings = ceilings.into_iter().filter_map(ceiling).collect();
        Ok((
            Scope { lanes: config.fleet.publish.clone(), ceilings, directives: config.fleet.directives },
            warnings,
        ))
    }
}
