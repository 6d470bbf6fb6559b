//! Turns an order into a mission. Whatever can be found wrong before work starts is found here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use skep_proto::v1::{Order, RunRequest};
use tempfile::TempDir;

use super::file::RepoFile;
use super::order;
use super::outfit::{Outfit, Surroundings};
use super::reach::{Found, Reach};
use super::state::{Mission, Plan, TaskPlan};
use crate::authority::{Allowance, Authority, Grant, Tier};
use crate::caller::Caller;
use crate::config::{Config, RepoConfig};
use crate::error::Context;
use crate::model::{self, Providers};
use crate::repo::{Author, Globs, Protection, Store};
use crate::runner::{self, Choice};
use crate::{Brain, Error, Result, document, egress, fleet, jail};

const DEFAULT_TIMEOUT_MS: u64 = 3600 * 1000;

pub struct Admitted {
    pub mission: Mission,
    /// The mission's folder, which is removed unless it is kept.
    pub folder: TempDir,
}

/// The hosts, mounts and variables that the operator grants, by flags and by configuration.
pub fn grant(config: &Config, order: &Order, from: &Path, settings: &[&RepoConfig]) -> Result<Grant> {
    let (mut allow, mut allow_setup) = (order.allow.clone(), order.allow_setup.clone());
    for settings in settings {
        allow.extend_from_slice(&settings.allow);
        allow_setup.extend_from_slice(&settings.allow_setup);
    }
    Ok(Grant {
        hosts: egress::expand(&config.egress, &allow)?,
        setup_hosts: egress::expand(&config.egress, &allow_setup)?,
        mounts: order.mount.iter().map(|path| from.join(path).components().collect()).collect(),
        variables: order.env.iter().cloned().collect(),
        tier: Tier::Owner,
        allowance: Allowance {
            tokens: order.max_tokens,
            micro_usd: order.max_usd.map(|usd| (usd * 1e6).ceil() as u64),
            upload_bytes: Some(config.limits.upload.0),
        },
        ..Grant::default()
    })
}

pub fn admit(brain: &Brain, request: RunRequest, around: &Surroundings) -> Result<Admitted> {
    let order = request.order.unwrap_or_default();
    order::validate(&order)?;
    let tasks = order::tasks(&order)?;
    let config = Config::load(&brain.home)?;
    let reach = Reach::new(brain, &config, &order, around)?;
    let named = reach.named()?;
    let (folders, configured) = (named.folders(), reach.settings(&named));

    let mut grant = grant(&config, &order, &around.directory, &configured)?;
    let choice = choose(brain, &config, &order, &tasks, around, &folders)?;
    grant.models.extend(choice.model.as_ref().map(ToString::to_string));
    let outfit = Outfit::new(brain, config.clone(), around, &folders, &grant)?;
    outfit.passed()?;

    let (id, folder) = new_folder(brain)?;
    let mut repo_names = reach.names(&named);
    let found = reach.find(named, Some(&format!("skep/{id}")))?;
    let (store, missing) = reach.store(folder.path(), &found, &configured)?;
    let Found { source, base, url, pull } = found;
    // A forge may know the repository by a newer name.
    repo_names
        .extend(url.iter().chain(pull.as_ref().map(|pull| &pull.url)).flat_map(|url| reach.names_of(url)));
    for name in tasks.iter().flat_map(|task| &task.instructions) {
        let absent = || {
            Error::usage(format!("the instructions file {name} is not in the base commit"))
                .hint("commit it first")
        };
        store.text(&base, name)?.ok_or_else(absent)?;
    }
    let own = repo_file(&store, &base)?;
    let or_own = |given: Vec<String>, own: Vec<String>| if given.is_empty() { own } else { given };
    let plan = Plan {
        directive: outfit.redactor.text(order.directive.as_deref().unwrap_or_default().trim()),
        repo: source.root(),
        url,
        pull,
        review: order.review,
        base,
        runner: choice.runner.name().to_owned(),
        setup: or_own(order.setup, own.setup),
        checks: or_own(order.checks, own.checks),
        protect: [order.protect, own.protect].concat(),
        unprotect: order.unprotect,
        allow_secret: order.allow_secret,
        timeout_ms: order.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS),
        author: Author::or_skep(request.author_name, request.author_email),
        authority: Authority::from_operator(grant),
        settings: settings(&around.caller),
        repo_names,
        subject: order.subject.as_deref().map(|text| fleet::subject(&outfit.redactor, text)).transpose()?,
    };
    let protection = Protection::new(&plan.protect, &plan.unprotect)?;
    if !plan.protect.is_empty() && !plan.checks.is_empty() {
        jail::check_mount_count(store.protected_paths(&plan.base, &protection)?.len())?;
    }
    Globs::new(&plan.allow_secret)?;

    let mut mission = Mission::new(id, plan, tasks, jiff::Timestamp::now());
    let directive = order.directive.unwrap_or_default();
    let hidden = outfit.redactor.find(directive.as_bytes());
    mission.notes.extend(hidden.map(|(name, _)| {
        format!("the directive held the value of {name}, which the agent gets as [redacted]")
    }));
    mission.notes.extend(match source.has_uncommitted_work() {
        Ok(false) => None,
        Ok(true) => Some("your uncommitted changes are not included".to_owned()),
        Err(_) => Some("uncommitted changes, if you have any, are not included".to_owned()),
    });
    mission.notes.extend(missing.iter().map(|path| format!("the submodule {path} is empty in the jail")));
    Ok(Admitted { mission, folder })
}

/// The caller's variables that may be stored: not a proxy's address if it holds a password.
fn settings(caller: &Caller) -> BTreeMap<String, String> {
    let network = egress::VARIABLES
        .iter()
        .filter(|name| caller.setting(name).is_some_and(|value| !value.contains('@')));
    let value = |name: &&str| Some(((*name).to_owned(), caller.setting(name)?.to_owned()));
    jail::VARIABLES.iter().chain(network).filter_map(value).collect()
}

fn choose(
    brain: &Brain,
    config: &Config,
    order: &Order,
    tasks: &[TaskPlan],
    around: &Surroundings,
    repo: &[PathBuf],
) -> Result<Choice> {
    let providers = Providers::new(&config.providers, &[&around.caller, &brain.own]);
    let only_commands = tasks.iter().all(|task| !task.command.is_empty());
    let path = jail::search_path(&around.caller, repo);
    let choice =
        runner::choose(order.runner.as_deref(), order.model.as_deref(), only_commands, &path, &providers)?;
    match &choice.model {
        Some(model) if order.max_usd.is_some() && model::price_of(&config.prices, model).is_none() => {
            Err(Error::usage(format!("--max-usd can't be enforced: the price of {model} is unknown")).hint(
                format!("add [prices.\"{model}\"] with input and output to config.toml, or use --max-tokens"),
            ))
        }
        _ => Ok(choice),
    }
}

fn repo_file(store: &Store, base: &str) -> Result<RepoFile> {
    let text = store.text(base, ".skep.toml")?.unwrap_or_default();
    let own: RepoFile = document::toml(".skep.toml", text.as_bytes()).map_err(|error| {
        error.hint("it is read from the base commit; hosts, mounts and variables come from flags")
    })?;
    for (name, items) in [("setup", &own.setup), ("checks", &own.checks), ("protect", &own.protect)] {
        order::validate_list(&format!("{name} in .skep.toml"), items)?;
    }
    Ok(own)
}

fn new_folder(brain: &Brain) -> Result<(String, TempDir)> {
    let mut random = [0; 6];
    getrandom::fill(&mut random).context("choose an id")?;
    let (id, missions) = (hex::encode(random), brain.home.mission(""));
    std::fs::create_dir_all(&missions).context("make the mission's folder")?;
    let folder = tempfile::Builder::new().prefix(&id).rand_bytes(0).tempdir_in(missions);
    Ok((id, folder.context("make the mission's folder")?))
}
