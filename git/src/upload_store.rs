//! What one person has uploaded to one repository. No other person's upload or mission reads it.
//!
//! An upload store holds an object only with all that the object reaches, so to have a commit is to have its history.
//! Objects arrive plain, not as a pack: nothing can inflate past its limit, and the brain computes every id.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use git2::{ObjectType, Odb, OdbLookupFlags, Oid, Repository};
use skep_core::error::Context;
use skep_core::{Error, Result};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::{FOLDER, LINK, RepoPath, SUBMODULE, Source, history, oid};

const MAX_COMMIT_BYTES: usize = 1 << 20;
const MAX_TREE_BYTES: usize = 16 << 20;
/// libgit2 recurses when it packs a tree.
const MAX_DEPTH: usize = 256;
const STORE: &str = "store the upload";

/// It is the caller's alone while it lasts.
pub struct UploadStore {
    pub source: Source,
    _alone: File,
}

/// An upload that has not been judged. It is removed when dropped.
pub struct Quarantine {
    source: Source,
    _folder: TempDir,
}

fn has(odb: &Odb<'_>, id: Oid) -> bool {
    odb.exists_ext(id, OdbLookupFlags::NO_REFRESH)
}

fn refused(what: impl std::fmt::Display) -> Error {
    Error::failed(format!("the upload is refused: {what}"))
        .hint("nothing was kept; `git fsck` checks your repository")
}

impl UploadStore {
    pub fn open(path: &Path) -> Result<Self> {
        Source::mirror(path).map(|(source, _alone)| Self { source, _alone })
    }

    /// Those of `commits` that it has.
    pub fn holds(&self, commits: &[String]) -> Result<Vec<String>> {
        let odb = self.source.repo.odb().context(STORE)?;
        let is_here =
            |id: Oid| has(&odb, id) && odb.read_header(id).is_ok_and(|(_, kind)| kind == ObjectType::Commit);
        Ok(commits.iter().filter(|id| oid(id).is_ok_and(is_here)).cloned().collect())
    }

    /// Copies those of `commits` that a branch or a tag of `shared` holds, unless its history is cut.
    pub fn borrow(&self, shared: &Source, commits: &[String]) -> Result<()> {
        let repo = &shared.repo;
        if repo.commondir().join("shallow").exists() {
            return Ok(());
        }
        let copy = || {
            let odb = repo.odb()?;
            let mut private = repo.revwalk()?;
            let ids = commits.iter().filter_map(|id| oid(id).ok());
            let mut ids: HashSet<Oid> =
                ids.filter(|id| has(&odb, *id) && repo.find_commit(*id).is_ok()).collect();
            ids.iter().try_for_each(|id| private.push(*id))?;
            ["heads", "remotes", "tags"].into_iter().try_for_each(|refs| private.hide_glob(refs))?;
            for id in private {
                ids.remove(&id?);
            }
            history::top_up(repo, ids.into_iter().collect(), &self.source.repo)
        };
        match copy() {
            Err(error) if history::is_missing(&error) => Ok(()),
            copied => copied.context("copy the repository's history"),
        }
    }

    /// The first commit in the history of `commit`.
    pub fn root_of(&self, commit: &str) -> Result<String> {
        let step = "read the upload";
        let mut root = oid(commit)?;
        while let Some(parent) = self.source.repo.find_commit(root).context(step)?.parent_ids().next() {
            root = parent;
        }
        Ok(root.to_string())
    }

    pub fn bytes(&self) -> u64 {
        let all = WalkDir::new(self.source.repo.path().join("objects")).into_iter().flatten();
        all.filter(|it| it.file_type().is_file()).filter_map(|it| Some(it.metadata().ok()?.len())).sum()
    }

    pub fn quarantine(&self) -> Result<Quarantine> {
        let own = self.source.repo.path();
        let folder = tempfile::tempdir_in(own.parent().unwrap_or(own)).context(STORE)?;
        Ok(Quarantine { source: Source::mirror(folder.path())?.0, _folder: folder })
    }

    /// The new objects that `commit` reaches, if all are there and well formed.
    pub fn judge(&self, upload: &Quarantine, commit: &str) -> Result<Vec<Oid>> {
        let mut judge = Judge {
            upload_store: &self.source.repo,
            held: self.source.repo.odb().context(STORE)?,
            upload: &upload.source.repo,
            heights: HashMap::new(),
            seen: HashSet::new(),
            new: Vec::new(),
        };
        let mut pending = vec![oid(commit)?];
        while let Some(id) = pending.pop() {
            if judge.meet(id, ObjectType::Commit)? {
                let commit = judge
                    .upload
                    .find_commit(id)
                    .map_err(|_| refused(format!("the commit {id} is malformed")))?;
                pending.extend(commit.parent_ids());
                judge.height(commit.tree_id(), MAX_DEPTH)?;
            }
        }
        Ok(judge.new)
    }

    /// Takes in what [`Self::judge`] gave, as one pack.
    pub fn keep(&self, upload: &Quarantine, objects: &[Oid]) -> Result<()> {
        let mut pack = upload.source.repo.packbuilder().context(STORE)?;
        objects.iter().try_for_each(|id| pack.insert_object(*id, None)).context(STORE)?;
        if objects.is_empty() {
            return Ok(());
        }
        pack.write(&self.source.repo.path().join("objects/pack"), 0o444).context(STORE)
    }
}

impl Quarantine {
    pub fn put(&self, kind: &str, content: &[u8]) -> Result<()> {
        let kind = match kind {
            "commit" if content.len() <= MAX_COMMIT_BYTES => ObjectType::Commit,
            "tree" if content.len() <= MAX_TREE_BYTES => ObjectType::Tree,
            "blob" => ObjectType::Blob,
            _ => {
                return Err(refused(
                    "each object is a blob, a commit of up to 1 MiB, or a tree of up to 16 MiB",
                ));
            }
        };
        self.source.repo.odb().and_then(|odb| odb.write(kind, content)).map(drop).context(STORE)
    }
}

struct Judge<'a> {
    upload_store: &'a Repository,
    held: Odb<'a>,
    upload: &'a Repository,
    heights: HashMap<Oid, usize>,
    seen: HashSet<(Oid, &'static str)>,
    new: Vec<Oid>,
}

impl Judge<'_> {
    /// Whether the object is new, and met for the first time.
    fn meet(&mut self, id: Oid, kind: ObjectType) -> Result<bool> {
        if !self.seen.insert((id, kind.str())) {
            return Ok(false);
        }
        let is_new = !has(&self.held, id);
        let header =
            if is_new { self.upload } else { self.upload_store }.odb().and_then(|odb| odb.read_header(id));
        if !header.is_ok_and(|(_, found)| found == kind) {
            return Err(refused(format!("it lacks the {} {id}", kind.str())));
        }
        self.new.extend(is_new.then_some(id));
        Ok(is_new)
    }

    /// How many folders deep a tree is. Trees that the upload store has count too, or uploads could be stacked.
    fn height(&mut self, id: Oid, room: usize) -> Result<usize> {
        let known = self.heights.get(&id).copied();
        if known.unwrap_or(1) > room {
            return Err(refused(format!("its folders are over {MAX_DEPTH} deep")));
        }
        if let Some(height) = known {
            return Ok(height);
        }
        let is_new = self.meet(id, ObjectType::Tree)?;
        let malformed = || refused(format!("the tree {id} is malformed"));
        let tree =
            if is_new { self.upload } else { self.upload_store }.find_tree(id).map_err(|_| malformed())?;
        let mut folders = Vec::new();
        let mut names = HashSet::new();
        for entry in &tree {
            let name = entry.name_bytes();
            let mode = entry.filemode();
            if is_new {
                RepoPath::new(name, mode == LINK).map_err(refused)?;
                if name.contains(&b'/') || !names.insert(name.to_vec()) {
                    return Err(malformed());
                }
            }
            match mode {
                FOLDER => folders.push(entry.id()),
                SUBMODULE => {}
                _ if is_new => drop(self.meet(entry.id(), ObjectType::Blob)?),
                _ => {}
            }
        }
        drop((tree, names));
        let mut height = 1;
        for folder in folders {
            height = height.max(1 + self.height(folder, room - 1)?);
        }
        self.heights.insert(id, height);
        Ok(height)
    }
}
