//! Works the inbox off: each thread's triggers in order, and the threads at once.

use std::collections::HashMap;
use std::time::Duration;

use skep_core::principal::Principal;
use skep_core::{Error, Result};
use skep_gates::Message;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::open_gate::OpenGate;
use super::outbox;
use super::queue::{self, Ending, Queued};

const THREADS_AT_ONCE: usize = 64;
/// Each may fetch a repository.
static ADMISSIONS: Semaphore = Semaphore::const_new(8);
/// After a fault that is no trigger's own, such as a configuration that can't be read.
const PAUSE: Duration = Duration::from_secs(5);
/// A busy ledger is looked at no more often.
pub const TICK: Duration = Duration::from_millis(250);

pub async fn admitted<T>(work: impl Future<Output = T>) -> T {
    let _turn = ADMISSIONS.acquire().await;
    work.await
}

impl OpenGate {
    pub(super) async fn dispatch(&self) {
        let mut jobs = JoinSet::new();
        let mut threads = HashMap::new();
        let mut growth = self.gates.instance.ledger.growth();
        loop {
            let busy: Vec<String> = threads.values().cloned().collect();
            let due = self
                .transact(move |entry, gate| queue::due(entry, gate, &busy, THREADS_AT_ONCE - busy.len()));
            let due = due.await.inspect_err(|error| self.complain(error));
            let has_failed = due.is_err();
            for queued in due.unwrap_or_default() {
                let open_gate = self.clone();
                let thread = queued.thread.clone();
                threads.insert(jobs.spawn(async move { open_gate.see_to(queued).await }).id(), thread);
            }
            tokio::select! {
                Some(ended) = jobs.join_next_with_id() => {
                    threads.remove(&ended.as_ref().map_or_else(|bug| bug.id(), |(id, ())| *id));
                    self.monitor.posted.notify_one();
                    if ended.is_err() {
                        tokio::time::sleep(PAUSE).await;
                    }
                }
                () = self.monitor.queued.notified() => {}
                _ = async { tokio::time::sleep(TICK).await; growth.changed().await } => {}
                () = tokio::time::sleep(PAUSE), if has_failed => {}
            }
        }
    }

    async fn see_to(&self, queued: Queued) {
        let dealt_with = match serde_json::from_str(&queued.body) {
            Ok(trigger) => self.deal_with(&queued, trigger).await,
            Err(_) => {
                let ending = Ending::Refused("set aside: the stored trigger can't be read".to_owned());
                self.conclude(&queued, &self.monitor.principal(), "", ending, None).await
            }
        };
        if let Err(error) = dealt_with {
            self.complain(&error);
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub(super) fn complain(&self, error: &Error) {
        tracing::warn!("the gate {}: {}", self.monitor.name, self.line(&error.message));
    }

    /// Ends a trigger that set no mission to work, with its reply, if it has not ended already.
    pub(super) async fn conclude(
        &self,
        queued: &Queued,
        principal: &Principal,
        id: &str,
        ending: Ending,
        reply: Option<Message>,
    ) -> Result<()> {
        let open_gate = self.clone();
        let Queued { number, thread, .. } = queued.clone();
        let principal = principal.to_owned();
        let id = id.to_owned();
        self.transact(move |entry, gate| {
            if !queue::end(entry, number, &ending)? {
                return Ok(());
            }
            if let Ending::Refused(reason) = &ending {
                open_gate.record_refusal(entry, &principal, &id, reason)?;
            }
            reply.map_or(Ok(()), |reply| {
                outbox::say(entry, gate, &thread, &outbox::key(gate, &["reply", &id]), &reply)
            })
        })
        .await
    }
}
