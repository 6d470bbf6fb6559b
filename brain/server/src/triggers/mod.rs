//! Serves the gates' triggers: authorizes and queues them, acts on them, and sends what is said in return.

mod answering;
mod claim;
mod decide;
mod dispatch;
mod handler;
mod inbox;
mod listing;
mod monitor;
mod open_gate;
mod outbox;
mod outbox_sender;
mod queue;
mod request;
mod review;
mod words;

use std::sync::{Arc, OnceLock};

use skep_engine::instance::Instance;
use skep_engine::mission::Missions;
use skep_engine::mission::view::Views;

use self::monitor::GateMonitor;
pub(crate) use self::review::{mentions, review_ceilings};
use crate::fleet::Fleet;

/// The gates that `skep serve` found at its start, and the parts of the brain that their triggers act on.
#[derive(Clone)]
pub struct Gates {
    instance: Arc<Instance>,
    missions: Missions,
    views: Views,
    fleet: Fleet,
    running: Arc<OnceLock<Vec<Arc<GateMonitor>>>>,
}

impl Gates {
    pub fn new(instance: Arc<Instance>, missions: Missions, views: Views, fleet: Fleet) -> Self {
        Self { instance, missions, views, fleet, running: Arc::default() }
    }
}
