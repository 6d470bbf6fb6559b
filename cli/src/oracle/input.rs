//! Takes a query or a question from the command line or from standard input.

use std::io::Read;

use skep_core::{Error, Result, document};
use skep_fleet::oracle::MAX_SQL_BYTES;

/// `name` is what messages call the text.
pub fn read(name: &str, argument: String) -> Result<String> {
    let mut bytes = argument.into_bytes();
    if bytes == b"-" {
        bytes.clear();
        let read = std::io::stdin().take(MAX_SQL_BYTES as u64 + 1).read_to_end(&mut bytes);
        read.map_err(|cause| Error::usage(format!("could not read {name}: {cause}")))?;
    }
    if bytes.len() > MAX_SQL_BYTES {
        return Err(Error::usage(format!("{name} is over the limit of {} KiB", MAX_SQL_BYTES / 1024)));
    }
    let text = document::text(name, &bytes[..])?;
    if text.trim().is_empty() {
        return Err(Error::usage(format!("{name} is empty")).hint("see --help"));
    }
    Ok(text)
}
