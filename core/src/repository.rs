//! What Skep stores about a repository and its commits.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    pub name: String,
    pub email: String,
}

impl Author {
    pub const SKEPS_EMAIL: &str = "skep@localhost";
}

/// What tells a repository from any other, wherever it is moved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// All of a repository's worktrees share this folder.
    pub git_folder: PathBuf,
    pub inode: u64,
    /// It tells the folder from a later one that got the same inode. Some file systems don't keep it.
    pub born: Option<SystemTime>,
    /// This is when git wrote `description`, which it does once. A move to another disk keeps that time.
    pub described: Option<SystemTime>,
}

/// Values for `--unprotect` and `--allow-secret`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remedy {
    pub unprotect: BTreeSet<String>,
    pub allow_secret: BTreeSet<String>,
}
