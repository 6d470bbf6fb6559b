//! Turns what a program draws into text for a log, with a space or a new line where it moved the cursor.

use super::is_shown;

#[derive(Default)]
pub struct Legible {
    parser: vte::Parser,
    words: Words,
}

#[derive(Default)]
struct Words {
    text: String,
    last: Option<char>,
}

impl Legible {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        bytes.iter().for_each(|byte| self.parser.advance(&mut self.words, &[*byte]));
        std::mem::take(&mut self.words.text)
    }
}

impl Words {
    fn add(&mut self, c: char) {
        self.text.push(c);
        self.last = Some(c);
    }

    fn part(&mut self, gap: char) {
        if self.last.is_some_and(|last| last != gap && last != '\n') {
            self.add(gap);
        }
    }
}

impl vte::Perform for Words {
    fn print(&mut self, c: char) {
        if is_shown(c) {
            self.add(c);
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' | b'\r' => self.part('\n'),
            b'\t' => self.add('\t'),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, _: &vte::Params, _: &[u8], _: bool, action: char) {
        match action {
            'C' | 'G' => self.part(' '),
            'A' | 'B' | 'E' | 'F' | 'H' | 'd' | 'f' => self.part('\n'),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_the_cursor_put_apart_stay_apart() {
        let drawn = b"\x1b[2;1H\x1b[1mone\x1b[0m\x1b[Ctwo\x1b]0;title\x07\x1b[3;1Hthree\r\n\r\nfour";
        assert_eq!(Legible::default().push(drawn), "one two\nthree\nfour");
    }
}
