//! Carries a caller's connection to a port of a jail. The caller listens: the brain opens no port.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use skep_core::chain::Record;
use skep_core::mission::event::{Event, Fact};
use skep_core::mission::order::forwardable;
use skep_core::principal::Principal;
use skep_core::{Error, Result, lock};
use skep_proto::CHUNK_BYTES;
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::jail::link::{Visitor, Visitors};
use crate::mission::store::MissionStore;

/// A quarter of a link's streams, so that the agent keeps its way to the model.
const MAX_CONNECTIONS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

/// Whose jail.
#[derive(Clone, PartialEq, Eq)]
pub enum JailOwner {
    Mission(String),
    /// Each person has names of their own.
    Trial {
        person: String,
        name: String,
    },
}

impl JailOwner {
    pub fn trial(principal: &Principal, name: String) -> Self {
        Self::Trial { person: principal.person(), name }
    }
}

/// The jails that take connections, oldest first.
#[derive(Clone, Default)]
pub struct Forwards(Arc<Mutex<Vec<Arc<ForwardTarget>>>>);

struct ForwardTarget {
    host: JailOwner,
    /// It closes with the jail's link.
    connections: mpsc::Sender<Visitor>,
    room: Arc<Semaphore>,
    /// Who has reached which port, as the ledger already says.
    recorded: tokio::sync::Mutex<BTreeSet<(Principal, u16)>>,
}

impl Forwards {
    fn all(&self) -> MutexGuard<'_, Vec<Arc<ForwardTarget>>> {
        let mut all = lock(&self.0);
        all.retain(|entrance| !entrance.connections.is_closed());
        all
    }

    /// For a jail that is about to start.
    pub fn open(&self, host: JailOwner) -> Visitors {
        let (connections, visitors) = mpsc::channel(1);
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        self.all().push(Arc::new(ForwardTarget { host, connections, room, recorded: Default::default() }));
        Arc::new(tokio::sync::Mutex::new(visitors))
    }
}

impl Forwards {
    /// An open connection, and its place among the jail's.
    pub async fn connect(
        &self,
        store: &MissionStore,
        principal: Principal,
        host: JailOwner,
        port: u32,
    ) -> Result<(DuplexStream, OwnedSemaphorePermit)> {
        let port = forwardable(port)?;
        let absent = || {
            Error::failed("no agent or command is running in the jail just now")
                .hint("setup and checks can't be reached; wait for the runner to start")
        };
        let entrance = self.all().iter().find(|it| it.host == host).cloned().ok_or_else(absent)?;
        let place = Arc::clone(&entrance.room).try_acquire_owned().map_err(|_| {
            Error::failed(format!("the jail has {MAX_CONNECTIONS} forwarded connections")).hint("close some")
        })?;
        let (mut near, far) = tokio::io::duplex(CHUNK_BYTES);
        let connect = async {
            entrance.connections.send(Visitor { port, connection: far }).await.map_err(|_| absent())?;
            near.read_u8().await.map_err(|_| {
                Error::failed(format!("nothing listens on port {port} in the jail"))
                    .hint("start the server there, or wait until it has started")
            })
        };
        let silent = |_| Error::failed(format!("port {port} in the jail does not answer"));
        tokio::time::timeout(PATIENCE, connect).await.map_err(silent)??;

        let mut recorded = entrance.recorded.lock().await;
        let key = (principal.clone(), port);
        if !recorded.contains(&key) {
            let fact = Fact::Forwarded { port };
            match &host {
                JailOwner::Mission(id) => {
                    drop(store.transition(id, &principal, Event::Fact(None, fact)).await?)
                }
                JailOwner::Trial { .. } => {
                    let record = Record { principal, ..fact.record() };
                    store.instance.ledger.transact(move |entry| entry.append(record)).await?;
                }
            }
            recorded.insert(key);
        }
        Ok((near, place))
    }
}
