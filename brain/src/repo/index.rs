//! Makes one git index from another by copying its bytes. libgit2 would take ten times as long.
//!
//! It reads only indexes that the brain wrote: version 2, with SHA-1 ids. A large one passes through a small
//! buffer, because fresh memory of its size would cost more than all the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use sha1::{Digest, Sha1};

const HEADER: &[u8] = b"DIRC\0\0\0\x02";
/// Of an entry: its stat data, its id, and two bytes that end in the length of its path.
const FIXED_BYTES: usize = 62;
const BUFFER_BYTES: usize = 64 * 1024;

/// For each path, its new entry, or nothing if it goes.
type Edits = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// Gives `visit` each entry's path and bytes, in order.
fn read(index: &Path, mut visit: impl FnMut(&[u8], &[u8]) -> io::Result<()>) -> io::Result<()> {
    let (mut index, mut header) = (BufReader::with_capacity(BUFFER_BYTES, File::open(index)?), [0; 12]);
    index.read_exact(&mut header)?;
    let count =
        header.strip_prefix(HEADER).and_then(<[u8]>::first_chunk).ok_or(io::ErrorKind::InvalidData)?;
    let mut entry = [0; FIXED_BYTES + 0xfff + 8];
    (0..u32::from_be_bytes(*count)).try_for_each(|_| {
        index.read_exact(&mut entry[..FIXED_BYTES])?;
        let length =
            usize::from(u16::from_be_bytes([entry[FIXED_BYTES - 2], entry[FIXED_BYTES - 1]]) & 0xfff);
        let end = (FIXED_BYTES + length + 1).next_multiple_of(8);
        index.read_exact(&mut entry[FIXED_BYTES..end])?;
        visit(&entry[FIXED_BYTES..][..length], &entry[..end])
    })
}

/// Gives `visit` each entry of `base` as `edits` leave it.
fn edited(base: &Path, edits: &Edits, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut edits = edits.iter().peekable();
    read(base, |path, entry| {
        let mut is_kept = true;
        while let Some((other, new)) = edits.next_if(|(other, _)| other[..] <= *path) {
            is_kept = other != path;
            new.as_deref().map(&mut visit).transpose()?;
        }
        if is_kept { visit(entry) } else { Ok(()) }
    })?;
    edits.filter_map(|(_, new)| new.as_deref()).try_for_each(visit)
}

/// Adds to the index `own` each other entry of `base` whose path is not in `gone`.
pub fn splice(base: &Path, gone: &BTreeSet<&[u8]>, own: &Path) -> io::Result<()> {
    let (mut edits, mut count) = (Edits::from_iter(gone.iter().map(|path| (path.to_vec(), None))), 0_u32);
    read(own, |path, entry| {
        edits.insert(path.to_vec(), Some(entry.to_vec()));
        Ok(())
    })?;
    edited(base, &edits, |_| {
        count += 1;
        Ok(())
    })?;
    // ext4 writes a file to disk at once if it was truncated, and the ledger's next sync would wait for that.
    fs::remove_file(own)?;
    let (mut file, mut checksum) = (File::create_new(own)?, Sha1::new());
    let mut pending = [HEADER, &count.to_be_bytes()].concat();
    edited(base, &edits, |entry| {
        if pending.len() >= BUFFER_BYTES {
            checksum.update(&pending);
            file.write_all(&pending)?;
            pending.clear();
        }
        pending.extend_from_slice(entry);
        Ok(())
    })?;
    pending.extend(checksum.chain_update(&pending).finalize());
    file.write_all(&pending)
}
