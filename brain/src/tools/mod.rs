//! Tools for a bee, served as MCP over its link.

use serde_json::Value;

pub struct Tool {
    pub name: &'static str,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

/// What one bee may call. Its link says who is calling, and no argument does.
#[async_trait::async_trait]
pub trait Toolbox: Send + Sync {
    fn tools(&self) -> Vec<Tool>;

    /// Both texts go to the bee. A call may wait for up to an hour, and may be dropped.
    async fn call(&self, name: &str, arguments: Value) -> Result<String, String>;
}
