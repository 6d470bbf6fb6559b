//! The ledger: missions and a hash-chained, signed log of events, in one SQLite file.
//!
//! One thread owns the file. It runs whatever is waiting in one transaction, signs the new head,
//! and answers only once that is durable.

pub mod audit;

mod copy;
pub(crate) mod search;
mod snapshot;
mod steps;
mod store;

use std::sync::{Arc, mpsc};

use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::{Error, Result};
use skep_fleet::Identity;
use tokio::sync::{oneshot, watch};

pub use self::snapshot::Snapshot;
pub use self::steps::StepEvent;
use self::store::Store;
pub use self::store::{Entry, READ, Stored, WRITE};

const MAX_BATCH: usize = 256;
const MAX_REREADS: usize = 8;

/// Does its work in the open transaction, and returns how to answer once that has ended.
type Job = Box<dyn FnOnce(&mut Store) -> Answer + Send>;
type Answer = Box<dyn FnOnce(&Result<()>)>;

/// The brain's SQLite file, in which a change and its event commit together.
#[derive(Clone)]
pub struct Ledger {
    jobs: mpsc::Sender<Job>,
    grown: watch::Receiver<()>,
}

impl Ledger {
    pub fn open(home: &Home, identity: Arc<Identity>) -> Result<Self> {
        let mut store = Store::open(home, identity)?;
        let (jobs, queue) = mpsc::channel::<Job>();
        let (grow, grown) = watch::channel(());
        let serve = move || {
            while let Ok(first) = queue.recv() {
                let batch = std::iter::once(first).chain(queue.try_iter().take(MAX_BATCH));
                let answers: Vec<Answer> = batch.map(|job| job(&mut store)).collect();
                let committed = store.commit().map(|grew| {
                    if grew {
                        grow.send_replace(());
                    }
                });
                answers.into_iter().for_each(|answer| answer(&committed));
            }
        };
        std::thread::Builder::new()
            .name("ledger".into())
            .spawn(serve)
            .context("start the ledger's thread")?;
        Ok(Self { jobs, grown })
    }

    /// Queues `work` at once. All of it is stored or none, and the result resolves when it is durable.
    pub fn transact<T, W>(&self, work: W) -> impl Future<Output = Result<T>> + Send + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&mut Entry<'_>) -> Result<T> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        // If the thread is gone, the dropped sender says so below.
        let _ = self.jobs.send(Box::new(move |store| {
            let result = store.enter(work);
            Box::new(move |committed| drop(answer.send(committed.clone().and(result))))
        }));
        async move { answered.await.map_err(|_| Error::failed("the ledger has stopped"))? }
    }

    /// For work that only reads. It may share a transaction with a write that finds the disk full, and is then
    /// done again, so that a full disk stops nobody from reading.
    pub async fn read<T, W>(&self, work: W) -> Result<T>
    where
        T: Send + 'static,
        W: FnOnce(&mut Entry<'_>) -> Result<T> + Clone + Send + 'static,
    {
        for _ in 0..MAX_REREADS {
            match self.transact(work.clone()).await {
                Err(error) if error.is_disk_full() => {}
                read => return read,
            }
        }
        self.transact(work).await
    }

    /// Writes the database anew, so that its files hold nothing but what is in it. All other work waits
    /// meanwhile. Gives false if a reader kept the old write-ahead log in place.
    pub async fn rewrite(&self) -> Result<bool> {
        let (answer, answered) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move |store| {
            store.rewrite_next(answer);
            Box::new(|_| {})
        }));
        answered.await.map_err(|_| Error::failed("the ledger has stopped"))?
    }

    /// Changes whenever events are added.
    pub fn growth(&self) -> watch::Receiver<()> {
        self.grown.clone()
    }
}
