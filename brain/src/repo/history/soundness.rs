//! Tells whether the packs of a history are still as they were written.
//!
//! A pack's time says nothing, because libgit2 touches a pack whenever it finds an object there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

/// A file of up to this size is verified for each mission. A larger one is when something has failed.
pub const QUICK_BYTES: u64 = 1 << 20;
const CHECKSUM_BYTES: u64 = 20;

/// The size of each pack and index, by its name.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest(BTreeMap<String, u64>);

impl Manifest {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let mut sizes = BTreeMap::new();
        for file in fs::read_dir(folder)? {
            let file = file?;
            sizes.insert(file.file_name().to_string_lossy().into_owned(), file.metadata()?.len());
        }
        Ok(Self(sizes))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Whether each file is in `folder` with its size and, if that is at most `verified_bytes`, its checksum.
    pub fn holds(&self, folder: &Path, verified_bytes: u64) -> bool {
        self.0.iter().all(|(name, size)| {
            let path = folder.join(name);
            path.metadata().is_ok_and(|meta| meta.len() == *size)
                && (*size > verified_bytes || has_its_checksum(&path, *size).unwrap_or(false))
        })
    }
}

/// A pack and an index both end in the SHA-1 of all that comes before.
fn has_its_checksum(path: &Path, size: u64) -> io::Result<bool> {
    let mut content = File::open(path)?.take(size.saturating_sub(CHECKSUM_BYTES));
    let mut hasher = Sha1::new();
    let mut chunk = vec![0; 1 << 16];
    while let count @ 1.. = content.read(&mut chunk)? {
        hasher.update(&chunk[..count]);
    }
    let mut stated = Vec::new();
    content.into_inner().read_to_end(&mut stated)?;
    Ok(hasher.finalize()[..] == stated)
}
