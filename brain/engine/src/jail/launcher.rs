//! Where a workspace's jails start: on this machine, or in a pod.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use skep_core::limits::Limits;
use skep_core::{Error, Result};
use skep_sandbox::cgroup::Breach;
use skep_sandbox::{Exit, Mount};
use tempfile::TempDir;
use tokio::net::UnixStream;

use super::{Scratch, View, check_mount_count};
use crate::busy::Busy;

/// The setting `jail.launcher`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    #[default]
    Local,
    Kubernetes,
}

/// What a job's jail sees.
pub(super) struct JailContents<'a> {
    pub view: &'a View,
    pub scratch: &'a Scratch,
    pub objects: Option<&'a Path>,
    pub read_only: &'a BTreeSet<PathBuf>,
}

impl JailContents<'_> {
    /// What the jail has of its own. `objects` is where the launcher has the mission's.
    pub fn mounts(&self, objects: Option<&Path>, limits: &Limits) -> Result<Vec<Mount>> {
        let mut own = self.scratch.mounts(self.read_only);
        check_mount_count(own.len())?;
        own.extend(
            objects.map(|from| Mount::ReadOnly { from: from.to_owned(), to: skep_git::OBJECTS.into() }),
        );
        let temporary = |to: &str| Mount::Temporary { bytes: limits.temporary.0, to: to.into() };
        own.extend(["/tmp", "/var/tmp", "/dev/shm"].map(temporary));
        Ok(own)
    }
}

#[async_trait]
pub(super) trait Launcher: Send + Sync {
    /// Starts `skep-bee` in a jail. The socket is the brain's end of its link.
    async fn start(&self, contents: JailContents<'_>) -> Result<(Box<dyn Running>, UnixStream)>;

    /// Which bwrap that is, for the record.
    fn bwrap(&self) -> String;

    /// The error for a jail that bwrap could not make, given what it printed.
    fn refusal(&self, complaint: &str) -> Error;
}

/// Dropping it kills the jail.
#[async_trait]
pub(super) trait Running: Send + Sync {
    /// Resolves once. Until then, it may be dropped and called again.
    async fn wait(&mut self) -> Result<Exit>;

    fn kill(&self);

    /// The limits that are enforced from outside the jail, each with the means.
    fn holds(&self) -> BTreeMap<&'static str, &'static str>;

    fn breach(&self) -> Option<Breach>;
}

/// Somewhere other than this machine that workspaces can be.
#[async_trait]
pub(super) trait Cluster: Send + Sync {
    /// Gives a new, empty workspace there, which goes when it is dropped.
    async fn workspace(&self, limits: &Limits, busy: &Busy) -> Result<Box<dyn RemoteWorkspace>>;

    /// Removes the workspaces that an earlier run of this brain left there.
    async fn remove_orphans(self: Arc<Self>, busy: Busy);
}

/// A workspace in a [`Cluster`]. It starts its own jails.
#[async_trait]
pub(super) trait RemoteWorkspace: Launcher {
    /// Sends it the files in `fresh`, and the mission's git objects.
    async fn fill(&mut self, fresh: TempDir, objects: Option<PathBuf>) -> Result<()>;
}
