//! Whose fault a failure is: the query's, the database file's, or neither's.

use skep_fleet::oracle::Reply;

/// DuckDB's messages quote values, which can be of any length.
const MAX_MESSAGE_CHARS: usize = 2000;

/// How DuckDB's message starts when the file does not hold what it should.
const DAMAGE: &[&str] = &["Data Corruption Error", "Serialization Error", "IO Error: Could not read"];
/// What its message holds when the machine is at fault, so that a new database would fare no better.
const SHORTAGES: &[&str] = &[
    "Out of Memory Error",
    "Could not set lock",
    "No space left",
    "Disk quota exceeded",
    "File too large",
    "Read-only file system",
    "Resource temporarily unavailable",
    "Failed to allocate",
    "failed to allocate",
    "failed to pin",
    "bad_alloc",
];

/// Each is the [`Reply`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// For a failure of the caller's SQL.
    pub(crate) fn of_query(cause: duckdb::Error) -> Self {
        let message = cause.to_string();
        if DAMAGE.iter().any(|start| message.starts_with(start)) {
            Self::Unreadable(message)
        } else if message.starts_with("Out of Memory Error") {
            // DuckDB's own advice is to change its settings.
            let advice = "filter or group it more, or raise oracle.memory";
            Self::Refused(format!("the query needs more memory than the oracle has: {advice}"))
        } else {
            Self::Refused(message)
        }
    }

    /// For a failure of the oracle's own SQL, which a sound database always accepts.
    pub(crate) fn of_database(cause: duckdb::Error) -> Self {
        let message = cause.to_string();
        if SHORTAGES.iter().any(|sign| message.contains(sign)) {
            Self::Failed(message)
        } else {
            Self::Unreadable(message)
        }
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(message) => Self::Refused(shorten(message)),
            Error::Unreadable(message) => Self::Unreadable(shorten(message)),
            Error::Failed(message) => Self::Failed(shorten(message)),
        }
    }
}

fn shorten(mut message: String) -> String {
    if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
        message.replace_range(end.., "…");
    }
    message
}
