//! The listed functions that are allowed only with some arguments.

use serde_json::Value;

use super::names;
use super::walk::{path, text, texts};

/// The clock's functions, and the words that parse as columns and call them.
const CLOCK: &str = "ago current_date current_localtime current_localtimestamp current_time current_timestamp
    get_current_time get_current_timestamp localtime localtimestamp now today transaction_timestamp";

pub fn check(name: &str, call: &Value) -> Result<(), String> {
    let arguments = call["arguments"].as_array().map_or(&[][..], Vec::as_slice);
    match name.to_ascii_lowercase().as_str() {
        "timezone" => timezone(arguments),
        "from_json" => from_json(arguments),
        _ => Ok(()),
    }
}

/// The clock here is a TIMESTAMP, which AT TIME ZONE takes for that zone's own time. So the usual way to
/// ask for the time somewhere would be off by twice the zone's offset.
fn timezone(arguments: &[Value]) -> Result<(), String> {
    let is_utc = arguments.first().and_then(literal).is_some_and(|zone| zone.eq_ignore_ascii_case("UTC"));
    if is_utc || !arguments.iter().any(|argument| is_clock(&argument["expression"])) {
        return Ok(());
    }
    Err("the clock is a TIMESTAMP in UTC, like the columns, so AT TIME ZONE would shift it the wrong way: \
         write x::TIMESTAMPTZ AT TIME ZONE '…', where x is now() or a column"
        .into())
}

fn is_clock(node: &Value) -> bool {
    let path = if node["class"] == "FUNCTION" { path(node) } else { texts(&node["column_names"]) };
    path.last().is_some_and(|name| names::is_on(CLOCK, name))
}

/// Its structure names types, which are held to the same list as a cast's.
fn from_json(arguments: &[Value]) -> Result<(), String> {
    let is_positional = arguments.iter().all(|argument| text(&argument["name"]).is_empty());
    let is_plain = |it: &&str| !it.contains('\\') && serde_json::from_str::<Value>(it).is_ok();
    let structure = arguments.last().and_then(literal).filter(is_plain).filter(|_| is_positional).ok_or(
        r#"from_json takes its structure last, as literal JSON with no escapes, such as '{"n": "INTEGER"}'"#,
    )?;
    // From the text, since a parsed object would hide the first of two equal keys.
    let pieces: Vec<&str> = structure.split('"').skip(1).collect();
    let values = pieces.chunks_exact(2).filter(|pair| !pair[1].trim_start().starts_with(':'));
    let words = values.flat_map(|pair| pair[0].split(['(', ')', '[', ']', ',']).map(str::trim));
    words.filter(|word| !word.bytes().all(|it| it.is_ascii_digit())).try_for_each(names::data_type)
}

fn literal(argument: &Value) -> Option<&str> {
    let literal = &argument["expression"]["literal"];
    literal["text"].as_str().filter(|_| literal["kind"] == "STRING")
}
