//! `skep jail`: one command in a bee's jail, with no model, and nothing kept.

mod steps;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::stream::BoxStream;
use skep_core::authority::Authority;
use skep_core::chain::Record;
use skep_core::config::RepoConfig;
use skep_core::egress::{EgressFact, Refusal};
use skep_core::error::Context;
use skep_core::mission::event::Fact;
use skep_core::mission::file::RepoFile;
use skep_core::mission::order;
use skep_core::mission::state::Plan;
use skep_core::mission::surroundings::Surroundings;
use skep_core::principal::Principal;
use skep_core::purpose::Purpose;
use skep_core::untrusted::Untrusted;
use skep_core::{Error, Result, blocking};
use skep_git::Source;
use skep_proto::v1::jail_output::Part;
use skep_proto::v1::{Order, Output, PrivateHost, ServiceNeed};
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::steps::Script;
pub use self::steps::Version;
use super::admit::repo_access::{Named, RepoAccess};
use super::admit::{self, repo_file};
use super::jails::forward::Forwards;
use super::jails::services::JailServices;
use super::jails::{JailContext, Step, copied, forward, plain, prepared};
use super::run::Driver;
use crate::instance::Instance;
use crate::invocation::Invocation;
use crate::jail::{Ended, Scratch};
use crate::recorder::Recorder;
use crate::runner::Launch;

/// How many refused hosts one jail names apart from its notes.
const MAX_REFUSED: usize = 100;
/// How much is kept of the end of a step's output.
const LAST_BYTES: usize = 4096;

pub struct Trial {
    pub(super) instance: Arc<Instance>,
    pub(super) forwards: Forwards,
    pub jail_context: JailContext,
    /// As much of a mission's plan as says what to check out, set up and allow.
    pub(super) plan: Plan,
    pub(super) tree: Option<Tree>,
    pub(super) script: Script,
}

/// What a trial's workspace holds.
pub(super) struct Tree {
    /// Where the store is.
    pub folder: PathBuf,
    pub commit: String,
    /// The same folder, if it lasts only as long as the trial.
    pub _own: Option<TempDir>,
}

/// Whoever watches a trial.
pub(super) struct Viewer {
    pub principal: Principal,
    pub tell: mpsc::Sender<Part>,
}

/// One program of a trial, and where it runs.
pub(super) struct Program<'a> {
    pub purpose: Purpose,
    pub authority: Authority,
    pub launch: Launch,
    pub scratch: &'a Scratch,
    pub read_only: &'a BTreeSet<PathBuf>,
    pub input: BoxStream<'static, Bytes>,
}

impl Tree {
    fn repo_file(&self, order: &Order) -> Result<RepoFile> {
        Ok(repo_file::read(&super::store::open_git(&self.folder)?, &self.commit, order)?.0)
    }
}

impl Viewer {
    pub async fn note(&self, text: impl Into<String>) {
        let _ = self.tell.send(Part::Note(text.into())).await;
    }
}

impl Trial {
    pub async fn prepare(driver: &Driver, order: Order, invocation: Invocation) -> Result<Self> {
        let instance = Arc::clone(&driver.store.instance);
        let forwards = driver.forwards.clone();
        let _waiting = invocation.abandoned.clone().drop_guard();
        blocking(move || {
            order::validate(&order)?;
            let config = invocation.settings()?;
            let repo_access = RepoAccess::new(&instance, &config, &order, &invocation)?;
            let named = match &order.repo {
                Some(_) => Some(repo_access.named()?),
                None if order.uploaded => Some(repo_access.named()?),
                None => Source::find(&invocation.directory)?.map(Named::Local),
            };
            let configured = named.as_ref().map(|named| repo_access.settings(named)).unwrap_or_default();
            let order = RepoConfig::fill_in(&configured, order.clone());
            order::validate(&order)?;
            let repo_access = repo_access.with_order(&order);
            let mut grant = admit::grant(&config, &order, &invocation.directory)?;
            grant.copied = copied::choose(named.as_ref().and_then(Named::checkout), &order.copy)?;
            let folders = named.as_ref().map(Named::folders).unwrap_or_default();
            let vars = skep_core::mission::variables::ordered(&order)?;
            let mut jail_context =
                JailContext::new(&instance, config.clone(), &invocation, &folders, &grant)?
                    .with_vars(&vars)?;
            jail_context.require_copies()?;
            let mut plan = Plan {
                setup: order.setup.clone(),
                checks: order.checks.clone(),
                protect: order.protect.clone(),
                unprotect: order.unprotect.clone(),
                cache: prepared::listed_paths(&configured, &jail_context)?,
                ..Plan::default()
            };
            let mut tree = None;
            if let Some(named) = named {
                plan.repo_keys = repo_access.keys(&named);
                let found = repo_access.find(named, None)?;
                let trials = instance.home.state.join("trials");
                let folder = std::fs::create_dir_all(&trials)
                    .and_then(|()| tempfile::tempdir_in(trials))
                    .context("make a folder")?;
                repo_access.store(folder.path(), &found)?;
                plan.repo = found.source.root();
                plan.start = admit::start(&order, &found, &invocation);
                plan.base.clone_from(&found.base);
                tree =
                    Some(Tree { folder: folder.path().to_owned(), commit: found.base, _own: Some(folder) });
            }
            plan.authority = Authority::from_operator(grant);
            let own = tree.as_ref().map_or(Ok(RepoFile::default()), |tree| tree.repo_file(&order));
            let bare = RepoFile::default();
            plan.surroundings = Surroundings::new(&order, own.as_ref().unwrap_or(&bare))?;
            jail_context.surroundings = plan.surroundings.clone();
            let mut script =
                Script::of_command(&order, || skep_core::mission::services::of_repository(&own?.services))?;
            script.notes.extend(jail_context.view.notes.clone());
            Ok(Self { jail_context, plan, tree, script, instance, forwards })
        })
        .await
    }

    /// Sends the command's output and Skep's notes to `tell`, and stops if nobody listens.
    pub async fn run(
        &self,
        principal: Principal,
        argv: Vec<String>,
        input: BoxStream<'static, Bytes>,
        tell: mpsc::Sender<Part>,
    ) -> Result<Ended> {
        if argv.is_empty() {
            return Err(Error::usage("there is no command").hint("give a program and its arguments"));
        }
        let viewer = self.greet(principal, tell).await;
        let (scratch, read_only) = if self.script.runs_setup {
            self.set_up(&viewer).await?
        } else {
            (self.bare_workspace(&viewer).await?, BTreeSet::new())
        };
        let program = Program {
            purpose: Purpose::Trial,
            authority: self.plan.authority.for_purpose(Purpose::Trial),
            launch: plain(argv),
            scratch: &scratch,
            read_only: &read_only,
            input,
        };
        self.step(&viewer, program).await.map(|(ended, _)| ended)
    }

    pub(super) async fn greet(&self, principal: Principal, tell: mpsc::Sender<Part>) -> Viewer {
        let viewer = Viewer { principal, tell };
        for note in &self.script.notes {
            viewer.note(note).await;
        }
        viewer
    }

    async fn bare_workspace(&self, viewer: &Viewer) -> Result<Scratch> {
        let jailer = &self.jail_context.jailer;
        let make = async {
            let Some(Tree { folder, commit, .. }) = &self.tree else {
                return jailer.scratch(|_| Ok(())).await;
            };
            let wanted = prepared::checkout(
                &super::store::open_git(folder)?,
                &self.plan.base,
                self.plan.start.dirty,
                commit,
            );
            jailer.workspace(wanted).await
        };
        // A pod may be long in coming.
        tokio::select! { made = make => made, () = viewer.tell.closed() => Err(Error::failed("stopped")) }
    }

    /// Runs one program. Also gives the end of its output.
    pub(super) async fn step(&self, viewer: &Viewer, program: Program<'_>) -> Result<(Ended, Untrusted)> {
        let Viewer { principal, tell } = viewer;
        let Program { purpose, authority, launch, scratch, read_only, input } = program;
        let objects = self
            .tree
            .as_ref()
            .map(|tree| super::store::open_git(&tree.folder).map(|it| it.objects()))
            .transpose()?;
        let stop = CancellationToken::new();
        let mut last = Vec::new();
        let (output, mut printed) = mpsc::channel::<Output>(4);
        let step = Step {
            purpose,
            authority,
            launch,
            scratch,
            objects: objects.as_deref(),
            read_only,
            input,
            output,
            changes: None,
            gateway: None,
            tools: None,
            recorder: self.recorder(principal.clone(), tell),
        };
        let forward = async {
            let mut filters = [(); 2].map(|()| self.jail_context.redactor.stream());
            loop {
                let next = tokio::select! { next = printed.recv() => next, () = tell.closed() => None };
                let Some(Output { data, stderr, .. }) = next else { break };
                let filter = &mut filters[usize::from(stderr)];
                let data = if data.is_empty() { filter.finish() } else { filter.push(&data) };
                last.extend_from_slice(&data);
                last.drain(..last.len().saturating_sub(LAST_BYTES));
                let data = data.into();
                let _ = tell.send(Part::Output(Output { data, stderr, redrawn: false })).await;
            }
            printed.close();
            if tell.is_closed() {
                stop.cancel();
            }
        };
        let jail_services =
            if purpose == Purpose::Setup { JailServices::default() } else { self.jail_services(principal) };
        let (ended, faults) =
            tokio::join!(self.jail_context.run_with(jail_services, None, step, &stop), forward).0?;
        let fatal = faults.fatal.map(|fault| Output {
            data: format!("skep: {fault}\n").into(),
            stderr: true,
            redrawn: false,
        });
        for part in fatal.map(Part::Output).into_iter().chain(faults.notes.into_iter().map(Part::Note)) {
            let _ = tell.send(part).await;
        }
        Ok((ended, Untrusted::new(String::from_utf8_lossy(&last).into_owned())))
    }

    fn jail_services(&self, principal: &Principal) -> JailServices<'_> {
        let Script { services, needs_services, jail_name, .. } = &self.script;
        let need = if *needs_services { ServiceNeed::Throughout } else { ServiceNeed::Unspecified };
        let visitors =
            jail_name.clone().map(|name| self.forwards.open(forward::JailOwner::trial(principal, name)));
        JailServices { services, need, visitors, ..JailServices::default() }
    }

    pub(super) fn recorder(&self, principal: Principal, tell: &mpsc::Sender<Part>) -> Recorder<Fact> {
        let ledger = self.instance.ledger.clone();
        let redactor = self.jail_context.redactor.clone();
        let tell = tell.downgrade();
        let named = Mutex::new(Vec::new());
        let noted = Mutex::new(BTreeSet::new());
        Recorder::new(move |fact: Fact| {
            let fact = fact.redacted(&redactor);
            let note = match &fact {
                Fact::Egress(EgressFact::Refused { refusal, .. }) => Some(refusal.to_string()),
                Fact::Egress(EgressFact::Closed { cut, .. }) => cut.clone(),
                Fact::SetupAltered { note, .. } => Some(note.clone()),
                _ => None,
            };
            // A package manager meets the same refusal for each package.
            let note = note.filter(|note| skep_core::lock(&noted).insert(note.clone()));
            // A note is dropped rather than waited for, if the client is far behind.
            let _ = note.zip(tell.upgrade()).map(|(note, tell)| tell.try_send(Part::Note(note)).is_ok());
            let record = Record { principal: principal.clone(), ..fact.record() };
            let is_new = |part: &Part| {
                let mut named = skep_core::lock(&named);
                let is_new = named.len() < MAX_REFUSED && !named.contains(part);
                named.extend(is_new.then(|| part.clone()));
                is_new
            };
            let wanted = wanted_for(&fact).filter(is_new).zip(tell.upgrade());
            let recorded = ledger.transact(move |entry| entry.append(record));
            async move {
                let recorded = recorded.await;
                if let Some((part, tell)) = wanted {
                    let _ = tell.send(part).await;
                }
                recorded
            }
            .boxed()
        })
    }
}

/// What the operator could give, so that this does not happen again.
fn wanted_for(fact: &Fact) -> Option<Part> {
    match fact {
        Fact::Missed(need) => Some(Part::Need(need.clone().into())),
        Fact::Egress(EgressFact::Refused { refusal: Refusal::NotPublic { target, address }, .. }) => {
            let address = SocketAddr::new(*address, target.port).to_string();
            Some(Part::PrivateHost(PrivateHost { host: target.host.to_string(), address }))
        }
        Fact::Egress(EgressFact::Refused { refusal, .. }) => {
            refusal.lifted_by().map(|(_, rule)| Part::Refused(rule.to_string()))
        }
        _ => None,
    }
}
