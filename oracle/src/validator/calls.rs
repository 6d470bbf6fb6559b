//! The listed functions that are allowed only with some arguments.

use serde_json::Value;

use super::names;
use super::walk::text;

pub fn check(name: &str, call: &Value) -> Result<(), String> {
    let arguments = call["arguments"].as_array().map_or(&[][..], Vec::as_slice);
    if name.eq_ignore_ascii_case("from_json") { from_json(arguments) } else { Ok(()) }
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
