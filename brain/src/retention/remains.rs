//! Removes what a killed brain left half-written. It needs no window, and must run before any work starts.

use std::fs;
use std::path::Path;

use tempfile::{TempDir, TempPath};
use walkdir::WalkDir;

use super::folder;
use crate::error::Context;
use crate::home::Home;
use crate::{Brain, Result};

/// It has an empty file for each mission that has a folder and may not be in the ledger yet.
const ADMITTING: &str = "admitting";

/// A new mission's folder. Unless it is kept, it is removed by this brain or by the next.
pub(crate) struct NewFolder {
    folder: TempDir,
    _mark: TempPath,
}

impl NewFolder {
    pub fn make(home: &Home, id: &str) -> Result<Self> {
        let (marks, missions) = (home.state.join(ADMITTING), home.mission(""));
        let make = || {
            [&marks, &missions].into_iter().try_for_each(fs::create_dir_all)?;
            let mut named = tempfile::Builder::new();
            named.prefix(id).rand_bytes(0);
            let _mark = named.tempfile_in(&marks)?.into_temp_path();
            named.tempdir_in(&missions).map(|folder| Self { folder, _mark })
        };
        make().context("make the mission's folder")
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn keep(self) {
        drop(self.folder.keep());
    }
}

impl Brain {
    /// What can't be removed is logged, and the brain starts all the same.
    pub(crate) async fn clear_remains(&self) {
        if let Err(error) = self.try_to_clear_remains().await {
            tracing::warn!("{error}");
        }
    }

    async fn try_to_clear_remains(&self) -> Result<()> {
        let state = &self.home.state;
        for id in self.ledger.transact(|entry| entry.active_mission_ids()).await? {
            clear_repository(&self.home.mission(&id).join("git"))?;
        }
        for tree in folder::made_by_skep(&state.join("remotes"))? {
            if folder::is_temporary(&tree) { folder::remove(&tree) } else { clear_repository(&tree) }?;
        }
        let histories = folder::made_by_skep(&state.join("history"))?;
        histories.iter().filter(|it| folder::is_temporary(it)).try_for_each(|it| folder::remove(it))?;
        for mark in folder::entries(&state.join(ADMITTING))? {
            let id = mark.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let own = self.home.mission(&id);
            if self.ledger.transact(move |entry| entry.mission_revision(&id)).await?.is_none() {
                folder::remove(&own)?;
            }
            folder::remove(&mark)?;
        }
        folder::remove(&state.join("trials"))
    }
}

/// Removes libgit2's temporary files and its locks, each of which would stop every later write of its file.
fn clear_repository(git: &Path) -> Result<()> {
    let holds_none = |folder: &Path| {
        let is_loose = folder.parent() == Some(&git.join("objects"))
            && folder.file_name().is_some_and(|it| it.len() == 2);
        is_loose || folder == git.join("logs")
    };
    for entry in WalkDir::new(git).into_iter().filter_entry(|it| !holds_none(it.path())).flatten() {
        let (name, is_object) =
            (entry.file_name().to_string_lossy(), entry.path().starts_with(git.join("objects")));
        if entry.file_type().is_file() && (name.ends_with(".lock") || (is_object && name.contains("_git2_")))
        {
            folder::remove(entry.path())?;
        }
    }
    Ok(())
}
