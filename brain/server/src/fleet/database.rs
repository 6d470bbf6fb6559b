//! Knows what the oracle's database holds, and discards it when rows are withdrawn.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::{Result, blocking, surely};
use skep_fleet::oracle::Live;

use super::{Fleet, Holdings};
use crate::config::Config;

pub(crate) const PREPARE: &str = "prepare the oracle's database";

/// What the database holds, so that a query with nothing new needs no load.
#[derive(Serialize, Deserialize)]
pub(crate) struct Loaded {
    pub(crate) generations: BTreeMap<String, String>,
    /// Absent while a load is under way.
    pub(crate) live: Option<Vec<Live>>,
}

pub(crate) fn marker(home: &Home) -> PathBuf {
    super::folder(home).join("loaded.json")
}

impl Loaded {
    pub(crate) fn read(home: &Home) -> Option<Self> {
        serde_json::from_slice(&fs::read(marker(home)).ok()?).ok()
    }

    /// A torn one is unreadable, which only costs a rebuild.
    pub(crate) fn write(&self, home: &Home) -> Result<()> {
        fs::write(marker(home), serde_json::to_vec(self).context(PREPARE)?).context(PREPARE)
    }
}

impl Fleet {
    /// The caller has the turn for loading.
    pub(crate) async fn discard_database(&self) -> Result<()> {
        let _turn = self.turns.database.write().await;
        let home = self.instance.home.clone();
        let unless_gone =
            |cause: io::Error| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) };
        blocking(move || {
            fs::remove_file(marker(&home)).or_else(unless_gone).context(PREPARE)?;
            fs::remove_dir_all(super::folder(&home).join("database")).or_else(unless_gone).context(PREPARE)
        })
        .await
    }

    /// A row that is deleted lingers in a database's file, so withdrawing one discards the file.
    /// Gives what is to be loaded, and whether it is already. The caller has the turn for loading.
    pub(crate) async fn take_stock(&self, config: &Config) -> Result<(Holdings, bool)> {
        let holdings = self.holdings(config).await?;
        let stands = |loaded: &Loaded| {
            loaded.generations.iter().all(|(of, mark)| holdings.generations.get(of) == Some(mark))
        };
        let Some(loaded) = Loaded::read(&self.instance.home).filter(stands) else {
            return self.discard_database().await.map(|()| (holdings, false));
        };
        let is_loaded = loaded.live.as_ref() == Some(&holdings.live);
        Ok((holdings, is_loaded))
    }

    /// Removes withdrawn rows from this machine. It needs no oracle.
    pub(crate) async fn purge(&self) -> Result<()> {
        let fleet = self.clone();
        surely(async move {
            let _turn = fleet.turns.loading.lock().await;
            fleet.take_stock(&*fleet.config.get()?).await.map(drop)
        })
        .await
    }
}
