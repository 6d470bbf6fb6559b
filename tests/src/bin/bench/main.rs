//! Measures Skep against its targets: `bench SKEP [MISSIONS]`, or `bench SKEP fleet [ROWS]`.
//!
//! It exits with 1 if a figure misses its target. `scripts/bench` runs it on the release programs.

#![expect(clippy::expect_used, reason = "a measurement that goes wrong must not give a figure")]

mod figure;
mod fleet;
mod history;
mod missions;
mod operator;

use std::ops::RangeInclusive;
use std::process::ExitCode;

use figure::Figure;

const USUAL_MISSIONS: u64 = 100;
const MISSIONS: RangeInclusive<u64> = 1..=100_000;
const ROWS: RangeInclusive<u64> = 100_000..=fleet::USUAL_ROWS;

fn main() -> ExitCode {
    let Some(figures) = measure() else {
        eprintln!("usage: bench SKEP [MISSIONS]     ({MISSIONS:?}; default {USUAL_MISSIONS})");
        eprintln!(
            "       bench SKEP fleet [ROWS]   ({ROWS:?}; default {}; then ten times as many)",
            ROWS.end()
        );
        return ExitCode::from(2);
    };
    figures.iter().for_each(Figure::print);
    ExitCode::from(u8::from(figures.iter().any(Figure::misses)))
}

/// `None` if the arguments are wrong.
fn measure() -> Option<Vec<Figure>> {
    let mut words = std::env::args_os().skip(1).peekable();
    let skep = std::fs::canonicalize(words.next()?).ok()?;
    let is_fleet = words.next_if_eq("fleet").is_some();
    let (usual, allowed) = if is_fleet { (fleet::USUAL_ROWS, ROWS) } else { (USUAL_MISSIONS, MISSIONS) };
    let size = words.next().map_or(Some(usual), |word| word.to_str()?.parse().ok())?;
    let measure = if is_fleet { fleet::measure } else { missions::measure };
    (words.next().is_none() && allowed.contains(&size)).then(|| measure(&skep, size))
}
