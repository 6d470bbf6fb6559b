//! Finds what an order would be given, without starting it. A gate asks this of its mission file.

use skep_core::Result;
use skep_core::authority::Grant;
use skep_core::mission::order;
use skep_proto::v1::Order;

use super::cast::Cast;
use super::reach::Reach;
use crate::instance::Instance;
use crate::invocation::Surroundings;
use crate::mission::admit;
use crate::model::Providers;
use crate::settings::Settings;

/// What an order would be given.
pub struct Rehearsal {
    pub grant: Grant,
    pub repo_names: Vec<String>,
}

/// Finds what can be found wrong with an order without fetching its repository. With `casts`, that
/// includes its runners and models. It blocks.
pub fn rehearse(
    instance: &Instance,
    config: &Settings,
    order: &Order,
    around: &Surroundings,
    casts: bool,
) -> Result<Rehearsal> {
    order::validate(order)?;
    order::sort(&order.tasks)?;
    order::criteria(order, &config.roles)?;
    let reach = Reach::new(instance, config, order, around)?;
    let named = reach.named()?;
    if casts {
        let mut providers = Providers::new(&config.providers, &[&around.caller]);
        providers.share();
        Cast::new(config, order, providers, skep_core::caller::search_path(&around.caller, &named.folders()))
            .tasks()?;
    }
    let grant = admit::grant(config, order, &around.directory, &reach.settings(&named))?;
    Ok(Rehearsal { grant, repo_names: reach.names(&named) })
}
