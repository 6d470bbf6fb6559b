//! Reads a whole file or stream into memory, and refuses one that is too large.

use std::io::{self, Read};

/// Reads all of `source`. It gives `None`, and reads no further, once there is more than `max_bytes`.
pub fn read(source: impl Read, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= max_bytes).then_some(bytes))
}
