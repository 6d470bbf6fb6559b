//! Names a file's content as git does, to tell a file that was touched from one that was changed.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use gix_hash::{Hasher, Kind, ObjectId};

/// A larger file is not read whole to undo its line ends.
const MAX_CONVERTED_BYTES: u64 = 16 << 20;

pub struct Content {
    pub id: ObjectId,
    /// Whether attributes could make git store other line ends.
    pub has_returns: bool,
}

/// Gives `None` for a file that can't be read.
pub fn of(file: &Path) -> Option<Content> {
    let meta = file.symlink_metadata().ok()?;
    let mut hasher = blob(meta.len());
    let mut has_returns = false;
    if meta.is_symlink() {
        hasher.update(&fs::read_link(file).ok()?.into_os_string().into_vec());
    } else {
        let mut file = File::open(file).ok()?;
        let mut chunk = [0; 32 * 1024];
        while let count @ 1.. = file.read(&mut chunk).ok()? {
            hasher.update(&chunk[..count]);
            has_returns |= chunk[..count].contains(&b'\r');
        }
    }
    Some(Content { id: hasher.try_finalize().ok()?, has_returns })
}

/// The id of what `eol=crlf` would check out as this file, if every line ends that way.
pub fn before_crlf(file: &Path) -> Option<ObjectId> {
    file.metadata().ok().filter(|meta| meta.len() <= MAX_CONVERTED_BYTES)?;
    let mut stored = Vec::new();
    for line in fs::read(file).ok()?.split_inclusive(|byte| *byte == b'\n') {
        match line {
            [text @ .., b'\r', b'\n'] => stored.extend(text.iter().chain(b"\n")),
            [.., b'\n'] => return None,
            last => stored.extend(last),
        }
    }
    let mut hasher = blob(stored.len() as u64);
    hasher.update(&stored);
    hasher.try_finalize().ok()
}

fn blob(size: u64) -> Hasher {
    let mut hasher = gix_hash::hasher(Kind::Sha1);
    hasher.update(format!("blob {size}\0").as_bytes());
    hasher
}
