//! Puts the brain's parts together, and answers what the engine asks of the server.

use std::sync::Arc;

use async_trait::async_trait;
use skep_core::Result;
use skep_core::authority::{Allowance, Grant};
use skep_core::caller::Caller;
use skep_core::mission::state::Mission;
use skep_engine::catalog::ToolCatalog;
use skep_engine::instance::Instance;
use skep_engine::knowledge::Knowledge;
use skep_engine::mission::Missions;
use skep_engine::mission::admit::Uploads;
use skep_engine::mission::run::Driver;
use skep_engine::mission::store::MissionStore;
use skep_engine::mission::supervisor::{Lease, Mentions, PeerCheck, Supervisor};
use skep_engine::mission::view::Views;
use skep_engine::settings::SettingsSnapshot;

use crate::auth::{Auth, within_server_ceiling};
use crate::config::{Config, ConfigSnapshot};
use crate::fleet::Fleet;
use crate::retention::Retention;
use crate::telemetry::Telemetry;
use crate::triggers;
use crate::triggers::Gates;

/// The parts of one brain, for the API to call. Each has its own state, and this only holds them.
#[derive(Clone)]
pub struct Brain {
    pub instance: Arc<Instance>,
    pub config: ConfigSnapshot,
    pub auth: Auth,
    pub missions: Missions,
    pub store: MissionStore,
    pub views: Views,
    pub driver: Driver,
    pub uploads: Uploads,
    pub knowledge: Knowledge,
    pub catalog: ToolCatalog,
    pub fleet: Fleet,
    pub retention: Retention,
    pub gates: Gates,
    pub telemetry: Telemetry,
}

impl Brain {
    pub fn new(instance: Arc<Instance>) -> Result<Self> {
        let store = MissionStore::new(Arc::clone(&instance));
        let fleet = Fleet::new(Arc::clone(&instance));
        let supervisor: Arc<dyn Supervisor> =
            Arc::new(ForEngine { store: store.clone(), fleet: fleet.clone() });
        let views = Views::new(store.clone(), Arc::clone(&supervisor));
        let driver = Driver::new(store.clone(), supervisor);
        let missions = Missions::new(driver.clone(), views.clone());
        let brain = Self {
            config: ConfigSnapshot::new(&instance.home),
            auth: Auth::new(Arc::clone(&instance)),
            uploads: Uploads::new(store.clone()),
            knowledge: Knowledge::new(Arc::clone(&instance)),
            catalog: ToolCatalog::new(Arc::clone(&instance)),
            retention: Retention::new(store.clone(), fleet.clone()),
            gates: Gates::new(Arc::clone(&instance), missions.clone(), views.clone(), fleet.clone()),
            telemetry: Telemetry::new()?,
            instance,
            missions,
            store,
            views,
            driver,
            fleet,
        };
        Ok(brain.for_request())
    }

    /// The same parts, all acting on one new reading of the configuration.
    pub(crate) fn for_request(&self) -> Self {
        let config = ConfigSnapshot::new(&self.instance.home);
        let fleet = self.fleet.with(config.clone());
        Self {
            auth: self.auth.with(config.clone()),
            retention: Retention::new(self.store.clone(), fleet.clone()),
            fleet,
            config,
            ..self.clone()
        }
    }
}

/// The server, as the engine knows it.
struct ForEngine {
    store: MissionStore,
    fleet: Fleet,
}

#[async_trait]
impl Supervisor for ForEngine {
    fn snapshot(&self) -> Arc<dyn SettingsSnapshot> {
        ConfigSnapshot::new(&self.store.instance.home).for_engine()
    }

    fn claim(&self, mission: &Mission, caller: &Caller) -> (Lease, PeerCheck) {
        self.fleet.lease(&self.store, mission, caller)
    }

    async fn await_release(&self, id: &str) -> bool {
        self.fleet.await_release(id).await
    }

    fn gate_mentions(&self, repo_keys: &[String]) -> Result<Mentions> {
        let instance = &self.store.instance;
        if !instance.persistent {
            return Ok(Box::new(|_| false));
        }
        Ok(triggers::mentions(&instance.home, &Config::load(&instance.home)?, repo_keys))
    }

    fn rework_ceilings(&self, mission: &Mission, authors: &[Option<i64>]) -> Result<Vec<Grant>> {
        let instance = &self.store.instance;
        let config = Config::load(&instance.home)?;
        let keys = &mission.plan.repo_keys;
        let mut ceilings = triggers::review_ceilings(instance, &config, keys, &mission.requester, authors)?;
        if mission.requester.is_remote() {
            let grant = Grant { allowance: Allowance::default(), ..mission.plan.authority.grant().clone() };
            ceilings.push(within_server_ceiling(&instance.home, &config, keys, grant)?);
        }
        Ok(ceilings)
    }
}
