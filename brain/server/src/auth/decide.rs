//! The one function that decides whether a caller has what an RPC or a route needs.

use skep_core::Error;
use skep_core::access::Need::{self, All, SignedIn, Socket, Within};
use skep_core::access::Role::Observer;
use skep_engine::knowledge::Scopes;
use tonic::{Code, Status};

use super::{Authenticated, Proof};

/// Gives the repositories for which the principal has what is needed.
pub fn decide(principal: &Authenticated, need: Need) -> Result<Scopes, Status> {
    let lacks = |what: &str| {
        Error::failed(format!("this needs {what}"))
            .hint(format!("`skep whoami` shows the roles of {}", principal.name))
            .into_status(Code::PermissionDenied)
    };
    let least = match need {
        Need::Nothing => return Ok(Scopes::Only(Vec::new())),
        Socket if matches!(principal.proof, Proof::Socket) => return Ok(Scopes::Every),
        Socket => {
            let hint = "run it there, as the brain's user, without SKEP_SERVER";
            return Err(Error::failed("this works only on the brain's machine")
                .hint(hint)
                .into_status(Code::PermissionDenied));
        }
        SignedIn => Observer,
        Within(role) | All(role) => role,
    };
    let held: Vec<_> = principal.roles.iter().filter(|held| held.role >= least).collect();
    match need {
        _ if held.iter().any(|held| held.keys.is_none()) => Ok(Scopes::Every),
        All(_) => Err(lacks(&format!("the role {} for all repositories", least.name()))),
        _ if held.is_empty() => Err(lacks(&format!("the role {}", least.name()))),
        _ => Ok(Scopes::Only(held.iter().flat_map(|held| &held.keys).flatten().cloned().collect())),
    }
}
