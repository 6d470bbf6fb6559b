//! What `setup` has done to the files that git tracks.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;
use gix_hash::{Kind, ObjectId};
use gix_index::Entry;
use gix_index::entry::Mode;
use serde_json::{Value, json};
use skep_proto::WORKSPACE;

use super::Reads;
use super::tracked::{Tracked, from_top};
use crate::overlay::Layers;

/// How many altered files are named. All are counted.
const MAX_NAMED: usize = 5;
/// A larger file that has been written is not read, and counts as altered.
const MAX_COMPARED_BYTES: u64 = 64 << 20;

pub fn inspect() -> Value {
    let layers = Layers::of(Path::new(WORKSPACE));
    let is_touched = |path: &Path| {
        let inner = path.strip_prefix(WORKSPACE).unwrap_or(path);
        layers.as_ref().is_none_or(|layers| layers.is_touched(inner.as_os_str().as_bytes()))
    };
    let tracked = Tracked::read();
    // A folder that was removed and made anew hides what the upper layer does not name.
    let is_near_a_change = |path: &Path| path.parent().is_some_and(is_touched);
    let mut gone = tracked.folders();
    gone.retain(|folder| is_near_a_change(folder) && !folder.is_dir());
    let may_differ = |path: &Path| is_near_a_change(path) || path.ancestors().any(|it| gone.contains(it));
    let is_altered = |path: &Path, entry| may_differ(path) && !is_as_indexed(path, entry).unwrap_or(false);
    let altered = tracked.0.iter().filter(|(path, entry)| is_altered(path, entry));
    let altered: Vec<String> = altered.map(|(path, _)| from_top(path)).collect();
    json!({
        "altered": altered[..altered.len().min(MAX_NAMED)],
        "altered_count": altered.len(),
        "read": Reads::take(),
        "configures_git": is_touched(&Path::new(WORKSPACE).join(".git/config")),
    })
}

fn is_as_indexed(path: &Path, entry: &Entry) -> io::Result<bool> {
    let meta = path.symlink_metadata()?;
    if entry.mode == Mode::SYMLINK {
        return Ok(blob_id(&path.read_link()?.into_os_string().into_vec()) == Some(entry.id));
    }
    let is_executable = meta.mode() & 0o100 != 0;
    if !meta.is_file() || is_executable != (entry.mode == Mode::FILE_EXECUTABLE) {
        return Ok(false);
    }
    let indexed = entry.stat.mtime;
    // A pod's files come in an archive, which has only whole seconds.
    let is_unwritten =
        meta.mtime() == i64::from(indexed.secs) && [0, indexed.nsecs.into()].contains(&meta.mtime_nsec());
    if is_unwritten && meta.len() == u64::from(entry.stat.size) {
        return Ok(true);
    }
    if meta.len() > MAX_COMPARED_BYTES {
        return Ok(false);
    }
    let content = fs::read(path)?;
    let is_converted = || {
        content.len() as u64 == u64::from(entry.stat.size)
            && blob_id(&content.replace("\r\n", "\n")) == Some(entry.id)
    };
    Ok(blob_id(&content) == Some(entry.id) || is_converted())
}

fn blob_id(content: &[u8]) -> Option<ObjectId> {
    let mut hasher = gix_hash::hasher(Kind::Sha1);
    hasher.update(format!("blob {}\0", content.len()).as_bytes());
    hasher.update(content);
    hasher.try_finalize().ok()
}
