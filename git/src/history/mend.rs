//! Copies a mission's history anew if its packs are damaged. They are the cache's files too.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skep_core::Result;
use skep_core::error::Context;

use super::soundness::{Manifest, move_packs};
use crate::{Source, Store, oid};

const NOTE: &str = "history.json";
const MEND: &str = "copy the repository's history anew";

/// Where a store's history came from.
#[derive(Serialize, Deserialize)]
struct Provenance {
    git_folder: PathBuf,
    base: String,
    cache: PathBuf,
    packs: Manifest,
}

impl Store {
    /// It must come before anything else is added to the store's packs.
    pub(crate) fn note_history(&self, source: &Source, base: &str, cache: &Path) -> Result<()> {
        self.write_provenance(&Provenance {
            git_folder: source.repo.commondir().to_owned(),
            base: base.to_owned(),
            cache: cache.to_owned(),
            packs: Manifest::of(&self.objects().join("pack")).context(MEND)?,
        })
    }

    fn write_provenance(&self, provenance: &Provenance) -> Result<()> {
        // A path that is not UTF-8 can't be noted, and then the history can't be mended.
        let Ok(json) = serde_json::to_vec(provenance) else { return Ok(()) };
        self.write_note(NOTE, &json).context("note where the history came from")
    }

    /// Runs `work`, and once more if it failed over a damaged history that could be mended.
    pub fn mending<T>(&self, mut work: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        match work(self) {
            Err(_) if self.mend() => work(&Self::open(self.path())?),
            done => done,
        }
    }

    /// Whether the history was damaged and is now whole. It reads all of it, so it is for after a failure.
    pub fn mend(&self) -> bool {
        self.try_to_mend().unwrap_or_else(|error| {
            tracing::warn!("{error}");
            false
        })
    }

    fn try_to_mend(&self) -> Result<bool> {
        let packs = self.objects().join("pack");
        let _alone = File::open(&packs).and_then(|folder| folder.lock().map(|()| folder)).context(MEND)?;
        let Some(noted) = self.record::<Provenance>(NOTE)? else { return Ok(false) };
        if noted.packs.holds(&packs, u64::MAX) {
            return Ok(false);
        }
        let source = Source::open_exactly(&noted.git_folder)?;
        super::forget(&source.repo, &noted.cache)?;
        let fresh = tempfile::tempdir_in(self.path()).context(MEND)?;
        let made = fresh.path().join("objects/pack");
        fs::create_dir_all(&made).context(MEND)?;
        super::copy(&source.repo, oid(&noted.base)?, &noted.cache, fresh.path())?;
        let renamed = move_packs(&made, &packs)?;
        for name in noted.packs.names() {
            // The damage may be that the file has gone.
            let _ = fs::remove_file(packs.join(name));
        }
        self.write_provenance(&Provenance { packs: renamed, ..noted }).map(|()| true)
    }
}
