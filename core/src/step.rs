//! A step is one call of a tool by a model, as it passed the gateway.
//!
//! Each has two events, `step.called` and `step.ended`, which hold its [`Shape`]. Its words, a [`Call`] and an
//! [`Ending`], are stored beside them, and each event has their digest.

use serde::{Deserialize, Serialize};
use skep_proto::json::Json;
use strum::IntoStaticStr;

use crate::redact::Redactor;
use crate::scan::mask;
use crate::wording::{cut, shell_words};

/// What a tool is for. The list is Skep's, so that no name which a bee chose enters the ledger's events or the fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ToolKind {
    Command,
    Read,
    Edit,
    Search,
    Web,
    Agent,
    Plan,
    Mcp,
    #[default]
    #[serde(other)]
    Other,
}

impl ToolKind {
    pub fn of(tool: &str) -> Self {
        match tool.to_ascii_lowercase().as_str() {
            "bash" | "shell" | "shell_command" | "local_shell" | "exec" | "exec_command" | "write_stdin"
            | "run_shell_command" => Self::Command,
            "read" | "read_file" | "read_many_files" | "view_image" => Self::Read,
            "edit" | "multiedit" | "notebookedit" | "write" | "write_file" | "edit_file" | "replace"
            | "patch" | "apply_patch" => Self::Edit,
            "grep" | "grep_search" | "search_file_content" | "glob" | "ls" | "list" | "list_directory" => {
                Self::Search
            }
            "webfetch" | "websearch" | "web_fetch" | "google_web_search" => Self::Web,
            "task"
            | "agent"
            | "spawn_agent"
            | "invoke_agent"
            | "delegate_to_agent"
            | "codebase_investigator" => Self::Agent,
            "todowrite" | "write_todos" | "update_plan" | "taskcreate" | "taskupdate" | "exitplanmode" => {
                Self::Plan
            }
            name if name.starts_with("mcp_") || name.starts_with("skep_") => Self::Mcp,
            _ => Self::Other,
        }
    }
}

/// What the agent told the model about a step. It is the bee's word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepOutcome {
    Returned,
    /// The result is marked as an error, or names an exit status other than 0.
    Failed,
    /// The agent ended without sending a result.
    Unanswered,
}

/// All that a step's events say. It has no free text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    /// From 1, in the order of the mission's calls.
    pub step: u64,
    pub kind: ToolKind,
    /// For a subagent's step, the step that started that agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<u64>,
    pub model: String,
    /// The tokens of the request that led to it. Of several calls in one reply, the first has them.
    pub input_tokens: u64,
    pub output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

/// The part of a step's shape that is known once it has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub outcome: StepOutcome,
    pub ms: u64,
    pub hosts: u64,
    pub files: u64,
    /// The checkpoint before it, if it changed a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The commit that has the files as it left them.
    pub commit: String,
}

/// What the model asked for, redacted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub tool: String,
    pub input: Json,
    /// What the model wrote before it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub said: String,
}

/// What came of a call, redacted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
}

impl Call {
    const MAX_TOOL_BYTES: usize = 200;
    const MAX_SAID_BYTES: usize = 8 * 1024;

    /// `input` is JSON, or the text of a tool that takes text.
    pub fn redacted(tool: &str, input: &str, said: &str, redactor: &Redactor) -> Self {
        let parsed = serde_json::from_str(input).ok().filter(Json::is_object);
        Self {
            tool: cut(&mask(redactor, tool), Self::MAX_TOOL_BYTES).into_owned(),
            input: masked(parsed.unwrap_or_else(|| input.into()), redactor),
            said: cut(mask(redactor, said).trim(), Self::MAX_SAID_BYTES).into_owned(),
        }
    }

    /// The command, or else the paths, the pattern or the address. This is what a search looks at.
    pub fn subject(&self) -> String {
        const FIELDS: &str = "command cmd chars pattern query url file_path filePath absolute_path notebook_path \
            path dir_path paths include";
        let patch =
            [&self.input, &self.input["patchText"], &self.input["input"]].into_iter().find_map(Json::as_str);
        if let Some(text) = patch {
            let headers =
                text.lines().filter_map(|line| Some(line.strip_prefix("*** ")?.split_once(" File: ")?.1));
            let paths = Vec::from_iter(headers.filter(|_| text.starts_with("*** Begin Patch")));
            return if paths.is_empty() { text.to_owned() } else { paths.join(" ") };
        }
        let field = |name: &str| match &self.input[name] {
            Json::String(text) => Some(text.clone()),
            Json::Array(words) => {
                Some(shell_words(&Vec::from_iter(words.iter().filter_map(Json::as_str).map(str::to_owned))))
            }
            _ => None,
        };
        let found = Vec::from_iter(FIELDS.split_ascii_whitespace().filter_map(field));
        match field("description") {
            _ if !found.is_empty() => found.join(" "),
            Some(description) => description,
            None => cut(&self.input.to_string(), 1000).into_owned(),
        }
    }
}

/// Each string is masked by itself, since JSON's escapes would hide a key's form.
fn masked(value: Json, redactor: &Redactor) -> Json {
    match value {
        Json::String(text) => mask(redactor, &text).into(),
        Json::Array(items) => Json::Array(items.into_iter().map(|item| masked(item, redactor)).collect()),
        Json::Object(fields) => Json::Object(
            fields.into_iter().map(|(key, item)| (redactor.text(&key), masked(item, redactor))).collect(),
        ),
        Json::Number(number) if redactor.find(number.to_string().as_bytes()).next().is_some() => {
            crate::redact::MARK.into()
        }
        other => other,
    }
}

/// The start and the end of a text, in about `max_bytes`, with a mark between them if there was more.
pub fn both_ends(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(max_bytes / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - max_bytes / 2)..];
    format!("{start}\n[… cut …]\n{end}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subject_is_the_command_or_the_paths_and_never_a_files_content() {
        let subject = |input: &str| Call::redacted("any", input, "", &Redactor::default()).subject();
        assert_eq!(subject(r#"{"description": "List", "command": "ls -l"}"#), "ls -l");
        assert_eq!(subject(r#"{"command": ["bash", "-lc", "ls -l"]}"#), "bash -lc 'ls -l'");
        assert_eq!(subject(r#"{"file_path": "/workspace/a.rs", "content": "fn a() {}"}"#), "/workspace/a.rs");
        assert_eq!(
            subject("*** Begin Patch\n*** Update File: a.rs\n+x\n*** Add File: b.rs\n*** End Patch"),
            "a.rs b.rs"
        );
        assert_eq!(subject(r#"{"prompt": "Look around", "description": "Explore"}"#), "Explore");
        assert_eq!(subject(r#"{"command": "cut off"#), r#"{"command": "cut off"#);
    }

    #[test]
    fn a_token_after_an_escaped_line_break_is_masked() {
        let token = format!("ghp_{}", "R7tKq2Vw9ZbN4mXc8LdP1sHy6FjG3aUe5oWi");
        let call =
            Call::redacted("Write", &format!(r#"{{"content": "a\n{token}"}}"#), &token, &Redactor::default());
        assert_eq!((call.input["content"].as_str(), &call.said[..]), (Some("a\n[redacted]"), "[redacted]"));
    }
}
