//! Rate limits for any number of callers, in bounded memory.

use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use hashlink::LruCache;
use skep_core::lock;

/// The caller who was seen longest ago is forgotten first, so one who keeps calling never is.
const REMEMBERED: usize = 16 * 1024;

pub struct Pace<K>(Mutex<LruCache<K, (Quota, DefaultDirectRateLimiter)>>);

impl<K: Hash + Eq> Default for Pace<K> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED)))
    }
}

impl<K: Hash + Eq> Pace<K> {
    /// Counts one call of the `allowed` in each `period`, which may come at once. The error is how long to wait.
    pub fn check(&self, key: K, allowed: NonZeroU32, period: Duration) -> Result<(), Duration> {
        let Some(quota) = Quota::with_period(period / allowed.get()) else { return Ok(()) };
        let quota = quota.allow_burst(allowed);
        let mut all = lock(&self.0);
        let known = all.remove(&key).filter(|(its, _)| *its == quota);
        let limiter = known.map_or_else(|| RateLimiter::direct(quota), |(_, limiter)| limiter);
        let verdict = limiter.check().map_err(|until| until.wait_time_from(limiter.clock().now()));
        all.insert(key, (quota, limiter));
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_callers_neither_grows_the_table_nor_frees_one_who_keeps_calling() {
        let pace = Pace::default();
        let hour = Duration::from_hours(1);
        assert_eq!(pace.check(0, NonZeroU32::MIN, hour), Ok(()));
        for other in 1..3 * REMEMBERED {
            assert_eq!(pace.check(other, NonZeroU32::MIN, hour), Ok(()));
            assert!(pace.check(0, NonZeroU32::MIN, hour).is_err_and(|wait| wait > hour / 2));
        }
        assert_eq!(pace.0.lock().unwrap().len(), REMEMBERED);
    }
}
