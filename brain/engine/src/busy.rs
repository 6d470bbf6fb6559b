//! Counts what keeps an on-demand brain alive: clients, missions and clean-ups.

use std::sync::Arc;

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Activity(watch::Sender<usize>);

/// One reason to stay, until it and its clones are dropped.
#[derive(Clone)]
pub struct Busy {
    _reason: Arc<Reason>,
}

struct Reason(watch::Sender<usize>);

impl Activity {
    pub fn begin(&self) -> Busy {
        self.0.send_modify(|count| *count += 1);
        Busy { _reason: Arc::new(Reason(self.0.clone())) }
    }

    pub async fn idle(&self) {
        // The sender lives in `self`, so waiting can't fail.
        let _ = self.0.subscribe().wait_for(|count| *count == 0).await;
    }
}

impl Drop for Reason {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
