//! Uploads the LFS objects that a mission made to its forge.

use serde_json::json;
use skep_core::Result;
use skep_core::error::Context;

use super::batch::{self, Body, MAX_OBJECTS};
use crate::{Store, Wire};

impl Store {
    /// It comes before the push, so that no branch names an object that the forge lacks.
    pub(crate) fn upload_lfs_objects(
        &self,
        wire: &Wire,
        branch: &str,
        base: &str,
        commit: &str,
    ) -> Result<()> {
        for some in self.made_lfs_objects(base, commit)?.chunks(MAX_OBJECTS) {
            let pointers = Vec::from_iter(some.iter().map(|(pointer, _)| pointer));
            for ((pointer, file), actions) in
                some.iter().zip(batch::ask(wire, "upload", Some(branch), &pointers)?)
            {
                let actions = actions?;
                let Some(upload) = actions.upload else { continue };
                let content = std::fs::read(file).context("read an LFS object")?;
                batch::answer(wire, upload.send(wire, Body::Object(content))?)?;
                if let Some(verify) = actions.verify {
                    batch::answer(wire, verify.send(wire, Body::Json(json!(pointer)))?)?;
                }
            }
        }
        Ok(())
    }
}
