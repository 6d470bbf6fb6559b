//! Who did something, as the ledger names them.

/// What stays the same across one person's tokens, and when their email changes.
pub fn person(principal: &str) -> String {
    match principal.split(':').collect::<Vec<_>>()[..] {
        ["token", _, name] => format!("token:{name}"),
        _ => without_email(principal).to_owned(),
    }
}

pub fn without_email(principal: &str) -> &str {
    let parts = principal.rsplit_once(':').filter(|(start, _)| start.starts_with("oidc:"));
    parts.map_or(principal, |(start, _)| start)
}

/// Whether a principal is the brain's own user, on its socket or in a browser.
pub fn is_own_user(principal: &str) -> bool {
    principal.starts_with("unix:")
}

/// Whether a principal came in with a token or through the provider.
pub fn is_remote(principal: &str) -> bool {
    principal.starts_with("token:") || principal.starts_with("oidc:")
}

/// The brain itself, as the ledger names it.
pub const BRAIN: &str = "brain";
