//! Turns an order into a mission. Whatever can be found wrong before work starts is found here.

mod cast;
mod preview;
pub(crate) mod reach;
pub(crate) mod repo_file;
pub(crate) mod session;
mod upload;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use skep_core::authority::{Allowance, Authority, Grant, Tier};
use skep_core::caller::Caller;
use skep_core::config::RepoConfig;
use skep_core::mission::finding::Test;
use skep_core::mission::order;
use skep_core::mission::role::BUILDER;
use skep_core::mission::state::{Mission, Plan, Start, Swarm};
use skep_core::mission::task::{Crew, Duty, TaskPlan};
use skep_core::principal::person;
use skep_core::repository::Author;
use skep_core::{Error, Result};
use skep_git::{Globs, Protection, Store};
use skep_proto::v1::{Order, RunRequest};

use self::cast::Cast;
pub use self::preview::{Rehearsal, rehearse};
use self::reach::{Found, Reach};
pub use self::upload::Uploads;
use super::jails::{Outfit, bench};
use super::store::NewFolder;
use crate::instance::Instance;
use crate::invocation::Surroundings;
use crate::settings::{Settings, SwarmConfig};
use crate::{jail, runner};

const DEFAULT_TIMEOUT_MS: u64 = 3600 * 1000;
const DEFAULT_REPAIRS: u32 = 5;
const MAX_BRANCH_BYTES: usize = 255;

pub struct Admitted {
    pub mission: Mission,
    pub folder: NewFolder,
}

/// The hosts, mounts and variables that the operator grants, by flags and by configuration.
pub fn grant(config: &Settings, order: &Order, from: &Path, settings: &[&RepoConfig]) -> Result<Grant> {
    let mut allow = order.allow.clone();
    let mut allow_setup = order.allow_setup.clone();
    for settings in settings {
        allow.extend_from_slice(&settings.allow);
        allow_setup.extend_from_slice(&settings.allow_setup);
    }
    Ok(Grant {
        hosts: skep_core::egress::expand(&config.egress, &allow)?,
        setup_hosts: skep_core::egress::expand(&config.egress, &allow_setup)?,
        mounts: order.mount.iter().map(|path| from.join(path).components().collect()).collect(),
        variables: order.env.iter().cloned().collect(),
        tools: config.mcp.allow(&order.tools)?,
        tier: Tier::Owner,
        allowance: Allowance {
            upload_bytes: Some(config.limits.upload.0),
            ..Allowance::of(order.max_tokens, order.max_usd)
        },
        ..Grant::default()
    })
}

pub fn admit(instance: &Instance, request: RunRequest, around: &Surroundings) -> Result<Admitted> {
    let mut order = request.order.unwrap_or_default();
    session::prepare(&mut order)?;
    order::validate(&order)?;
    if order.dirty && order.base.is_none() {
        return Err(Error::usage("only the `skep` command, in a checkout, can start from uncommitted work"));
    }
    order::sort(&order.tasks)?;
    let ordered_services = skep_core::mission::services::ordered(&order)?;
    let config = around.settings()?;
    let mut criteria = order::criteria(&order, &config.roles)?;
    let reach = Reach::new(instance, &config, &order, around)?;
    let named = reach.named()?;
    let folders = named.folders();
    let configured = reach.settings(&named);

    let mut grant = grant(&config, &order, &around.directory, &configured)?;
    let providers = around.providers(instance, &config);
    let mut cast =
        Cast::new(&config, &order, providers, skep_core::caller::search_path(&around.caller, &folders));
    let tasks = cast.tasks()?;
    let judges =
        criteria.iter().filter_map(|it| if let Test::Role(role) = &it.test { Some(&role[..]) } else { None });
    let crews = cast.crews(&tasks, &judges.collect::<Vec<_>>())?;
    let tasks = session::cast(&config.runners, &order, tasks)?;
    let everyone = || tasks.iter().map(|task| &task.crew).chain(crews.values());
    grant.models.extend(everyone().filter_map(|crew| crew.model.clone()));
    grant.models.extend(everyone().flat_map(|crew| crew.helpers.clone()));
    let roles: BTreeSet<&str> = everyone().map(|crew| &crew.role[..]).collect();
    roles.into_iter().try_for_each(|role| config.roles.prompt(role, false).map(drop))?;
    let swarm = swarm(&config, &order, &tasks)?;
    let Crew { runner, model, .. } = foremost(&tasks, &crews);
    let vars = skep_core::mission::variables::ordered(&order)?;
    let outfit = Outfit::new(instance, config.clone(), around, &folders, &grant)?.with_vars(&vars)?;
    outfit.passed()?;
    let cache = bench::listed_paths(&configured, &outfit)?;
    outfit.indexes.require_tokens()?;
    grant.models.iter().try_for_each(|model| outfit.providers.keyed(model))?;
    for name in everyone().map(|crew| &crew.runner).collect::<BTreeSet<_>>() {
        runner::home::read(&config.runners.table(name).home_files, &outfit.redactor)?;
    }
    for (name, server) in config.mcp.serving(&grant.tools)? {
        server.token(name, &[&around.caller, &instance.own])?;
    }

    let id = skep_core::random_hex(6)?;
    let folder = NewFolder::make(&instance.home, &id)?;
    let mut repo_names = reach.names(&named);
    let repo_keys = reach.keys(&named);
    let found = reach.find(named, Some(&format!("skep/{id}")))?;
    let (store, differences) = reach.store(folder.path(), &found, &configured)?;
    store.sync_settings()?;
    let start = start(&order, &found, around);
    let Found { source, base, url, pull } = found;
    // A forge may know the repository by a newer name.
    let fetched = url.iter().filter(|_| !order.uploaded).chain(pull.as_ref().map(|pull| &pull.url));
    repo_names.extend(fetched.flat_map(|url| reach.names_of(url)));
    let author = skep_git::author_or_skep(request.author_name, request.author_email);
    let assigns = !around.accounts.is_empty() && author.email != Author::SKEPS_EMAIL;
    let start = Start { assigns, ..start };
    for name in tasks.iter().flat_map(|task| &task.instructions) {
        let absent = || {
            Error::usage(format!("the instructions file {name} is not in the base commit"))
                .hint("commit it first")
        };
        store.text(&base, name)?.ok_or_else(absent)?;
    }
    let (own, on_repo_file) = repo_file::read(&store, &base, &order)?;
    let mut checks = or_own(order.checks, own.checks);
    for criterion in &mut criteria {
        criterion.text = outfit.redactor.text(&criterion.text);
        if let Test::Check(line) = &criterion.test
            && !checks.contains(line)
        {
            checks.push(line.clone());
        }
    }
    if checks.is_empty() && tasks.iter().any(|task| task.race.is_some() && task.checks.is_empty()) {
        return Err(Error::usage("a race needs a check to tell the winner").hint("add --check"));
    }
    let plan = Plan {
        directive: outfit.redactor.text(order.directive.as_deref().unwrap_or_default().trim()),
        repo: source.root(),
        url,
        pull,
        review: order.review,
        base,
        runner,
        model,
        setup: or_own(order.setup, own.setup),
        services: ordered_services
            .map_or_else(|| skep_core::mission::services::of_repository(&own.services), Ok)?,
        checks,
        vars,
        cache,
        protect: [order.protect, own.protect].concat(),
        unprotect: order.unprotect,
        allow_secret: order.allow_secret,
        timeout_ms: order.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS),
        author,
        start,
        authority: Authority::from_operator(grant),
        settings: settings(&around.caller),
        repo_names,
        repo_keys,
        swarm,
        crews,
        criteria,
        summoned: None,
        subject: order.subject.as_deref().map(|text| order::subject(&outfit.redactor, text)).transpose()?,
    };
    let on_protection = vet_protection(&store, &plan)?;
    Globs::new(&plan.allow_secret)?;

    let mut mission = Mission::new(id, plan, tasks, jiff::Timestamp::now());
    mission.notes.extend(on_repo_file.into_iter().chain(on_protection));
    let directive = order.directive.unwrap_or_default();
    let hidden = outfit.redactor.find(directive.as_bytes());
    mission.notes.extend(hidden.map(|(name, _)| {
        format!("the directive held the value of {name}, which the agent gets as [redacted]")
    }));
    mission.notes.extend(match source.glance_for_uncommitted_work() {
        _ if order.dirty => {
            Some(format!("it starts from your uncommitted work, as the commit {:.12}", mission.plan.base))
        }
        Some(false) => None,
        Some(true) => Some("your uncommitted changes are not included".to_owned()),
        None => Some("uncommitted changes, if you have any, are not included".to_owned()),
    });
    mission.notes.extend(differences);
    Ok(Admitted { mission, folder })
}

/// Where the order's base came from.
pub(super) fn start(order: &Order, found: &Found, around: &Surroundings) -> Start {
    let Found { source, url, pull, .. } = found;
    let branch = match (pull, url) {
        (Some(pull), _) => Some(pull.target.clone()),
        _ if order.dirty || order.uploaded => order.branch.clone(),
        (None, Some(_)) => Some(order.base.clone().unwrap_or_else(|| "HEAD".to_owned())),
        (None, None) => source.branch_of(order.base.as_deref()),
    };
    let is_id = |name: &str| found.base.starts_with(&name.to_ascii_lowercase());
    Start {
        branch: branch.filter(|name| name.len() <= MAX_BRANCH_BYTES),
        is_by_id: url.is_some() && !order.uploaded && order.base.as_deref().is_some_and(is_id),
        dirty: order.dirty,
        repository: if url.is_none() { source.fingerprint() } else { None },
        uploader: order.uploaded.then(|| person(&around.principal)),
        uploaded_to: order.uploaded_to.clone().filter(|_| order.uploaded),
        assigns: false,
    }
}

/// Refuses protected paths that are invalid, too many or likely mistyped. Gives a note for each that matches nothing.
pub(super) fn vet_protection(store: &Store, plan: &Plan) -> Result<Vec<String>> {
    let protection = Protection::new(&plan.protect, &plan.unprotect)?;
    if !plan.protect.is_empty() && !plan.checks.is_empty() {
        jail::check_mount_count(store.protected_paths(&plan.base, &protection)?.len())?;
    }
    store.unmatched_globs(&plan.base, &plan.protect)
}

/// The caller's variables that may be stored: not a proxy's address if it holds a password.
fn settings(caller: &Caller) -> BTreeMap<String, String> {
    let network = skep_net::VARIABLES
        .iter()
        .filter(|name| caller.setting(name).is_some_and(|value| !value.contains('@')));
    let value = |name: &&str| Some(((*name).to_owned(), caller.setting(name)?.to_owned()));
    skep_core::environment::FOR_JAILS.iter().chain(network).filter_map(value).collect()
}

fn swarm(config: &Settings, order: &Order, tasks: &[TaskPlan]) -> Result<Swarm> {
    let SwarmConfig { parallel, max_depth, max_children, max_spawned, .. } = config.swarm;
    let rivals = |task: &TaskPlan| tasks.iter().filter(|other| other.race == task.race).count() as u32;
    let largest_race = tasks.iter().filter(|task| task.race.is_some()).map(rivals).max().unwrap_or_default();
    Ok(Swarm {
        parallel: order.parallel.unwrap_or(parallel.max(largest_race)),
        threshold: order.threshold.as_deref().map(str::parse).transpose()?.unwrap_or_default(),
        max_repairs: order.max_repairs.unwrap_or(DEFAULT_REPAIRS),
        max_depth,
        max_children,
        max_spawned,
    })
}

/// The crew that `show` names: the first writing agent's, or else the first task's.
fn foremost(tasks: &[TaskPlan], crews: &BTreeMap<String, Crew>) -> Crew {
    let writers = || tasks.iter().map(|task| &task.crew).filter(|crew| crew.duty == Duty::Writes);
    let found = writers().find(|crew| crew.command.is_empty()).or(writers().next()).or(crews.get(BUILDER));
    found.or(tasks.first().map(|task| &task.crew)).cloned().unwrap_or_default()
}

/// The order's lines replace the repository's own.
pub(super) fn or_own(given: Vec<String>, own: Vec<String>) -> Vec<String> {
    if given.is_empty() { own } else { given }
}
