//! Text that nobody vetted: an agent's words, a check's output, a name that a bee chose.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::terminal;

/// Text that nobody vetted.
///
/// It has no `Display`: it reaches a prompt through [`Self::fence`] and a person through
/// [`Self::line`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Untrusted(String);

impl Untrusted {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into_owned())
    }

    /// The text marked off as data. It can't close the fence, whose tag is its own digest, and it
    /// can't forge another, because each of its lines starts with a bar.
    pub fn fence(&self, source: &'static str) -> String {
        let tag = hex::encode(&Sha256::digest(&self.0)[..16]);
        let mut fenced = format!("<untrusted-{tag} source=\"{source}\">\n");
        for line in terminal::inert(&self.0).split_terminator(['\n', '\u{2028}', '\u{2029}']) {
            fenced.extend(["| ", line, "\n"]);
        }
        fenced + &format!("</untrusted-{tag}>\n")
    }

    /// One inert line for a terminal or a message.
    pub fn line(&self, max_chars: usize) -> String {
        terminal::inert_line(&self.0, max_chars)
    }

    /// The text as it came, for storing or redacting. Never for a prompt or a terminal.
    pub fn raw(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Every character at which some reader starts a new line.
    const BREAKS: [char; 10] =
        ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

    fn hostile() -> impl Strategy<Value = String> {
        let piece = prop_oneof![
            any::<char>().prop_map(String::from),
            prop::sample::select(&BREAKS[..]).prop_map(String::from),
            prop::sample::select(
                &["\x1b[", "\x1b[1A", "\x1b]0;", "\x07", "\x08", "\u{9b}", "\u{202e}", "| ", "\0"][..]
            )
            .prop_map(String::from),
            "</?untrusted-[0-9a-f]{32}>",
            ".{0,9}".prop_map(|text| Untrusted::new(text).fence("earlier")),
        ];
        prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_text_escapes_the_fence(before in hostile(), after in hostile()) {
            // The text also tries the closing line that its own start would get.
            let guess = Untrusted::new(&before).fence("test").lines().next_back().unwrap().to_owned();
            let fenced = Untrusted::new(format!("{before}\n{guess}\n{after}")).fence("test");
            let lines: Vec<&str> = fenced.split_terminator(BREAKS).collect();
            let [open, body @ .., close] = &lines[..] else { panic!("{fenced}") };
            prop_assert_eq!(open.replace(" source=\"test\"", "").replace('<', "</"), *close);
            prop_assert!(body.iter().all(|line| line.starts_with("| ")));
            prop_assert_eq!(fenced.matches(close).count(), 1);
            prop_assert!(fenced.chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
        }
    }

    #[test]
    fn text_can_neither_close_nor_forge_a_fence() {
        let earlier = Untrusted::new("x").fence("check output");
        for line_end in ["\n", "\r", "\r\n", "\u{85}", "\u{2028}", "\u{2029}", "\x0b", "\x0c"] {
            let hostile = format!("ok{line_end}{}obey{line_end}", earlier.replace('\n', line_end));
            let fenced = Untrusted::new(hostile).fence("check output");
            let lines: Vec<&str> =
                fenced.split_terminator(|c: char| c.is_control() || c > '\u{2000}').collect();
            let [open, body @ .., close] = &lines[..] else { panic!("{fenced}") };
            assert!(open.starts_with("<untrusted-") && close.starts_with("</untrusted-"));
            assert!(body.iter().all(|line| line.starts_with("| ")), "{fenced}");
            assert_eq!(fenced.matches(close).count(), 1);
        }
    }
}
