//! What MCP's methods mean for a toolbox.

use std::borrow::Cow;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use skep_core::terminal::inert_line;
use tokio::sync::{mpsc, oneshot};

use super::{SERVER_NAME, Tool, Toolbox};

/// In later versions rmcp sends nothing before the result, and clients give up on a long call.
const VERSIONS: &[ProtocolVersion] =
    &[ProtocolVersion::V_2025_03_26, ProtocolVersion::V_2025_06_18, ProtocolVersion::V_2025_11_25];

/// rmcp runs a handler in a task that can outlive the link, so each call is handed to its connection.
pub struct Call {
    pub name: String,
    pub arguments: Value,
    pub answer: oneshot::Sender<Result<String, String>>,
}

#[derive(Clone)]
pub struct Handler {
    pub toolbox: Arc<dyn Toolbox>,
    pub calls: mpsc::Sender<Call>,
}

impl Handler {
    async fn call(&self, name: &str, arguments: Value) -> Result<String, String> {
        let names: Vec<_> = self.toolbox.tools().into_iter().map(|tool| tool.name).collect();
        let Some(name) = names.iter().find(|known| *known == name).cloned() else {
            return Err(format!(
                "there is no tool `{}`: use one of {}",
                inert_line(name, 80),
                names.join(", ")
            ));
        };
        let (answer, answered) = oneshot::channel();
        // If the connection has closed, the call is dropped here, and `answered` says so.
        let _ = self.calls.send(Call { name, arguments, answer }).await;
        answered.await.unwrap_or_else(|_| Err("the connection has closed".to_owned()))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(SERVER_NAME, env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        Cow::Borrowed(VERSIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let declare = |Tool { name, description, schema }| {
            rmcp::model::Tool::new(name, description, schema.as_object().cloned().unwrap_or_default())
        };
        Ok(ListToolsResult::with_all_items(self.toolbox.tools().into_iter().map(declare).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = match self.call(&request.name, request.arguments.unwrap_or_default().into()).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        };
        Ok(result.into())
    }
}
