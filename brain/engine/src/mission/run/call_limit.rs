//! How often one attempt may do something, however many of its calls come at once.

use std::sync::atomic::{AtomicU32, Ordering};

pub struct CallLimit(AtomicU32);

impl CallLimit {
    pub fn of(most: u32) -> Self {
        Self(AtomicU32::new(most))
    }

    /// Gives whether one was left.
    pub fn take(&self) -> bool {
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}
