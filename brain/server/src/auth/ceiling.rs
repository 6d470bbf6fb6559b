//! `server.ceiling`, as it applies to a mission that has started already.

use std::collections::BTreeSet;

use skep_core::Result;
use skep_core::authority::Grant;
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
    let permitted = |rules: BTreeSet<String>, of_repo: &[String]| -> Result<BTreeSet<String>> {
        // Every mission on the repository has the hosts of its entries in `[[repos]]`.
        let given = skep_core::egress::expand(&config.egress, of_repo)?;
        let is_within =
            |rule: &String| skep_core::egress::first_beyond(&[rule.clone()].into(), &ceiling).is_none();
        Ok(rules.into_iter().filter(|rule| given.contains(rule) || is_within(rule)).collect())
    };
    let [of_repo, for_setup] = Repos::new(home, config)?.hosts(keys);
    Ok(Grant {
        hosts: permitted(grant.hosts, &of_repo)?,
        setup_hosts: permitted(grant.setup_hosts, &for_setup)?,
        tools: &grant.tools & &config.mcp.allow(&config.server.ceiling.tools)?,
        ..grant
    })
}
