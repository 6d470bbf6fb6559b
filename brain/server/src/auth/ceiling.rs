//! `server.ceiling`, as it applies to a mission that has started already.

use skep_core::Result;
use skep_core::authority::Grant;
use skep_core::egress::Rules;
use skep_core::home::Home;

use super::repos::Repos;
use crate::config::Config;

/// Leaves of a grant the hosts and tools that a remote caller can get today, for the repository with these
/// keys. It blocks.
pub(crate) fn within_server_ceiling(
    home: &Home,
    config: &Config,
    keys: &[String],
    grant: Grant,
) -> Result<Grant> {
    let ceiling = skep_core::egress::expand(&config.egress, &config.server.ceiling.hosts)?;
    let permitted = |rules: Rules, of_repo: &[String]| -> Result<Rules> {
        // Every mission on the repository has the hosts of its entries in `[[repos]]`.
        let given = skep_core::egress::expand(&config.egress, of_repo)?;
        Ok(rules.into_iter().filter(|rule| given.contains(rule) || rule.is_within(&ceiling)).collect())
    };
    let defaults = Repos::new(home, config)?.defaults(keys);
    Ok(Grant {
        hosts: permitted(grant.hosts, &defaults.allow)?,
        setup_hosts: permitted(grant.setup_hosts, &defaults.allow_setup)?,
        tools: &grant.tools & &config.mcp.allow(&config.server.ceiling.tools)?,
        ..grant
    })
}
