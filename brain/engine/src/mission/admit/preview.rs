//! Finds what an order would be given, without starting it. A gate asks this of its mission file.

use skep_core::Result;
use skep_core::authority::Grant;
use skep_core::config::RepoConfig;
use skep_core::mission::order;
use skep_proto::v1::Order;

use super::assigner::Assigner;
use super::repo_access::RepoAccess;
use crate::instance::Instance;
use crate::invocation::Invocation;
use crate::mission::admit;
use crate::model::Providers;
use crate::settings::Settings;

/// What an order would be given.
pub struct Preview {
    pub grant: Grant,
    pub repo_names: Vec<String>,
}

/// Finds what can be found wrong with an order without fetching its repository. With `with_workers`, that
/// includes its runners and models. It blocks.
pub fn preview(
    instance: &Instance,
    config: &Settings,
    order: &Order,
    invocation: &Invocation,
    with_workers: bool,
) -> Result<Preview> {
    order::validate(order)?;
    order::sort(&order.tasks)?;
    order::criteria(order, &config.roles)?;
    let repo_access = RepoAccess::new(instance, config, order, invocation)?;
    let named = repo_access.named()?;
    if with_workers {
        let mut providers = Providers::new(&config.providers, &[&invocation.caller]);
        providers.share();
        Assigner::new(
            config,
            order,
            providers,
            skep_core::caller::search_path(&invocation.caller, &named.folders()),
        )
        .tasks()?;
    }
    let order = RepoConfig::fill_in(&repo_access.settings(&named), order.clone());
    let grant = admit::grant(config, &order, &invocation.directory)?;
    Ok(Preview { grant, repo_names: repo_access.names(&named) })
}
