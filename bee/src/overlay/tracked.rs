//! Tells whether an upper layer differs from the checkouts beneath it, at any path that they have.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use skep_proto::BEFORE;

/// The checkouts are mounted by number, the topmost first. A layer that can't be read counts as differing.
pub fn alters_tracked(layer: &Path) -> bool {
    let checkouts = (0..).map(|number| PathBuf::from(format!("{BEFORE}/{number}/workspace")));
    differs(&layer.join("workspace"), &Vec::from_iter(checkouts.take_while(|it| it.exists()))).unwrap_or(true)
}

fn differs(folder: &Path, beneath: &[PathBuf]) -> io::Result<bool> {
    for entry in fs::read_dir(folder)? {
        let (name, ours) = entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?)))?;
        let found = beneath.iter().map(|it| it.join(&name));
        let found = Vec::from_iter(found.filter_map(|path| Some((path.symlink_metadata().ok()?, path))));
        let (path, Some((theirs, tracked))) = (folder.join(&name), found.first()) else { continue };
        let is_same = if name == ".git" {
            true
        } else if ours.file_type() != theirs.file_type() {
            false
        } else if ours.is_dir() {
            let folders = found.iter().take_while(|(meta, _)| meta.is_dir()).map(|(_, path)| path.clone());
            !differs(&path, &Vec::from_iter(folders))?
        } else if ours.is_symlink() {
            path.read_link()? == tracked.read_link()?
        } else {
            (ours.len(), ours.mode() & 0o100) == (theirs.len(), theirs.mode() & 0o100)
                && fs::read(&path)? == fs::read(tracked)?
        };
        if !is_same {
            return Ok(true);
        }
    }
    Ok(false)
}
