//! Finds the protected paths that match nothing, and tells a slip from a guard on a file that is yet to come.

use std::collections::BTreeSet;

use skep_core::terminal::inert_line;
use skep_core::{Error, Result};

use super::Globs;
use crate::{RepoPath, Store, tree};

/// No more than this many other spellings of one glob are tried.
const MAX_GUESSES: usize = 50;
/// A shorter name is one slip away from too many others.
const MIN_NAME_CHARS: usize = 3;
/// From this length on, a name may have two slips.
const LONG_NAME_CHARS: usize = 9;

impl Store {
    /// Gives a note for each glob that matches nothing in `commit`. One that nearly matches is an error.
    pub fn unmatched_globs(&self, commit: &str, globs: &[String]) -> Result<Vec<String>> {
        if globs.is_empty() {
            return Ok(Vec::new());
        }
        let files = tree::leaves(&self.repo, self.tree_of(commit)?)?.into_iter().map(|leaf| leaf.path);
        let files = Files(files.collect());
        let mut notes = Vec::new();
        for glob in globs.iter().map(|glob| glob.trim()) {
            if files.first_match(glob).is_some() {
                continue;
            }
            let shown = inert_line(glob, 200);
            if let Some(meant) = files.likely_meant(glob) {
                let hint = format!(
                    "did you mean {}? To guard a path that does not exist yet, write it as {}",
                    inert_line(meant, 200),
                    inert_line(deliberate(glob), 200),
                );
                return Err(Error::usage(format!("the protected path {shown} matches nothing")).hint(hint));
            }
            notes
                .push(format!("the protected path {shown} matches nothing yet, so it guards only new files"));
        }
        Ok(notes)
    }
}

/// The same glob with one letter in brackets, which says that it is meant as it is.
fn deliberate(glob: &str) -> String {
    let from_top = if glob.trim_end_matches('/').contains('/') { "/" } else { "" };
    let mut glob = format!("{from_top}{}", glob.trim_start_matches("./").trim_start_matches('/'));
    if let Some((at, letter)) = glob.char_indices().find(|(_, letter)| letter.is_alphanumeric()) {
        glob.replace_range(at..at + letter.len_utf8(), &format!("[{letter}]"));
    }
    glob
}

fn is_literal(name: &str) -> bool {
    !name.contains(['*', '?', '[', '{'])
}

fn is_misspelling(written: &str, real: &str) -> bool {
    let length = written.chars().count();
    let slips = if length >= LONG_NAME_CHARS { 2 } else { 1 };
    let written = written.to_lowercase();
    let real = real.to_lowercase();
    // The next in a numbered series is no slip.
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    length >= MIN_NAME_CHARS
        && real.chars().count().abs_diff(length) <= slips
        && letters(&written) != letters(&real)
        && strsim::osa_distance(&written, &real) <= slips
}

struct Files(Vec<RepoPath>);

impl Files {
    fn first_match(&self, glob: &str) -> Option<&RepoPath> {
        let globs = Globs::new([glob]).ok()?;
        self.0.iter().find(|file| globs.covers(file))
    }

    /// A glob that does match, and differs by one name's spelling or by its folders.
    fn likely_meant(&self, glob: &str) -> Option<String> {
        if glob.contains('[') && !glob.contains("\\[") {
            return None;
        }
        let top = if glob.trim_end_matches('/').contains('/') { "/" } else { "" };
        let names: Vec<&str> = glob.split('/').filter(|name| !["", "."].contains(name)).collect();
        let guesses = self.respelt(&names).into_iter().chain(with_fewer_folders(&names)).take(MAX_GUESSES);
        let mut guesses = guesses.map(|names| format!("{top}{}", names.join("/")));
        guesses.find(|guess| self.first_match(guess).is_some()).or_else(|| self.in_another_folder(&names))
    }

    fn respelt<'a>(&'a self, names: &[&'a str]) -> Vec<Vec<&'a str>> {
        let known = self.0.iter().flat_map(|file| file.as_ref()).filter_map(|name| name.to_str());
        let known: BTreeSet<&str> = known.collect();
        let mut guesses = Vec::new();
        for (place, name) in names.iter().enumerate().filter(|(_, name)| is_literal(name)) {
            for real in known.iter().filter(|real| is_literal(real) && is_misspelling(name, real)) {
                guesses.push([&names[..place], &[real], &names[place + 1..]].concat());
            }
        }
        guesses
    }

    /// The glob with folders put in at one place, if it then matches.
    fn in_another_folder(&self, names: &[&str]) -> Option<String> {
        (0..names.len()).filter(|place| is_literal(names[*place])).take(MAX_GUESSES).find_map(|place| {
            let (before, after) = names.split_at(place);
            let file = self.first_match(&format!("/{}", [before, &["**"], after].concat().join("/")))?;
            let folders: Vec<&str> = file.as_ref().iter().filter_map(|name| name.to_str()).collect();
            let is_start = |end: &usize| folders[*end].eq_ignore_ascii_case(after[0]);
            let end = (place..folders.len()).find(is_start)?;
            Some(format!("/{}", [&folders[..end], after].concat().join("/")))
        })
    }
}

/// The glob without its first few folders, or without any one. What follows them must still name something.
fn with_fewer_folders<'a>(names: &[&'a str]) -> Vec<Vec<&'a str>> {
    let mut guesses = Vec::new();
    for rest in (1..names.len()).filter(|rest| names[*rest..].iter().any(|name| is_literal(name))) {
        guesses.push(names[rest..].to_vec());
        guesses.push([&names[..rest - 1], &names[rest..]].concat());
    }
    guesses
}
