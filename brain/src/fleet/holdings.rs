//! The segments that make up this brain's view of the fleet: its own, and its peers' verified ones.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use skep_fleet::PublicKey;
use skep_fleet::bulletin::{Listed, Manifest};
use skep_fleet::oracle::Live;

use super::scope::Scope;
use super::shelf::{self, Shelf};
use super::{peers, segments};
use crate::config::Config;
use crate::error::Context;
use crate::home::Home;
use crate::{Brain, Result, blocking};

const OWN: &str = "own";
const PEERS: &str = "peers";

#[derive(Default)]
pub struct Holdings {
    pub live: Vec<Live>,
    /// For each folder of segments, a mark that changes when rows are withdrawn from it.
    pub generations: BTreeMap<String, String>,
    /// What makes an answer incomplete.
    pub notes: Vec<String>,
}

pub fn folder_of(home: &Home, peer: &PublicKey) -> PathBuf {
    segments(home).join(PEERS).join(peer.id())
}

impl Holdings {
    fn add<'a>(
        &mut self,
        brain: &str,
        folder: String,
        generation: String,
        listed: impl Iterator<Item = &'a Listed>,
    ) {
        let live = |it: &Listed| Live {
            brain: brain.to_owned(),
            file: format!("{folder}/{}", it.digest),
            last: it.last,
        };
        self.live.extend(listed.map(live));
        self.generations.insert(folder, generation);
    }
}

impl Brain {
    /// Brings this brain's own segments up to date, and removes those of brains that are no longer
    /// heard. The caller has the turn for loading.
    pub(crate) async fn holdings(self: &Arc<Self>, config: &Config) -> Result<Holdings> {
        let heard = self.ledger.transact(|entry| peers::bulletins::<Manifest>(entry)).await?;
        let (brain, config) = (Arc::clone(self), config.clone());
        blocking(move || {
            let (root, retention) = (segments(&brain.home), config.fleet.retention);
            let own = Shelf::update(
                &root.join(OWN),
                &brain.home,
                &brain.identity,
                &Scope::everything(&config),
                retention,
            )?;
            let mut holdings = Holdings::default();
            holdings.add(&config.name(), OWN.to_owned(), own.recipe.clone(), own.segments());

            let horizon = shelf::horizon(retention);
            for (peer, manifest) in
                heard.iter().filter(|(_, it)| config.fleet.store.is_some() && it.number > 0)
            {
                let folder = format!("{PEERS}/{}", peer.key.id());
                let recent = manifest.content.segments.iter().filter(|listed| listed.until >= horizon);
                let (here, absent): (Vec<_>, Vec<_>) =
                    recent.partition(|it| shelf::holds(&root.join(&folder), it));
                if !absent.is_empty() {
                    let note = format!(
                        "some of {}'s rows are missing; `skep fleet sync` fetches them, or says why not",
                        peer.name
                    );
                    holdings.notes.push(note);
                }
                holdings.add(&peer.name, folder, manifest.content.epoch.to_string(), here.into_iter());
            }
            let is_heard =
                |folder: &fs::DirEntry| heard.iter().any(|(peer, _)| folder.file_name() == *peer.key.id());
            let mut unheard =
                fs::read_dir(root.join(PEERS)).into_iter().flatten().flatten().filter(|it| !is_heard(it));
            unheard
                .try_for_each(|folder| fs::remove_dir_all(folder.path()))
                .context("remove a peer's rows")?;
            Ok(holdings)
        })
        .await
    }
}
