//! The tools on offer to the model: the agent's own four, and Skep's.

use std::time::Duration;

use serde_json::json;
use skep_proto::json::Json;

use super::conversation::{Call, shorten};
use super::{files, shell};
use crate::tools;

/// The most of one result that the model sees.
pub const MAX_RESULT_BYTES: usize = 32 << 10;
/// What a tool may fill of that, before it adds its notes.
pub const MAX_OUTPUT_BYTES: usize = MAX_RESULT_BYTES - 512;

pub struct Toolkit {
    /// As MCP declares them.
    pub declared: Vec<Json>,
    command_time: Duration,
}

/// A call's arguments. Each error is for the model to read.
pub struct Arguments<'a>(&'a Json);

impl Toolkit {
    pub async fn gather(command_time: Duration) -> Result<Self, String> {
        let mut declared: Vec<Json> =
            serde_json::from_str(include_str!("tools.json")).map_err(|cause| cause.to_string())?;
        declared.extend(tools::list().await?.into_iter().map(Json::from));
        Ok(Self { declared, command_time })
    }

    pub async fn run(&self, call: &Call) -> Result<String, String> {
        let mut result = self.dispatch(call).await;
        let (Ok(text) | Err(text)) = &mut result;
        shorten(text, MAX_RESULT_BYTES);
        if text.trim().is_empty() {
            "(no output)".clone_into(text);
        }
        result
    }

    async fn dispatch(&self, call: &Call) -> Result<String, String> {
        let names: Vec<_> = self.declared.iter().filter_map(|tool| tool["name"].as_str()).collect();
        if !names.contains(&call.name.as_str()) {
            return Err(format!("there is no tool `{}`: use one of {}", call.name, names.join(", ")));
        }
        if let Some(fault) = &call.fault {
            return Err(fault.clone());
        }
        let arguments = Arguments(&call.arguments);
        match call.name.as_str() {
            "shell" => {
                let asked =
                    arguments.count("timeout_seconds")?.map(|seconds| Duration::from_secs(seconds as u64));
                let time = asked.unwrap_or(self.command_time).min(self.command_time);
                shell::run(arguments.text("command")?, time).await
            }
            "read" => files::read(&arguments),
            "write" => files::write(&arguments),
            "edit" => files::edit(&arguments),
            name => tools::call(name, json!(call.arguments)).await,
        }
    }
}

impl Arguments<'_> {
    pub fn text(&self, name: &str) -> Result<&str, String> {
        self.0[name]
            .as_str()
            .ok_or_else(|| format!("the argument `{name}` is required, and must be a string"))
    }

    /// Small models often put a number in quotes.
    pub fn count(&self, name: &str) -> Result<Option<usize>, String> {
        let value = &self.0[name];
        match value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse() {
            Ok(count @ 1..) => Ok(Some(count)),
            _ if value.is_null() => Ok(None),
            _ => Err(format!("the argument `{name}` must be a whole number above 0")),
        }
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0[name] == Json::Bool(true) || self.0[name] == "true"
    }
}
