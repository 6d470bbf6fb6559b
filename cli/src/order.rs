//! Turns flags, a mission file and this terminal's environment into a request.

mod draft;
pub mod globs;

use std::collections::HashMap;
use std::path::Path;

use skep_core::config::{DeclaredSecrets, Outline};
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::{Error, Result, document, mission};
use skep_git::Source;
use skep_proto::v1::{Environment, Order, RunRequest};

use crate::arguments::{Access, Run};
use crate::server::is_remote;

const MAX_PASSED_BYTES: usize = 128 * 1024;

/// The variables that the brain may want, and no others.
pub fn variables(secrets: &DeclaredSecrets) -> HashMap<String, String> {
    let names = secrets.wanted_variables().chain(skep_net::VARIABLES.iter().copied()).map(str::to_owned);
    names
        .chain(skep_git::variables())
        .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
        .collect()
}

/// `passed` holds `NAME` or `NAME=VALUE`. A name that isn't set is left for the brain to miss.
/// A remote brain is sent nothing.
pub fn environment(home: &Home, passed: &[String]) -> Result<Environment> {
    if is_remote() {
        return Ok(Environment::default());
    }
    let value = |word: &String| match word.split_once('=') {
        Some((name, value)) => Some((name.to_owned(), value.to_owned())),
        None => Some((word.clone(), std::env::var(word).ok()?)),
    };
    let passed: HashMap<String, String> = passed.iter().filter_map(value).collect();
    if passed.values().map(String::len).sum::<usize>() > MAX_PASSED_BYTES {
        return Err(
            Error::usage("the values of --env are over the limit of 128 KiB").hint("use --mount for files")
        );
    }
    let directory =
        std::env::current_dir().context("find the current folder")?.into_os_string().into_string();
    let directory =
        directory.map_err(|_| Error::usage("the current folder's name is not UTF-8").hint("rename it"))?;
    Ok(Environment { variables: variables(&Outline::load(home)?.secrets), directory, passed })
}

/// Adds what the jail gets to `order`, and separates the values of `--env` from it.
pub fn request(home: &Home, order: Order, access: Access) -> Result<RunRequest> {
    compose(home, order, access, true)
}

/// Likewise for `skep jail`, which needs an author only for `--dirty`. Finding one takes milliseconds.
pub fn of_trial(home: &Home, order: Order, access: Access) -> Result<RunRequest> {
    let commits = access.dirty;
    compose(home, order, access, commits)
}

fn compose(home: &Home, mut order: Order, access: Access, commits: bool) -> Result<RunRequest> {
    order.repo = access.repo.or(order.repo);
    order.base = access.base.or(order.base);
    order.repo_file = draft::read(&order)?;
    order.mount.extend(access.mount);
    order.dirty |= access.dirty;
    order.allow.extend(access.allow);
    order.submodules.extend(access.submodule);
    order.no_submodules |= access.no_submodules;
    order.env.extend(access.env);
    order.vars.extend(access.var);
    mission::variables::fill_in(&mut order.vars)?;
    access.services.add_to(&mut order);
    let environment = environment(home, &order.env)?;
    for word in &mut order.env {
        word.truncate(word.find('=').unwrap_or(word.len()));
    }
    let mut request = RunRequest { order: Some(order), environment: Some(environment), ..Default::default() };
    if commits {
        let repo = request.order.as_ref().and_then(|order| order.repo.as_deref());
        // The brain reports on a repository that can't be opened.
        let source = Source::find(Path::new(repo.unwrap_or("."))).ok().flatten();
        (request.author_name, request.author_email) = Source::identity(source.as_ref());
    }
    Ok(request)
}

/// An argument, or standard input if it is `-`. `name` is what messages call it.
pub fn or_stdin(name: &str, argument: String) -> Result<String> {
    if argument == "-" { document::text(name, std::io::stdin()) } else { Ok(argument) }
}

pub fn of_run(home: &Home, run: Run) -> Result<RunRequest> {
    let file = run.file.as_deref().map(mission::file::read).transpose()?.unwrap_or_default();
    let directive = run.directive.map(|text| or_stdin("the directive", text)).transpose()?.or(file.directive);
    let swarm = run.swarm;
    let publishing = run.publishing;
    let repo = run.access.repo.clone().or(file.repo.clone());
    let from_here = |globs| globs::from_here(repo.as_deref(), globs);
    let order = Order {
        directive,
        runner: run.runner.or(file.runner),
        model: run.model.or(file.model),
        command: if run.command.is_empty() { file.command } else { run.command },
        setup: [file.setup, run.setup].concat(),
        checks: [file.checks, run.check].concat(),
        protect: [file.protect, from_here(run.protect)?].concat(),
        unprotect: [file.unprotect, from_here(run.unprotect)?].concat(),
        allow_secret: [file.allow_secret, from_here(run.allow_secret)?].concat(),
        allow_setup: [file.allow_setup, run.allow_setup].concat(),
        tools: [file.tools, run.tool].concat(),
        attempts: run.attempts.or(file.attempts),
        timeout_ms: run.timeout.or(file.timeout_ms),
        max_tokens: run.max_tokens.or(file.max_tokens),
        max_usd: run.max_usd.or(file.max_usd),
        subject: run.subject.or(file.subject),
        plan: swarm.plan || file.plan,
        parallel: swarm.parallel.or(file.parallel),
        race: swarm.race.or(file.race),
        racers: [file.racers, swarm.racer].concat(),
        threshold: swarm.threshold.or(file.threshold),
        max_repairs: swarm.max_repairs.or(file.max_repairs),
        silence_ms: swarm.silence.or(file.silence_ms),
        review: publishing.review || file.review,
        pr: publishing.pr || file.pr,
        draft: publishing.draft || file.draft,
        labels: [file.labels, publishing.label].concat(),
        reviewers: [file.reviewers, publishing.reviewer].concat(),
        follow: (publishing.follow || publishing.no_follow).then_some(publishing.follow).or(file.follow),
        rounds: publishing.rounds.or(file.rounds),
        ..file
    };
    request(home, order, run.access)
}
