//! A caller's checkout, when the brain is elsewhere: what it sends, and how it takes a branch back.

use std::collections::HashSet;
use std::io::Read;

use git2::{ObjectType, Oid, Repository, Sort};
use skep_core::error::Context;
use skep_core::{Error, Result};

use crate::{FOLDER, SUBMODULE, Source, oid};

/// The most commits that one side names to the other.
pub const MAX_OFFERED: usize = 10_000;
const READ: &str = "read the repository's history";

/// The objects that a brain lacks.
#[derive(Default)]
pub struct MissingObjects {
    objects: Vec<Oid>,
    pub commits: usize,
    pub bytes: u64,
}

impl MissingObjects {
    pub fn objects(&self) -> u64 {
        self.objects.len() as u64
    }
}

/// What is in `root`, and not `seen` before.
fn contents(repo: &Repository, root: Oid, seen: &mut HashSet<Oid>) -> Result<Vec<Oid>, git2::Error> {
    let mut found = Vec::new();
    let mut pending = vec![(root, FOLDER)];
    while let Some((id, mode)) = pending.pop() {
        if mode != SUBMODULE && seen.insert(id) {
            found.push(id);
            if mode == FOLDER {
                pending.extend(repo.find_tree(id)?.iter().map(|entry| (entry.id(), entry.filemode())));
            }
        }
    }
    Ok(found)
}

impl Source {
    /// The name that `git config skep.repo` gives this repository on a remote brain.
    pub fn brains_name(&self) -> Option<String> {
        self.config().ok()?.text("skep.repo").filter(|name| !name.trim().is_empty())
    }

    /// The branch that `name`, or else `HEAD`, stands for.
    pub fn branch_of(&self, name: Option<&str>) -> Option<String> {
        let found = self.repo.revparse_ext(name.unwrap_or("HEAD")).ok()?.1?.resolve().ok()?;
        let short = String::from_utf8(found.shorthand_bytes().to_vec()).ok();
        short.filter(|_| found.is_branch() || found.is_remote())
    }

    /// The branch of origin's that `branch` goes to, and whether that holds `commit`, as of the last fetch.
    pub fn upstream(&self, branch: Option<&str>, commit: &str) -> Option<(String, bool)> {
        let merge = |name: &str| self.config().ok()?.text(&format!("branch.{name}.merge"));
        let names = [branch.map(str::to_owned), branch.and_then(merge), self.branch_of(Some("origin/HEAD"))];
        names.into_iter().flatten().find_map(|name| {
            let name = name.trim_start_matches("refs/heads/").trim_start_matches("origin/");
            let tip = self.repo.refname_to_id(&format!("refs/remotes/origin/{name}")).ok()?;
            Some((name.to_owned(), crate::descends(&self.repo, tip, oid(commit).ok()?)))
        })
    }

    /// The newest commits in the history of `commit`, or else of all branches.
    pub fn recent(&self, commit: Option<&str>) -> Result<Vec<String>> {
        let mut walk = self.repo.revwalk().context(READ)?;
        match commit {
            Some(commit) => walk.push(oid(commit)?).context(READ)?,
            None => {
                ["heads", "remotes"].into_iter().try_for_each(|refs| walk.push_glob(refs)).context(READ)?
            }
        }
        walk.set_sorting(Sort::TIME).context(READ)?;
        walk.take(MAX_OFFERED).map(|id| id.map(|id| id.to_string())).collect::<Result<_, _>>().context(READ)
    }

    /// All that `commit` reaches and the commits `known` do not.
    pub fn parcel(&self, commit: &str, known: &[String]) -> Result<MissingObjects> {
        let repo = &self.repo;
        let mut walk = self.repo.revwalk().context(READ)?;
        walk.push(oid(commit)?).context(READ)?;
        known.iter().try_for_each(|id| walk.hide(oid(id)?).context(READ))?;
        let new: HashSet<Oid> = walk.collect::<Result<_, _>>().context(READ)?;
        let cuts = std::fs::read_to_string(repo.commondir().join("shallow")).unwrap_or_default();
        if cuts.lines().any(|cut| oid(cut).is_ok_and(|cut| new.contains(&cut))) {
            return Err(Error::usage("this clone is shallow, and the brain lacks the rest of its history")
                .hint("run `git fetch --unshallow`"));
        }
        let gather = || -> Result<MissingObjects, git2::Error> {
            let mut seen = HashSet::new();
            let mut objects = Vec::from_iter(new.iter().copied());
            let odb = repo.odb()?;
            for id in &new {
                for parent in repo.find_commit(*id)?.parent_ids().filter(|parent| !new.contains(parent)) {
                    contents(repo, repo.find_commit(parent)?.tree_id(), &mut seen)?;
                }
            }
            for id in &new {
                objects.extend(contents(repo, repo.find_commit(*id)?.tree_id(), &mut seen)?);
            }
            let sizes = objects.iter().map(|id| odb.read_header(*id).map(|(size, _)| size as u64));
            Ok(MissingObjects { bytes: sizes.sum::<Result<_, _>>()?, commits: new.len(), objects })
        };
        gather()
            .context(READ)
            .map_err(|error| error.hint("a partial clone may lack old files; use a whole one"))
    }

    /// Gives `emit` each object's kind and content, until it returns false.
    pub fn send(
        &self,
        parcel: &MissingObjects,
        mut emit: impl FnMut(&'static str, &[u8]) -> bool,
    ) -> Result<()> {
        let odb = self.repo.odb().context(READ)?;
        for id in &parcel.objects {
            let object = odb.read(*id).context(READ)?;
            let kind = match object.kind() {
                ObjectType::Commit => "commit",
                ObjectType::Tree => "tree",
                _ => "blob",
            };
            if !emit(kind, object.data()) {
                break;
            }
        }
        Ok(())
    }

    /// Gives `emit` a pack of all that `commit` reaches and the commits `known` do not, until it returns false.
    pub fn pack(&self, commit: &str, known: &[String], emit: impl FnMut(&[u8]) -> bool) -> Result<()> {
        let commit = oid(commit)?;
        let known = known.iter().map(|id| oid(id)).collect::<Result<Vec<_>>>()?;
        let write = || {
            let mut walk = self.repo.revwalk()?;
            let mut pack = self.repo.packbuilder()?;
            walk.push(commit)?;
            known
                .iter()
                .filter(|id| self.repo.find_commit(**id).is_ok())
                .try_for_each(|id| walk.hide(*id))?;
            pack.insert_walk(&mut walk)?;
            if pack.object_count() > 0 { pack.foreach(emit) } else { Ok(()) }
        };
        write().context("pack the branch")
    }

    pub fn unpack(&self, mut pack: impl Read) -> Result<()> {
        let step = format!("add the commits to {}", self.root().display());
        let odb = self.repo.odb().context(&step)?;
        let mut writer = odb.packwriter().context(&step)?;
        if std::io::copy(&mut pack, &mut writer).context(&step)? > 0 {
            writer.commit().and_then(|_| odb.refresh()).context(&step)?;
        }
        Ok(())
    }

    /// Makes `branch`, or moves it forward. Returns false if it holds `commit` already.
    pub fn advance(&self, branch: &str, commit: &str) -> Result<bool> {
        let name = format!("refs/heads/{branch}");
        let id = oid(commit)?;
        let step = format!("set the branch {branch}");
        let is_whole = || {
            let mut walk = self.repo.revwalk()?;
            walk.push(id)?;
            walk.hide_glob("heads")?;
            walk.try_for_each(|found| found.map(drop))
        };
        is_whole().context(&step)?;
        let merge = format!("its new commit is here, and `git merge {commit}` on that branch takes it");
        let named = match self.repo.refname_to_id(&name) {
            Ok(there) if crate::descends(&self.repo, there, id) => return Ok(false),
            Ok(there) if crate::descends(&self.repo, id, there) => {
                self.require_idle(branch).map_err(|error| Error::failed(error.message).hint(merge))?;
                self.repo.reference_matching(&name, id, true, there, "skep: fetch")
            }
            Ok(_) => {
                return Err(Error::failed(format!(
                    "your branch {branch} has commits that the mission lacks"
                ))
                .hint(merge));
            }
            Err(_) => self.repo.reference(&name, id, false, "skep: fetch"),
        };
        named.map(|_| true).context(&step)
    }

    /// Whether `commit` shares no history with what is checked out.
    pub fn is_foreign(&self, commit: &str) -> bool {
        let both = self.repo.refname_to_id("HEAD").ok().zip(oid(commit).ok());
        both.is_some_and(|(head, commit)| self.repo.merge_base(head, commit).is_err())
    }
}
