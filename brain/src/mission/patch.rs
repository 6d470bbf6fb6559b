//! The patch that `skep diff` prints: the latest commit, or the work so far of the attempts under way.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use skep_core::error::Context;
use skep_core::redact::Redactor;
use skep_core::{Error, Result, blocking};
use skep_git::Store;
use skep_proto::CHUNK_BYTES;

use super::checkpoint;
use super::expiry::Holding;
use super::outfit::Surroundings;
use super::state::Mission;
use crate::Brain;
use crate::config::Config;

const KEEP: &str = "keep the refused change";
/// After this long, a diff shows the last checkpoint and waits for no newer one.
const PATIENCE: Duration = Duration::from_secs(10);

fn kept(folder: &Path, commit: &str) -> PathBuf {
    folder.join(format!("{commit}.patch"))
}

pub fn was_refused(folder: &Path, commit: &str) -> bool {
    kept(folder, commit).exists()
}

/// For a commit that has passed the guards after all. If this fails, `skep jail --from` only skips `setup`.
pub fn forget_refusal(folder: &Path, commit: &str) {
    if let Err(error) = std::fs::remove_file(kept(folder, commit)) {
        tracing::warn!("could not remove the refused patch of {commit}: {error}");
    }
}

/// A refused change may hold one of the brain's secrets, and a later brain would not know it. So
/// its patch is written now, redacted.
pub fn keep_redacted(
    folder: &Path,
    store: &Store,
    base: &str,
    commit: &str,
    redactor: &Redactor,
) -> Result<()> {
    let mut file = BufWriter::new(File::create(kept(folder, commit)).context(KEEP)?);
    let mut written = Ok(());
    let printed = print_redacted(store, base, commit, redactor, |bytes| {
        written = file.write_all(&bytes);
        written.is_ok()
    });
    written.and_then(|()| file.flush()).context(KEEP)?;
    printed
}

fn print_redacted(
    store: &Store,
    base: &str,
    commit: &str,
    redactor: &Redactor,
    mut emit: impl FnMut(Vec<u8>) -> bool,
) -> Result<()> {
    let mut stream = redactor.stream();
    store.patch(base, commit, |bytes| emit(stream.push(&bytes)))?;
    emit(stream.finish());
    Ok(())
}

/// Gives `emit` the patch, until it returns false.
fn print(folder: &Path, base: &str, commit: &str, mut emit: impl FnMut(Vec<u8>) -> bool) -> Result<()> {
    let Ok(file) = File::open(kept(folder, commit)) else {
        return super::store(folder)?.patch(base, commit, emit);
    };
    loop {
        let mut chunk = Vec::new();
        if (&file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk).context("read the refused change")? == 0
            || !emit(chunk)
        {
            return Ok(());
        }
    }
}

impl Brain {
    /// Gives `emit` the patch from the base to the latest work, whether or not that was accepted.
    pub async fn diff(
        &self,
        id: &str,
        around: Surroundings,
        mut emit: impl FnMut(Vec<u8>) -> bool + Send + 'static,
    ) -> Result<()> {
        let running = Vec::from_iter(self.live.get(id).doing.into_values().filter_map(|it| it.checkpointing));
        checkpoint::take_now(&running, PATIENCE).await;

        let mission = self.mission(id).await?;
        mission.require(Holding::Workspace)?;
        let folder = self.home.mission(id);
        let base = mission.plan.base.clone();
        let unsettled = mission.tasks.iter().filter(|task| !task.is_settled());
        let checkpoints = Vec::from_iter(unsettled.filter_map(|task| task.checkpoint.clone()));
        let latest = mission.latest.clone();
        if checkpoints.iter().all(|checkpoint| latest.as_ref() == Some(checkpoint)) {
            return blocking(move || latest.map_or(Ok(()), |latest| print(&folder, &base, &latest, emit)))
                .await;
        }
        let redactor = match running.into_iter().next() {
            Some(attempt) => attempt.redactor,
            None => self.redactor_for(&mission, &around)?,
        };
        blocking(move || {
            let store = super::store(&folder)?;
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

    /// No scan has seen a checkpoint, and the values of `--env` are not stored.
    fn redactor_for(&self, mission: &Mission, around: &Surroundings) -> Result<Redactor> {
        let mut secrets = Config::load(&self.home)?.secrets(&[&around.caller, &self.own]);
        for name in &mission.plan.authority.grant().variables {
            let value = around.passed.variable(name).ok_or_else(|| {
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
        Redactor::new(secrets)
    }
}
