//! `skep rm`: a person drops a mission's work. Its events stay, and so do its branches.

use skep_core::error::Context;
use skep_core::mission::event::Event;
use skep_core::{Error, Result, blocking, surely};
use skep_proto::v1;

use super::Missions;
use super::run::{KeptItem, Workspaces};
use crate::invocation::Invocation;

impl Missions {
    /// A mission that waits for a person is cancelled first.
    pub async fn remove(self, id: String, invocation: Invocation) -> Result<v1::Mission> {
        surely(async move {
            let _turn = self.instance.upkeep.lock().await;
            let in_use = || {
                Error::failed(format!("mission {id} is still at work"))
                    .hint(format!("stop it first with `skep cancel {id}`"))
            };
            if self.store.mission(&id).await?.has_work() {
                return Err(in_use());
            }
            let _claim =
                self.store.live.await_claim(&id, self.instance.activity.begin()).await.ok_or_else(in_use)?;
            let mission = self.store.mission(&id).await?;
            if !mission.status.is_over() {
                self.store.transition(&id, &invocation.principal, Event::Cancelled).await?;
            }
            if !mission.is_dropped {
                self.store.transition(&id, &invocation.principal, Event::Dropped).await?;
            }
            if let Some(kept) = KeptItem::all(&self.instance.home).remove(&id) {
                Workspaces::new(&self.store, invocation.settings()?)?.remove(&kept).await?;
            }
            let folder = self.instance.home.mission(&id);
            if folder.exists() {
                blocking(move || {
                    std::fs::remove_dir_all(&folder).context(format!("remove {}", folder.display()))
                })
                .await?;
            }
            self.views.show(&id).await
        })
        .await
    }
}
