//! Small files in which Skep notes things about a mission's store. No jail sees them.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use super::Store;

impl Store {
    pub(super) fn notes_folder(&self) -> PathBuf {
        self.path().join("skep")
    }

    /// A reader finds the whole note or the one before it.
    pub(super) fn write_note(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let path = self.notes_folder().join(name);
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.persist(&path).map(drop).map_err(|failed| failed.error)
    }

    /// Makes a note outlast a power cut. Waiting for the disk takes about as long as a jail.
    pub(super) fn sync_note(&self, name: &str) -> io::Result<()> {
        let path = self.notes_folder().join(name);
        path.ancestors().take(2).try_for_each(|part| fs::File::open(part)?.sync_all())
    }

    pub(super) fn read_note(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        match fs::read(self.notes_folder().join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }
}
