//! Makes a layer of the dependencies that a check may be given, and copies one into a plain workspace.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
use serde::Deserialize;
use serde_json::{Value, json};
use skep_proto::{HOME, QUESTION, SCRATCH, WORKSPACE};
use walkdir::WalkDir;

use super::tracked::{Tracked, from_top};
use super::{cargo, downloads};

/// Each place in the jail, and its folder in a layer.
const PLACES: [(&str, &str); 2] = [(WORKSPACE, "workspace"), (HOME, "home")];

#[derive(Deserialize)]
struct Question {
    /// What the operator lists under `cache`, as whole paths.
    listed: Vec<PathBuf>,
    /// The `listing` of the layer that there is already.
    known: Option<u64>,
    max_bytes: u64,
    max_files: u64,
}

/// The files and links at or under `path`. It follows no link.
pub fn files_in(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    entries.filter(|it| it.file_type().is_file() || it.file_type().is_symlink()).map(|it| it.into_path())
}

pub fn keep() -> io::Result<Value> {
    let question: Question = serde_json::from_slice(&fs::read(QUESTION)?)?;
    let tracked = Tracked::read();
    let listed: BTreeSet<PathBuf> = question.listed.iter().flat_map(|path| files_in(path)).collect();
    let mut files = listed.clone();
    files.extend(downloads::find());
    files.extend(cargo::find(&tracked));
    files.retain(|file| !tracked.0.contains_key(file));

    let mut listing = DefaultHasher::new();
    let mut bytes = 0;
    for file in &files {
        let meta = file.symlink_metadata()?;
        (file, meta.len()).hash(&mut listing);
        // Only one of the operator's can have new content under an old name.
        listed.contains(file).then(|| (meta.mtime(), meta.mtime_nsec())).hash(&mut listing);
        bytes += meta.blocks() * 512;
    }
    let listing = listing.finish();
    if files.is_empty() || question.known == Some(listing) {
        return Ok(json!("nothing_new"));
    }
    if bytes > question.max_bytes || files.len() as u64 > question.max_files {
        return Ok(json!("too_large"));
    }
    for file in &files {
        let Some(copy) = in_layer(file) else { continue };
        copy.parent().map(fs::create_dir_all).transpose()?;
        copy_file(file, &copy)?;
    }
    expire_go_tests()?;

    let folders = tracked.folders();
    let holder = |file: &PathBuf| file.ancestors().find(|it| folders.contains(it)).map(from_top);
    let holders: BTreeSet<String> = files.iter().filter_map(holder).filter(|it| !it.is_empty()).collect();
    let size = json!({ "bytes": bytes, "files": files.len() });
    Ok(json!({ "kept": { "listing": listing, "size": size, "folders": holders } }))
}

fn in_layer(path: &Path) -> Option<PathBuf> {
    let moved = |(place, folder)| Some(Path::new(SCRATCH).join(folder).join(path.strip_prefix(place).ok()?));
    PLACES.into_iter().find_map(moved)
}

/// Go's cache also holds the results of tests. It ignores those from before the time in this file.
fn expire_go_tests() -> io::Result<()> {
    let builds = in_layer(&Path::new(HOME).join(downloads::GO_BUILDS));
    let Some(builds) = builds.filter(|folder| folder.is_dir()) else { return Ok(()) };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_err(io::Error::other)?;
    fs::write(builds.join("testexpire.txt"), format!("{}\n", now.as_nanos()))
}

/// As on an overlay, whatever the commit has at a path hides what the layer has there.
pub fn lend() -> io::Result<()> {
    for (place, folder) in PLACES {
        let layer = Path::new(SCRATCH).join(folder);
        let mut entries = WalkDir::new(&layer).min_depth(1).into_iter();
        while let Some(entry) = entries.next().transpose()? {
            let copy = Path::new(place).join(entry.path().strip_prefix(&layer).map_err(io::Error::other)?);
            match (copy.symlink_metadata().ok(), entry.file_type().is_dir()) {
                (None, true) => fs::create_dir(copy)?,
                (None, false) => copy_file(entry.path(), &copy)?,
                (Some(there), true) if !there.is_dir() => entries.skip_current_dir(),
                (Some(_), _) => {}
            }
        }
    }
    Ok(())
}

/// The copy keeps the file's time, by which Cargo knows that one crate was built after another.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let meta = from.symlink_metadata()?;
    if meta.is_symlink() {
        symlink(from.read_link()?, to)?;
    } else {
        fs::copy(from, to)?;
    }
    let times = Timestamps { last_access: modified(&meta), last_modification: modified(&meta) };
    Ok(utimensat(CWD, to, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

fn modified(meta: &Metadata) -> Timespec {
    Timespec { tv_sec: meta.mtime(), tv_nsec: meta.mtime_nsec() }
}
