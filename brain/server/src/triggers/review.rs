//! What the gates of a repository leave to a rework, which feedback on a pull request starts without them.

use skep_core::authority::{Grant, Tier};
use skep_core::home::Home;
use skep_core::principal::Principal;
use skep_core::{Error, Result};
use skep_engine::instance::Instance;
use skep_engine::invocation::Invocation;
use skep_engine::mission::admit::preview;
use skep_engine::mission::supervisor::Mentions;
use skep_gates::Sender;
use skep_gates::kinds::Kind;
use skep_proto::v1::Order;

use crate::auth::repos::Repos;
use crate::config::Config;
use crate::config::gate::GateConfig;

impl GateConfig {
    /// Whether its missions work on the repository with these keys. It blocks.
    pub(super) fn is_for(&self, home: &Home, config: &Config, repo_keys: &[String]) -> bool {
        let in_file = || skep_core::mission::file::read(self.mission.as_deref()?).ok()?.repo;
        let Some(repo) = self.repo.clone().or_else(in_file) else { return false };
        let keys = Repos::new(home, config).and_then(|repos| repos.keys_of_written(repo.trim()));
        keys.is_ok_and(|keys| keys.iter().any(|key| repo_keys.contains(key)))
    }

    fn collaborators_ceiling(&self, instance: &Instance, config: &Config) -> Result<Option<Grant>> {
        let order = self.order(instance, config)?;
        let names = order.env.iter().map(|word| word.split('=').next().unwrap_or_default().to_owned());
        let order = Order { env: names.collect(), directive: Some("Rework".to_owned()), ..order };
        let directory = instance.home.config.with_file_name("");
        let invocation =
            Invocation { directory, ..Invocation::of_brain(instance.own.clone(), config.engine.clone()) };
        let granted = preview(instance, config, &order, &invocation, false)?.grant;
        self.ceiling_of(Tier::Collaborator, config, &granted)
    }
}

/// The ceilings for a rework that answers these `authors`, each a writer's number on the forge if that is known.
///
/// Unless a forge gate lists them all as owners, the rework has what a collaborator gets from the repository's
/// forge gates, and from the gate that started the mission. It blocks.
pub(crate) fn review_ceilings(
    instance: &Instance,
    config: &Config,
    repo_keys: &[String],
    requester: &Principal,
    authors: &[Option<i64>],
) -> Result<Vec<Grant>> {
    let is_on_forge = |gate: &&GateConfig| {
        matches!(gate.kind, Kind::Forge(_)) && gate.is_for(&instance.home, config, repo_keys)
    };
    let on_forge: Vec<&GateConfig> = config.gates.iter().filter(is_on_forge).collect();
    let is_owner = |id: i64| {
        let sender = Sender { id: id.to_string(), ..Sender::default() };
        on_forge.iter().any(|gate| gate.tier(&sender) == Tier::Owner)
    };
    if authors.iter().all(|author| author.is_some_and(is_owner)) {
        return Ok(Vec::new());
    }
    let has_started_it =
        |gate: &&GateConfig| matches!(requester, Principal::Gate { name, .. } if name == gate.name());
    let starter = config.gates.iter().find(has_started_it);
    let ceiling = |gate: &GateConfig| {
        let named =
            |error: Error| Error { message: format!("the gate {}: {}", gate.name(), error.message), ..error };
        gate.collaborators_ceiling(instance, config).map_err(named).transpose()
    };
    on_forge.iter().copied().chain(starter).filter_map(ceiling).collect()
}

/// Tells the texts that call on a gate of the repository with these keys. It blocks.
pub(crate) fn mentions(home: &Home, config: &Config, repo_keys: &[String]) -> Mentions {
    let mut tables = Vec::new();
    for gate in &config.gates {
        if let Kind::Forge(table) = &gate.kind
            && gate.is_for(home, config, repo_keys)
        {
            tables.push(table.clone());
        }
    }
    Box::new(move |text| tables.iter().any(|table| table.is_mentioned(text)))
}
