//! Makes one git index from another, so that a checkout writes only the files that differ.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use gix_index::write::{Extensions, Options};
use sha1::{Digest, Sha1};

/// The brain wrote each index that is read here, so its checksum is not verified.
fn read(path: &Path) -> io::Result<gix_index::State> {
    let file = gix_index::File::at(path, gix_hash::Kind::Sha1, true, Default::default());
    Ok(file.map_err(|cause| io::Error::other(cause.to_string()))?.into())
}

/// Adds to the index `own` each other entry of `base` whose path is not in `gone`.
pub fn merge(base: &Path, gone: &BTreeSet<&[u8]>, own: &Path) -> io::Result<()> {
    let mut merged = read(base)?;
    let added = read(own)?;
    merged.remove_entries(|_, path, _| gone.contains(&**path) || added.entry_by_path(path).is_some());
    for entry in added.entries() {
        merged.dangerously_push_entry(entry.stat, entry.id, entry.flags, entry.mode, entry.path(&added));
    }
    merged.sort_entries();

    let mut bytes = Vec::with_capacity(fs::metadata(base)?.len() as usize);
    // The base's cached trees would be out of date.
    let options = Options { extensions: Extensions::None, skip_hash: false };
    merged.write_to(&mut bytes, options).map_err(|cause| io::Error::other(cause.to_string()))?;
    // ext4 writes a file to disk at once if it was truncated, and the ledger's next sync would wait for that.
    fs::remove_file(own)?;
    let mut file = File::create_new(own)?;
    file.write_all(&bytes)?;
    file.write_all(&Sha1::digest(&bytes))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use git2::{Index, Oid};

    use super::*;
    use crate::checkout::index_entry;

    /// In git's order, and each with another length of padding.
    const PATHS: [&[u8]; 3] = [b"a.", b"a/b", b"long/name"];
    const FILE: i32 = 0o100_644;

    fn subset(bits: u8) -> impl Iterator<Item = &'static [u8]> {
        (0..PATHS.len()).filter(move |place| bits >> place & 1 == 1).map(|place| PATHS[place])
    }

    /// Each entry has `id` in every byte of its own.
    fn write(at: &Path, bits: u8, id: u8) -> BTreeMap<Vec<u8>, Oid> {
        let mut index = Index::open(at).unwrap();
        let id = Oid::from_bytes(&[id; 20]).unwrap();
        index.clear().unwrap();
        subset(bits).for_each(|path| index.add(&index_entry(path, id, FILE)).unwrap());
        index.write().unwrap();
        subset(bits).map(|path| (path.to_vec(), id)).collect()
    }

    #[test]
    fn libgit2_reads_every_mix_of_kept_replaced_added_and_removed_entries() {
        let folder = tempfile::tempdir().unwrap();
        let [base, own] = ["base", "own"].map(|name| folder.path().join(name));
        for old in 0..8 {
            let before = write(&base, old, 1);
            for (gone, new) in (0..64).map(|both| (BTreeSet::from_iter(subset(both / 8)), both % 8)) {
                let mut expected = before.clone();
                expected.retain(|path, _| !gone.contains(&**path));
                expected.extend(write(&own, new, 2));
                merge(&base, &gone, &own).unwrap();

                // libgit2 checks the checksum, but would sort what is out of order.
                let found = Vec::from_iter(Index::open(&own).unwrap().iter().map(|it| (it.path, it.id)));
                assert_eq!(found, Vec::from_iter(expected));
                assert!(read(&own).unwrap().verify_entries().is_ok());
            }
        }
    }
}
