//! Counts the added and removed lines of a file that is too large for libgit2 to compare in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

/// Git takes a file for binary if it has a NUL this near its start.
const SNIFFED_BYTES: usize = 8000;
/// This many different lines of the old text are remembered. One after them counts as changed.
const MAX_REMEMBERED: usize = 3_000_000;

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// The bytes of the lines with which both sides begin.
fn shared_bytes<'a>(old: impl Iterator<Item = &'a [u8]>, new: impl Iterator<Item = &'a [u8]>) -> usize {
    old.zip(new).take_while(|(old, new)| old == new).map(|(line, _)| line.len()).sum()
}

/// Gives the lines that only `new` has, and those that only `old` has. A line that moved is neither.
pub fn count(old: &[u8], new: &[u8]) -> (u64, u64) {
    if [old, new].iter().any(|text| text.iter().take(SNIFFED_BYTES).any(|byte| *byte == 0)) {
        return (0, 0);
    }
    let start = shared_bytes(lines(old), lines(new));
    let [old, new] = [old, new].map(|text| &text[start..]);
    let end = shared_bytes(lines(old).rev(), lines(new).rev());
    let [old, new] = [old, new].map(|text| &text[..text.len() - end]);

    let hasher = RandomState::new();
    let mut unmatched: HashMap<u64, u64> = HashMap::new();
    let mut removed = 0;
    for line in lines(old) {
        removed += 1;
        if !new.is_empty() && unmatched.len() < MAX_REMEMBERED {
            *unmatched.entry(hasher.hash_one(line)).or_default() += 1;
        }
    }
    let mut added = 0;
    for line in lines(new) {
        let same = if removed == 0 { None } else { unmatched.get_mut(&hasher.hash_one(line)) };
        match same {
            Some(left @ 1..) => {
                *left -= 1;
                removed -= 1;
            }
            _ => added += 1,
        }
    }
    (added, removed)
}
