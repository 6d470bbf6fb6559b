//! Cuts a stretch of a ledger into the blocks that become segments.
//!
//! Blocks are aligned, so as a ledger grows at one end and ages out at the other, only the blocks at
//! its ends change. Small ones merge into larger ones, which keeps a manifest short.

use std::ops::RangeInclusive;

/// In events. Each is a multiple of the next.
const SIZES: [u64; 3] = [65_536, 4096, SMALLEST];
const SMALLEST: u64 = 256;

/// Events are numbered from 1.
pub fn blocks(events: RangeInclusive<u64>) -> Vec<RangeInclusive<u64>> {
    let mut blocks = Vec::new();
    let mut done = events.start().saturating_sub(1);
    let end = *events.end();
    while done < end {
        let fits = SIZES.into_iter().find(|size| done.is_multiple_of(*size) && done + size <= end);
        let last = fits.map_or_else(|| end.min((done + 1).next_multiple_of(SMALLEST)), |size| done + size);
        blocks.push(done + 1..=last);
        done = last;
    }
    blocks
}
