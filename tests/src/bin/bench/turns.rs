//! Interleaves the contenders of a comparison, so that the machine's drift favours none.

use crate::seeded::Seeded;

/// Each contender's results. `turn` is given a contender.
///
/// Each round is shuffled. In a fixed order, the same one would always pay for a heavy turn before its own.
pub fn in_turns<C, T, const N: usize>(
    rounds: u64,
    contenders: [C; N],
    mut turn: impl FnMut(&C) -> T,
) -> [Vec<T>; N] {
    let mut results = [const { Vec::new() }; N];
    let mut random = Seeded(1);
    for _ in 0..rounds {
        let mut waiting = Vec::from_iter(0..N);
        while !waiting.is_empty() {
            let place = waiting.swap_remove(random.below(waiting.len() as u64) as usize);
            results[place].push(turn(&contenders[place]));
        }
    }
    results
}
