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
        if let Some(writable) = writable_by_others(&bwrap)? {
            return Err(Error::Writable { writable, bwrap });
        }
        Ok(Self { path: bwrap, starter: None })
    }

    /// Spares this process a fork for each jail. When its first argument is `start::WORD`, the program must
    /// call `start::go_on`. It gets this process's rights, so one that others could replace is not used.
    pub fn started_by(self, program: &Path) -> Self {
        let starter = program.canonicalize().ok().filter(|real| matches!(writable_by_others(real), Ok(None)));
        Self { starter, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Whoever can write a folder above a program can replace it, unless that folder is sticky.
fn writable_by_others(program: &Path) -> Result<Option<PathBuf>, Error> {
    let me = rustix::process::geteuid().as_raw();
    for part in program.ancestors() {
        let meta = part.metadata().map_err(step(format!("inspect {}", part.display())))?;
        let sticky = meta.is_dir() && meta.mode() & 0o1000 != 0;
        if ![0, me].contains(&meta.uid()) || (meta.mode() & 0o022 != 0 && !sticky) {
            return Ok(Some(part.to_owned()));
        }
    }
    Ok(None)
}
