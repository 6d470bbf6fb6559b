//! `skep rm`: a person drops a mission's work. Its events stay, and so do its branches.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::{Error, Result, blocking, surely};
use skep_proto::v1;

use super::event::Event;
use super::expiry::Holding;
use super::workspace::{self, Note};
use crate::Brain;
use crate::jail::Shelf;

/// A workspace or a home that a mission has left.
#[derive(Clone)]
pub struct Shelved {
    shelf: Shelf,
    name: String,
    /// Whether it has no work that the mission's store lacks.
    is_cache: bool,
}

impl Shelved {
    /// By mission.
    pub fn all(home: &Home) -> BTreeMap<String, Vec<Self>> {
        let mut all: BTreeMap<String, Vec<Self>> = BTreeMap::new();
        for shelf in [Shelf::Workspaces, Shelf::Homes] {
            for name in shelf.names(&home.state) {
                let is_cache = shelf == Shelf::Homes
                    || shelf.note::<Note>(&home.state, &name).is_some_and(|it| it.is_cache());
                all.entry(workspace::owner(&name).0.to_owned()).or_default().push(Self {
                    shelf,
                    name,
                    is_cache,
                });
            }
        }
        all
    }

    pub fn is_only_copy(&self) -> bool {
        !self.is_cache
    }

    /// A home holds a conversation, and a workspace holds a home.
    pub fn goes_with(&self, holding: Holding) -> bool {
        match holding {
            Holding::Transcripts => self.is_cache,
            Holding::Workspace => self.shelf == Shelf::Workspaces,
            Holding::Messages => false,
        }
    }
}

impl Brain {
    /// The caller must hold the mission's claim.
    pub(crate) async fn remove_shelved(&self, all: &[Shelved]) -> Result<()> {
        for Shelved { shelf, name, .. } in all {
            if let Some(lasting) = self.jailer()?.reopen(*shelf, name)? {
                lasting.remove().await?;
            }
        }
        Ok(())
    }

    /// A mission that waits for a person is cancelled first.
    pub async fn remove(self: Arc<Self>, principal: String, id: String) -> Result<v1::Mission> {
        surely(async move {
            let _turn = self.upkeep.lock().await;
            let in_use = || {
                Error::failed(format!("mission {id} is still at work"))
                    .hint(format!("stop it first with `skep cancel {id}`"))
            };
            if self.mission(&id).await?.has_work() {
                return Err(in_use());
            }
            let _claim = self.live.await_claim(&id, self.activity.begin()).await.ok_or_else(in_use)?;
            let mission = self.mission(&id).await?;
            if !mission.status.is_over() {
                self.transition(&id, &principal, Event::Cancelled).await?;
            }
            if !mission.is_dropped {
                self.transition(&id, &principal, Event::Dropped).await?;
            }
            self.remove_shelved(&Shelved::all(&self.home).remove(&id).unwrap_or_default()).await?;
            let folder = self.home.mission(&id);
            if folder.exists() {
                blocking(move || {
                    std::fs::remove_dir_all(&folder).context(format!("remove {}", folder.display()))
                })
                .await?;
            }
            self.show(&id).await
        })
        .await
    }
}
