//! Copies files that the brain wrote, while it may be adding more.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use skep_core::Result;
use skep_core::error::Context;
use walkdir::WalkDir;

pub const PRIVATE: u32 = 0o600;

#[derive(Default)]
pub struct Copier {
    pub bytes: u64,
    /// Where each file with several names went. Missions of one repository share their packs.
    shared: HashMap<(u64, u64), PathBuf>,
}

pub fn create(path: &Path, mut content: impl Read, mode: u32) -> io::Result<File> {
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    io::copy(&mut content, &mut file).map(|_| file)
}

impl Copier {
    pub fn folder(&self, path: &Path) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path).context(format!("make {}", path.display()))
    }

    pub(crate) fn private_file(&mut self, from: &Path, to: &Path) -> Result<()> {
        let copied = File::open(from).and_then(|source| create(to, source, PRIVATE)?.metadata());
        copied.map(|meta| self.bytes += meta.len()).context(format!("copy {}", from.display()))
    }

    /// Modes are kept: under root, a jail reads the git objects as another user. `from` need not exist.
    pub fn tree(&mut self, from: &Path, to: &Path) -> Result<()> {
        // Refs go first, so that the copy has the objects of each.
        let walk = WalkDir::new(from).sort_by_key(|entry| entry.file_name() == "objects");
        for entry in walk {
            let copied = entry.map_err(io::Error::from).and_then(|entry| {
                let inner = entry.path().strip_prefix(from).map_err(io::Error::other)?;
                self.entry(entry.path(), &to.join(inner))
            });
            match copied {
                // libgit2 writes under a temporary name, and retention may have removed the whole.
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                other => other.context(format!("copy {}", from.display()))?,
            }
        }
        Ok(())
    }

    fn entry(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let meta = from.symlink_metadata()?;
        let mode = meta.mode() & 0o777;
        let identity = (meta.dev(), meta.ino());
        if meta.is_dir() {
            return DirBuilder::new().mode(mode).create(to);
        }
        // A lock would stop the restored brain from ever writing that ref.
        if !meta.is_file() || from.extension().is_some_and(|it| it == "lock") {
            return Ok(());
        }
        if self.shared.get(&identity).is_some_and(|first| fs::hard_link(first, to).is_ok()) {
            return Ok(());
        }
        self.bytes += create(to, File::open(from)?, mode)?.metadata()?.len();
        if meta.nlink() > 1 {
            self.shared.insert(identity, to.to_owned());
        }
        Ok(())
    }
}
