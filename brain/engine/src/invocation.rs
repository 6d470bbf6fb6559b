//! One command as the brain received it: who gave it, from where, and under which settings.

use std::path::PathBuf;
use std::sync::Arc;

use skep_core::Result;
use skep_core::authority::Grant;
use skep_core::caller::Caller;
use skep_core::daily::Account;
use skep_core::mission::gate_terms::Summoned;
use skep_core::mission::state::Mission;
use skep_core::principal::{BRAIN, is_own_user};
use skep_proto::v1::Environment;
use tokio_util::sync::CancellationToken;

use crate::instance::Instance;
use crate::ledger::Entry;
use crate::model::Providers;
use crate::settings::{Settings, SettingsSnapshot};

/// Where a command came from. It holds the caller's keys, so it is kept in memory only.
#[derive(Clone)]
pub struct Surroundings {
    /// Who gave it, as the ledger names them.
    pub principal: String,
    pub caller: Caller,
    /// The values for `--env`.
    pub passed: Caller,
    pub directory: PathBuf,
    /// The daily budgets that the work draws on.
    pub accounts: Vec<Account>,
    /// Set when the caller stops waiting for its request to be admitted.
    pub abandoned: CancellationToken,
    /// Set if it comes from a gate.
    pub summons: Option<Summons>,
    pub snapshot: Arc<dyn SettingsSnapshot>,
}

/// What a gate adds to the command that one of its triggers gives.
#[derive(Clone)]
pub struct Summons {
    /// Marks the trigger as served by a mission, and fails if it has been served before. The last argument says
    /// whether the trigger's thread is to be shown the mission's progress.
    pub mark_served: MarkServed,
    /// The most that the mission may have from now on. Its models stay as they are.
    pub ceiling: Option<Grant>,
    /// With these, the thread gets a progress message. A schedule has none, and nor has an answer.
    pub terms: Option<Summoned>,
}

type MarkServed = Arc<dyn Fn(&Entry<'_>, &str, bool) -> Result<()> + Send + Sync>;

impl Surroundings {
    pub fn new(
        principal: String,
        environment: Option<Environment>,
        snapshot: Arc<dyn SettingsSnapshot>,
    ) -> Self {
        let Environment { variables, directory, passed } = environment.unwrap_or_default();
        Self {
            principal,
            caller: variables.into_iter().collect(),
            passed: passed.into_iter().collect(),
            directory: directory.into(),
            accounts: Vec::new(),
            abandoned: CancellationToken::new(),
            summons: None,
            snapshot,
        }
    }

    /// For work that the brain takes up by itself, with these variables.
    pub fn of_brain(caller: Caller, snapshot: Arc<dyn SettingsSnapshot>) -> Self {
        Self { caller, ..Self::new(BRAIN.to_owned(), None, snapshot) }
    }

    pub fn settings(&self) -> Result<Arc<Settings>> {
        self.snapshot.settings()
    }

    /// The providers that this command may use.
    pub(crate) fn providers(&self, instance: &Instance, config: &Settings) -> Providers {
        let mut providers = Providers::new(&config.providers, &[&self.caller, &instance.own]);
        if self.principal != BRAIN && !is_own_user(&self.principal) {
            providers.share();
        }
        providers
    }

    /// Marks the trigger, if there is one, as served by this mission. It belongs in the transaction that
    /// changes the mission.
    pub(crate) fn serve_trigger(&self, entry: &Entry<'_>, mission: &str) -> Result<()> {
        let Some(Summons { mark_served, terms, .. }) = &self.summons else { return Ok(()) };
        mark_served(entry, mission, terms.is_some())
    }

    /// Holds the mission to the gate's terms from now on, if the command comes from one.
    pub(crate) fn impose_terms(&self, mission: &mut Mission) {
        if let Some(Summons { ceiling, terms, .. }) = &self.summons {
            mission.accept_gate_terms(ceiling.as_ref(), terms.clone());
        }
    }
}
