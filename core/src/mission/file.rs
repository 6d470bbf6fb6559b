//! A mission file, and a repository's `.skep.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Deserializer, de};
use skep_proto::v1::{CriterionOrder, Order, RoleOrder, TaskOrder};

use super::services::Written;
use crate::{Error, Result, document};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct MissionFile {
    directive: Option<String>,
    repo: Option<String>,
    base: Option<String>,
    dirty: bool,
    runner: Option<String>,
    model: Option<String>,
    command: Vec<String>,
    setup: Vec<String>,
    #[serde(alias = "service")]
    services: Vec<Written>,
    #[serde(alias = "no-services")]
    no_services: bool,
    #[serde(alias = "check")]
    checks: Vec<String>,
    protect: Vec<String>,
    unprotect: Vec<String>,
    #[serde(alias = "allow-secret")]
    allow_secret: Vec<String>,
    #[serde(alias = "mounts")]
    mount: Vec<String>,
    env: Vec<String>,
    #[serde(alias = "var", deserialize_with = "vars")]
    vars: Vec<String>,
    allow: Vec<String>,
    #[serde(alias = "allow-setup")]
    allow_setup: Vec<String>,
    #[serde(alias = "tool")]
    tools: Vec<String>,
    attempts: Option<u32>,
    #[serde(deserialize_with = "duration")]
    timeout: Option<u64>,
    #[serde(alias = "max-tokens")]
    max_tokens: Option<u64>,
    #[serde(alias = "max-usd")]
    max_usd: Option<f64>,
    #[serde(alias = "submodule")]
    submodules: Vec<String>,
    #[serde(alias = "no-submodules")]
    no_submodules: bool,
    review: bool,
    pr: bool,
    draft: bool,
    #[serde(alias = "label")]
    labels: Vec<String>,
    #[serde(alias = "reviewer")]
    reviewers: Vec<String>,
    follow: Option<bool>,
    rounds: Option<u32>,
    subject: Option<String>,
    plan: bool,
    race: Option<u32>,
    #[serde(alias = "racer")]
    racers: Vec<String>,
    parallel: Option<u32>,
    threshold: Option<String>,
    #[serde(alias = "max-repairs")]
    max_repairs: Option<u32>,
    #[serde(deserialize_with = "duration")]
    silence: Option<u64>,
    roles: BTreeMap<String, RoleFile>,
    #[serde(alias = "criteria")]
    criterion: Vec<CriterionFile>,
    #[serde(alias = "tasks")]
    task: Vec<TaskFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskFile {
    id: String,
    prompt: Option<String>,
    role: Option<String>,
    runner: Option<String>,
    model: Option<String>,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    needs: Vec<String>,
    #[serde(default)]
    instructions: Vec<String>,
    #[serde(default, alias = "check")]
    checks: Vec<String>,
    attempts: Option<u32>,
    #[serde(default, deserialize_with = "duration")]
    timeout: Option<u64>,
    #[serde(default, deserialize_with = "duration")]
    silence: Option<u64>,
    #[serde(alias = "max-tokens")]
    max_tokens: Option<u64>,
    #[serde(alias = "max-usd")]
    max_usd: Option<f64>,
    race: Option<u32>,
    #[serde(default, alias = "racer")]
    racers: Vec<String>,
}

impl From<TaskFile> for TaskOrder {
    fn from(file: TaskFile) -> Self {
        let TaskFile { id, prompt, role, runner, model, command, needs, instructions, checks, .. } = file;
        let TaskFile {
            attempts,
            timeout: timeout_ms,
            silence: silence_ms,
            max_tokens,
            max_usd,
            race,
            racers,
            ..
        } = file;
        Self {
            id,
            prompt,
            command,
            needs,
            instructions,
            role,
            runner,
            model,
            checks,
            attempts,
            timeout_ms,
            silence_ms,
            max_tokens,
            max_usd,
            race,
            racers,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RoleFile {
    runner: Option<String>,
    model: Option<String>,
    command: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CriterionFile {
    id: String,
    text: String,
    check: Option<String>,
    by: Option<String>,
}

/// What a repository may say about itself. It grants nothing.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RepoFile {
    pub setup: Vec<String>,
    #[serde(alias = "service")]
    pub services: Vec<Written>,
    #[serde(alias = "check")]
    pub checks: Vec<String>,
    pub protect: Vec<String>,
}

/// Milliseconds, from text such as `30m` or `1h 15m`.
pub fn milliseconds(text: &str) -> Result<u64, String> {
    Ok(u64::try_from(document::parse_duration(text)?.as_millis()).unwrap_or(u64::MAX))
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    milliseconds(&String::deserialize(from)?).map(Some).map_err(de::Error::custom)
}

/// Each `NAME` or `NAME=VALUE`, from a list of those or from a table.
fn vars<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    use toml::Value;
    let entry = |(name, value)| match value {
        Value::String(text) => Ok(format!("{name}={text}")),
        Value::Integer(_) | Value::Boolean(_) => Ok(format!("{name}={value}")),
        _ => Err(de::Error::custom(format!("put the value of {name} in quotes"))),
    };
    match Value::deserialize(from)? {
        Value::Table(table) => table.into_iter().map(entry).collect(),
        list => Vec::deserialize(list).map_err(de::Error::custom),
    }
}

/// Paths in the file start at the file's folder. `env` may still hold `NAME=VALUE`.
pub fn read(path: &Path) -> Result<Order> {
    let name = path.display().to_string();
    let unreadable = |cause| Error::usage(format!("could not read {name}: {cause}"));
    let file: MissionFile = document::toml(&name, std::fs::File::open(path).map_err(unreadable)?)?;
    let path = std::path::absolute(path).map_err(unreadable)?;
    let resolve = |written: String| crate::document::resolve(&path, written.as_ref()).display().to_string();
    let locate = |written: String| if crate::remote::is_url(&written) { written } else { resolve(written) };
    let role = |(name, RoleFile { runner, model, command })| (name, RoleOrder { runner, model, command });
    let criterion = |CriterionFile { id, text, check, by }| CriterionOrder { id, text, check, by };
    Ok(Order {
        directive: file.directive,
        repo: file.repo.map(locate),
        base: file.base,
        dirty: file.dirty,
        branch: None,
        uploaded: false,
        uploaded_to: None,
        runner: file.runner,
        model: file.model,
        command: file.command,
        setup: file.setup,
        services: file.services.into_iter().map(|service| service.0).collect(),
        no_services: file.no_services,
        jail_name: None,
        repo_file: None,
        git: None,
        checks: file.checks,
        protect: file.protect,
        unprotect: file.unprotect,
        allow_secret: file.allow_secret,
        mount: file.mount.into_iter().map(resolve).collect(),
        env: file.env,
        vars: file.vars,
        allow: file.allow,
        allow_setup: file.allow_setup,
        tools: file.tools,
        attempts: file.attempts,
        timeout_ms: file.timeout,
        max_tokens: file.max_tokens,
        max_usd: file.max_usd,
        submodules: file.submodules.into_iter().map(locate).collect(),
        no_submodules: file.no_submodules,
        review: file.review,
        pr: file.pr,
        draft: file.draft,
        labels: file.labels,
        reviewers: file.reviewers,
        follow: file.follow,
        rounds: file.rounds,
        subject: file.subject,
        session: false,
        plan: file.plan,
        race: file.race,
        racers: file.racers,
        parallel: file.parallel,
        threshold: file.threshold,
        max_repairs: file.max_repairs,
        silence_ms: file.silence,
        roles: file.roles.into_iter().map(role).collect(),
        criteria: file.criterion.into_iter().map(criterion).collect(),
        tasks: file.task.into_iter().map(TaskOrder::from).collect(),
    })
}
