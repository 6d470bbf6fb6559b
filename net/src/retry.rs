//! The one retry policy: how long to wait before a failed call is made again.

use std::time::Duration;

/// A service that asks for a longer pause is not believed. The forges' own windows last an hour at most.
pub const LONGEST_ASKED_PAUSE: Duration = Duration::from_hours(1);

/// Pauses that grow with each failure in a row, up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    factor: u32,
    longest: Duration,
}

impl Backoff {
    /// For one request that someone waits for.
    pub const REQUEST: Self =
        Self { first: Duration::from_millis(100), factor: 3, longest: Duration::from_millis(2700) };
    /// For a service that is asked again for as long as the brain runs.
    pub const SERVICE: Self =
        Self { first: Duration::from_millis(500), factor: 2, longest: Duration::from_mins(2) };
    /// For work that starts over, such as after the loss of a pod.
    pub const WORK: Self = Self { first: Duration::from_secs(1), factor: 6, longest: Duration::from_mins(2) };

    /// The pause after so many failures in a row, counted from one.
    pub fn after(self, failures: u32) -> Duration {
        self.first.saturating_mul(self.factor.saturating_pow(failures.saturating_sub(1))).min(self.longest)
    }

    /// Sleeps for that long.
    pub async fn wait(self, failures: u32) {
        tokio::time::sleep(self.after(failures)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_up_to_their_limit() {
        let pauses = [1, 2, 3, 4, 5, u32::MAX].map(|failures| Backoff::REQUEST.after(failures).as_millis());
        assert_eq!(pauses, [100, 300, 900, 2700, 2700, 2700]);
    }
}
