//! Tools for a bee, served as MCP over its link, and the servers that some of them come from.

mod handler;
mod server;

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde_json::Value;
use skep_proto::{TOOLS_ADDRESS, TOOLS_PATH};

pub use self::server::Server;

/// What every agent knows the server as.
pub(crate) const SERVER_NAME: &str = "skep";
/// How long an agent is told to wait for a call: a little longer than any may take.
pub const PATIENCE: Duration = Duration::from_secs(65 * 60);

pub struct Tool {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

/// What one bee may call. Its link says who is calling, and no argument does.
#[async_trait::async_trait]
pub trait Toolbox: Send + Sync {
    fn tools(&self) -> Vec<Tool>;

    /// `name` is one of [`Self::tools`], and `arguments` is an object that may not fit its schema.
    /// Both texts go to the bee. A call may wait for up to an hour, and may be dropped.
    async fn call(&self, name: &str, arguments: Value) -> Result<String, String>;
}

/// The server's URL inside a jail.
pub(crate) fn jail_url() -> String {
    format!("http://{TOOLS_ADDRESS}{TOOLS_PATH}")
}
