//! Respells text so that no forge acts on it.
//!
//! A code block is not enough. GitLab looks for closing words in the raw text, and every forge
//! reads a squash commit's message with no regard for Markdown. So each spelling that means
//! something is also split, by a character that has no width.

use skep_core::terminal;
use skep_core::wording::cut;

pub(super) const GAP: char = '\u{200b}';
/// A code block doesn't wrap by itself.
const COLUMNS: usize = 100;
/// What comes before the number in a URL that can be closed.
const TRACKED: [&str; 8] =
    ["issue", "issues", "pull", "pulls", "merge_requests", "work_items", "incident", "epics"];

/// Splits references, mentions, commands, HTML, images and fences. Headings, lists and links survive.
pub(super) fn defuse(text: &str) -> String {
    let text = terminal::inert(text);
    let mut out = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        // GitLab's quick actions, and many bots' commands, start a line.
        if line.trim_start().starts_with('/') {
            out.push(GAP);
        }
        for (at, c) in line.char_indices() {
            out.push(c);
            if means_something(&line[..at], c, &line[at + c.len_utf8()..]) {
                out.push(GAP);
            }
        }
    }
    out
}

fn means_something(before: &str, c: char, after: &str) -> bool {
    // `<` ends no line unsplit, since the next line could complete a tag.
    let Some(next) = after.chars().next().filter(|next| !next.is_whitespace()) else { return c == '<' };
    match c {
        // Mentions, merge requests, images, HTML, and entities that spell any of these.
        '@' | '!' | '<' | '&' => true,
        '#' => next != '#',
        // Fences, GitLab's quotation blocks, and mathematics.
        '`' | '~' | '>' | '$' => next == c,
        // `[skip ci]`, and GitLab's `[issue:7]`.
        '[' => next.is_alphabetic(),
        // `GH-7`, and an outside tracker's `ABC-7`.
        '-' => {
            next.is_ascii_digit()
                && before.ends_with(|c: char| c.is_ascii_alphanumeric() || "_\\".contains(c))
        }
        '/' => TRACKED.iter().any(|word| ends_with(before, word)) && !next.is_alphabetic(),
        // A commit's trailers, such as `Co-authored-by:`, credit and notify people.
        'y' | 'Y' => next == ':' && ends_with(before, "-b"),
        _ => false,
    }
}

fn ends_with(text: &str, end: &str) -> bool {
    text.as_bytes()[text.len().saturating_sub(end.len())..].eq_ignore_ascii_case(end.as_bytes())
}

/// A code block that the text can't leave, of at most `max_bytes`.
pub(super) fn block(text: &str, max_bytes: usize) -> String {
    let text = terminal::inert(&*cut(text, max_bytes));
    let inside = defuse(&wrap(text.trim_end().trim_start_matches('\n'))).replace("://", &format!(":{GAP}//"));
    let open = "```text\n";
    let close = "\n```";
    format!("{open}{}{close}", cut(&inside, max_bytes.saturating_sub(open.len() + close.len())))
}

fn wrap(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut column = 0;
    for word in text.split_inclusive([' ', '\n']) {
        if column > 0 && column + word.trim_end().chars().count() > COLUMNS {
            out.push('\n');
            column = 0;
        }
        out.push_str(word);
        column = if word.ends_with('\n') { 0 } else { column + word.chars().count() };
    }
    out
}

/// The same JSON value, with escapes where [`defuse`] would put gaps. `None` if it isn't JSON.
pub(super) fn json(text: &str) -> Option<String> {
    serde_json::from_str::<serde::de::IgnoredAny>(text).ok()?;
    let text = text.trim();
    let mut out = String::with_capacity(text.len());
    let mut in_string = false;
    let mut escaped = false;
    for (at, c) in text.char_indices() {
        // An escape ends in a letter or a digit, which can complete a spelling.
        let active = means_something(&out, c, &text[at + c.len_utf8()..]) || !c.is_ascii();
        if in_string && !escaped && active {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else if c != '\r' {
            out.push(c);
        }
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
    }
    Some(out)
}
