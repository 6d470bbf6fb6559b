//! Redacts a screen's text, on which a secret may be wrapped, cut short, or drawn anew as it is typed.

use std::collections::{HashSet, VecDeque};

use super::{MARK, MIN_SECRET_BYTES, Redactor};

type Run = [u8; MIN_SECRET_BYTES];

/// Hides every run of bytes from any form of a secret, unless it is too short to be a secret itself.
pub struct Fragments {
    runs: HashSet<Run>,
    /// The latest bytes, and whether each is to be hidden.
    held: VecDeque<(u8, bool)>,
    is_hiding: bool,
}

impl Redactor {
    /// Only for secrets that the text's writer has. Any other could be guessed, a byte at a time, from what
    /// gets hidden.
    pub fn fragments(&self) -> Fragments {
        let forms = self.known.iter().flat_map(|known| &known.forms);
        let runs = forms.flat_map(|(_, form)| form.array_windows().copied()).collect();
        Fragments { runs, held: VecDeque::new(), is_hiding: false }
    }
}

impl Fragments {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut kept = Vec::with_capacity(bytes.len());
        for byte in bytes {
            self.held.push_back((*byte, false));
            if self.held.len() == MIN_SECRET_BYTES {
                if self.runs.contains(&std::array::from_fn(|at| self.held[at].0)) {
                    self.held.iter_mut().for_each(|(_, is_hidden)| *is_hidden = true);
                }
                self.release(&mut kept);
            }
        }
        kept
    }

    /// What was still held back when the text ended.
    pub fn finish(mut self) -> Vec<u8> {
        let mut kept = Vec::new();
        (0..self.held.len()).for_each(|_| self.release(&mut kept));
        kept
    }

    fn release(&mut self, kept: &mut Vec<u8>) {
        let Some((byte, is_hidden)) = self.held.pop_front() else { return };
        match (std::mem::replace(&mut self.is_hiding, is_hidden), is_hidden) {
            (_, false) => kept.push(byte),
            (false, true) => kept.extend_from_slice(MARK.as_bytes()),
            (true, true) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::Secret;

    #[test]
    fn a_secret_that_is_wrapped_or_cut_short_is_redacted() {
        let redactor = Redactor::new([("KEY".to_owned(), Secret::new("made-up-0123456789-key"))]).unwrap();
        let text = "made │ made-up-012\n│ 3456789-key │ made-up-01… made-up-0123456789-key";
        for size in 1..=text.len() {
            let mut fragments = redactor.fragments();
            let mut kept: Vec<u8> = text.as_bytes().chunks(size).flat_map(|it| fragments.push(it)).collect();
            kept.extend(fragments.finish());
            assert_eq!(
                String::from_utf8(kept).unwrap(),
                "made │ [redacted]\n│ [redacted] │ [redacted]… [redacted]"
            );
        }
    }
}
