//! Each RPC of the service `Fleet`, as a thin call into the brain.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use skep_proto::v1::{self, Environment, IntentList, IntentRequest, PeerList, SyncRequest, fleet_server};
use tonic::{Request, Response};

use super::reply::{Many, Reply, open, produce};
use super::service::Service;
use crate::caller::Caller;

fn caller(environment: Option<Environment>) -> Caller {
    environment.unwrap_or_default().variables.into_iter().collect()
}

#[tonic::async_trait]
impl fleet_server::Fleet for Service {
    type PreviewStream = Many<v1::Outgoing>;

    async fn sql(&self, request: Request<v1::SqlRequest>) -> Reply<v1::Table> {
        let (principal, v1::SqlRequest { sql, max_rows, environment }) = open(request)?;
        Ok(Response::new(self.brain.sql(principal, &caller(environment), &sql, max_rows).await?))
    }

    async fn ask(&self, request: Request<v1::AskRequest>) -> Reply<v1::AskReply> {
        let (principal, mut request) = open(request)?;
        Ok(Response::new(self.brain.ask(principal, &caller(request.environment.take()), request).await?))
    }

    async fn sync(&self, request: Request<SyncRequest>) -> Reply<v1::SyncReport> {
        let (principal, request) = open(request)?;
        Ok(Response::new(Arc::clone(&self.brain).sync(principal, caller(request.environment)).await?))
    }

    async fn preview(&self, request: Request<SyncRequest>) -> Reply<Self::PreviewStream> {
        let (brain, caller) = (Arc::clone(&self.brain), caller(request.into_inner().environment));
        let parts = produce(|parts| brain.preview(caller, parts));
        Ok(parts.map(|parts| parts.map(|part| Ok(v1::Outgoing { part: Some(part?) })).boxed()))
    }

    async fn list_peers(&self, _: Request<v1::ListPeersRequest>) -> Reply<PeerList> {
        Ok(Response::new(self.brain.peers().await?))
    }

    async fn trust(&self, request: Request<v1::TrustRequest>) -> Reply<PeerList> {
        let (principal, request) = open(request)?;
        Ok(Response::new(self.brain.trust(principal, &request.name, &request.key).await?))
    }

    async fn revoke(&self, request: Request<v1::RevokeRequest>) -> Reply<PeerList> {
        let (principal, request) = open(request)?;
        Ok(Response::new(self.brain.revoke(principal, &request.name).await?))
    }

    async fn list_intents(&self, request: Request<SyncRequest>) -> Reply<IntentList> {
        Ok(Response::new(self.brain.intents(&caller(request.into_inner().environment), None).await?))
    }

    async fn claim(&self, request: Request<IntentRequest>) -> Reply<IntentList> {
        let (principal, IntentRequest { subject, ttl_ms, environment }) = open(request)?;
        let lifetime = ttl_ms.map(Duration::from_millis);
        Ok(Response::new(self.brain.claim(principal, &caller(environment), &subject, lifetime).await?))
    }

    async fn release(&self, request: Request<IntentRequest>) -> Reply<IntentList> {
        let (principal, IntentRequest { subject, environment, .. }) = open(request)?;
        Ok(Response::new(self.brain.release(principal, &caller(environment), &subject).await?))
    }
}
