//! The folder of a mission that is being admitted.

use std::fs;
use std::path::Path;

use skep_core::Result;
use skep_core::error::Context;
use skep_core::home::Home;
use tempfile::{TempDir, TempPath};

/// It has an empty file for each mission that has a folder and may not be in the ledger yet.
pub const ADMITTING: &str = "admitting";

/// A new mission's folder. Unless it is kept, it is removed by this brain or by the next.
pub struct NewFolder {
    folder: TempDir,
    _mark: TempPath,
}

impl NewFolder {
    pub fn make(home: &Home, id: &str) -> Result<Self> {
        let marks = home.state.join(ADMITTING);
        let missions = home.mission("");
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
