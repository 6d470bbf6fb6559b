//! Brings the commits of a base's submodules into a mission's store, without their history.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use git2::{Oid, Repository};
use skep_core::error::Context;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};

use crate::attributes::is_attributes;
use crate::survey::{Question, Survey};
use crate::tree::Leaf;
use crate::{SUBMODULE, Source, Store, attributes, history, oid};

/// Nested ones included.
pub(super) const MAX_SUBMODULES: usize = 1000;

/// A submodule that the operator's checkout does not have. All of it is the repository's word.
pub struct Wanted {
    pub path: String,
    /// A URL or a host path, with any relative start resolved.
    pub address: String,
    pub commit: String,
}

impl Store {
    /// Validates the base's tree, and copies each submodule from the checkout if that has it, or else
    /// from what `obtain` gives. `address` is where the repository itself came from, and `added` hears of
    /// each commit that is copied. Returns the paths that stay empty.
    pub fn add_submodules(
        &self,
        source: Option<&Source>,
        base: &str,
        address: String,
        mut obtain: impl FnMut(&Wanted) -> Result<Option<Source>>,
        mut added: impl FnMut(&Source, &str) -> Result<()>,
    ) -> Result<Vec<String>> {
        let mut pending = vec![(PathBuf::new(), oid(base)?, address)];
        let mut empty = Vec::new();
        let mut count = 0;
        while let Some((folder, commit, address)) = pending.pop() {
            let leaves = &self.survey(&commit.to_string())?.picked;
            count += leaves.len();
            if count > MAX_SUBMODULES {
                return Err(Error::failed(format!("the repository has over {MAX_SUBMODULES} submodules")));
            }
            let listing =
                if leaves.is_empty() { None } else { self.text(&commit.to_string(), ".gitmodules")? };
            let addresses = addresses(&listing.unwrap_or_default());
            for (at, id) in leaves {
                let inner = folder.join(at);
                let path = inert_line(inner.as_os_str().as_encoded_bytes(), 200);
                let named =
                    addresses.get(at.as_os_str().as_encoded_bytes()).map(|named| resolve(&address, named));
                if self.repo.find_commit(*id).is_ok() {
                    pending.push((inner, *id, named.unwrap_or_default()));
                    continue;
                }
                let local = source.and_then(|it| checked_out(&it.repo.workdir()?.join(&inner), *id));
                let module = match (local, named.clone()) {
                    (None, Some(address)) => {
                        let wanted = Wanted { path: path.clone(), address, commit: id.to_string() };
                        obtain(&wanted)?
                    }
                    (local, _) => local.map(Source::of),
                };
                let Some(module) = module else {
                    empty.push(path);
                    continue;
                };
                history::copy_alone(&module.repo, *id, &self.objects().join("pack"))?;
                self.repo.odb().and_then(|odb| odb.refresh()).context("read a submodule")?;
                added(&module, &id.to_string())?;
                pending.push((inner, *id, named.unwrap_or_default()));
            }
        }
        Ok(empty)
    }

    /// Validates the commit's tree, and picks its submodules.
    pub(super) fn survey(&self, commit: &str) -> Result<Survey> {
        let mut survey = self.survey_with_attributes(commit)?;
        survey.picked.retain(|(path, _)| !path.ends_with(attributes::FILE));
        Ok(survey)
    }

    /// The ids of the commit's `.gitattributes` files.
    pub(super) fn attribute_files(&self, commit: &str) -> Result<Vec<Oid>> {
        let picked = self.survey_with_attributes(commit)?.picked.into_iter();
        Ok(picked.filter(|(path, _)| path.ends_with(attributes::FILE)).map(|(_, id)| id).collect())
    }

    /// One question picks both, so that a large tree is read once.
    fn survey_with_attributes(&self, commit: &str) -> Result<Survey> {
        let is_wanted = |leaf: &Leaf| leaf.mode == SUBMODULE || is_attributes(&leaf.path);
        let pick = |leaf: &Leaf| is_wanted(leaf).then(|| (Path::new("").join(&leaf.path), leaf.id));
        Question { name: "submodules", pick: &pick }.ask(&self.repo, self.tree_of(commit)?)
    }
}

/// The repository at `at`, if no link leads there and it has `commit`.
fn checked_out(at: &Path, commit: Oid) -> Option<Repository> {
    let module = Repository::open(at).ok().filter(|_| at.canonicalize().is_ok_and(|real| real == at))?;
    module.find_commit(commit).is_ok().then_some(())?;
    Some(module)
}

/// Each submodule's address by its path, unless it is marked as not to be updated. libgit2 is not
/// asked, because it would follow an `include` out of the repository.
fn addresses(gitmodules: &str) -> HashMap<Vec<u8>, String> {
    let mut sections: Vec<HashMap<String, &str>> = Vec::new();
    for line in gitmodules.lines().map(str::trim) {
        match (line.split_once('='), sections.last_mut()) {
            _ if line.starts_with('[') => sections.push(HashMap::new()),
            (Some((key, value)), Some(section)) => {
                let quoted = value.trim().strip_prefix('"').and_then(|rest| rest.split('"').next());
                let value = quoted.or(value.split(['#', ';']).next().map(str::trim));
                section.insert(key.trim().to_lowercase(), value.unwrap_or_default());
            }
            _ => {}
        }
    }
    let entry = |section: &HashMap<String, &str>| {
        Some((
            section.get("path")?.trim_end_matches('/').as_bytes().to_vec(),
            (*section.get("url")?).to_owned(),
        ))
    };
    sections.iter().filter(|section| section.get("update") != Some(&"none")).filter_map(entry).collect()
}

/// An address that starts with `./` or `../` is relative to the one of the repository above.
fn resolve(above: &str, address: &str) -> String {
    if !address.starts_with("./") && !address.starts_with("../") {
        return address.to_owned();
    }
    let mut start = above.trim_end_matches('/').to_owned() + "/";
    let mut rest = address.trim_start_matches("./");
    while let Some(after) = rest.strip_prefix("../") {
        start.pop();
        start.truncate(start.rfind(['/', ':']).map_or(0, |end| end + 1));
        rest = after;
    }
    start + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_addresses_start_at_the_repository_above() {
        for (above, address, expected) in [
            ("https://forge.test/acme/app.git", "../lib.git", "https://forge.test/acme/lib.git"),
            ("git@forge.test:acme/app", "../../other/lib", "git@forge.test:other/lib"),
            ("/src/app/", "./vendor/lib", "/src/app/vendor/lib"),
            ("/src/app", "https://forge.test/a/b", "https://forge.test/a/b"),
        ] {
            assert_eq!(resolve(above, address), expected);
        }
    }

    #[test]
    fn gitmodules_is_read_as_people_write_it() {
        let text = "[submodule \"a\"]\n\tURL = ../a # ours\n\tpath=\"a b\"\n[submodule \"b\"]\npath = b\nurl = x\nupdate = none";
        assert_eq!(addresses(text), [(b"a b".to_vec(), "../a".to_owned())].into());
    }
}
