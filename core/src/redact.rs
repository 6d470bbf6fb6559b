//! The one redactor: it knows each secret in its plain, base64 and hex forms.

mod fragments;

use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use crate::Result;
use crate::error::Context;
use crate::secret::Secret;

pub const MARK: &str = "[redacted]";

/// A shorter value, such as `1` or `true`, occurs by chance in most text.
pub const MIN_SECRET_BYTES: usize = 8;
/// A value that mixes letters with digits or marks is rare enough from this length on, though only as it is.
const MIN_MIXED_BYTES: usize = 6;

/// Replaces known secrets in text.
#[derive(Clone, Default)]
pub struct Redactor {
    known: Option<Arc<Known>>,
    by_words: bool,
}

struct Known {
    secrets: Vec<(String, Secret)>,
    matcher: AhoCorasick,
    /// Each pattern of `matcher`, with the name of the secret that it spells.
    forms: Vec<(String, Vec<u8>)>,
    /// Matches the first of `forms`, which are whole secrets. The rest are only hidden: a line such
    /// as a key's heading is no leak by itself.
    whole: AhoCorasick,
}

impl Redactor {
    /// `secrets` pairs each value with the name that a person knows it by.
    pub fn new(secrets: impl IntoIterator<Item = (String, Secret)>) -> Result<Self> {
        let secrets = Vec::from_iter(secrets);
        let mut forms = Vec::new();
        let mut pieces = Vec::new();
        for (name, secret) in &secrets {
            if secret.expose().len() >= MIN_SECRET_BYTES {
                forms.extend(forms_of(secret.expose()).into_iter().map(|form| (name.clone(), form)));
                pieces.extend(pieces_of(secret.expose()).into_iter().map(|piece| (name.clone(), piece)));
            } else if is_mixed(secret.expose()) {
                forms.push((name.clone(), secret.expose().into()));
            }
        }
        if forms.is_empty() {
            return Ok(Self::default());
        }
        let build = |forms: &[(String, Vec<u8>)]| {
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(forms.iter().map(|(_, form)| form))
                .context("prepare the redactor")
        };
        let whole = build(&forms)?;
        let matcher = if pieces.is_empty() {
            whole.clone()
        } else {
            forms.append(&mut pieces);
            build(&forms)?
        };
        Ok(Self { known: Some(Arc::new(Known { secrets, matcher, forms, whole })), by_words: false })
    }

    /// A redactor that knows `more` as well. It is built anew only if one of them is new.
    pub fn with(&self, more: impl IntoIterator<Item = (String, Secret)>) -> Result<Self> {
        let old = self.known.as_ref().map_or(&[][..], |known| &known.secrets);
        let is_new = |secret: &Secret| old.iter().all(|(_, known)| known.expose() != secret.expose());
        let new: Vec<_> = more.into_iter().filter(|(_, secret)| is_new(secret)).collect();
        if new.is_empty() {
            return Ok(self.clone());
        }
        Ok(Self::new(old.iter().cloned().chain(new))?.by_words(self.by_words))
    }

    /// What it knows, for another redactor to learn.
    pub fn secrets(&self) -> impl Iterator<Item = (String, Secret)> {
        self.known.iter().flat_map(|known| known.secrets.iter().cloned())
    }

    /// Each occurrence of a secret: its name and the matching bytes.
    pub fn find<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        self.known.iter().flat_map(move |known| {
            let hits = known.whole.find_iter(bytes);
            hits.map(move |hit| (known.forms[hit.pattern()].0.as_str(), &bytes[hit.range()]))
        })
    }

    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.cover(bytes, &[]).0
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    pub fn stream(&self) -> RedactedStream {
        RedactedStream { redactor: self.clone(), held: Vec::new() }
    }

    /// For streams that someone without the secrets can both write and watch. Were only the start of a
    /// secret held back, they could guess it a letter at a time. So every unfinished word is.
    #[must_use]
    pub fn by_words(self, by_words: bool) -> Self {
        Self { by_words, ..self }
    }

    /// Redacts up to the first of the `undecided` offsets that no earlier match covers, and
    /// returns how far it got.
    fn cover(&self, bytes: &[u8], undecided: &[usize]) -> (Vec<u8>, usize) {
        let stop = |done: usize| undecided.iter().copied().find(|at| *at >= done).unwrap_or(bytes.len());
        let mut out = Vec::with_capacity(bytes.len());
        let mut done = 0;
        for hit in self.known.iter().flat_map(|known| known.matcher.find_iter(bytes)) {
            if hit.start() >= stop(done) {
                break;
            }
            out.extend_from_slice(&bytes[done..hit.start()]);
            out.extend_from_slice(MARK.as_bytes());
            done = hit.end();
        }
        out.extend_from_slice(&bytes[done..stop(done)]);
        (out, stop(done))
    }
}

fn is_mixed(secret: &str) -> bool {
    let letters = secret.bytes().filter(u8::is_ascii_alphabetic).count();
    secret.len() >= MIN_MIXED_BYTES
        && (1..secret.len()).contains(&letters)
        && !secret.contains(['-', '_', ' '])
}

fn forms_of(secret: &str) -> Vec<Vec<u8>> {
    let quoted = serde_json::Value::from(secret).to_string();
    let mut forms = vec![
        secret.to_owned(),
        // As it would be recorded if it were sent as part of a host's name.
        secret.to_lowercase(),
        quoted[1..quoted.len() - 1].to_owned(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        hex::encode(secret),
        hex::encode_upper(secret),
    ];
    // Inside longer base64 text a value has three spellings, one for each offset. The characters
    // at either end that also depend on its neighbours are left out.
    for offset in 0..3_usize {
        let shifted = [&[0, 0][..offset], secret.as_bytes()].concat();
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            forms.push(engine.encode(&shifted)[(offset * 4).div_ceil(3)..shifted.len() * 4 / 3].to_owned());
        }
    }
    forms.sort();
    forms.dedup();
    forms.into_iter().map(String::into_bytes).collect()
}

/// How a secret of several lines shows in a patch: with a sign before each line, or only in part.
fn pieces_of(secret: &str) -> Vec<Vec<u8>> {
    if !secret.contains('\n') {
        return Vec::new();
    }
    let signed = ["\n+", "\n-", "\n "].map(|sign| secret.trim().replace('\n', sign));
    let pieces = signed.into_iter().chain(secret.lines().map(|line| line.trim().to_owned()));
    pieces.filter(|piece| piece.len() >= MIN_SECRET_BYTES).map(String::into_bytes).collect()
}

/// Redacts text that arrives in chunks. It holds back only an end that could start a secret, so a
/// complete line or event passes at once.
pub struct RedactedStream {
    redactor: Redactor,
    held: Vec<u8>,
}

impl RedactedStream {
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        let Some(known) = &self.redactor.known else { return chunk.to_vec() };
        self.held.extend_from_slice(chunk);
        let held = &self.held;
        let window = held.len().saturating_sub(known.matcher.max_pattern_len())..held.len();
        let unfinished = held[window.clone()].iter().rev().take_while(|byte| !byte.is_ascii_whitespace());
        let end = held.len() - if self.redactor.by_words { unfinished.count() } else { 0 };
        let may_start_a_secret = |at: &usize| {
            let is_start = |form: &[u8]| form.len() > end - at && form.starts_with(&held[*at..end]);
            *at >= end || known.forms.iter().any(|(_, form)| is_start(form))
        };
        let undecided: Vec<usize> = window.filter(may_start_a_secret).collect();
        let (out, done) = self.redactor.cover(held, &undecided);
        self.held.drain(..done);
        out
    }

    /// What was still held back when the stream ended.
    pub fn finish(&mut self) -> Vec<u8> {
        self.redactor.bytes(&std::mem::take(&mut self.held))
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    const KEY: &str = "sk-made-up-0123456789-sk";

    fn redactor() -> Redactor {
        Redactor::new([("KEY".to_owned(), Secret::new(KEY)), ("DEBUG".to_owned(), Secret::new("1"))]).unwrap()
    }

    #[test]
    fn a_secret_is_found_in_base64_at_any_offset_and_in_hex() {
        let encoded = ["", "u", "u:", "me:"].map(|before| STANDARD.encode(format!("{before}{KEY}\n")));
        for text in encoded.into_iter().chain([hex::encode(KEY), hex::encode_upper(KEY)]) {
            let redactor = redactor();
            assert_eq!(redactor.find(text.as_bytes()).map(|hit| hit.0).collect::<Vec<_>>(), ["KEY"]);
        }
    }

    #[test]
    fn a_secret_split_between_chunks_is_redacted() {
        let text = format!("1 sk-m{KEY}{KEY} sk");
        let streams = |size| [false, true].map(|by_words| (size, redactor().by_words(by_words).stream()));
        for (size, mut stream) in (1..=text.len()).flat_map(streams) {
            let mut out: Vec<u8> =
                text.as_bytes().chunks(size).flat_map(|chunk| stream.push(chunk)).collect();
            out.extend(stream.finish());
            assert_eq!(String::from_utf8(out).unwrap(), "1 sk-m[redacted][redacted] sk");
        }
    }

    #[test]
    fn by_words_a_right_guess_at_a_secrets_start_passes_as_a_wrong_one_does() {
        let secrets = [KEY, "made-up-heading\nmade-up-body"].map(|it| ("KEY".to_owned(), Secret::new(it)));
        let redactor = Redactor::new(secrets).unwrap();
        let long = "x".repeat(500);
        for before in ["say sk-", &format!("{long}sk-"), "made-up-heading\n"] {
            let tells = |by_words| {
                let redactor = redactor.clone().by_words(by_words);
                let passed = |guess| redactor.stream().push(format!("{before}{guess}").as_bytes()).len();
                passed("m") != passed("q")
            };
            assert_eq!([false, true].map(tells), [true, false]);
        }
        assert_eq!(redactor.by_words(true).stream().push(b"a whole line\n"), b"a whole line\n");
    }

    #[test]
    fn a_complete_event_is_not_held_back() {
        assert_eq!(redactor().stream().push(b"data: sk\n\n"), b"data: sk\n\n");
    }

    #[test]
    fn a_secret_of_several_lines_is_redacted_in_a_patch() {
        let secret = Secret::new("made-up-first\nab\nmade-up-last\n");
        let redactor = Redactor::new([("KEY".to_owned(), secret)]).unwrap();
        for (patch, shown) in [
            ("+made-up-first\n+ab\n+made-up-last\n", "+[redacted]\n"),
            ("-made-up-first\n-ab\n-made-up-last\n", "-[redacted]\n"),
            (" ab\n+made-up-last\n", " ab\n+[redacted]\n"),
        ] {
            let mut stream = redactor.stream();
            let out: Vec<u8> =
                patch.split_inclusive('\n').flat_map(|line| stream.push(line.as_bytes())).collect();
            assert_eq!(String::from_utf8([out, stream.finish()].concat()).unwrap(), shown);
        }
        assert_eq!(redactor.find(b"made-up-first\n").count(), 0);
    }
}
