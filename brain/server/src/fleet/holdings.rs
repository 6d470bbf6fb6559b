//! The segments that make up this brain's view of the fleet: its own, and its peers' verified ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::terminal::inert_line;
use skep_core::{Result, blocking};
use skep_fleet::PublicKey;
use skep_fleet::bulletin::{Listed, Manifest};
use skep_fleet::oracle::Live;

use super::scope::Scope;
use super::segment_folder::{self, SegmentFolder};
use super::{Fleet, peers, segments};
use crate::config::Config;

const OWN: &str = "own";
const PEERS: &str = "peers";
const OUR_WINDOW: &str = "fleet.retention in config.toml";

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

fn aged_out(brain: &str, until: Timestamp, window: &str) -> String {
    format!("{brain}'s rows up to {} UTC are left out, by {window}", until.strftime("%F %R"))
}

fn unread(missions: &BTreeSet<String>) -> Option<String> {
    let ids = Vec::from_iter(missions.iter().map(String::as_str)).join(", ");
    let note = format!("these missions can't be read, so only their events count: {}", inert_line(ids, 200));
    (!missions.is_empty()).then_some(note)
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

impl Fleet {
    /// Brings this brain's own segments up to date, and removes those of brains that are no longer
    /// heard. The caller has the turn for loading.
    pub(crate) async fn holdings(&self, config: &Config) -> Result<Holdings> {
        let heard = self.instance.ledger.transact(|entry| peers::bulletins::<Manifest>(entry)).await?;
        let fleet = self.clone();
        let config = config.clone();
        blocking(move || {
            let root = segments(&fleet.instance.home);
            let own = SegmentFolder::update(
                &root.join(OWN),
                &fleet.instance.home,
                &fleet.instance.identity,
                &Scope::everything(&config),
                config.fleet.retention,
            )?;
            let mut holdings = Holdings::default();
            holdings.add(&config.name(), OWN.to_owned(), own.recipe.clone(), own.segments());
            holdings.notes.extend(own.aged_out.map(|time| aged_out(&config.name(), time, OUR_WINDOW)));
            holdings.notes.extend(unread(&own.unread));

            let horizon = segment_folder::horizon(config.fleet.shared_retention());
            for (peer, manifest) in
                heard.iter().filter(|(_, it)| config.fleet.store.is_some() && it.number > 0)
            {
                let folder = format!("{PEERS}/{}", peer.key.id());
                let (recent, old): (Vec<_>, Vec<_>) =
                    manifest.content.segments.iter().partition(|listed| listed.until >= horizon);
                let cut_here = old.iter().map(|listed| (listed.until, OUR_WINDOW)).max();
                let cut_there = manifest.content.aged_out.map(|time| (time, "its own fleet.retention"));
                let cut = cut_here.max(cut_there);
                holdings.notes.extend(cut.map(|(time, window)| aged_out(&peer.name, time, window)));
                let (here, absent): (Vec<_>, Vec<_>) =
                    recent.into_iter().partition(|it| segment_folder::holds(&root.join(&folder), it));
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
