//! Stands before every RPC: finds who calls, has their role decided, and ends their calls when they lapse.

mod lapsing;

use std::time::Instant;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::FutureExt;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use skep_core::Error;
use skep_core::access::{Need, RPCS, Role};
use tonic::{Code, Status};

use self::lapsing::Lapsing;
use super::access::Access;
use crate::auth::{Proof, decide};
use crate::wiring::Brain;

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// Only the Unix socket and the dashboard put a proof in a request. Anyone else shows a token.
pub async fn admit(brain: &Brain, request: &Parts, need: Need) -> Result<Access, Status> {
    let brain = brain.for_request();
    let proof = match request.extensions.get::<Proof>() {
        Some(proof) => proof.clone(),
        None => brain.auth.prove(bearer(&request.headers).unwrap_or_default()).await?,
    };
    let principal = brain.auth.principal(proof).await?;
    if principal.account.is_some() {
        brain.auth.count_call(&principal, brain.auth.team_config()?.server.principal_per_minute)?;
    }
    Ok(Access { scopes: decide(&principal, need)?, principal, brain })
}

pub async fn guard(State(brain): State<Brain>, request: Request, next: Next) -> Response {
    let Some((rpc, need)) = RPCS.iter().find(|(path, _)| *path == request.uri().path()) else {
        return Error::failed("this brain has no such call")
            .hint("upgrade it")
            .into_status(Code::Unimplemented)
            .into_http();
    };
    let began = Instant::now();
    let response = pass(brain.clone(), (*rpc, *need), request, next).await.unwrap_or_else(|status| {
        tracing::info!(rpc, "refused: {}", status.message().lines().next().unwrap_or_default());
        status.into_http()
    });
    let code = Status::from_header_map(response.headers()).map_or(Code::Ok, |status| status.code());
    brain.telemetry.count_request(rpc, code, began.elapsed());
    response
}

async fn pass(
    brain: Brain,
    (rpc, need): (&'static str, Need),
    request: Request,
    next: Next,
) -> Result<Response, Status> {
    let (mut parts, body) = request.into_parts();
    let access = admit(&brain, &parts, need).await?;
    let principal = access.principal.clone();
    // Whoever may start or steer a mission must be known again when it is approved.
    if need == Need::Within(Role::Operator) {
        brain.auth.remember_aliases(&principal).await?;
    }
    parts.extensions.insert(access);
    if principal.expires.is_none() {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    }
    let call = brain.auth.open_call(&principal, rpc)?;
    let lapse = async move { brain.auth.lapse(&principal).await }.boxed().shared();
    let request = Request::from_parts(parts, Lapsing::wrap(body, lapse.clone(), None));
    tokio::select! {
        biased;
        status = lapse.clone() => Err(status),
        response = next.run(request) => Ok(response.map(|body| Lapsing::wrap(body, lapse, Some(call)))),
    }
}
