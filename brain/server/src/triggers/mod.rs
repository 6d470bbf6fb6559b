//! Serves the gates' triggers: authorizes and queues them, acts on them, and sends what is said in return.

mod answering;
mod case;
mod claim;
mod courier;
mod decide;
mod desk;
mod dispatch;
mod errand;
mod inbox;
mod listing;
mod outbox;
mod queue;
mod review;
mod station;
mod words;

use std::sync::{Arc, OnceLock};

use skep_engine::instance::Instance;
use skep_engine::mission::Missions;
use skep_engine::mission::view::Views;

pub(crate) use self::review::{mentions, review_ceilings};
use self::station::Station;
use crate::fleet::Fleet;

/// The gates that `skep serve` found at its start, and the parts of the brain that their triggers act on.
#[derive(Clone)]
pub struct Gates {
    instance: Arc<Instance>,
    missions: Missions,
    views: Views,
    fleet: Fleet,
    running: Arc<OnceLock<Vec<Arc<Station>>>>,
}

impl Gates {
    pub fn new(instance: Arc<Instance>, missions: Missions, views: Views, fleet: Fleet) -> Self {
        Self { instance, missions, views, fleet, running: Arc::default() }
    }
}
