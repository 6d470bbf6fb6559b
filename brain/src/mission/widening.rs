//! `skep retry`, and what a person adds to a mission's authority with it.

use std::collections::BTreeSet;
use std::sync::Arc;

use git2::Oid;
use serde::{Deserialize, Serialize};
use skep_core::authority::Allowance;
use skep_core::{Error, Result, blocking};
use skep_git::{Globs, Guard, Protection, Remedy, Store};
use skep_proto::v1;
use tokio_util::sync::CancellationToken;

use super::drive::Drive;
use super::event::{Event, Outcome};
use super::machine::Stamp;
use super::outfit::Surroundings;
use super::shown::Seen;
use super::state::Mission;
use super::task::Task;
use super::{order, patch};
use crate::config::Config;
use crate::{Brain, model};

/// What a person adds to a mission that has failed or was cancelled.
#[derive(Clone, Debug, Default)]
pub struct Widening {
    pub by: String,
    pub hosts: BTreeSet<String>,
    pub setup_hosts: BTreeSet<String>,
    pub unprotect: Vec<String>,
    pub allow_secret: Vec<String>,
    /// New limits, on all that the mission has spent and will spend.
    pub allowance: Allowance,
    /// Whether each commit from now on waits for a person.
    pub review: bool,
    /// The tasks, and their refused commits, that pass the guards with these globs.
    pub cleared: Vec<(usize, String)>,
}

/// A task's finished commit, which was refused only for what `--unprotect` and `--allow-secret` can admit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refused {
    pub commit: String,
    pub remedy: Remedy,
}

/// A request to retry.
pub struct Retry {
    pub timeout_ms: Option<u64>,
    pub widening: Option<v1::Widening>,
    /// Whether a mission that this widens must wait for an approval.
    pub review: bool,
}

impl Task {
    /// The refusal of the work that it holds now. A checkpoint is of a later attempt's work.
    pub fn refusal(&self) -> Option<&Refused> {
        let refused = self.refused.as_ref()?;
        let is_latest = self.built.as_ref() == Some(&refused.commit) && self.checkpoint.is_none();
        (is_latest && !self.is_settled()).then_some(refused)
    }

    /// The commit against which the guards judge its work, and the tree of that work.
    fn judged(&self, store: &Store, commit: &str) -> Result<(&str, Oid)> {
        let before = self.update.as_ref().map_or(&self.from, |update| &update.merged);
        Ok((before, store.tree_of(commit)?))
    }
}

impl Brain {
    pub async fn retry(
        self: Arc<Self>,
        id: String,
        retry: Retry,
        around: Surroundings,
    ) -> Result<v1::Mission> {
        let Retry { timeout_ms, widening, review } = retry;
        order::validate(&v1::Order { timeout_ms, ..v1::Order::default() })?;
        let retried = Event::Retried { timeout_ms };
        let mission = self.mission(&id).await?;
        let hint = format!(
            "only a failed or cancelled mission can be retried; `skep resume {id}` is for a paused one"
        );
        mission.clone().apply(&retried, Stamp::default()).map_err(|error| error.hint(hint))?;

        let mut events = Vec::new();
        let mut admitted = Vec::new();
        if let Some(asked) = widening.filter(|asked| *asked != v1::Widening::default()) {
            let mut widening = read(&Config::load(&self.home)?, &mission, asked)?;
            widening.by.clone_from(&around.principal);
            widening.review = review;
            let widened = mission.apply(&Event::Widened(widening.clone()), Stamp::default())?;
            order::validate_list("--unprotect", &widened.plan.unprotect)?;
            order::validate_list("--allow-secret", &widened.plan.allow_secret)?;
            let brain = Arc::clone(&self);
            let seen = around.clone();
            widening.cleared = blocking(move || cleared(brain, widened, seen)).await?;
            admitted.clone_from(&widening.cleared);
            events.push(Event::Widened(widening));
        }
        events.push(retried);
        let folder = self.home.mission(&id);
        let view = self.go_on(id, events, Seen::default(), around).await?;
        admitted.iter().for_each(|(_, commit)| patch::forget_refusal(&folder, commit));
        Ok(view)
    }
}

/// Finds all that can be wrong with the flags, before anything is stored or spent.
fn read(config: &Config, mission: &Mission, asked: v1::Widening) -> Result<Widening> {
    let v1::Widening { allow, allow_setup, unprotect, allow_secret, max_tokens, max_usd } = asked;
    let order =
        v1::Order { allow, allow_setup, unprotect, allow_secret, max_tokens, max_usd, ..Default::default() };
    order::validate(&order)?;
    Globs::new(order.unprotect.iter().chain(&order.allow_secret))?;

    let allowance = Allowance::of(max_tokens, max_usd);
    let used = mission.tally.usage;
    let limits = [
        ("--max-tokens", allowance.tokens, used.tokens()),
        ("--max-usd", allowance.micro_usd, used.micro_usd.unwrap_or_default()),
    ];
    if let Some((flag, ..)) = limits.iter().find(|(_, limit, spent)| limit.is_some_and(|it| it <= *spent)) {
        let id = &mission.id;
        return Err(Error::usage(format!(
            "{flag} is for the whole mission, which has spent that much already"
        ))
        .hint(format!("`skep show {id}` has what it spent")));
    }
    if max_usd.is_some() {
        for name in &mission.plan.authority.grant().models {
            if model::price_of(&config.prices, &name.parse()?).is_none() {
                return Err(Error::usage(format!(
                    "--max-usd can't be enforced: the price of {name} is unknown"
                ))
                .hint("add it under [prices] in config.toml, or use --max-tokens"));
            }
        }
    }
    Ok(Widening {
        hosts: skep_core::egress::expand(&config.egress, &order.allow)?,
        setup_hosts: skep_core::egress::expand(&config.egress, &order.allow_setup)?,
        unprotect: order.unprotect,
        allow_secret: order.allow_secret,
        allowance,
        ..Widening::default()
    })
}

/// Judges each refused commit again, by the guards of the widened mission. It blocks.
fn cleared(brain: Arc<Brain>, widened: Mission, around: Surroundings) -> Result<Vec<(usize, String)>> {
    let mut cleared = Vec::new();
    if widened.tasks.iter().all(|task| task.refusal().is_none()) {
        return Ok(cleared);
    }
    let drive = Drive::new(brain, widened, around, Vec::new(), CancellationToken::new())?;
    let guard = drive.guard()?;
    let store = super::store(&drive.folder)?;
    for (number, task) in drive.mission.tasks.iter().enumerate() {
        let Some(Refused { commit, .. }) = task.refusal() else { continue };
        let (before, tree) = task.judged(&store, commit)?;
        if guard.refusals(&store, before, tree)?.is_empty() {
            cleared.push((number, commit.clone()));
        }
    }
    Ok(cleared)
}

impl Drive {
    /// Adds to an attempt's outcome what would admit its work, if only the guards refused that.
    ///
    /// This is decided now, while the keys of the mission's caller are known. A later caller may not have a
    /// key that the work holds, and it would then pass for a fixture.
    pub(super) async fn with_remedy(
        self: &Arc<Self>,
        number: usize,
        mut outcome: Outcome,
    ) -> Result<Outcome> {
        let Outcome::Faltered(work, _) = &mut outcome else { return Ok(outcome) };
        let is_finished = work.only_refused && !work.postponed;
        let (true, Some(commit)) = (is_finished, work.commit.clone()) else { return Ok(outcome) };
        let guard = self.guard()?;
        let mission = Arc::clone(&self.mission);
        let refused = self.in_store(move |store| {
            let plan = &mission.plan;
            let (before, tree) = mission.tasks[number].judged(store, &commit)?;
            let passes_with = |more: &Remedy| {
                let unprotect: Vec<String> = plan.unprotect.iter().chain(&more.unprotect).cloned().collect();
                let wider = Guard {
                    protection: Protection::new(&plan.protect, &unprotect)?,
                    fixtures: Globs::new(plan.allow_secret.iter().chain(&more.allow_secret))?,
                    ..guard.clone()
                };
                Ok::<_, Error>(wider.refusals(store, before, tree)?.is_empty())
            };
            let everything = BTreeSet::from(["*".to_owned()]);
            if !passes_with(&Remedy { unprotect: everything.clone(), allow_secret: everything })? {
                return Ok(None);
            }
            // No command is offered unless it is seen to work. The person's own globs still may.
            let remedy = guard.remedy(store, before, tree)?;
            let remedy = if passes_with(&remedy).unwrap_or_default() { remedy } else { Remedy::default() };
            Ok(Some(Refused { commit, remedy }))
        });
        work.refused = refused.await?;
        Ok(outcome)
    }
}
