//! Roles: what each is told, and what it may do.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::order;
use super::task::Duty;
use crate::terminal::inert_line;
use crate::{Error, Result, document};

pub const PLANNER: &str = "planner";
pub const BUILDER: &str = "builder";
pub const REVIEWER: &str = "reviewer";

const BUILT_IN: [(&str, Duty, &str); 5] = [
    (PLANNER, Duty::Plans, include_str!("role/planner.md")),
    (BUILDER, Duty::Writes, include_str!("role/builder.md")),
    ("tester", Duty::Writes, include_str!("role/tester.md")),
    (REVIEWER, Duty::Reviews, include_str!("role/reviewer.md")),
    ("security-reviewer", Duty::Reviews, include_str!("role/security-reviewer.md")),
];

/// One `[roles.NAME]` of the configuration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoleConfig {
    pub prompt: Option<PathBuf>,
    pub runner: Option<String>,
    pub model: Option<String>,
    reviews: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Roles(pub BTreeMap<String, RoleConfig>);

fn built_in(name: &str) -> Option<(Duty, &'static str)> {
    BUILT_IN.iter().find(|(known, ..)| *known == name).map(|(_, duty, prompt)| (*duty, *prompt))
}

/// A role's name as people type it: `Security reviewer` and `security_reviewer` are one.
pub fn normal(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '_'], "-")
}

impl Roles {
    pub fn settle(&mut self) -> Result<(), String> {
        for (written, role) in std::mem::take(&mut self.0) {
            let name = normal(&written);
            let problem = match built_in(&name) {
                _ if !order::is_id(&name) || name == "person" => Some("can't be a role's name"),
                _ if self.0.contains_key(&name) => Some("is there twice"),
                Some((duty, _)) if role.reviews.is_some_and(|it| it != (duty == Duty::Reviews)) => {
                    Some("is built in, so `reviews` can't be changed")
                }
                None if role.prompt.is_none() => Some("is not built in, so it needs a `prompt` file"),
                _ => None,
            };
            if let Some(problem) = problem {
                return Err(format!("roles.{} {problem}", inert_line(written, 80)));
            }
            self.0.insert(name, role);
        }
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let added = self.0.keys().map(String::as_str).filter(|name| built_in(name).is_none());
        BUILT_IN.iter().map(|(name, ..)| *name).chain(added)
    }

    pub fn duty(&self, name: &str) -> Result<Duty> {
        let added = |role: &RoleConfig| if role.reviews == Some(true) { Duty::Reviews } else { Duty::Writes };
        built_in(name).map(|(duty, _)| duty).or(self.0.get(name).map(added)).ok_or_else(|| {
            Error::usage(format!("there is no role {}", inert_line(name, 80))).hint(format!(
                "use one of {}, or add it to config.toml",
                self.names().filter(|name| *name != PLANNER).collect::<Vec<_>>().join(", ")
            ))
        })
    }

    /// A command gets only a prompt that the operator wrote.
    pub fn prompt(&self, name: &str, for_command: bool) -> Result<Option<String>> {
        self.duty(name)?;
        let Some(file) = self.0.get(name).and_then(|role| role.prompt.as_ref()) else {
            return Ok(built_in(name).filter(|_| !for_command).map(|(_, prompt)| prompt.to_owned()));
        };
        let unreadable = |cause| {
            Error::usage(format!("could not read the prompt of the role {name}, {}: {cause}", file.display()))
        };
        document::text(&file.display().to_string(), std::fs::File::open(file).map_err(unreadable)?).map(Some)
    }
}
