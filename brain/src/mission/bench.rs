//! A fresh workspace of one commit, and the shell lines that run on it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use futures_util::{StreamExt, stream};
use skep_proto::v1::{Output, ServiceNeed};
use tokio::sync::mpsc;

use super::capture::Capture;
use super::drive::Drive;
use super::event::{Event, Outcome};
use super::missing::missing_tool;
use super::outfit::{Step, plain};
use super::services::Company;
use super::state::{CheckResult, Plan};
use crate::authority::Grant;
use crate::config::Config;
use crate::jail::{self, Checkout, Scratch, Seeding};
use crate::terminal::inert_line;
use crate::{Error, Result};

pub struct Bench<'a> {
    drive: &'a Drive,
    pub scratch: Scratch,
    pub read_only: BTreeSet<PathBuf>,
}

/// What follows `setup` on a workspace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    Runner,
    Checks,
}

impl Drive {
    /// A workspace of `commit` on which `setup` has run, and the line that failed, if one did. For a runner
    /// no path is read-only, and on the base commit what `setup` leaves is cached.
    pub(super) async fn bench(&self, commit: &str, user: User) -> Result<(Bench<'_>, Option<CheckResult>)> {
        let protection = (user == User::Checks).then(|| self.protection()).transpose()?;
        let (plan, at) = (&self.mission.plan, commit.to_owned());
        let (base, is_dirty) = (plan.base.clone(), plan.start.dirty);
        let look = self.in_store(move |store| {
            let is_bees = store.is_made_by_skep(&base);
            // No later mission descends from uncommitted work.
            let anchor = is_dirty.then(|| store.parent_of(&base)).flatten().unwrap_or(base);
            let read_only = protection.map(|it| store.protected_paths(&at, &it)).transpose()?;
            Ok((store.path().to_owned(), anchor, read_only.unwrap_or_default(), is_bees))
        });
        let ((store, anchor, read_only, is_bees), jailer) = (look.await?, &self.outfit.jailer);
        // A bee's work is vetted only once someone has put it on a branch of their own.
        let branch = plan.start.branch.as_ref().filter(|name| !plan.base.starts_with(*name));
        let is_vetted = branch.map_or(!is_bees, |name| !name.split('/').any(|part| part == "skep"));
        let is_on_base = user == User::Runner && commit == plan.base && is_vetted;
        let seeding = self.setup_key().await?.map(|key| Seeding { key, reuses: true, is_on_base });
        let mut wanted = Checkout { store, commit: commit.to_owned(), anchor, seeding };
        loop {
            if self.outfit.config.jail.is_in_pods() {
                self.show_phase("waiting for a pod");
            }
            let scratch = self.stop.run_until_cancelled(jailer.workspace(wanted.clone())).await;
            let scratch = scratch.ok_or_else(|| Error::failed("stopped"))??;
            let (mut bench, began) =
                (Bench { drive: self, scratch, read_only: read_only.clone() }, Instant::now());
            let failed = bench.set_up().await;
            // A line may not bear being run twice, or fit beside its seed. Only a failure from nothing counts.
            let may_be_seeds = !matches!(failed, Ok(None)) && bench.scratch.seed().is_some();
            if let Some(seeding) =
                wanted.seeding.as_mut().filter(|_| may_be_seeds && !self.stop.is_cancelled())
            {
                seeding.reuses = false;
                continue;
            }
            let failed = failed?;
            if user == User::Runner && !plan.setup.is_empty() {
                let pristine = (is_on_base && failed.is_none()).then(|| began.elapsed());
                bench.scratch = jailer.freeze(bench.scratch, pristine).await?;
            }
            return Ok((bench, failed));
        }
    }

    /// What two missions must have in common to share what `setup` leaves. `None` if it must not be kept:
    /// a passed variable may be a secret.
    async fn setup_key(&self) -> Result<Option<String>> {
        let Plan { setup, repo, repo_keys, start, .. } = &self.mission.plan;
        if setup.is_empty() || !self.mission.plan.authority.grant().variables.is_empty() {
            return Ok(None);
        }
        let (authority, Config { egress, indexes, .. }) = (self.authority().await?, &self.outfit.config);
        let Grant { tier, mounts, hosts, setup_hosts, .. } = authority.grant();
        let repository = (repo, repo_keys, &start.uploader);
        let indexes = Vec::from_iter(indexes.values().map(|index| index.url.as_str()));
        let (reach, tools) = ((hosts, setup_hosts, &egress.private, indexes), self.outfit.view.variables());
        Ok(Some(format!("{:?}", (repository, tier, setup, mounts, reach, tools))))
    }

    /// Runs `setup` and then `checks` on `commit`. A failed `setup` line is the only result.
    async fn judge(&self, commit: &str, checks: &[String]) -> Result<Vec<CheckResult>> {
        let (bench, failed) = self.bench(commit, User::Checks).await?;
        if let Some(failed) = failed {
            return Ok(vec![failed]);
        }
        let mut results = Vec::new();
        for line in checks {
            results.push(bench.line("check", line).await?);
        }
        Ok(results)
    }

    pub(super) async fn check(&self, task: usize, commit: String) -> Result<Outcome> {
        Ok(Outcome::Checked { results: self.judge(&commit, self.mission.checks_of(task)).await?, commit })
    }

    /// Every check runs, since one may need what another has built.
    pub(super) async fn check_base(&self) -> Result<Event> {
        let checks = &self.mission.plan.checks;
        Ok(Event::BaseChecked { results: self.judge(&self.mission.plan.base, checks).await? })
    }
}

impl Bench<'_> {
    /// Returns the line that failed, if one did.
    async fn set_up(&self) -> Result<Option<CheckResult>> {
        for line in &self.drive.mission.plan.setup {
            let result = self.line("setup", line).await?;
            if result.exit_code != 0 {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }

    async fn line(&self, purpose: &'static str, line: &str) -> Result<CheckResult> {
        let drive = self.drive;
        let on_base = if drive.task.is_none() { " on the base commit" } else { "" };
        let seed = self.scratch.seed().filter(|_| purpose == "setup");
        let cached = seed.map(|seed| format!(", cached from {seed:.12}")).unwrap_or_default();
        let phase = format!("{purpose}{on_base}{cached}: {}", inert_line(line, 200));
        let mut capture = drive.begin_phase(&phase)?;
        let company = match purpose {
            "setup" => Company::default(),
            _ => drive.company(&phase, ServiceNeed::Throughout, ())?,
        };
        let authority = drive.authority().await?;
        let (output, mut printed) = mpsc::channel::<Output>(4);
        let step = Step {
            purpose,
            authority: if purpose == "setup" { authority.for_setup() } else { authority.for_check() },
            launch: plain([jail::shell(), "-c", line].map(String::from).into()),
            scratch: &self.scratch,
            objects: Some(&drive.objects),
            read_only: &self.read_only,
            input: stream::empty().boxed(),
            output,
            changes: None,
            gateway: None,
            tools: None,
            witness: drive.witness(format!("bee:{}/{purpose}", drive.mission.id), || ()),
        };
        let listen = async {
            while let Some(Output { data, stderr }) = printed.recv().await {
                drive.show_output(&capture.push(&data, stderr));
            }
        };
        let started = Instant::now();
        let (ended, ()) = tokio::join!(drive.outfit.run_with(company, None, step, &drive.stop), listen);
        if let Some(fault) = ended.as_ref().ok().and_then(|(_, faults)| faults.fatal.as_ref()) {
            capture.push(format!("\nskep: {fault}\n").as_bytes(), true);
        }
        let ((ended, _), output) = (ended?, Capture::finish(capture)?);
        if let Some(trouble) = ended.trouble {
            return Err(trouble);
        }
        // No attempt can mend a tool that the line itself names and the jail lacks.
        if let Some(tool) = missing_tool(line, ended.code, &output) {
            return Err(jail::missing_tool(tool));
        }
        Ok(CheckResult {
            command: line.to_owned(),
            exit_code: ended.code,
            duration_ms: u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX),
            output: (ended.code != 0).then_some(output),
            passed_on_base: None,
        })
    }
}
