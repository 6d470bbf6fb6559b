//! The wall inside DuckDB: a read-only instance with no files, no network and no way to change that.
//!
//! It does not hide settings or the catalog, and it allows several statements and temporary objects.

use std::collections::BTreeMap;
use std::path::Path;

use duckdb::Connection;

use crate::database::{self, NO_EXTENSIONS};
use crate::{Error, Limits};

/// DuckDB takes these only as it starts.
const AT_START: [(&str, &str); 3] = [
    ("access_mode", "read_only"),
    ("allow_unsigned_extensions", "false"),
    ("allow_persistent_secrets", "false"),
];

/// These would keep the database from being opened, so they follow, in this order.
const ONCE_OPEN: [(&str, &str); 4] = [
    // A query that outgrows its memory fails instead of filling a disk.
    ("temp_directory", ""),
    ("enable_external_access", "false"),
    NO_FILES,
    ("lock_configuration", "true"),
];

/// Without this, the database's own file stays readable. DuckDB never reports its value.
const NO_FILES: (&str, &str) = ("disabled_filesystems", "LocalFileSystem");

/// The only way to a connection that runs a caller's SQL.
pub fn open(file: &Path, limits: Limits) -> Result<Connection, Error> {
    let sizes = limits.settings();
    let sizes = sizes.iter().map(|(name, value)| (*name, value.as_str()));
    let connection = database::open(file, sizes.chain(NO_EXTENSIONS).chain(AT_START))?;
    lock(&connection).map_err(broken)?;
    verify(&connection, limits)?;
    Ok(connection)
}

fn lock(connection: &Connection) -> duckdb::Result<()> {
    // A DuckDB that was compiled without ICU has no such setting, and knows only UTC.
    let _ = connection.execute_batch("SET TimeZone = 'UTC'");
    // Most people and models write `x -> x + 1`. DuckDB never reports this setting.
    connection.execute_batch("SET lambda_syntax = 'ENABLE_SINGLE_ARROW'")?;
    // Otherwise a rate of 0 / 0 is NaN, which ranks above every number.
    connection.execute_batch("SET ieee_floating_point_ops = false; SET error_on_division_by_zero = false")?;
    ONCE_OPEN
        .iter()
        .try_for_each(|(name, value)| connection.execute_batch(&format!("SET {name} = '{value}'")))
}

/// Takes nothing on trust from [`open`]: it asks DuckDB what is in force.
pub fn verify(connection: &Connection, limits: Limits) -> Result<(), Error> {
    let found = settings(connection).map_err(broken)?;
    let threads = limits.threads.to_string();
    let memory =
        connection.query_row("SELECT format_bytes(?::BIGINT)", [limits.memory_bytes], |row| row.get(0));
    let memory: String = memory.map_err(broken)?;
    let others =
        [("threads", threads.as_str()), ("memory_limit", memory.as_str()), ("allowed_configs", "[]")];
    let all = AT_START.into_iter().chain(NO_EXTENSIONS).chain(ONCE_OPEN).chain(others);
    for (name, wanted) in all.filter(|setting| *setting != NO_FILES) {
        if found.get(name).is_none_or(|value| value != wanted) {
            return Err(broken(format_args!("{name} is {:?}, not {wanted:?}", found.get(name))));
        }
    }
    if let Some(zone) = found.get("TimeZone").filter(|zone| *zone != "UTC") {
        return Err(broken(format_args!("the time zone is {zone}")));
    }
    verify_no_files(connection)
}

/// Tries the one file that [`NO_FILES`] alone protects.
fn verify_no_files(connection: &Connection) -> Result<(), Error> {
    let file = connection.path().ok_or_else(|| broken("the database has no file"))?.to_string_lossy();
    match connection.execute("SELECT size FROM read_blob(?)", [file]) {
        Err(cause) if cause.to_string().contains("LocalFileSystem has been disabled") => Ok(()),
        Err(cause) => Err(broken(cause)),
        Ok(_) => Err(broken("the database's own file can be read")),
    }
}

fn settings(connection: &Connection) -> duckdb::Result<BTreeMap<String, String>> {
    let mut statement =
        connection.prepare("SELECT name, value FROM duckdb_settings() WHERE value NOTNULL")?;
    statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("DuckDB's lockdown did not hold, so no query runs: {cause}"))
}
