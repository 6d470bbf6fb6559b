//! Fetches a damaged mirror anew. The branches that missions have added to it stay.

use std::fs;

use skep_core::Result;
use skep_core::error::Context;

use super::soundness::{Manifest, move_packs};
use crate::pack::PARTS;
use crate::{Source, Wire};

const MEND: &str = "fetch a damaged mirror anew";

impl Source {
    /// Gives a new handle if this mirror was damaged. It reads all of it, so it is for after a failure.
    /// The caller holds the mirror's lock.
    pub fn mended(&self, wire: impl FnOnce() -> Result<Wire>) -> Result<Option<Self>> {
        let folder = self.repo.path();
        let packs = folder.join("objects/pack");
        let damaged = Manifest::of(&packs).context(MEND)?.damaged_packs(&packs);
        let mut fetched = self.repo.references_glob("refs/remotes/*").context(MEND)?;
        if damaged.is_empty() && fetched.all(|it| it.is_ok_and(|branch| branch.peel_to_tree().is_ok())) {
            return Ok(None);
        }
        let spare = tempfile::tempdir_in(folder.parent().unwrap_or(folder)).context(MEND)?;
        let (fresh, _alone) = Self::mirror(spare.path())?;
        fresh.fetch_everything(&wire()?)?;
        move_packs(&spare.path().join("objects/pack"), &packs)?;
        for file in damaged.iter().flat_map(|pack| PARTS.map(|part| pack.with_extension(part))) {
            // The damage may be that the file has gone.
            let _ = fs::remove_file(file);
        }
        // A branch that has gone from the remote would name a commit that nothing holds now.
        let mirror = Self::open_exactly(folder)?;
        for mut branch in mirror.repo.references_glob("refs/remotes/*").context(MEND)?.flatten() {
            if branch.peel_to_tree().is_err() {
                branch.delete().context(MEND)?;
            }
        }
        Ok(Some(mirror))
    }
}
