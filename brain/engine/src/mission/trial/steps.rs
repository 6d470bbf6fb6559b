//! Trials that go through a mission's steps, with no agent: `skep check` and `skep jail --from`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use skep_core::authority::{Authority, Grant};
use skep_core::mission::event::Fact;
use skep_core::mission::expiry::Holding;
use skep_core::mission::file::RepoFile;
use skep_core::mission::order;
use skep_core::mission::services::Service;
use skep_core::mission::state::Plan;
use skep_core::mission::surroundings::Surroundings;
use skep_core::principal::Principal;
use skep_core::untrusted::Untrusted;
use skep_core::wording::cache_notice;
use skep_core::{Error, Result, blocking};
use skep_git::{Protection, RepoPath, Source};
use skep_proto::v1::jail_output::Part;
use skep_proto::v1::{JailStep, Order};
use tokio::sync::mpsc;

use super::{Program, Tree, Trial, Viewer};
use crate::invocation::Invocation;
use crate::jail;
use crate::jail::Scratch;
use crate::mission::admit;
use crate::mission::admit::repo_file;
use crate::mission::jails::prepared::{Line, LineRunner, PreparedWorkspace, WorkspaceFor};
use crate::mission::jails::{JailContext, copied, prepared};
use crate::mission::run::Driver;

/// What a trial runs besides a command of its own, and what it says first.
#[derive(Default)]
pub struct Script {
    pub notes: Vec<String>,
    /// Whether its command finds the workspace as a check would.
    pub runs_setup: bool,
    pub services: Vec<Service>,
    /// Otherwise the command runs even if one fails.
    pub needs_services: bool,
    /// The name by which the caller forwards ports to the command.
    pub jail_name: Option<String>,
}

/// Which of a mission's trees to open.
pub enum Version {
    Latest,
    OfTask(String),
    AfterStep { step: u64, commit: String },
}

/// No guard has seen a checkpoint.
fn alters_protected(plan: &Plan, folder: &Path, commit: &str) -> Result<bool> {
    let protection = Protection::new(&plan.guarded(), &plan.unprotect)?;
    let is_protected = |path: &String| {
        RepoPath::new(path.as_bytes(), false).map_or(true, |it| protection.refusal(&it).is_some())
    };
    Ok(crate::mission::store::open_git(folder)?.changed_paths(&plan.base, commit)?.iter().any(is_protected))
}

/// Runs a trial's `setup` and checks, and shows them to its viewer.
struct TrialLines<'a> {
    trial: &'a Trial,
    tree: &'a Tree,
    viewer: &'a Viewer,
}

impl Script {
    /// For a command, which gets the `usual` services unless the order says otherwise.
    pub(crate) fn of_command(order: &Order, usual: impl FnOnce() -> Result<Vec<Service>>) -> Result<Self> {
        let mut script = Self { jail_name: order.jail_name.clone(), ..Self::default() };
        match skep_core::mission::services::ordered(order)? {
            Some(given) => (script.services, script.needs_services) = (given, true),
            None => match usual() {
                Ok(usual) => script.services = usual,
                Err(error) => script.notes.push(format!("no service is started: {}", error.message)),
            },
        }
        Ok(script)
    }
}

impl Trial {
    /// The base's `setup` and checks, as a mission would have them. `draft` stands in for the order's `repo_file`.
    pub async fn of_checks(
        driver: &Driver,
        mut order: Order,
        invocation: Invocation,
        draft: Option<String>,
        is_unvetted: bool,
    ) -> Result<Self> {
        order.repo.get_or_insert_default();
        order.repo_file = order.repo_file.or(draft);
        let mut trial = Self::prepare(driver, order.clone(), invocation).await?;
        blocking(move || {
            let store = crate::mission::store::open_git(&trial.require_tree()?.folder)?;
            let plan = &mut trial.plan;
            plan.start.has_unvetted_lines = is_unvetted;
            let (own, note) = repo_file::read(&store, &plan.base, &order)?;
            let services = skep_core::mission::services::ordered(&order)?
                .map_or_else(|| skep_core::mission::services::of_repository(&own.services), Ok)?;
            plan.setup = admit::or_own(plan.setup.clone(), own.setup);
            plan.checks = admit::or_own(plan.checks.clone(), own.checks);
            if plan.checks.is_empty() {
                return Err(Error::usage("there is nothing to check")
                    .hint("`skep init` writes a .skep.toml; or list `checks` in yours, or pass --check"));
            }
            plan.protect.extend(own.protect);
            let notes = note
                .into_iter()
                .chain(admit::vet_protection(&store, plan)?)
                .chain(cache_notice(&plan.cache))
                .chain(trial.jail_context.view.notes.clone());
            trial.script =
                Script { notes: notes.collect(), services, needs_services: true, ..Script::default() };
            Ok(trial)
        })
        .await
    }

    /// One of a mission's trees, in the jail of its checks. The order adds to what that had.
    pub async fn of_mission(
        driver: &Driver,
        id: &str,
        version: Version,
        with_setup: bool,
        order: Order,
        invocation: Invocation,
    ) -> Result<Self> {
        let mission = driver.store.mission(id).await?;
        let instance = Arc::clone(&driver.store.instance);
        let forwards = driver.forwards.clone();
        let folder = instance.home.mission(id);
        mission.require(Holding::Workspace)?;
        let built = match &version {
            Version::Latest => mission.latest.clone(),
            Version::OfTask(name) => mission.tasks[mission.task_named(name)?].built.clone(),
            Version::AfterStep { commit, .. } => Some(commit.clone()),
        };
        let commit = built.unwrap_or_else(|| mission.head.clone());
        blocking(move || {
            order::validate(&order)?;
            let mut plan = mission.plan;
            let config = invocation.settings()?;
            let had = plan.authority.grant();
            let mut grant = admit::grant(&config, &order, &invocation.directory)?;
            grant.hosts.extend(had.hosts.iter().cloned());
            grant.setup_hosts.extend(had.setup_hosts.iter().cloned());
            grant.mounts.extend(had.mounts.iter().cloned());
            grant.variables.extend(had.variables.iter().cloned());
            let source = plan.url.is_none().then(|| Source::open_exactly(&plan.repo).ok()).flatten();
            grant.copied = &had.copied | &copied::choose(source.as_ref(), &order.copy)?;
            let more = Surroundings::new(&order, &RepoFile::default())?;
            plan.surroundings.path.splice(..0, more.path);
            plan.surroundings.setup_only.extend(more.setup_only);
            plan.surroundings.from_files.extend(more.from_files);
            let tier = had.tier;
            let checkout = Vec::from_iter(plan.url.is_none().then(|| plan.repo.clone()));
            plan.vars.extend(skep_core::mission::variables::ordered(&order)?);
            let mut jail_context =
                JailContext::new(&instance, config, &invocation, &checkout, &grant)?.with_vars(&plan.vars)?;
            jail_context.passed()?;
            jail_context.surroundings = plan.surroundings.clone();

            let what = match &version {
                Version::AfterStep { step, .. } => format!("its files after step {step}"),
                _ if commit == plan.base => "its base, with no change".to_owned(),
                _ => "its work".to_owned(),
            };
            let mut script = Script::of_command(&order, || Ok(plan.services.clone()))?;
            script.notes.push(format!("mission {} at {commit:.12}: {what}", mission.id));
            script.runs_setup = true;
            // Protection is what keeps a bee's code from `setup`'s hosts, and this change may have broken it.
            if crate::mission::store::refused::was_refused(&folder, &commit) {
                script.notes.push("this change was refused, so setup does not run on it".to_owned());
                plan.setup.clear();
            } else if matches!(version, Version::AfterStep { .. })
                && !plan.setup.is_empty()
                && with_setup
                && alters_protected(&plan, &folder, &commit)?
            {
                script
                    .notes
                    .push("these files differ at a protected path, so setup does not run on them".to_owned());
                plan.setup.clear();
            } else if !with_setup {
                plan.setup.clear();
            }
            plan.authority = Authority::from_operator(Grant { tier, ..grant });
            Ok(Self {
                instance,
                forwards,
                jail_context,
                plan,
                tree: Some(Tree { folder, commit, _own: None }),
                script,
            })
        })
        .await
    }

    fn require_tree(&self) -> Result<&Tree> {
        self.tree.as_ref().ok_or_else(|| Error::usage("there is no repository to check"))
    }

    /// Runs `setup` and then every check. Gives the status of the first line that failed, or 0.
    pub async fn check(&self, principal: Principal, tell: mpsc::Sender<Part>) -> Result<i32> {
        let viewer = self.greet(principal, tell).await;
        let tree = self.require_tree()?;
        let lines = TrialLines { trial: self, tree, viewer: &viewer };
        let results = prepared::judge(&lines, &tree.commit, &self.plan.checks).await?;
        Ok(results.iter().map(|result| result.exit_code).find(|code| *code != 0).unwrap_or(0))
    }

    /// The workspace as a check would find it, and its read-only paths.
    pub(super) async fn set_up(&self, viewer: &Viewer) -> Result<(Scratch, BTreeSet<PathBuf>)> {
        let tree = self.require_tree()?;
        let lines = TrialLines { trial: self, tree, viewer };
        let (prepared, failed) =
            PreparedWorkspace::prepare(&lines, &tree.commit, WorkspaceFor::Checks).await?;
        if let Some(failed) = failed {
            viewer.note(format!("setup failed with status {}", failed.exit_code)).await;
        }
        Ok((prepared.scratch, prepared.read_only))
    }
}

#[async_trait]
impl LineRunner for TrialLines<'_> {
    fn plan(&self) -> &Plan {
        &self.trial.plan
    }

    fn jail_context(&self) -> &JailContext {
        &self.trial.jail_context
    }

    fn folder(&self) -> &Path {
        &self.tree.folder
    }

    async fn current_authority(&self) -> Result<Authority> {
        Ok(self.trial.plan.authority.clone())
    }

    async fn stopped(&self) {
        self.viewer.tell.closed().await;
    }

    async fn tell(&self, text: &str) -> Result<()> {
        self.viewer.note(text).await;
        Ok(())
    }

    async fn record(&self, fact: Fact) -> Result<()> {
        self.trial.recorder(self.viewer.principal.clone(), &self.viewer.tell).record(fact).await
    }

    async fn lacks(&self, tool: &str) -> Result<()> {
        self.tell(&jail::missing_tool(tool).to_string()).await
    }

    async fn run_line(&self, prepared: &PreparedWorkspace<'_>, line: Line<'_>) -> Result<(i32, Untrusted)> {
        let tell = &self.viewer.tell;
        let mut step = JailStep {
            purpose: line.purpose.name().to_owned(),
            command: self.trial.jail_context.redactor.text(line.text),
            ..JailStep::default()
        };
        tell.send(Part::Step(step.clone())).await.map_err(|_| Error::failed("the caller has left"))?;
        let program = Program {
            purpose: line.purpose,
            authority: line.authority,
            launch: line.launch,
            scratch: &prepared.scratch,
            read_only: &prepared.read_only,
            input: stream::empty().boxed(),
        };
        let started = Instant::now();
        let (ended, output) = self.trial.step(self.viewer, program).await?;
        if let Some(trouble) = ended.trouble {
            return Err(trouble);
        }
        step.exit_code = Some(ended.code);
        step.duration_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        let _ = tell.send(Part::Step(step)).await;
        Ok((ended.code, output))
    }
}
