//! Small helpers for threads, tasks and randomness.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Result;
use crate::error::Context;

/// `bytes` random bytes, in hex.
pub fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    Context::context(getrandom::fill(&mut random), "get random bytes").map(|()| hex::encode(random))
}

/// A panic in one request must not fail every later one, so a poisoned lock is taken all the same.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs git or file work off the threads that serve links and clients.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    Context::context(tokio::task::spawn_blocking(work).await, "finish a step")?
}

/// Runs to its end even if the client that asked for it goes away.
pub async fn surely<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    Context::context(tokio::spawn(work).await, "finish the request")?
}
