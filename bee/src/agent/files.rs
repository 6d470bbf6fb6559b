//! The tools `read`, `write` and `edit`. They reach what the shell reaches: the jail is the boundary.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::conversation::shorten;
use super::toolkit::{Arguments, MAX_OUTPUT_BYTES};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_BYTES: usize = 2000;

pub fn read(arguments: &Arguments) -> Result<String, String> {
    let path = arguments.text("path")?;
    let first = arguments.count("first_line")?.unwrap_or(1);
    let most = arguments.count("lines")?.unwrap_or(usize::MAX);
    let text = load(path)?;
    let total = text.lines().count();
    let mut shown = String::new();
    if first > total.max(1) {
        return Err(format!("{path} has only {total} lines"));
    }
    for (line, number) in text.split_inclusive('\n').zip(1..).skip(first - 1) {
        let mut line = line.to_owned();
        shorten(&mut line, MAX_LINE_BYTES);
        if number - first == most || shown.len() + line.len() > MAX_OUTPUT_BYTES {
            return Ok(format!("{shown}[The file has {total} lines. Read on with first_line {number}.]"));
        }
        shown.push_str(&line);
    }
    Ok(shown)
}

pub fn write(arguments: &Arguments) -> Result<String, String> {
    let path = arguments.text("path")?;
    let content = arguments.text("content")?;
    store(path, content)?;
    Ok(format!("Wrote {} bytes.", content.len()))
}

pub fn edit(arguments: &Arguments) -> Result<String, String> {
    let path = arguments.text("path")?;
    let old = arguments.text("old")?;
    let new = arguments.text("new")?;
    if old.is_empty() {
        return Err("`old` is empty: use `write` for a whole file".to_owned());
    }
    let text = load(path)?;
    // Models write a line's end as \n, whatever the file has.
    let has_crlf = !text.contains(old) && text.contains("\r\n");
    let spelt =
        |part: &str| if has_crlf { part.replace("\r\n", "\n").replace('\n', "\r\n") } else { part.into() };
    let old = spelt(old);
    let new = spelt(new);
    match text.matches(&old).count() {
        0 => Err(format!("`old` is not in {path}: read the file, and copy the text exactly")),
        count @ 2.. if !arguments.flag("all") => {
            Err(format!("`old` is in {path} {count} times: add the lines around it, or set `all`"))
        }
        count => store(path, &text.replace(&old, &new)).map(|()| format!("Replaced {count}.")),
    }
}

fn load(path: &str) -> Result<String, String> {
    let mut bytes = Vec::new();
    refuse_special(path)
        .and_then(|()| File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| format!("could not read {path}: {cause}"))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{path} is over {} MiB: use the shell", MAX_FILE_BYTES >> 20));
    }
    String::from_utf8(bytes).map_err(|_| format!("{path} is not UTF-8 text: use the shell"))
}

fn store(path: &str, text: &str) -> Result<(), String> {
    refuse_special(path)
        .and_then(|()| Path::new(path).parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(path, text))
        .map_err(|cause| format!("could not write {path}: {cause}"))
}

/// Opening a pipe could block for good.
fn refuse_special(path: &str) -> io::Result<()> {
    let is_special = fs::metadata(path).is_ok_and(|about| !about.is_file());
    if is_special { Err(io::Error::other("it is not a regular file")) } else { Ok(()) }
}
