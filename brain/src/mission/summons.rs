//! What a gate adds to a request, and what it may know of a mission beyond the API's view.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use skep_core::Result;
use skep_core::authority::{Grant, Tier};
use skep_core::untrusted::Untrusted;
use skep_proto::v1::{self, Order};

use super::cast::Cast;
use super::outfit::{Surroundings, is_own_user};
use super::reach::Reach;
use super::state::Mission;
use super::{admit, order, present};
use crate::config::Config;
use crate::ledger::Entry;
use crate::model::Providers;
use crate::{Brain, jail};

/// A request that one of a gate's triggers makes.
#[derive(Clone, Debug, Default)]
pub struct Summons {
    /// The trigger's number in the inbox.
    pub trigger: i64,
    /// The most that the mission may have from now on. Its models stay as they are.
    pub ceiling: Option<Grant>,
    /// With these, the thread gets a progress message. A schedule has none, and nor has an answer.
    pub terms: Option<Summoned>,
}

/// What a mission keeps of the people who asked for it through a gate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summoned {
    /// The rest of the thread.
    pub context: Untrusted,
    /// Whether a stranger's words are its occasion. Then it has no MCP tools, each commit waits for an
    /// approval, and no word of its bees goes to the thread.
    pub guarded: bool,
}

impl Surroundings {
    /// Marks the trigger, if there is one, as served by this mission. It belongs in the transaction that
    /// changes the mission, and fails if the trigger has been served before.
    pub(super) fn serve_trigger(&self, entry: &Entry<'_>, mission: &str) -> Result<()> {
        let Some(Summons { trigger, terms, .. }) = &self.summons else { return Ok(()) };
        crate::gate::mark_served(entry, *trigger, mission, terms.is_some())
    }
}

impl Mission {
    /// Holds the mission to a gate's terms from now on, if the request comes from one.
    pub(super) fn heed(&mut self, around: &Surroundings) {
        let Some(Summons { ceiling, terms, .. }) = around.summons.clone() else { return };
        if let Some(ceiling) = &ceiling {
            self.narrow(ceiling);
        }
        if let Some(mut terms) = terms {
            terms.guarded |= self.is_guarded();
            self.plan.summoned = Some(terms);
        }
        if self.is_guarded() {
            let without_tools = Grant { tools: BTreeSet::new(), ..self.plan.authority.grant().clone() };
            self.plan.authority = self.plan.authority.within(&without_tools);
            self.plan.review = true;
        }
    }

    /// Whether the brain's own user asked for the mission, and nobody has continued it from elsewhere.
    pub(super) fn is_own_users(&self) -> bool {
        is_own_user(&self.requester) && self.accounts.is_empty() && self.plan.summoned.is_none()
    }

    fn is_guarded(&self) -> bool {
        self.plan.summoned.as_ref().is_some_and(|it| it.guarded)
    }
}

/// A mission as a gate sees it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Glance {
    pub view: v1::Mission,
    pub tier: Tier,
    pub guarded: bool,
}

/// What an order would be given.
pub(crate) struct Rehearsal {
    pub grant: Grant,
    pub repo_names: Vec<String>,
}

impl Brain {
    pub(crate) async fn glance(&self, id: &str) -> Result<Glance> {
        let mission = self.mission(id).await?;
        let tier = mission.plan.authority.grant().tier;
        let guarded = mission.is_guarded();
        Ok(Glance { view: present::present(mission, self.live.get(id)), tier, guarded })
    }

    /// Finds what can be found wrong with an order without fetching its repository. With `casts`, that
    /// includes its runners and models. It blocks.
    pub(crate) fn rehearse(
        &self,
        config: &Config,
        order: &Order,
        around: &Surroundings,
        casts: bool,
    ) -> Result<Rehearsal> {
        order::validate(order)?;
        order::sort(&order.tasks)?;
        order::criteria(order, &config.roles)?;
        let reach = Reach::new(self, config, order, around)?;
        let named = reach.named()?;
        if casts {
            let mut providers = Providers::new(&config.providers, &[&around.caller]);
            providers.share();
            Cast::new(config, order, providers, jail::search_path(&around.caller, &named.folders()))
                .tasks()?;
        }
        let grant = admit::grant(config, order, &around.directory, &reach.settings(&named))?;
        Ok(Rehearsal { grant, repo_names: reach.names(&named) })
    }
}
