//! Searches what text says once it is unwrapped or decoded, and maps each hit back to the original.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bstr::ByteSlice;

use super::{Hit, formats};

/// The shortest token has 20 bytes, which take 27 characters of base64.
const MIN_ENCODED_CHARS: usize = 27;

/// Where `part`, a slice of `whole`, lies in it.
pub(super) fn range_in(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Searches the text without its line ends and indentation.
pub(super) fn unwrapped(text: &[u8], find: impl Fn(&[u8]) -> Vec<Hit>) -> Vec<Hit> {
    joined(text, text.lines().map(<[u8]>::trim_ascii), find)
}

/// Searches the bytes without their zeros, which turns UTF-16 of either order into ASCII.
pub(super) fn narrowed(bytes: &[u8], find: impl Fn(&[u8]) -> Vec<Hit>) -> Vec<Hit> {
    if !bytes.contains(&0) {
        return Vec::new();
    }
    joined(bytes, bytes.split(|byte| *byte == 0), find)
}

fn joined<'a>(
    whole: &[u8],
    parts: impl Iterator<Item = &'a [u8]> + Clone,
    find: impl Fn(&[u8]) -> Vec<Hit>,
) -> Vec<Hit> {
    let mut text = Vec::with_capacity(whole.len());
    parts.clone().for_each(|part| text.extend_from_slice(part));
    let mut hits = find(&text);
    // The first and last byte of every hit are traced in a single pass over the parts.
    hits.iter_mut().for_each(|hit| hit.range.end -= 1);
    let mut offsets: Vec<_> =
        hits.iter_mut().flat_map(|hit| [&mut hit.range.start, &mut hit.range.end]).collect();
    offsets.sort();
    let mut offsets = offsets.into_iter().peekable();
    let mut passed = 0;
    for part in parts {
        if offsets.peek().is_none() {
            break;
        }
        while let Some(offset) = offsets.next_if(|offset| **offset < passed + part.len()) {
            *offset = range_in(whole, part).start + (*offset - passed);
        }
        passed += part.len();
    }
    hits.iter_mut().for_each(|hit| hit.range.end += 1);
    hits
}

/// Searches what each long run of base64 or hex decodes to. A word before it may have joined the
/// run, so every alignment is tried.
pub(super) fn decoded(text: &[u8], hits: &mut impl Extend<Hit>) {
    let mut search = |digits: &[u8], bytes: Vec<u8>, bits_per_digit: usize| {
        let start = range_in(text, digits).start;
        hits.extend(formats::find(&bytes).map(|hit| Hit {
            range: start + hit.range.start * 8 / bits_per_digit
                ..start + (hit.range.end * 8).div_ceil(bits_per_digit),
            ..hit
        }));
    };
    for run in runs(text, |byte| matches!(byte, b'A'..=b'Z' | b'a'..=b'z' | b'0'..=b'9' | b'+' | b'/')) {
        for digits in (0..4).map(|skip| &run[skip..]) {
            // Zero digits complete the last group, whatever bits it ends in.
            let whole = [digits, &b"AAA"[..digits.len().next_multiple_of(4) - digits.len()]].concat();
            let mut bytes = STANDARD_NO_PAD.decode(whole).unwrap_or_default();
            bytes.truncate(digits.len() * 6 / 8);
            search(digits, bytes, 6);
        }
        for digits in runs(run, u8::is_ascii_hexdigit).flat_map(|run| [run, &run[1..]]) {
            search(digits, hex::decode(&digits[..digits.len() / 2 * 2]).unwrap_or_default(), 4);
        }
    }
}

fn runs(text: &[u8], is_digit: impl Fn(&u8) -> bool) -> impl Iterator<Item = &[u8]> {
    text.split(move |byte| !is_digit(byte)).filter(|run| run.len() >= MIN_ENCODED_CHARS)
}
