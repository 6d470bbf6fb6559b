//! How the gateway and the proxy put facts on the record without knowing of missions.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use skep_core::Result;

/// Resolves once the fact is durable.
pub type Recorded = BoxFuture<'static, Result<()>>;

/// Puts facts of one kind on the record, for code that knows nothing of missions.
pub struct Recorder<F>(Arc<dyn Fn(F) -> Recorded + Send + Sync>);

impl<F> Recorder<F> {
    pub fn new(record: impl Fn(F) -> Recorded + Send + Sync + 'static) -> Self {
        Self(Arc::new(record))
    }

    /// Queues the fact at once, so this may be called from `Drop`. Await the result before any
    /// outward effect, and give the effect up if it is an error.
    pub fn record(&self, fact: F) -> Recorded {
        (self.0)(fact)
    }

    /// A recorder for a narrower kind of fact.
    pub fn map<G: 'static>(&self, widen: fn(G) -> F) -> Recorder<G>
    where
        F: 'static,
    {
        let wider = self.clone();
        Recorder::new(move |fact| wider.record(widen(fact)))
    }
}

impl<F> Clone for Recorder<F> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
