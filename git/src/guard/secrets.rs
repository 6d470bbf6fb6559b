//! Finds the secrets that a change adds to its base.

use std::borrow::Cow;
use std::path::PathBuf;

use bstr::ByteSlice;
use git2::{Oid, Repository};
use skep_core::error::Context;
use skep_core::{Result, scan};

use super::sought::Sought;
use super::{COMPARE, Guard, MAX_REFUSALS};
use crate::RepoPath;
use crate::lfs::Pointer;

/// A file or a link that a change adds or replaces.
pub struct Changed {
    pub path: RepoPath,
    pub old: Option<Oid>,
    pub new: Oid,
}

/// Gives the file of an LFS object that is to be scanned in place of its pointer.
type LfsFile<'a> = &'a dyn Fn(&Pointer) -> Option<PathBuf>;

impl Guard {
    /// Names each file with a secret that the tree `root` does not have.
    pub(crate) fn leaks(
        &self,
        repo: &Repository,
        root: Oid,
        files: &[Changed],
        lfs_file: LfsFile<'_>,
    ) -> Result<Vec<String>> {
        // A first round learns which secrets to seek in the rest of the base. Most changes have none.
        let mut sought = Sought::default();
        let leaks = self.of_files(repo, files, lfs_file, &mut |text| sought.add(text))?;
        if sought.is_empty() {
            return Ok(leaks);
        }
        // A base that can't be read excuses nothing.
        let held = sought.held_by(repo, root).unwrap_or_default();
        self.of_files(repo, files, lfs_file, &mut |text| held.contains(text))
    }

    pub(super) fn of_files(
        &self,
        repo: &Repository,
        files: &[Changed],
        lfs_file: LfsFile<'_>,
        held_elsewhere: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<Vec<String>> {
        let mut leaks = Vec::new();
        for Changed { path, old, new } in files {
            let old = old.map(|id| repo.find_blob(id)).transpose().context(COMPARE)?;
            let new = repo.find_blob(*new).context(COMPARE)?;
            let content = match Pointer::parse(new.content()).and_then(|pointer| lfs_file(&pointer)) {
                Some(file) => Cow::Owned(std::fs::read(file).context("read an LFS object")?),
                None => Cow::Borrowed(new.content()),
            };
            let mut held_by_base = |text: &[u8]| {
                old.as_ref().is_some_and(|old| old.content().contains_str(text)) || held_elsewhere(text)
            };
            leaks.extend(self.of_secrets(path, &content, &mut held_by_base));
            if leaks.len() == MAX_REFUSALS {
                break;
            }
        }
        Ok(leaks)
    }

    fn of_secrets(
        &self,
        path: &RepoPath,
        content: &[u8],
        held_by_base: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Option<String> {
        let is_fixture = self.fixtures.covers(path);
        // A fixture's made-up secrets must not use up the search of the base.
        if is_fixture && !scan::scan(&self.redactor, path.bytes(), content, &mut |_| false)?.own {
            return None;
        }
        let leak = scan::scan(&self.redactor, path.bytes(), content, held_by_base);
        let leak = leak.filter(|leak| leak.own || !is_fixture)?;
        let place = leak.line.map_or("in its name".to_owned(), |line| format!("on line {line}"));
        let remedy = if leak.own { "" } else { " (--allow-secret admits a fixture)" };
        Some(format!("{} has a secret {place}: {}{remedy}", self.name(path), leak.what))
    }
}
