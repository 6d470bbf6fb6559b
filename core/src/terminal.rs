//! Turns a program's output into text that can do nothing to a terminal.

mod legible;
mod screen;

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory};
use icu_properties::{CodePointMapData, CodePointSetData};

pub use self::legible::Legible;
pub use self::screen::{LAST_ANSWER, LAST_QUESTION, Screen};

/// Strips escape sequences, control characters and direction overrides from a stream.
#[derive(Default)]
pub struct Inert {
    parser: vte::Parser,
    /// Whether the parser may be inside a sequence or a character.
    mid_line: bool,
}

struct Printed(String);

/// Whether it is neither a control nor an override of direction.
fn is_shown(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl vte::Perform for Printed {
    fn print(&mut self, c: char) {
        if is_shown(c) {
            self.0.push(c);
        }
    }

    fn execute(&mut self, byte: u8) {
        if byte == b'\t' {
            self.0.push('\t');
        }
    }
}

impl Inert {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let is_plain = |byte: &u8| matches!(byte, b' '..=b'~' | b'\n' | b'\t');
        if !self.mid_line && bytes.iter().all(is_plain) {
            return String::from_utf8_lossy(bytes).into_owned();
        }
        self.mid_line = !bytes.ends_with(b"\n");
        let mut printed = Printed(String::with_capacity(bytes.len()));
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.parser.advance(&mut printed, line);
            // A sequence that is never closed hides the rest of its line and no more.
            if line.ends_with(b"\n") {
                self.parser = vte::Parser::default();
                printed.0.push('\n');
            }
        }
        printed.0
    }
}

pub fn inert(bytes: impl AsRef<[u8]>) -> String {
    Inert::default().push(bytes.as_ref())
}

/// One line of at most `max_chars` characters.
pub fn inert_line(bytes: impl AsRef<[u8]>, max_chars: usize) -> String {
    let line = inert(bytes).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= max_chars {
        return line;
    }
    line.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// Spells out, as `\u{…}`, each character that a model would read and a person would not see.
pub fn revealed(text: &str) -> String {
    use GeneralCategory::{
        Control, Format, LineSeparator, ParagraphSeparator, PrivateUse, SpaceSeparator, Unassigned,
    };
    let categories = CodePointMapData::<GeneralCategory>::new();
    let ignorable = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let is_hidden = |c: char| match c {
        ' '..='~' | '\n' | '\t' => false,
        // Symbols that are drawn blank.
        '\u{2800}' | '\u{fffc}' | '\u{1d159}' => true,
        _ => {
            ignorable.contains(c)
                || matches!(
                    categories.get(c),
                    Control
                        | Format
                        | LineSeparator
                        | ParagraphSeparator
                        | PrivateUse
                        | SpaceSeparator
                        | Unassigned
                )
        }
    };
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_hidden(c) { shown.extend(c.escape_unicode()) } else { shown.push(c) });
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_and_controls_are_dropped_and_text_is_kept() {
        let hostile = "a\x1b[2Jb\x1b]52;c;eA==\x07c\rd\u{9b}e\u{202e}é\t\x1b]0;open\nnext\n";
        assert_eq!(inert(hostile), "abcdeé\t\nnext\n");
    }

    #[test]
    fn hidden_characters_are_spelt_out_and_writing_is_not() {
        let text = "é\u{301}日本\t\n\r\x1b\u{a0}\u{ad}\u{200b}\u{202e}\u{3164}\u{fe0f}\u{e0041}\u{e000}";
        let hidden = r"\u{d}\u{1b}\u{a0}\u{ad}\u{200b}\u{202e}\u{3164}\u{fe0f}\u{e0041}\u{e000}";
        assert_eq!(revealed(text), format!("é\u{301}日本\t\n{hidden}"));
    }

    #[test]
    fn a_sequence_or_character_split_between_chunks_is_still_understood() {
        let mut inert = Inert::default();
        let text: String = "x\x1b[31mé".bytes().map(|byte| inert.push(&[byte])).collect();
        assert_eq!(text, "xé");
    }

    #[test]
    fn a_sequence_that_is_never_closed_is_not_kept() {
        struct Kept(usize);
        impl vte::Perform for Kept {
            fn osc_dispatch(&mut self, parts: &[&[u8]], _: bool) {
                self.0 = parts.concat().len();
            }
        }
        let mut inert = Inert::default();
        let mut kept = Kept(0);
        assert_eq!(inert.push(&[&b"\x1b]0;"[..], &[b'a'; 100_000]].concat()), "");
        inert.parser.advance(&mut kept, b"\x07");
        assert!((1..=1024).contains(&kept.0), "{} bytes were kept", kept.0);
    }
}
