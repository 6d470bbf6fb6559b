//! Shows a mission to its watchers. They share one view, so that many cost the mission what one does.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use skep_core::mission::status::ShownStatus;
use skep_core::{Result, lock};
use skep_proto::v1::Mission;
use tokio::sync::{mpsc, watch};

use super::Views;

/// Views come at most this often, and less often for each task that they hold and each watcher they go to.
const PACE: Duration = Duration::from_millis(10);
const PACE_PER_TASK: Duration = Duration::from_millis(1);
const PACE_PER_WATCHER: Duration = Duration::from_millis(5);
const SLOWEST: Duration = Duration::from_secs(1);

type Feed = watch::Sender<Mission>;

/// A feed ends when its mission stops or its last watcher leaves.
#[derive(Default)]
pub struct Feeds(Mutex<HashMap<String, Feed>>);

impl Views {
    /// Sends the mission each time that it changes, until it ends or waits for a person.
    pub async fn watch(self, id: String, sender: mpsc::Sender<Mission>) -> Result<()> {
        let mut last = None;
        loop {
            let mut feed = self.subscribe(&id);
            // The first and the last view are this watcher's own, since a shared one may be from before it came.
            let mut view = self.show(&id).await?;
            if !view.is_active() && self.supervisor.await_release(&id).await {
                view.notes = self.show(&id).await?.notes;
            }
            loop {
                let is_news = last.replace(view.clone()).as_ref() != Some(&view);
                let is_last = !view.is_active();
                if (is_news && sender.send(view).await.is_err()) || is_last {
                    return Ok(());
                }
                tokio::select! {
                    changed = feed.changed() => if changed.is_err() { break },
                    () = sender.closed() => return Ok(()),
                }
                view = feed.borrow_and_update().clone();
            }
        }
    }

    fn subscribe(&self, id: &str) -> watch::Receiver<Mission> {
        let mut feeds = lock(&self.feeds.0);
        if let Some(feed) = feeds.get(id) {
            return feed.subscribe();
        }
        let (feed, receiver) = watch::channel(Mission::default());
        feeds.insert(id.to_owned(), feed.clone());
        let brain = self.clone();
        let id = id.to_owned();
        tokio::spawn(async move {
            tokio::select! { () = brain.feed(&id, &feed) => {}, () = feed.closed() => {} }
            lock(&brain.feeds.0).remove(&id);
        });
        receiver
    }

    async fn feed(&self, id: &str, feed: &Feed) {
        let mut ledger = self.instance.ledger.growth();
        let mut live = self.store.live.changes();
        while let Some(view) = self.show(id).await.ok().filter(ShownStatus::is_active) {
            let others = feed.receiver_count().saturating_sub(1) as u32;
            let pace =
                PACE.max(PACE_PER_TASK * view.tasks.len() as u32) + SLOWEST.min(PACE_PER_WATCHER * others);
            if *feed.borrow() != view {
                feed.send_replace(view);
            }
            tokio::time::sleep(pace).await;
            tokio::select! { _ = ledger.changed() => {}, _ = live.changed() => {} }
        }
    }
}
