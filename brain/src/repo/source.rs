//! The operator's own repository. Its index, files and `HEAD` are never written.

use std::io::Read;
use std::path::{Path, PathBuf};

use git2::{ErrorCode, Repository, StatusOptions};

use super::oid;
use crate::error::Context;
use crate::terminal::inert_line;
use crate::{Error, Result};

/// Looking at this many files takes about as long as a jail.
const MAX_GLANCED_FILES: u32 = 4000;

pub struct Source {
    pub(super) repo: Repository,
}

impl Source {
    /// The repository that `path` is in, if it is in one.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        let shown = path.display();
        path.metadata().map_err(|cause| Error::usage(format!("{shown}: {cause}")).hint("correct --repo"))?;
        match Repository::discover(path) {
            Ok(repo) => Ok(Some(Self { repo })),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(Error::usage(format!(
                "could not open the repository at {shown}: {}",
                error.message()
            ))
            .hint(match error.code() {
                ErrorCode::Owner => "if you trust it, list it under safe.directory in your git configuration",
                _ => "Skep reads SHA-1 repositories whose refs are files; a plain `git clone` makes one",
            })),
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::find(path)?.ok_or_else(|| {
            Error::usage(format!("{} is not a git repository", path.display()))
                .hint("run this inside one, name one with --repo, or make one with `git init`")
        })
    }

    /// The top of the checkout, or the repository itself if it is bare.
    pub fn root(&self) -> PathBuf {
        self.repo.workdir().unwrap_or(self.repo.path()).components().collect()
    }

    /// Every folder that holds this repository's files or objects.
    pub fn folders(&self) -> Vec<PathBuf> {
        vec![self.root(), self.repo.commondir().components().collect()]
    }

    /// Pins `name`, or `HEAD`, to a commit.
    pub fn pin(&self, name: Option<&str>) -> Result<String> {
        let format = self.repo.config().and_then(|config| config.get_string("extensions.objectformat"));
        if format.is_ok_and(|format| format != "sha1") {
            return Err(Error::usage(format!("{} names its objects by SHA-256", self.root().display()))
                .hint("Skep reads SHA-1 repositories; `git fast-export` and `git fast-import` convert one"));
        }
        let commit =
            self.repo.revparse_single(name.unwrap_or("HEAD")).and_then(|found| found.peel_to_commit());
        commit.map(|commit| commit.id().to_string()).map_err(|error| match name {
            Some(name) => {
                Error::usage(format!("--base {} is not a commit: {}", inert_line(name, 80), error.message()))
                    .hint("`git branch --all` lists the branches; fetch it first if it is only on a remote")
            }
            None if self.repo.head().is_err_and(|error| error.code() == ErrorCode::UnbornBranch) => {
                Error::usage(format!("{} has no commits", self.root().display()))
                    .hint("make one first: git add -A && git commit -m Start")
            }
            None => Error::failed(format!("could not read HEAD: {}", error.message())).hint("run `git fsck`"),
        })
    }

    /// Whether a branch or a tag holds the commit. None holds a stash, or what was amended away.
    pub fn shares(&self, commit: &str) -> Result<bool> {
        let step = "read the repository's branches";
        let mut walk = self.repo.revwalk().context(step)?;
        walk.push(oid(commit)?).context(step)?;
        ["heads", "remotes", "tags"].into_iter().try_for_each(|refs| walk.hide_glob(refs)).context(step)?;
        Ok(walk.next().is_none())
    }

    pub fn has_uncommitted_work(&self) -> Result<bool> {
        if self.repo.is_bare() {
            return Ok(false);
        }
        let mut options = StatusOptions::new();
        options.include_untracked(true).exclude_submodules(true);
        Ok(!self.repo.statuses(Some(&mut options)).context("read the checkout's status")?.is_empty())
    }

    /// `None` if it can't be told, or not without making a mission wait.
    pub fn glance_for_uncommitted_work(&self) -> Option<bool> {
        // An index opens with its mark, its version and its number of entries.
        let (index, mut header) = (std::fs::File::open(self.repo.path().join("index")), [0; 12]);
        let is_read = index.and_then(|mut index| index.read_exact(&mut header)).is_ok();
        let is_large =
            is_read && header.last_chunk().copied().map(u32::from_be_bytes) > Some(MAX_GLANCED_FILES);
        (!is_large).then(|| self.has_uncommitted_work().ok()).flatten()
    }

    /// The identity that git would commit with, in this repository or outside any.
    pub fn identity(source: Option<&Self>) -> (Option<String>, Option<String>) {
        let config = source.map_or_else(git2::Config::open_default, |source| source.repo.config()).ok();
        let setting = |variable: &str, key: &str| {
            std::env::var(variable).ok().or_else(|| config.as_ref()?.get_string(key).ok())
        };
        (setting("GIT_AUTHOR_NAME", "user.name"), setting("GIT_AUTHOR_EMAIL", "user.email"))
    }
}
