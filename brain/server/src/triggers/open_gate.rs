//! A gate that is open: it listens, works its inbox and outbox off, and waits its faults out.

use std::sync::Arc;
use std::time::Duration;

use skep_core::redact::Redactor;
use skep_core::terminal::inert_line;
use skep_core::{Result, scan};
use skep_engine::ledger::Entry;
use skep_gates::{Fault, Gate, GateResult};
use skep_net::retry::{Backoff, LONGEST_ASKED_PAUSE};

use super::Gates;
use super::monitor::GateMonitor;

/// A gate that needs a person is opened anew this often, with its files as they then are.
pub(crate) const REOPENING: Duration = Duration::from_secs(30);
const BREATH: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct OpenGate {
    pub gates: Gates,
    pub monitor: Arc<GateMonitor>,
    pub gate: Arc<dyn Gate>,
    pub redactor: Redactor,
}

/// How long to wait after so many faults in a row, of which this is the last.
pub fn backoff(fault: &Fault, faults: u32) -> Duration {
    match fault {
        Fault::RetryAfter(wait, _) => (*wait).clamp(BREATH, LONGEST_ASKED_PAUSE),
        _ => Backoff::SERVICE.after(faults),
    }
}

impl OpenGate {
    /// Work on this gate's part of the ledger, which is given the gate's key.
    pub async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Entry<'_>, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let key = self.monitor.key.clone();
        self.gates.instance.ledger.transact(move |entry| work(entry, &key)).await
    }

    /// Words about a failure, fit to be stored and shown.
    pub fn line(&self, words: &str) -> String {
        inert_line(scan::mask(&self.redactor, words), 600)
    }

    /// Returns when the gate is to be opened anew.
    pub async fn run(&self) {
        let mut faults = 0;
        while let Err(fault) = self.gate.check().await {
            faults += 1;
            if !self.outlast(&fault, faults).await {
                return;
            }
        }
        tokio::select! { () = self.listen() => {}, () = self.dispatch() => {}, () = self.deliver() => {} }
    }

    async fn listen(&self) {
        let mut faults = 0;
        loop {
            let last_poll = self.monitor.health().last_poll;
            let listened: GateResult<()> = tokio::join!(self.gate.listen(self), tokio::time::sleep(BREATH)).0;
            if listened.is_ok() || self.monitor.health().last_poll != last_poll {
                faults = 0;
            }
            if let Err(fault) = listened {
                faults += 1;
                if !self.outlast(&fault, faults).await {
                    return;
                }
            }
        }
    }

    /// Waits a fault out. Gives whether the same call may be made again.
    async fn outlast(&self, fault: &Fault, faults: u32) -> bool {
        let needs_person = matches!(fault, Fault::Permanent(_));
        self.monitor.note_fault(&self.redactor, fault.error(), needs_person);
        tokio::time::sleep(if needs_person { REOPENING } else { backoff(fault, faults) }).await;
        !needs_person
    }
}
