//! Claude Code.

use serde_json::{Value, json};
use skep_proto::WORKSPACE;

use super::{Launch, Runner, Said, words};
use crate::model::{Api, Dialect, ModelId, PLACEHOLDER_KEY};
use crate::tools::{self, PATIENCE, SERVER_NAME};

/// Each of these would otherwise bring in a model of its own.
const MODEL_VARIABLES: [&str; 7] = [
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

const UNATTENDED: [&str; 4] = ["--print", "--output-format", "stream-json", "--verbose"];

pub struct Claude;

impl Runner for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn install(&self) -> &'static str {
        "npm install -g @anthropic-ai/claude-code"
    }

    fn apis(&self) -> &'static [Api] {
        &[Api::Anthropic]
    }

    fn default_model(&self, api: Api) -> Option<&'static str> {
        (api == Api::Anthropic).then_some("claude-sonnet-5-5")
    }

    fn launch(&self, program: &[String], model: Option<(&ModelId, Dialect)>) -> Launch {
        let servers = json!({ "mcpServers": { SERVER_NAME: { "type": "http", "url": tools::jail_url() } } });
        let patience = PATIENCE.as_millis().to_string();
        let launch = Launch::of(program)
            .args(["--strict-mcp-config", "--mcp-config", &servers.to_string()])
            .args(UNATTENDED)
            // The jail is the boundary, and nobody is there to answer a question.
            .args(["--dangerously-skip-permissions", "--disallowedTools", "WebSearch,WebFetch"])
            .env([
                ("ANTHROPIC_BASE_URL", &*Api::Anthropic.jail_url()),
                ("ANTHROPIC_API_KEY", PLACEHOLDER_KEY),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ("CLAUDE_CODE_NO_MODEL_FALLBACK", "1"),
                // Tool search runs at the provider.
                ("ENABLE_TOOL_SEARCH", "false"),
                ("MCP_TOOL_TIMEOUT", &patience),
                ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", &patience),
                // It would go on without the answer to a slow call.
                ("CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS", "0"),
            ]);
        let Some((model, _)) = model else { return launch };
        launch.args(["--model", &model.name]).env(MODEL_VARIABLES.map(|name| (name, &*model.name)))
    }

    fn interface(
        &self,
        program: &[String],
        model: Option<(&ModelId, Dialect)>,
        prompt: Option<&str>,
    ) -> Option<Launch> {
        let answers = json!({
            "hasCompletedOnboarding": true,
            "bypassPermissionsModeAccepted": true,
            "customApiKeyResponses": { "approved": [PLACEHOLDER_KEY] },
            "projects": { WORKSPACE: { "hasTrustDialogAccepted": true } },
        });
        let launch = self.launch(program, model).without(&UNATTENDED);
        let launch = launch.env([("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1")]);
        Some(
            launch
                .args(prompt.into_iter().flat_map(|it| ["--", it]))
                .home_file(".claude.json", answers.to_string()),
        )
    }

    fn with_helpers(&self, mut launch: Launch, helpers: &[ModelId]) -> Launch {
        if !helpers.is_empty() {
            // A subagent then gets the family that it asks for, and each family's model is permitted.
            launch.env.retain(|(name, _)| name != "CLAUDE_CODE_SUBAGENT_MODEL");
        }
        for (name, value) in
            launch.env.iter_mut().filter(|(name, _)| MODEL_VARIABLES[1..].contains(&name.as_str()))
        {
            let family = name.replace("SMALL_FAST", "DEFAULT_HAIKU").to_lowercase();
            let family = family.trim_start_matches("anthropic_default_").trim_end_matches("_model");
            if let Some(helper) = helpers.iter().find(|helper| helper.name.contains(family)) {
                value.clone_from(&helper.name);
            }
        }
        launch
    }

    fn read(&self, line: &[u8]) -> Option<Said> {
        let event: Value = serde_json::from_slice(line).ok()?;
        match event["type"].as_str()? {
            "assistant" => {
                let blocks = event["message"]["content"].as_array()?;
                match blocks.iter().find(|block| block["type"] == "tool_use") {
                    Some(call) => Said::action(&call["name"], &call["input"]),
                    None => blocks.iter().rev().find_map(|block| words(&block["text"])).map(Said::Text),
                }
            }
            "result" if event["is_error"] == false => Some(Said::Finished(words(&event["result"]))),
            "result" => Some(Said::failed([&event["result"], &event["errors"][0], &event["subtype"]])),
            _ => None,
        }
    }

    fn reports_outcome(&self) -> bool {
        true
    }
}
