//! Each RPC of the service `Upkeep`, as a thin call into the brain.

use std::sync::Arc;

use skep_proto::v1::{self, upkeep_server};
use tonic::{Request, Response};

use super::reply::{Reply, open};
use super::service::Service;

#[tonic::async_trait]
impl upkeep_server::Upkeep for Service {
    async fn collect(&self, request: Request<v1::CollectRequest>) -> Reply<v1::CollectReport> {
        let (access, request) = open(request)?;
        Ok(Response::new(access.brain.retention.clone().collect(access.name(), request).await?))
    }

    async fn backup(&self, request: Request<v1::BackupRequest>) -> Reply<v1::BackupReport> {
        let (access, request) = open(request)?;
        Ok(Response::new(
            crate::backup::back_up(
                Arc::clone(&access.brain.instance),
                access.brain.config.get()?,
                access.name(),
                request.folder.into(),
            )
            .await?,
        ))
    }
}
