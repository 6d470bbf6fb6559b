//! A `[[repos]]` entry.

use std::collections::BTreeSet;

use serde::de::{self, Deserialize, Deserializer, MapAccess};
use skep_fleet::Lane;
use skep_proto::v1::Order;

use crate::mission::options::{self, MissionOption, OtherKeys};

/// The operator's settings for one repository. Several entries for the same repository add up.
#[derive(Clone, Debug, Default)]
pub struct RepoConfig {
    pub repo: String,
    /// What remote callers, who can name no path, call it.
    pub name: Option<String>,
    /// The options that every mission on it starts with.
    pub defaults: Order,
    /// Paths that every check gets as the base commit left them.
    pub cache: Vec<String>,
    /// A ceiling under `fleet.publish`.
    pub publish: Option<BTreeSet<Lane>>,
}

impl RepoConfig {
    /// `order`, with the defaults of these entries beneath it.
    pub fn fill_in(entries: &[&Self], mut order: Order) -> Order {
        for entry in entries.iter().rev() {
            options::underlay(&mut order, entry.defaults.clone());
        }
        order
    }
}

impl OtherKeys for RepoConfig {
    const KEYS: &[&[&str]] = &[&["repo"], &["name"], &["cache"], &["publish"]];

    fn takes(option: &MissionOption) -> bool {
        option.in_repos
    }

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, table: &mut M) -> Result<(), M::Error> {
        match key {
            "repo" => self.repo = table.next_value()?,
            "name" => self.name = table.next_value()?,
            "cache" => self.cache = table.next_value()?,
            _ => self.publish = table.next_value()?,
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for RepoConfig {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut entry = Self::default();
        entry.defaults = options::read_table(from, &mut entry)?;
        if entry.repo.is_empty() {
            return Err(de::Error::missing_field("repo"));
        }
        Ok(entry)
    }
}
