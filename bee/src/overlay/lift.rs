//! Moves a folder wholly into the overlay's upper layer, where the kernel can rename it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use skep_proto::{HOME, WORKSPACE};

use super::Layers;

const TWIN: &str = ".skep-renaming";

/// Does nothing unless `path` is a folder that a lower layer has too.
pub fn lift(path: &Path) -> io::Result<()> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|meta| meta.is_dir());
    if !is_folder(path) {
        return Ok(());
    }
    let folder = path.canonicalize()?;
    let before = |root: &str| Some(Layers::of(Path::new(root))?.before.join(folder.strip_prefix(root).ok()?));
    if ![WORKSPACE, HOME].into_iter().filter_map(before).any(|before| is_folder(&before)) {
        return Ok(());
    }
    // It may have been lifted already, or made anew. Only the kernel knows.
    let twin = folder.with_file_name(TWIN);
    match renameat_with(CWD, &folder, CWD, &twin, RenameFlags::NOREPLACE) {
        Err(Errno::XDEV) if twin.symlink_metadata().is_err() => {
            if let Err(cause) = move_piecewise(&folder, &twin) {
                move_piecewise(&twin, &folder)?;
                return Err(cause);
            }
        }
        other => other?,
    }
    fs::rename(twin, folder)
}

/// `to` may hold part of the folder already. Files keep their times, and folders their modes too.
fn move_piecewise(from: &Path, to: &Path) -> io::Result<()> {
    let had = from.symlink_metadata()?;
    fs::set_permissions(from, Permissions::from_mode(had.mode() | 0o700))?;
    fs::create_dir_all(to)?;
    fs::set_permissions(to, Permissions::from_mode(0o700))?;
    let entry = |entry: io::Result<fs::DirEntry>| {
        entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?.is_dir())))
    };
    let entries = fs::read_dir(from)?.map(entry).collect::<io::Result<Vec<_>>>()?;
    for (name, is_folder) in entries {
        let from = from.join(&name);
        let to = to.join(&name);
        match fs::rename(&from, &to) {
            Err(_) if is_folder => move_piecewise(&from, &to)?,
            moved => moved?,
        }
    }
    File::open(to)?.set_modified(had.modified()?)?;
    fs::set_permissions(to, had.permissions())?;
    fs::remove_dir(from)
}
