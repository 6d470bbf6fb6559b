//! Claims a mission's subject while it works. This runs beside the mission, which never waits for it.

use std::collections::BTreeSet;
use std::time::Duration;

use skep_core::caller::Caller;
use skep_core::chain::digest;
use skep_core::mission::event::Event;
use skep_core::mission::machine::Effect;
use skep_core::mission::state::Mission;
use skep_core::principal::Principal;
use skep_core::{Error, Result};
use skep_engine::mission::store::MissionStore;
use skep_engine::mission::supervisor::{Lease, PEER_WAIT, PeerCheck};
use skep_fleet::value::is_name;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{ClaimRequest, Fleet};

/// How long a mission that has ended keeps the brain for its look, and again for its release.
const LINGER: Duration = Duration::from_secs(3);

/// Unless the operator names one, the same words on the same repository are the same subject.
fn subject(mission: &Mission) -> String {
    let words = mission.purpose().to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    let mark = format!("#{}", &digest(words)[..12]);
    let in_repo = mission.plan.repo_name().map(|repo| format!("{repo}{mark}")).filter(|it| is_name(it));
    mission.plan.subject.clone().or(in_repo).unwrap_or(mark)
}

impl Fleet {
    /// See [`Supervisor::claim`](skep_engine::mission::supervisor::Supervisor::claim).
    pub fn lease(&self, store: &MissionStore, mission: &Mission, caller: &Caller) -> (Lease, PeerCheck) {
        let ended = CancellationToken::new();
        let (tell, told) = oneshot::channel();
        if mission.own_effect() != Some(Effect::Follow) {
            let repo_names = mission.plan.repo_names.iter().cloned().collect();
            let mut renewer = ClaimRenewer {
                fleet: self.anew(),
                store: store.clone(),
                caller: caller.clone(),
                mission: mission.id.clone(),
                repo_names,
                subject: subject(mission),
                notes: mission.notes.clone(),
                sequence: None,
            };
            self.turns.leases.send_modify(|leases| *leases.entry(mission.id.clone()).or_default() += 1);
            let ended = ended.clone();
            let busy = self.instance.activity.begin();
            tokio::spawn(async move {
                let overstay = async {
                    ended.cancelled().await;
                    tokio::time::sleep(LINGER).await;
                };
                let held =
                    tokio::select! { held = renewer.hold(&ended, tell) => held, () = overstay => Ok(()) };
                ended.cancelled().await;
                if let Err(error) = held.and(renewer.release().await) {
                    tracing::warn!("the claim of mission {}: {error}", renewer.mission);
                }
                drop((renewer, busy));
            });
        }
        (Lease { _ending: ended.drop_guard() }, PeerCheck(told))
    }
}

struct ClaimRenewer {
    fleet: Fleet,
    store: MissionStore,
    caller: Caller,
    mission: String,
    repo_names: BTreeSet<String>,
    subject: String,
    notes: BTreeSet<String>,
    /// Of the latest claim or renewal. A retry's lease may have a later one by the time this one ends.
    sequence: Option<u64>,
}

impl ClaimRenewer {
    async fn hold(
        &mut self,
        ended: &CancellationToken,
        tell: oneshot::Sender<BTreeSet<String>>,
    ) -> Result<()> {
        let mut tell = Some(tell);
        let mut table = self.fleet.config.get()?.fleet.clone();
        while table.intents {
            let stake = ClaimRequest {
                principal: Principal::Brain,
                subject: self.subject.clone(),
                lifetime: table.claim_ttl,
                mission: Some(self.mission.clone()),
                repo_names: self.repo_names.clone(),
            };
            self.sequence = Some(self.fleet.stake(stake).await?);
            let renewal = tokio::time::sleep(table.claim_ttl / 3);
            self.look().await?;
            tell.take().map(|tell| tell.send(self.notes.clone()));
            if ended.run_until_cancelled(renewal).await.is_none() {
                break;
            }
            self.fleet = self.fleet.anew();
            table = self.fleet.config.get().map_or(table, |config| config.fleet.clone());
        }
        Ok(())
    }

    /// Publishing comes first, so of two brains that claim at once, at least one sees the other.
    async fn look(&mut self) -> Result<()> {
        if let Err(error) = self.fleet.announce(&Principal::Brain, &self.caller).await {
            let start = "peers could not be told of this mission";
            if !self.notes.iter().any(|note| note.starts_with(start)) {
                self.advise(None, format!("{start}: {}", error.message)).await?;
            }
        }
        let found = self.fleet.intents(&self.caller, Some(&self.subject)).await.unwrap_or_default();
        for intent in found.intents.into_iter().filter(|intent| !intent.own) {
            let note = format!(
                "the peer {} also claims {}, and may be doing the same work",
                intent.brain, self.subject
            );
            self.advise(Some(intent.brain), note).await?;
        }
        Ok(())
    }

    async fn advise(&mut self, peer: Option<String>, note: String) -> Result<()> {
        if self.notes.insert(note.clone()) {
            self.store.transition(&self.mission, &Principal::Brain, Event::Advised { peer, note }).await?;
        }
        Ok(())
    }

    async fn release(&self) -> Result<()> {
        let Some(sequence) = self.sequence else { return Ok(()) };
        self.fleet.unstake(&Principal::Brain, move |intent| intent.sequence == sequence).await?;
        let late = |_| {
            Error::failed("the store is slow, so the claim stays there until the next sync or its expiry")
        };
        tokio::time::timeout(LINGER, self.fleet.announce(&Principal::Brain, &self.caller))
            .await
            .map_err(late)?
    }
}

impl Drop for ClaimRenewer {
    fn drop(&mut self) {
        self.fleet.turns.leases.send_modify(|leases| {
            leases.entry(self.mission.clone()).and_modify(|count| *count -= 1);
            leases.retain(|_, count| *count > 0);
        });
    }
}

impl Fleet {
    /// Gives a mission that has stopped a moment to release its claim, so that a command which follows
    /// it finds the claim gone. Gives whether there was one to wait for.
    pub async fn await_release(&self, id: &str) -> bool {
        let mut leases = self.turns.leases.subscribe();
        let is_held = leases.borrow().contains_key(id);
        let _ = tokio::time::timeout(PEER_WAIT, leases.wait_for(|leases| !leases.contains_key(id))).await;
        is_held
    }
}
