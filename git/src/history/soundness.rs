//! Tells whether the packs of a history are still as they were written.
//!
//! A pack's time says nothing, because libgit2 touches a pack whenever it finds an object there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};
use skep_core::error::Context;

use crate::pack::PARTS;

/// A file of up to this size is verified for each mission. A larger one is when something has failed.
pub(crate) const QUICK_BYTES: u64 = 1 << 20;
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

    /// Gives a file of each pack that fails its checksum, or lacks its index or its data.
    pub(crate) fn damaged_packs(&self, folder: &Path) -> Vec<PathBuf> {
        let is_sound = |path: &Path| {
            path.metadata().and_then(|meta| has_its_checksum(path, meta.len())).unwrap_or(false)
        };
        let files = self.names().map(|name| folder.join(name));
        let packs = files.filter(|file| PARTS.iter().any(|part| file.extension() == Some(part.as_ref())));
        let mut packs = Vec::from_iter(packs.map(|file| file.with_extension("pack")));
        packs.dedup();
        packs.retain(|pack| !PARTS.iter().all(|part| is_sound(&pack.with_extension(part))));
        packs
    }
}

/// Moves packs that replace damaged ones, and gives them new names. libgit2 knows an open pack by its
/// path, and would go on reading the damaged file.
pub(crate) fn move_packs(from: &Path, to: &Path) -> skep_core::Result<Manifest> {
    let step = "replace a damaged pack";
    let prefix = format!("pack-{}-", skep_core::random_hex(4)?);
    let mut moved = Manifest::default();
    for (name, size) in Manifest::of(from).context(step)?.0 {
        let new_name = name.replacen("pack-", &prefix, 1);
        fs::rename(from.join(name), to.join(&new_name)).context(step)?;
        moved.0.insert(new_name, size);
    }
    Ok(moved)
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
