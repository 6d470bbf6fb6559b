//! Which runner and model a mission gets, and what the operator is told when there is none.

use skep_core::caller::Caller;
use skep_core::error::Kind::{MissingSecret, Usage};

use super::*;
use crate::model::Providers;

/// `have` lists the programs installed, the keys set and, as `local`, a configured provider. `flags` is
/// the runner and the model, each `-` if absent, then any command.
fn chosen(have: &str, flags: &str) -> Result<String> {
    let host = Host::new();
    have.split(' ').for_each(|name| host.program(&format!("bin/{name}"), ""));
    let caller: Caller = have.split(' ').map(|name| (format!("{name}_API_KEY"), "made-up")).collect();
    let config = if have.contains("local") { "[local]\napi = 'openai'\nurl = 'http://a.test'" } else { "" };
    let providers = Providers::new(&toml::from_str(config).unwrap(), &[&caller]);
    let flag = |at| flags.split(' ').nth(at).filter(|flag| *flag != "-");
    let choice = choose(flag(0), flag(1), flag(2).is_some(), &[host.at("bin")], &providers)?;
    Ok(format!("{} {}", choice.runner.name(), choice.model.map_or("-".into(), |model| model.to_string())))
}

#[test]
fn the_first_runner_that_is_installed_and_has_a_model_is_chosen() {
    for (have, flags, expected) in [
        ("claude codex ANTHROPIC OPENAI", "- -", "claude anthropic/claude-sonnet-5-5"),
        ("claude codex OPENAI", "- -", "codex openai/gpt-6.2-sol"),
        ("claude opencode GEMINI", "- -", "opencode gemini/gemini-3.8-flash"),
        ("claude codex ANTHROPIC local", "- local/org/m", "codex local/org/m"),
        ("claude codex ANTHROPIC OPENAI", "- gpt-5", "codex openai/gpt-5"),
        ("codex ANTHROPIC local", "codex m", "codex local/m"),
        ("codex local", "- gpt-oss", "codex local/gpt-oss"),
        ("ANTHROPIC OPENAI", "- -", "builtin anthropic/claude-sonnet-5-5"),
        ("gemini OPENAI", "- -", "builtin openai/gpt-6.2-sol"),
        ("claude ANTHROPIC local", "- local/m", "builtin local/m"),
        ("claude ANTHROPIC", "builtin -", "builtin anthropic/claude-sonnet-5-5"),
        ("claude ANTHROPIC", "- - make", "command -"),
        ("local", "command local/m make", "command local/m"),
    ] {
        assert_eq!(chosen(have, flags).as_deref(), Ok(expected), "{have}; {flags}");
    }
}

#[test]
fn each_refusal_names_its_remedy() {
    for (have, flags, kind, remedy) in [
        ("claude", "cursor -", Usage, "claude, codex, gemini, opencode, builtin, command"),
        ("OPENAI", "codex -", Usage, "npm install -g @openai/codex"),
        ("codex", "codex -", MissingSecret, "export OPENAI_API_KEY"),
        ("gemini", "- -", MissingSecret, "export GEMINI_API_KEY"),
        ("nothing", "- -", MissingSecret, "export ANTHROPIC_API_KEY"),
        ("local", "- -", Usage, "--model local/NAME"),
        ("GEMINI", "builtin gemini/m", Usage, "--runner gemini or opencode"),
        ("claude OPENAI", "- claude-x", MissingSecret, "export ANTHROPIC_API_KEY"),
        ("claude OPENAI", "claude openai/m", Usage, "--runner codex or opencode or builtin"),
        ("GEMINI", "- -", Usage, "with `npm install -g @google/gemini-cli` or"),
        ("claude GEMINI", "- gemini/m", Usage, "with `npm install -g @google/gemini-cli` or"),
        ("claude ANTHROPIC", "claude - make", Usage, "leave out either"),
        ("claude", "command -", Usage, "after --"),
        ("codex local", "- -", Usage, "--model local/NAME"),
        ("codex OPENAI local", "codex m", Usage, "local/m or openai/m"),
        ("codex", "- nowhere/m", Usage, "[providers]"),
    ] {
        let error = chosen(have, flags).unwrap_err();
        assert_eq!(error.kind, kind, "{error}");
        assert!(error.hint.as_ref().unwrap().contains(remedy), "{have}; {flags}: {error}");
    }
}
