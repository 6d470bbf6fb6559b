//! Google's Gemini CLI.

use serde_json::{Value, json};

use super::{Launch, Runner, Said, words};
use crate::model::{Api, ModelId, PLACEHOLDER_KEY};

pub struct Gemini;

impl Runner for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn program(&self) -> Option<&'static str> {
        Some("gemini")
    }

    fn install(&self) -> &'static str {
        "npm install -g @google/gemini-cli"
    }

    fn apis(&self) -> &'static [Api] {
        &[Api::Gemini]
    }

    fn default_model(&self, api: Api) -> Option<&'static str> {
        (api == Api::Gemini).then_some("gemini-3.8-flash")
    }

    fn launch(&self, program: &[String], model: Option<(&ModelId, Api)>) -> Launch {
        let mut settings = json!({
            "security": { "auth": { "selectedType": "gemini-api-key" } },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
            "privacy": { "usageStatisticsEnabled": false },
            "tools": { "exclude": ["google_web_search", "web_fetch"] },
        });
        if let Some((model, _)) = model {
            // Summaries, loop detection and subagents each have a model of their own. Between them,
            // these match every call.
            let matches = [json!({ "overrideScope": "core" }), json!({ "model": "base" })];
            let pins = matches.map(|calls| json!({ "match": calls, "modelConfig": { "model": model.name } }));
            settings["modelConfigs"] = json!({ "customOverrides": pins });
        }
        Launch::of(program)
            .args(["--yolo", "--skip-trust", "--output-format", "stream-json"])
            .args(model.into_iter().flat_map(|(model, _)| ["--model", &model.name]))
            .env([("GOOGLE_GEMINI_BASE_URL", &*Api::Gemini.jail_url()), ("GEMINI_API_KEY", PLACEHOLDER_KEY)])
            .home_file(".gemini/settings.json", settings.to_string())
    }

    fn read(&self, line: &[u8]) -> Option<Said> {
        let event: Value = serde_json::from_slice(line).ok()?;
        match event["type"].as_str()? {
            "tool_use" => Said::action(&event["tool_name"], &event["parameters"]),
            "message" if event["role"] == "assistant" => words(&event["content"]).map(Said::Text),
            "result" if event["status"] == "success" => Some(Said::Finished(None)),
            "result" => Some(Said::failed([&event["error"]["message"]])),
            _ => None,
        }
    }

    fn reports_outcome(&self) -> bool {
        true
    }
}
