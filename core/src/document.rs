//! Reads the small text files that people write: the configuration, mission files and `.skep.toml`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};

use crate::terminal::inert_line;
use crate::{Error, Result};

pub const MAX_BYTES: u64 = 1024 * 1024;

/// `name` is what messages call the source.
pub fn text(name: &str, source: impl Read) -> Result<String> {
    let bytes = crate::bounded::read(source, MAX_BYTES)
        .map_err(|cause| Error::usage(format!("could not read {name}: {cause}")))?;
    let bytes = bytes.ok_or_else(|| Error::usage(format!("{name} is over the limit of 1 MiB")))?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| Error::usage(format!("{name} is not UTF-8 text")).hint("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// An error gives the line's number and never the line, which may hold a key.
pub fn toml<T: DeserializeOwned>(name: &str, source: impl Read) -> Result<T> {
    let text = text(name, source)?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let error = Error::usage(format!(
            "{name}, line {line}: {}",
            inert_line(without_value(error.message()), 1000)
        ));
        let typographic = ['“', '”', '‘', '’', '\u{a0}', '\u{200b}', '\r'];
        match text.split('\n').nth(line - 1).and_then(|line| line.chars().find(|c| typographic.contains(c))) {
            Some(odd) => error.hint(format!(
                "the line holds {}: TOML takes only plain quotes, spaces and line ends",
                odd.escape_unicode()
            )),
            None => error,
        }
    })
}

/// From text such as `30m` or `1h 15m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text.trim()).map_err(|cause| format!("{cause} (write, say, 90s or 30m)"))
}

pub fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(from)?).map_err(de::Error::custom)
}

/// serde quotes a string that it finds in the wrong place.
fn without_value(message: &str) -> String {
    let parts = message
        .split_once("string \"")
        .and_then(|(lead, rest)| Some((lead, rest.rsplit_once("\", expected")?.1)));
    parts.map_or_else(|| message.to_owned(), |(lead, wanted)| format!("{lead}string, expected{wanted}"))
}

/// A path as written in `file`: `~` is the user's home, and a relative one starts at the file's folder.
pub fn resolve(file: &Path, written: &Path) -> PathBuf {
    match (written.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => file.parent().unwrap_or(file).join(written),
    }
}

/// Whether a repository or a gate may be called this.
pub fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// Milliseconds, from text such as `30m` or `1h 15m`.
pub fn milliseconds(text: &str) -> Result<u64, String> {
    Ok(u64::try_from(parse_duration(text)?.as_millis()).unwrap_or(u64::MAX))
}
