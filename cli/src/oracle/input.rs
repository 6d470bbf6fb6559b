//! Takes a query or a question from the command line or from standard input.

use skep_core::{Error, Result, bounded, document};
use skep_fleet::oracle::MAX_SQL_BYTES;

/// `name` is what messages call the text.
pub fn read(name: &str, argument: String) -> Result<String> {
    let limit = MAX_SQL_BYTES as u64;
    let read = if argument == "-" {
        bounded::read(std::io::stdin(), limit)
    } else {
        bounded::read(argument.as_bytes(), limit)
    };
    let bytes = read.map_err(|cause| Error::usage(format!("could not read {name}: {cause}")))?;
    let bytes =
        bytes.ok_or_else(|| Error::usage(format!("{name} is over the limit of {} KiB", limit / 1024)))?;
    let text = document::text(name, &bytes[..])?;
    if text.trim().is_empty() {
        return Err(Error::usage(format!("{name} is empty")).hint("see --help"));
    }
    Ok(text)
}
