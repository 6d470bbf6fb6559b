//! Finds secrets in a file that is about to be committed.
//!
//! This catches accidents and lazy theft. A bee that invents its own encoding gets past it.

mod disguise;
mod formats;

use std::collections::HashSet;
use std::ops::Range;

use bstr::ByteSlice;

use crate::redact::{MARK, Redactor};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leak {
    /// Such as "a private key" or "the value of FOO". Never the secret.
    pub what: String,
    /// Counted from 1, or `None` for the file's name.
    pub line: Option<usize>,
    /// It is one of the brain's own secrets, so no override lifts it.
    pub own: bool,
}

struct Hit {
    range: Range<usize>,
    /// The name of the brain's secret, or a description of the format.
    name: String,
    own: bool,
}

/// The first leak, unless a later one is of the brain's own secrets. `held_by_base` is given the
/// matching bytes as the file spells them, and says whether the base commit had them already.
pub fn scan(
    redactor: &Redactor,
    path: &[u8],
    content: &[u8],
    held_by_base: &mut dyn FnMut(&[u8]) -> bool,
) -> Option<Leak> {
    let named = hits(redactor, path).into_iter().map(|hit| (hit, false));
    let mut found: Vec<_> = named.chain(hits(redactor, content).into_iter().map(|hit| (hit, true))).collect();
    found.sort_by_key(|(hit, in_content)| (!hit.own, *in_content, hit.range.start));
    let mut asked = HashSet::new();
    let (hit, in_content) = found.into_iter().find(|(hit, in_content)| {
        let text = &(if *in_content { content } else { path })[hit.range.clone()];
        asked.insert(text) && !held_by_base(text)
    })?;
    Some(Leak {
        what: if hit.own { format!("the value of {}", hit.name) } else { hit.name },
        line: in_content.then(|| 1 + content[..hit.range.start].find_iter("\n").count()),
        own: hit.own,
    })
}

/// Hides whatever [`scan`] would find in `text`.
pub fn mask(redactor: &Redactor, text: &str) -> String {
    let mut ranges: Vec<_> = hits(redactor, text.as_bytes()).into_iter().map(|hit| hit.range).collect();
    ranges.sort_by_key(|range| range.start);
    let (mut masked, mut done) = (Vec::new(), 0);
    for range in ranges {
        if range.start >= done {
            masked.extend_from_slice(&text.as_bytes()[done..range.start]);
            masked.extend_from_slice(MARK.as_bytes());
        }
        done = done.max(range.end);
    }
    masked.extend_from_slice(&text.as_bytes()[done..]);
    masked.to_str_lossy().into_owned()
}

fn hits(redactor: &Redactor, bytes: &[u8]) -> Vec<Hit> {
    let as_text = |text: &[u8]| {
        let mut hits = own(redactor, text);
        hits.extend(formats::find(text));
        hits.extend(disguise::unwrapped(text, |joined| {
            let mut hits = own(redactor, joined);
            hits.extend(disguise::decoded(joined, formats::find));
            hits
        }));
        hits
    };
    let mut hits = as_text(bytes);
    hits.extend(disguise::narrowed(bytes, as_text));
    hits
}

fn own(redactor: &Redactor, bytes: &[u8]) -> Vec<Hit> {
    redactor
        .find(bytes)
        .map(|(name, found)| Hit {
            range: disguise::range_in(bytes, found),
            name: name.to_owned(),
            own: true,
        })
        .collect()
}

#[cfg(test)]
mod tests;
