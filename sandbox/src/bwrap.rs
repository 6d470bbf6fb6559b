//! Finds a bubblewrap that can be trusted. `PATH` is never consulted: a repository can be on it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Error, step};

const SYSTEM_FOLDERS: [&str; 4] = ["/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin"];

#[derive(Clone, Debug)]
pub struct Bwrap {
    path: PathBuf,
    pub(crate) starter: Option<PathBuf>,
}

impl Bwrap {
    pub fn find(configured: Option<&Path>) -> Result<Self, Error> {
        let installed =
            || SYSTEM_FOLDERS.iter().map(|dir| Path::new(dir).join("bwrap")).find(|at| at.exists());
        let named = configured
            .map(Path::to_owned)
            .or_else(installed)
            .ok_or_else(|| Error::NotInstalled(SYSTEM_FOLDERS.join(", ")))?;
        let bwrap = named.canonicalize().map_err(step(format!("find bwrap at {}", named.display())))?;
        let me = rustix::process::geteuid().as_raw();
        // Whoever can write a folder above the program can replace it, unless that folder is sticky.
        for part in bwrap.ancestors() {
            let meta = part.metadata().map_err(step(format!("inspect {}", part.display())))?;
            let sticky = meta.is_dir() && meta.mode() & 0o1000 != 0;
            if ![0, me].contains(&meta.uid()) || (meta.mode() & 0o022 != 0 && !sticky) {
                return Err(Error::Writable { writable: part.to_owned(), bwrap });
            }
        }
        Ok(Self { path: bwrap, starter: None })
    }

    /// Spares this process a fork for each jail. When its first argument is `start::WORD`, the program must
    /// call `start::go_on`.
    pub fn started_by(self, program: PathBuf) -> Self {
        Self { starter: Some(program), ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}
