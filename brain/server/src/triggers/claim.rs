//! Claims a trigger, so that of several brains which see it, usually one takes it.
//!
//! A claim without a mission says "I am about to", and is waited on for a bounded time. One with a mission
//! says "I have", and outlives that mission, for a peer that sees the trigger late.

use std::collections::BTreeSet;
use std::time::Duration;

use skep_core::chain::digest;
use skep_core::principal::Principal;
use skep_core::{Error, Result};
use skep_fleet::value::is_name;
use skep_gates::Trigger;
use skep_proto::v1::Intent;
use tokio::time::{Instant, sleep, timeout};

use super::open_gate::OpenGate;
use crate::config::Config;
use crate::config::gate::GateConfig;
use crate::fleet::ClaimRequest;

/// For a peer's claim of the same moment to reach the store, and between two looks.
const SETTLING: Duration = Duration::from_secs(1);
const STORE_PATIENCE: Duration = Duration::from_secs(10);
/// A brain holds a limited number of claims, and a schedule may make one each minute.
const TAKEN_FOR: Duration = Duration::from_hours(12);
const TICK_TAKEN_FOR: Duration = Duration::from_hours(1);
const WORK: &str = ":work";

pub struct Claim<'a> {
    open_gate: &'a OpenGate,
    table: &'a GateConfig,
    is_on: bool,
    subject: String,
    repo_names: BTreeSet<String>,
}

impl<'a> Claim<'a> {
    pub fn new(
        open_gate: &'a OpenGate,
        config: &Config,
        table: &'a GateConfig,
        trigger: &Trigger,
        names: &[String],
    ) -> Self {
        // A local repository is known to peers by its folder's name, and no more of its path.
        let repo =
            names.first().and_then(|it| if it.starts_with('/') { it.rsplit('/').next() } else { Some(it) });
        let own = || format!("{}#{}:{}", repo.unwrap_or_default(), table.name(), trigger.id);
        let subject = trigger.subject.clone().unwrap_or_else(own);
        let subject = if is_name(&format!("{subject}{WORK}")) { subject } else { digest(subject) };
        Self {
            open_gate,
            table,
            is_on: config.fleet.intents,
            subject,
            repo_names: names.iter().cloned().collect(),
        }
    }

    /// What the mission itself claims while it works. Its usual subject would be made from the trigger's words.
    pub(crate) fn of_work(&self) -> String {
        format!("{}{WORK}", self.subject)
    }

    /// Gives the peer that has taken the trigger, if one does in time. With `defers`, a peer is expected to.
    pub(crate) async fn contest(&self, defers: bool) -> Option<String> {
        if !self.is_on || self.table.claim_wait.is_zero() {
            return None;
        }
        let deadline = Instant::now() + self.table.claim_wait;
        let mut is_staked = false;
        loop {
            let intents = self.look().await;
            if let Some(taken) = intents.iter().find(|it| !it.own && it.mission.is_some()) {
                self.give_up().await;
                return Some(taken.brain.clone());
            }
            let first = intents.iter().min_by_key(|it| (&it.issued, &it.brain));
            if Instant::now() >= deadline || (is_staked && first.is_none_or(|it| it.own)) {
                return None;
            }
            if !is_staked && !defers {
                // A second try keeps its place.
                if !intents.iter().any(|it| it.own) {
                    self.publish(self.stake(None, self.table.claim_wait * 2)).await;
                }
                is_staked = true;
            }
            sleep(SETTLING).await;
        }
    }

    pub async fn take(&self, mission: &str) {
        let lifetime = if self.table.has_senders() { TAKEN_FOR } else { TICK_TAKEN_FOR };
        self.publish(async { self.stake(Some(mission), lifetime).await.and(self.unstake().await) }).await;
    }

    pub async fn give_up(&self) {
        self.publish(self.unstake()).await;
    }

    async fn look(&self) -> Vec<Intent> {
        let gates = &self.open_gate.gates;
        let fleet = gates.fleet.anew();
        let heard = timeout(STORE_PATIENCE, fleet.intents(&gates.instance.own, Some(&self.subject))).await;
        heard.ok().and_then(Result::ok).unwrap_or_default().intents
    }

    async fn stake(&self, mission: Option<&str>, lifetime: Duration) -> Result<()> {
        let principal = Principal::Brain;
        let subject = self.subject.clone();
        let repo_names = self.repo_names.clone();
        let stake =
            ClaimRequest { principal, subject, lifetime, mission: mission.map(str::to_owned), repo_names };
        self.open_gate.gates.fleet.anew().stake(stake).await.map(drop)
    }

    async fn unstake(&self) -> Result<()> {
        let subject = self.subject.clone();
        self.open_gate
            .gates
            .fleet
            .anew()
            .unstake(&Principal::Brain, move |it| it.subject == subject && it.mission.is_none())
            .await
            .map(drop)
    }

    /// Peers advise: whatever goes wrong here, the trigger is served.
    async fn publish(&self, change: impl Future<Output = Result<()>>) {
        if !self.is_on {
            return;
        }
        let gates = &self.open_gate.gates;
        let published = async {
            change.await.and(gates.fleet.anew().announce(&Principal::Brain, &gates.instance.own).await)
        };
        let slow = |_| Err(Error::failed("the store is slow"));
        if let Err(error) = timeout(STORE_PATIENCE, published).await.unwrap_or_else(slow) {
            self.open_gate
                .complain(&Error::failed(format!("peers may not know of its claim: {}", error.message)));
        }
    }
}
