//! Keeps the oracle's database in step with the segments that this brain holds.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result, blocking, surely};
use skep_fleet::oracle::{Live, Reply, Table, Work};
use tokio_util::sync::CancellationToken;

use super::Oracle;
use crate::Brain;
use crate::config::Config;
use crate::fleet::{self, Holdings};

const PREPARE: &str = "prepare the oracle's database";

/// What the database holds, so that a query with nothing new needs no load.
#[derive(Serialize, Deserialize)]
struct Loaded {
    generations: BTreeMap<String, String>,
    /// Absent while a load is under way.
    live: Option<Vec<Live>>,
}

fn marker(home: &Home) -> PathBuf {
    fleet::folder(home).join("loaded.json")
}

impl Loaded {
    fn read(home: &Home) -> Option<Self> {
        serde_json::from_slice(&fs::read(marker(home)).ok()?).ok()
    }

    /// A torn one is unreadable, which only costs a rebuild.
    fn write(&self, home: &Home) -> Result<()> {
        fs::write(marker(home), serde_json::to_vec(self).context(PREPARE)?).context(PREPARE)
    }
}

/// The database's folder, which is made if need be.
pub fn folder(home: &Home) -> Result<PathBuf> {
    let folder = fleet::folder(home).join("database");
    let owner = skep_sandbox::host_owner();
    fs::create_dir_all(&folder)
        .and_then(|()| std::os::unix::fs::lchown(&folder, owner, owner))
        .context(PREPARE)?;
    Ok(folder)
}

impl Brain {
    /// The caller has the turn for loading.
    async fn discard_database(&self) -> Result<()> {
        let _turn = self.fleet.database.write().await;
        let home = self.home.clone();
        let unless_gone =
            |cause: io::Error| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) };
        blocking(move || {
            fs::remove_file(marker(&home)).or_else(unless_gone).context(PREPARE)?;
            fs::remove_dir_all(fleet::folder(&home).join("database")).or_else(unless_gone).context(PREPARE)
        })
        .await
    }

    /// A row that is deleted lingers in a database's file, so withdrawing one discards the file.
    /// Gives what is to be loaded, and whether it is already. The caller has the turn for loading.
    async fn take_stock(self: &Arc<Self>, config: &Config) -> Result<(Holdings, bool)> {
        let holdings = self.holdings(config).await?;
        let stands = |loaded: &Loaded| {
            loaded.generations.iter().all(|(of, mark)| holdings.generations.get(of) == Some(mark))
        };
        let Some(loaded) = Loaded::read(&self.home).filter(stands) else {
            return self.discard_database().await.map(|()| (holdings, false));
        };
        let is_loaded = loaded.live.as_ref() == Some(&holdings.live);
        Ok((holdings, is_loaded))
    }

    /// Removes withdrawn rows from this machine. It needs no oracle.
    pub(crate) async fn purge(self: &Arc<Self>) -> Result<()> {
        let brain = Arc::clone(self);
        surely(async move {
            let _turn = brain.fleet.loading.lock().await;
            brain.take_stock(&Config::load(&brain.home)?).await.map(drop)
        })
        .await
    }

    /// Loads as well, if the oracle is installed, so that the next query need not.
    pub(crate) async fn purge_and_load(self: &Arc<Self>) -> Result<()> {
        match Oracle::find() {
            Ok(_) => Oracle::new(self, Config::load(&self.home)?)?.refresh().await.map(drop),
            Err(_) => self.purge().await,
        }
    }
}

impl Oracle {
    /// Loads what is new. Gives notes on what is missing.
    pub async fn refresh(&self) -> Result<Vec<String>> {
        self.update(false).await
    }

    async fn update(&self, anew: bool) -> Result<Vec<String>> {
        let oracle = self.clone();
        surely(async move {
            let _turn = oracle.brain.fleet.loading.lock().await;
            if anew {
                oracle.brain.discard_database().await?;
            }
            let (holdings, is_loaded) = oracle.brain.take_stock(&oracle.config).await?;
            if is_loaded {
                return Ok(holdings.notes);
            }
            let mut reply = oracle.load(&holdings).await?;
            if matches!(reply, Reply::Unreadable(_)) {
                oracle.brain.discard_database().await?;
                reply = oracle.load(&holdings).await?;
            }
            match reply {
                Reply::Loaded { skipped } => oracle.settle(holdings, &skipped),
                other => Err(failure("load the fleet", other)),
            }
        })
        .await
    }

    async fn load(&self, holdings: &Holdings) -> Result<Reply> {
        let _turn = self.brain.fleet.database.write().await;
        Loaded { generations: holdings.generations.clone(), live: None }.write(&self.brain.home)?;
        let stop = CancellationToken::new();
        let mut loading = std::pin::pin!(self.run(Work::Load(holdings.live.clone()), &stop));
        tokio::select! {
            reply = &mut loading => return reply,
            () = self.brain.fleet.revoked.notified() => stop.cancel(),
        }
        loading
            .await
            .and(Err(Error::failed("a peer was revoked while the fleet was being loaded").hint("try again")))
    }

    /// A segment that was damaged on this disk is removed, so that it is made or fetched again.
    fn settle(
        &self,
        Holdings { mut live, generations, mut notes }: Holdings,
        skipped: &[String],
    ) -> Result<Vec<String>> {
        for damaged in live.extract_if(.., |it| skipped.contains(&it.file)) {
            fs::remove_file(fleet::segments(&self.brain.home).join(&damaged.file)).context(PREPARE)?;
            notes.push(format!(
                "some of {}'s rows were damaged on this disk; `skep fleet sync` restores them",
                damaged.brain
            ));
        }
        notes.dedup();
        Loaded { generations, live: Some(live) }.write(&self.brain.home).map(|()| notes)
    }

    /// The inner error is the query's own fault.
    pub async fn query(&self, sql: &str, max_rows: u32) -> Result<Result<Table, String>> {
        let work = Work::Query { sql: sql.to_owned(), max_rows };
        let mut reply = self.read(work.clone()).await?;
        if matches!(reply, Reply::Unreadable(_)) {
            self.update(true).await?;
            reply = self.read(work).await?;
        }
        match reply {
            Reply::Table(table) => Ok(Ok(table)),
            Reply::Refused(why) => Ok(Err(why)),
            other => Err(failure("run the query", other)),
        }
    }

    /// If the client goes away, the jail is killed, and the turn lasts until it is gone.
    async fn read(&self, work: Work) -> Result<Reply> {
        let oracle = self.clone();
        let abandoned = CancellationToken::new();
        let _waiting = abandoned.clone().drop_guard();
        surely(async move {
            let _turn = oracle.brain.fleet.database.read().await;
            oracle.run(work, &abandoned).await
        })
        .await
    }
}

fn failure(step: &str, reply: Reply) -> Error {
    let why = match reply {
        Reply::Refused(why) | Reply::Unreadable(why) | Reply::Failed(why) => inert_line(why, 600),
        Reply::Loaded { .. } | Reply::Table(_) => "it answered another request".to_owned(),
    };
    Error::failed(format!("the oracle could not {step}: {why}"))
}
