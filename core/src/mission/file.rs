//! A mission file, and a repository's `.skep.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::MapAccess;
use serde::{Deserialize, Deserializer, de};
use skep_proto::v1::{CriterionOrder, Order, RoleOrder, TaskOrder};

use super::options::{self, Content, MissionOption, OPTIONS, OtherKeys};
use super::services::Written;
use crate::document::milliseconds;
use crate::{Error, Result, document};

/// A mission file, as the order that it spells.
struct MissionFile(Order);

impl OtherKeys for MissionFile {
    const KEYS: &[&[&str]] = &[
        &["services", "service"],
        &["no_services", "no-services"],
        &["roles"],
        &["criterion", "criteria"],
        &["task", "tasks"],
    ];

    fn takes(_: &MissionOption) -> bool {
        true
    }

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, table: &mut M) -> Result<(), M::Error> {
        let role = |(name, RoleFile { runner, model, command })| (name, RoleOrder { runner, model, command });
        let criterion = |CriterionFile { id, text, check, by }| CriterionOrder { id, text, check, by };
        let order = &mut self.0;
        match key {
            "services" => {
                order.services.extend(table.next_value::<Vec<Written>>()?.into_iter().map(|it| it.0))
            }
            "no_services" => order.no_services = table.next_value()?,
            "roles" => order.roles.extend(table.next_value::<BTreeMap<String, _>>()?.into_iter().map(role)),
            "criterion" => order.criteria.extend(table.next_value::<Vec<_>>()?.into_iter().map(criterion)),
            _ => order.tasks.extend(table.next_value::<Vec<TaskFile>>()?.into_iter().map(TaskOrder::from)),
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for MissionFile {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut file = Self(Order::default());
        let given = options::read_table(from, &mut file)?;
        options::overlay(&mut file.0, given);
        Ok(file)
    }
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
    pub tests: Vec<String>,
    pub vars: options::WrittenVariables,
    pub path: Vec<String>,
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    milliseconds(&String::deserialize(from)?).map(Some).map_err(de::Error::custom)
}

/// Paths in the file start at the file's folder. `env` may still hold `NAME=VALUE`.
pub fn read(path: &Path) -> Result<Order> {
    let name = path.display().to_string();
    let unreadable = |cause| Error::usage(format!("could not read {name}: {cause}"));
    let MissionFile(mut order) = document::toml(&name, std::fs::File::open(path).map_err(unreadable)?)?;
    let path = std::path::absolute(path).map_err(unreadable)?;
    for option in OPTIONS {
        for text in option.texts(&mut order) {
            let is_path = option.content == Content::Path
                || (option.content == Content::PathOrUrl && !crate::remote::is_url(text));
            if is_path {
                *text = document::resolve(&path, text.as_ref()).display().to_string();
            }
        }
    }
    Ok(order)
}
