//! Makes one git index from another by copying its bytes. libgit2 would take ten times as long.
//!
//! It reads only indexes that the brain wrote: version 2, with SHA-1 ids. The large one is mapped, because fresh
//! memory of its size would cost more than all the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use memmap2::Mmap;
use sha1::{Digest, Sha1};

const VERSION: &[u8] = b"DIRC\0\0\0\x02";
/// The version, and the number of entries.
const HEADER_BYTES: usize = 12;
/// Of an entry: its stat data, its id, and two bytes that end in the length of its path.
const FIXED_BYTES: usize = 62;

/// For each path, its new entry, or nothing if it goes.
type Edits<'a> = BTreeMap<&'a [u8], Option<&'a [u8]>>;

/// Gives `visit` each entry's path and place, in order. Returns where the last one ends.
fn read<'a>(index: &'a [u8], mut visit: impl FnMut(&'a [u8], Range<usize>)) -> Option<usize> {
    let count = u32::from_be_bytes(*index.strip_prefix(VERSION)?.first_chunk()?);
    (0..count).try_fold(HEADER_BYTES, |start, _| {
        let (fixed, rest) = index.get(start..)?.split_at_checked(FIXED_BYTES)?;
        let length = usize::from(u16::from_be_bytes(*fixed.last_chunk()?) & 0xfff);
        let end =
            Some(start + (FIXED_BYTES + length + 1).next_multiple_of(8)).filter(|end| *end <= index.len())?;
        visit(&rest[..length], start..end);
        Some(end)
    })
}

/// The entries of `base` as `edits` leave them, in few pieces, and their number.
fn edited<'a>(base: &'a [u8], edits: Edits<'a>) -> Option<(Vec<&'a [u8]>, u32)> {
    let mut count = u32::try_from(edits.values().flatten().count()).ok()?;
    let mut pieces = Vec::new();
    let mut kept_from = HEADER_BYTES;
    let mut edits = edits.into_iter().peekable();
    let end = read(base, |path, place| {
        while let Some((other, new)) = edits.next_if(|(other, _)| *other <= path) {
            pieces.extend([&base[kept_from..place.start]].into_iter().chain(new));
            kept_from = if other == path { place.end } else { place.start };
        }
        count += u32::from(kept_from != place.end);
    })?;
    pieces.extend([&base[kept_from..end]].into_iter().chain(edits.filter_map(|(_, new)| new)));
    Some((pieces, count))
}

/// Adds to the index `own` each other entry of `base` whose path is not in `gone`.
pub fn splice(base: &Path, gone: &BTreeSet<&[u8]>, own: &Path) -> io::Result<()> {
    #[expect(unsafe_code)]
    // SAFETY: it lies in a lower layer, whose files are removed but never written.
    let base = unsafe { Mmap::map(&File::open(base)?) }?;
    let added = fs::read(own)?;
    let mut edits = Edits::from_iter(gone.iter().map(|path| (*path, None)));
    let whole = read(&added, |path, place| edits.extend([(path, Some(&added[place]))]));
    let (entries, count) = whole.and_then(|_| edited(&base, edits)).ok_or(io::ErrorKind::InvalidData)?;
    let count = count.to_be_bytes();
    let pieces = || [VERSION, &count].into_iter().chain(entries.iter().copied());

    // ext4 writes a file to disk at once if it was truncated, and the ledger's next sync would wait for that.
    fs::remove_file(own)?;
    let mut file = File::create_new(own)?;
    let mut checksum = Sha1::new();
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .spawn_scoped(scope, || pieces().for_each(|piece| checksum.update(piece)))?;
        pieces().try_for_each(|piece| file.write_all(piece))
    })?;
    file.write_all(&checksum.finalize())
}

#[cfg(test)]
mod tests {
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
                expected.retain(|path, _| !gone.contains(&path[..]));
                expected.extend(write(&own, new, 2));
                splice(&base, &gone, &own).unwrap();

                // libgit2 checks the checksum, but would sort what is out of order.
                let found = Vec::from_iter(Index::open(&own).unwrap().iter().map(|it| (it.path, it.id)));
                assert_eq!(found, Vec::from_iter(expected));
                let bytes = fs::read(&own).unwrap();
                let mut paths = Vec::new();
                assert!(read(&bytes, |path, _| paths.push(path)).is_some() && paths.is_sorted());
            }
        }
    }

    #[test]
    fn an_index_that_is_cut_short_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let [base, own] = ["base", "own"].map(|name| folder.path().join(name));
        write(&base, 7, 1);
        write(&own, 1, 2);
        let whole = fs::read(&base).unwrap();
        for length in 0..read(&whole, |_, _| ()).unwrap() {
            fs::write(&base, &whole[..length]).unwrap();
            assert_eq!(splice(&base, &BTreeSet::new(), &own).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }
}
