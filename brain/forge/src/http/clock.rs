//! The time on a forge's own clock, which dates what people write there.

use std::sync::Mutex;
use std::time::Instant;

use http::HeaderMap;
use jiff::Timestamp;
use skep_core::lock;

use super::{Http, header, wait};

/// The `Date` of the latest answer, and when it came.
#[derive(Default)]
pub(super) struct Clock(Mutex<Option<(Timestamp, Instant)>>);

impl Clock {
    pub fn note(&self, headers: &HeaderMap) {
        if let Some(date) = header(headers, "date").and_then(wait::date) {
            *lock(&self.0) = Some((date, Instant::now()));
        }
    }
}

impl Http {
    /// In whole seconds, and never ahead of the forge.
    pub fn now(&self) -> Timestamp {
        let heard = *lock(&self.0.clock.0);
        let now = heard
            .and_then(|(date, then)| date.checked_add(then.elapsed()).ok())
            .unwrap_or_else(Timestamp::now);
        Timestamp::from_second(now.as_second()).unwrap_or(now)
    }
}
