//! The operator's own repository. Its index, files and `HEAD` are never written.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use git2::{ErrorCode, Repository};
use skep_core::caller::Caller;
use skep_core::error::Context;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};

use crate::config::GitConfig;
use crate::{config, oid};

pub struct Source {
    pub(super) repo: Repository,
    /// These variables decide which configuration git reads.
    environment: Caller,
    config: OnceCell<Result<GitConfig>>,
}

impl Source {
    pub(super) fn of(repo: Repository) -> Self {
        Self { repo, environment: config::own_environment(), config: OnceCell::new() }
    }

    /// Reads git's configuration as this caller's git would, if the caller has sent an environment.
    #[must_use]
    pub fn seen_by(self, caller: &Caller) -> Self {
        let environment = caller.or(&self.environment, &["HOME"]).clone();
        Self { repo: self.repo, environment, config: OnceCell::new() }
    }

    pub(super) fn config(&self) -> Result<&GitConfig> {
        let read = || GitConfig::read(self.trusted(), self.environment.clone());
        self.config.get_or_init(read).as_ref().map_err(Error::clone)
    }

    /// Gives `None` for a bare repository that another one tracks. Its configuration is that repository's
    /// word, and could name any file of the user's.
    fn trusted(&self) -> Option<&Repository> {
        let git = self.repo.commondir();
        let is_tracked = || {
            let outer = Repository::discover(git.parent()?).ok()?;
            let inside = git.strip_prefix(outer.workdir()?).ok()?;
            let tree = outer.head().and_then(|head| head.peel_to_tree()).ok()?;
            tree.get_path(&inside.join("HEAD")).ok().map(drop)
        };
        // No commit can hold a `.git`.
        (git.iter().any(|name| name == ".git") || is_tracked().is_none()).then_some(&self.repo)
    }

    /// The folder that all worktrees share, if what it holds is the user's own word.
    pub(super) fn own_git_folder(&self) -> Option<&Path> {
        self.trusted().map(Repository::commondir)
    }

    /// The repository that `path` is in, if it is in one.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        let shown = path.display();
        path.metadata().map_err(|cause| Error::usage(format!("{shown}: {cause}")).hint("correct --repo"))?;
        match Repository::discover(path) {
            Ok(repo) => Ok(Some(Self::of(repo))),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => {
                Err(Error::usage(format!("could not open the repository at {shown}: {}", error.message()))
                    .hint(match error.code() {
                        ErrorCode::Owner => {
                            "if you trust it, list it under safe.directory in your git configuration"
                        }
                        _ if error.class() == git2::ErrorClass::Config => {
                            "`git config --list` names the line"
                        }
                        _ => "Skep reads SHA-1 repositories; a plain `git clone` makes one",
                    }))
            }
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::find(path)?.ok_or_else(|| {
            Error::usage(format!("{} is not a git repository", path.display()))
                .hint("run this inside one, name one with --repo, or make one with `git init`")
        })
    }

    /// Opens the repository at `path` itself, and never one that has the folder inside it.
    pub fn open_exactly(path: &Path) -> Result<Self> {
        Repository::open(path).map(Self::of).map_err(|error| {
            Error::failed(format!("could not open the repository at {}: {}", path.display(), error.message()))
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

    /// The identity that git would commit with, in this repository or outside any.
    pub fn identity(source: Option<&Self>) -> (Option<String>, Option<String>) {
        let config = GitConfig::read(source.and_then(Self::trusted), config::own_environment()).ok();
        let variable = |name: &str| std::env::var(name).ok();
        let setting = |field: &str| {
            let configured = |section: &str| config.as_ref()?.text(&format!("{section}.{field}"));
            variable(&format!("GIT_AUTHOR_{}", field.to_uppercase()))
                .or_else(|| configured("author").filter(|text| !text.is_empty()))
                .or_else(|| configured("user"))
        };
        (setting("name"), setting("email").or_else(|| variable("EMAIL")))
    }
}
