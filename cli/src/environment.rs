//! Which of this terminal's variables go with a command.

use std::collections::HashMap;

use skep_core::config::DeclaredSecrets;

/// The variables that the brain may want, and no others.
pub fn variables(secrets: &DeclaredSecrets) -> HashMap<String, String> {
    let names = secrets.wanted_variables().chain(skep_net::VARIABLES.iter().copied()).map(str::to_owned);
    names
        .chain(skep_git::variables())
        .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
        .collect()
}
