//! Where a brain keeps its configuration and its state.

use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use skep_fleet::Identity;

use crate::error::Context;
use crate::{Error, Result};

/// The variables that decide where a home is.
pub const VARIABLES: [&str; 4] = ["SKEP_HOME", "HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];

/// Where one brain's configuration and state are.
#[derive(Clone, Debug)]
pub struct Home {
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Home {
    /// `SKEP_HOME`, or else the XDG folders.
    pub fn from_environment() -> Result<Self> {
        let variable =
            |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(home) = variable("SKEP_HOME") {
            let state = std::path::absolute(home).context("resolve SKEP_HOME")?;
            return Ok(Self { config: state.join("config.toml"), state });
        }
        let folder = |name: &str, usual: &str| {
            let base = variable(name).filter(|base| base.is_absolute());
            base.or_else(|| Some(std::env::home_dir()?.join(usual)))
                .map(|base| base.join("skep"))
                .ok_or_else(|| Error::usage("there is no home folder").hint("set SKEP_HOME"))
        };
        Ok(Self {
            config: folder("XDG_CONFIG_HOME", ".config")?.join("config.toml"),
            state: folder("XDG_STATE_HOME", ".local/state")?,
        })
    }

    /// Makes sure that the state folder exists, is this user's, and is shut to everyone else.
    pub fn prepare(mut self) -> Result<Self> {
        let step = format!("prepare {}", self.state.display());
        let elsewhere = |error: Error| error.hint("set SKEP_HOME to a folder of your own");
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.state)
            .context(&step)
            .map_err(elsewhere)?;
        self.state = self.state.canonicalize().context(&step)?;
        let meta = self.state.metadata().context(&step)?;
        if meta.uid() != rustix::process::geteuid().as_raw() || meta.mode() & 0o1000 != 0 {
            let shared = format!("{} is shared, or belongs to another user", self.state.display());
            return Err(elsewhere(Error::usage(shared)));
        }
        if meta.mode() & 0o077 != 0 {
            fs::set_permissions(&self.state, Permissions::from_mode(0o700)).context(&step)?;
        }
        self.hide_from_git().context(&step)?;
        Ok(self)
    }

    /// Inside a checkout, the user's own `git add -A` would otherwise commit the signing key.
    fn hide_from_git(&self) -> std::io::Result<()> {
        let patterns = self.state.join(".gitignore");
        let checkout = self.state.ancestors().find(|folder| folder.join(".git").exists());
        if checkout.is_some_and(|top| top != self.state) && !patterns.exists() {
            fs::write(patterns, "*\n")?;
        }
        Ok(())
    }

    pub fn identity_file(&self) -> PathBuf {
        self.state.join("identity.key")
    }

    pub fn identity(&self) -> Result<Identity> {
        Identity::load_or_create(&self.identity_file()).context("open the brain's identity")
    }

    pub fn mission(&self, id: &str) -> PathBuf {
        self.state.join("missions").join(id)
    }

    /// A remote repository's mirror, or a caller's uploads.
    pub fn mirror(&self, name: impl AsRef<Path>) -> PathBuf {
        self.state.join("remotes").join(name)
    }

    pub fn socket(&self) -> Result<Socket> {
        let folder = File::open(&self.state).context(format!("open {}", self.state.display()))?;
        Ok(Socket {
            path: format!("/proc/self/fd/{}/brain.sock", folder.as_raw_fd()).into(),
            _folder: folder,
        })
    }
}

/// The brain's socket. It is named through an open folder, because a socket's path has only 108 bytes.
pub struct Socket {
    path: PathBuf,
    _folder: File,
}

impl Socket {
    pub fn path(&self) -> &Path {
        &self.path
    }
}
