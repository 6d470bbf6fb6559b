//! Each RPC of the service `Gates`, as a thin call into the brain.

use skep_proto::v1::{self, gates_server};
use tonic::{Request, Response};

use super::reply::{Reply, open};
use super::service::Service;

#[tonic::async_trait]
impl gates_server::Gates for Service {
    async fn list_gates(&self, request: Request<v1::ListGatesRequest>) -> Reply<v1::GateList> {
        Ok(Response::new(v1::GateList {
            gates: self.brain.gates.list_gates(&*open(request)?.0.brain.config.get()?).await?,
        }))
    }
}
