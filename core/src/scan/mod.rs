//! Finds secrets in a file that is about to be committed.
//!
//! This catches accidents and lazy theft. A bee that invents its own encoding gets past it.

mod disguise;
mod formats;

use std::cell::Cell;
use std::collections::HashSet;
use std::ops::Range;

use bstr::ByteSlice;

use crate::redact::{MARK, Redactor};

/// How many different keys and tokens of one file are looked at.
const MAX_DISTINCT: usize = 4096;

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
    let search = Search::new(redactor, false);
    let named = search.hits(path).into_iter().map(|hit| (hit, false));
    let mut found: Vec<_> = named.chain(search.hits(content).into_iter().map(|hit| (hit, true))).collect();
    found.sort_by_key(|(hit, in_content)| (!hit.own, *in_content, hit.range.start));
    let mut asked = HashSet::new();
    let last = found.last().map_or(0, |(hit, _)| hit.range.start.min(content.len()));
    let new = found.into_iter().find(|(hit, in_content)| {
        let text = &(if *in_content { content } else { path })[hit.range.clone()];
        asked.insert(text) && !held_by_base(text)
    });
    // What was not looked at can't be excused.
    let unseen = search.overflowed.get().then(|| {
        let name = format!("over {MAX_DISTINCT} different keys or tokens");
        (Hit { range: last..last, name, own: false }, true)
    });
    let (hit, in_content) = new.or(unseen)?;
    Some(Leak {
        what: if hit.own { format!("the value of {}", hit.name) } else { hit.name },
        line: in_content.then(|| 1 + content[..hit.range.start].find_iter("\n").count()),
        own: hit.own,
    })
}

/// Hides whatever [`scan`] would find in `text`.
pub fn mask(redactor: &Redactor, text: &str) -> String {
    let mut ranges: Vec<_> =
        Search::new(redactor, true).hits(text.as_bytes()).into_iter().map(|hit| hit.range).collect();
    ranges.sort_by_key(|range| range.start);
    let mut masked = Vec::new();
    let mut done = 0;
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

struct Search<'a> {
    redactor: &'a Redactor,
    /// Whether to keep every hit, or only the first with each text.
    repeats: bool,
    overflowed: Cell<bool>,
}

impl<'a> Search<'a> {
    fn new(redactor: &'a Redactor, repeats: bool) -> Self {
        Self { redactor, repeats, overflowed: Cell::new(false) }
    }

    fn hits(&self, bytes: &[u8]) -> Vec<Hit> {
        let as_text = |text: &[u8]| {
            let mut found = self.own(text);
            found.extend(formats::find(text));
            found.hits.extend(disguise::unwrapped(text, |joined| {
                let mut found = self.own(joined);
                disguise::decoded(joined, &mut found);
                found.hits
            }));
            found.hits
        };
        let mut hits = as_text(bytes);
        hits.extend(disguise::narrowed(bytes, as_text));
        hits
    }

    fn own<'t>(&'t self, text: &'t [u8]) -> Found<'t> {
        let mut found = Found { search: self, text, seen: HashSet::new(), hits: Vec::new() };
        found.extend(self.redactor.find(text).map(|(name, part)| Hit {
            range: disguise::range_in(text, part),
            name: name.to_owned(),
            own: true,
        }));
        found
    }
}

/// The hits in one text. The brain's own secrets have few spellings, and none is ever dropped.
struct Found<'a> {
    search: &'a Search<'a>,
    text: &'a [u8],
    seen: HashSet<&'a [u8]>,
    hits: Vec<Hit>,
}

impl Extend<Hit> for Found<'_> {
    fn extend<I: IntoIterator<Item = Hit>>(&mut self, hits: I) {
        for hit in hits {
            let text = &self.text[hit.range.clone()];
            if self.search.repeats {
                self.hits.push(hit);
            } else if !hit.own && self.seen.len() >= MAX_DISTINCT && !self.seen.contains(text) {
                self.search.overflowed.set(true);
                return;
            } else if self.seen.insert(text) {
                self.hits.push(hit);
            }
        }
    }
}

#[cfg(test)]
mod tests;
