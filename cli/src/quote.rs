//! Text that isn't Skep's own has a bar before each line, so that it can't pass for Skep's.

use console::{Term, measure_text_width};
use skep_core::terminal::{inert, revealed};
use skep_core::wording::cut;

const BAR: &str = "  │ ";
/// Before the rest of a line that was too long. In a shell line, that is not the same as a new one.
const WRAPPED: &str = "  ┆ ";
const MAX_COLUMNS: usize = 120;
const MAX_EXCERPT_BYTES: usize = 400;

/// The start of each line, with a mark where there is more.
pub fn excerpt<'a>(lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = String> {
    lines.map(|line| format!("{BAR}{}", cut(&inert(line), MAX_EXCERPT_BYTES)))
}

/// All of the text. It is wrapped here, because a terminal would go on at the margin, with no bar.
pub fn whole(text: &str) -> Vec<String> {
    let terminal = Term::stdout().size_checked().or_else(|| Term::stderr().size_checked());
    within(text, terminal.map_or(MAX_COLUMNS, |(_, columns)| usize::from(columns).min(MAX_COLUMNS)))
}

/// All of a text that a person is to vouch for. Nothing is dropped, not even an escape sequence.
pub fn exact(text: &str) -> String {
    whole(&revealed(text)).join("\n") + "\n"
}

fn within(text: &str, columns: usize) -> Vec<String> {
    let room = columns.saturating_sub(measure_text_width(BAR)).max(1);
    let mut quoted = Vec::new();
    for line in inert(text).lines() {
        let bars = std::iter::once(BAR).chain(std::iter::repeat(WRAPPED));
        quoted.extend(bars.zip(wrap(&visible(line), room)).map(|(bar, part)| format!("{bar}{part}")));
    }
    quoted
}

/// The mark that makes a symbol an emoji is too common in a bee's words to spell out.
fn visible(line: &str) -> String {
    revealed(&line.replace('\u{fe0f}', "")).replace('\t', "    ")
}

/// Breaks after a space where there is one. The parts add up to the line.
fn wrap(line: &str, room: usize) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut used = 0;
    for word in line.split_inclusive(' ') {
        let mut ahead = measure_text_width(word);
        for c in word.chars() {
            let width = measure_text_width(c.encode_utf8(&mut [0; 4]));
            if used > 0 && used + ahead.max(width) > room {
                parts.push(std::mem::take(&mut part));
                used = 0;
            }
            used += width;
            ahead = 0;
            part.push(c);
        }
    }
    parts.push(part);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_wrapped_behind_bars_and_loses_nothing() {
        assert_eq!(
            within("one two three\n\nabcdefghij 日本語日本語", 12),
            ["  │ one two ", "  ┆ three", "  │ ", "  │ abcdefgh", "  ┆ ij ", "  ┆ 日本語日", "  ┆ 本語"]
        );
    }

    #[test]
    fn invisible_characters_are_spelt_out() {
        assert_eq!(within("a\u{e0041}\u{2028}b\x1b[8m", 80), [r"  │ a\u{e0041}\u{2028}b"]);
    }
}
