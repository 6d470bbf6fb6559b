//! The patch that `skep diff` prints: the latest commit, or the work so far of the attempts under way.

use std::path::Path;
use std::time::Duration;

use skep_core::mission::expiry::Holding;
use skep_core::mission::state::Mission;
use skep_core::redact::Redactor;
use skep_core::step::End;
use skep_core::{Error, Result, blocking, scan};

use super::Views;
use crate::invocation::Invocation;
use crate::jail::View;
use crate::mission::jails::copied::{CopiedFiles, as_lost};
use crate::mission::store::refused::{print, print_redacted, was_refused};

/// After this long, a diff shows the last checkpoint and waits for no newer one.
const PATIENCE: Duration = Duration::from_secs(10);

/// Gives `emit` the patch of the files in `first`, and then that of the others.
fn print_in_order(
    folder: &Path,
    base: &str,
    commit: &str,
    first: &[String],
    mut emit: impl FnMut(Vec<u8>) -> bool,
) -> Result<()> {
    let store = crate::mission::store::open_git(folder)?;
    let is_first = |path: &str| first.iter().any(|it| it == path);
    store.patch_of(base, commit, is_first, &mut emit)?;
    store.patch_of(base, commit, |path| !is_first(path), emit)
}

impl Views {
    /// Gives `emit` the patch from the base to the latest work, whether or not that was accepted.
    pub async fn diff(
        &self,
        id: &str,
        only_latest_round: bool,
        invocation: Invocation,
        mut emit: impl FnMut(Vec<u8>) -> bool + Send + 'static,
    ) -> Result<()> {
        let running =
            Vec::from_iter(self.store.live.get(id).doing.into_values().filter_map(|it| it.checkpointing));
        crate::mission::store::checkpoints::take_now(&running, PATIENCE).await;

        let mission = self.store.mission(id).await?;
        mission.require(Holding::Workspace)?;
        let folder = self.instance.home.mission(id);
        let round = mission.continuations().next_back().filter(|_| only_latest_round);
        let base = match round {
            // Only the whole of a refused change is kept with its secrets taken out.
            Some(_) if mission.latest.as_ref().is_some_and(|latest| was_refused(&folder, latest)) => {
                return Err(Error::failed("a change that was refused is only shown whole"));
            }
            Some(task) if task.from.is_empty() => mission.head.clone(),
            Some(task) => task.from.clone(),
            None => mission.plan.base.clone(),
        };
        let unsettled = mission.tasks.iter().filter(|task| !task.is_settled());
        let checkpoints = Vec::from_iter(unsettled.filter_map(|task| task.checkpoint.clone()));
        let latest = mission.latest.clone();
        if checkpoints.iter().all(|checkpoint| latest.as_ref() == Some(checkpoint)) {
            let Some(latest) = latest else { return Ok(()) };
            let doubted = mission.proof_of(&latest).filter(|proof| !proof.doubts.is_empty());
            return match doubted.map(|proof| proof.paths.clone()) {
                Some(tests) => blocking(move || print_in_order(&folder, &base, &latest, &tests, emit)).await,
                None => blocking(move || print(&folder, &base, &latest, emit)).await,
            };
        }
        let redactor = match running.into_iter().next() {
            Some(attempt) => attempt.redactor,
            None => self.redactor_for(&mission, &invocation)?,
        };
        blocking(move || {
            let store = crate::mission::store::open_git(&folder)?;
            if let [only] = &checkpoints[..]
                && store.parent_of(only).as_ref() == Some(&mission.head)
            {
                return print_redacted(&store, &base, only, &redactor, emit);
            }
            // What has landed comes first, and then each task's own work.
            print_redacted(&store, &base, &mission.head, &redactor, &mut emit)?;
            for checkpoint in &checkpoints {
                let from = store.parent_of(checkpoint).unwrap_or_else(|| base.clone());
                print_redacted(&store, &from, checkpoint, &redactor, &mut emit)?;
            }
            Ok(())
        })
        .await
    }

    /// Gives `emit` the patch of what one step changed.
    pub async fn diff_of_step(
        &self,
        id: &str,
        step: u64,
        invocation: Invocation,
        mut emit: impl FnMut(Vec<u8>) -> bool + Send + 'static,
    ) -> Result<()> {
        let mission = self.store.mission(id).await?;
        mission.require(Holding::Workspace)?;
        let (End { from, commit, files, .. }, paths) = self.end_of_step(id, step).await?;
        let Some(from) = from else { return Ok(()) };
        let redactor = match self.store.live.get(id).doing.into_values().find_map(|it| it.checkpointing) {
            Some(attempt) => attempt.redactor,
            None => self.redactor_for(&mission, &invocation)?,
        };
        let folder = self.instance.home.mission(id);
        blocking(move || {
            // Steps that ran together share their checkpoints.
            let is_its =
                |path: &str| (paths.len() as u64) < files || paths.contains(&scan::mask(&redactor, path));
            let mut stream = redactor.stream();
            crate::mission::store::open_git(&folder)?
                .patch_of(&from, &commit, is_its, |bytes| emit(stream.push(&bytes)))?;
            emit(stream.finish());
            Ok(())
        })
        .await
    }

    /// No scan has seen a checkpoint, and the values of `--env` are not stored.
    fn redactor_for(&self, mission: &Mission, invocation: &Invocation) -> Result<Redactor> {
        let mut secrets = invocation.settings()?.secrets(&[&invocation.caller, &self.instance.own]);
        for name in &mission.plan.authority.grant().variables {
            let value = invocation.passed.variable(name).ok_or_else(|| {
                Error::failed(format!(
                    "the work so far may hold the value of --env {name}, which is needed to hide it"
                ))
                .hint(format!(
                    "export {name} on the brain's machine, and run `skep diff {}` there",
                    mission.id
                ))
            })?;
            secrets.push((name.clone(), value.clone()));
        }
        let view = View::of_image(&self.instance.home);
        let paths = &mission.plan.authority.grant().copied;
        let (copied, missing) = CopiedFiles::read(&mission.plan.repo, paths, &view, &Redactor::new([])?);
        missing.map(as_lost).map_or(Ok(()), Err)?;
        secrets.extend(copied.secrets);
        Redactor::new(secrets)
    }
}
