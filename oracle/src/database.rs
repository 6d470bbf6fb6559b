//! Opens the database file.

use std::path::Path;

use duckdb::{Config, Connection};
use skep_fleet::oracle::Request;

use crate::Error;

const MEMORY_BYTES: std::ops::RangeInclusive<u64> = 16 << 20..=1 << 40;
const THREADS: std::ops::RangeInclusive<u32> = 1..=256;

/// With these, DuckDB neither fetches nor loads code of its own accord.
pub const NO_EXTENSIONS: [(&str, &str); 3] = [
    ("autoinstall_known_extensions", "false"),
    ("autoload_known_extensions", "false"),
    ("allow_community_extensions", "false"),
];

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_bytes: u64,
    pub threads: u32,
}

impl Limits {
    pub fn of(&Request { memory_bytes, threads, .. }: &Request) -> Result<Self, Error> {
        if MEMORY_BYTES.contains(&memory_bytes) && THREADS.contains(&threads) {
            return Ok(Self { memory_bytes, threads });
        }
        Err(Error::Failed(format!(
            "the oracle takes {MEMORY_BYTES:?} bytes of memory and {THREADS:?} threads"
        )))
    }

    pub(crate) fn settings(self) -> [(&'static str, String); 2] {
        [("memory_limit", format!("{}B", self.memory_bytes)), ("threads", self.threads.to_string())]
    }
}

/// Restricts nothing but what `settings` do.
pub fn open<'a>(
    file: &Path,
    settings: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<Connection, Error> {
    let always = [
        // Otherwise a result's HUGEINT, BIT and TIMETZ can't be told from other types.
        ("arrow_lossless_conversion", "true"),
        // The default is four for each core, and every thread's stack takes address space.
        ("async_threads", "0"),
    ];
    let mut settings = always.into_iter().chain(settings);
    let config = settings.try_fold(Config::default(), |config, (name, value)| config.with(name, value));
    let config = config.map_err(|cause| Error::Failed(format!("DuckDB refused a setting: {cause}")))?;
    Connection::open_with_flags(file, config).map_err(Error::of_database)
}
