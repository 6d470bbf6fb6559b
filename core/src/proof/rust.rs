//! Rust keeps tests inside its source files: in test modules, and as examples in documentation.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::conventions::{has_word, lists};
use super::parts::{Part, pieces, splice};

/// Tests in modules that are nested deeper are only counted.
const MAX_DEPTH: usize = 4;
/// A file with more tests or parts is not taken apart.
const MAX_TESTS: usize = 5000;
/// A comment is compared with so many others of its name, and its item is looked for in so many lines.
const MAX_TRIED: usize = 64;
const NAMED_ITEMS: &str = "mod fn struct enum trait type const static union";

/// The tests of one version of a source file.
#[derive(Default)]
pub struct Source {
    text: String,
    parts: Vec<Part>,
    pub tests: Vec<Test>,
    spellings: HashSet<String>,
    /// The names that it defines outside its tests.
    pub defines: BTreeSet<String>,
}

pub struct Test {
    pub name: String,
    /// Its tokens, which formatting does not change.
    tokens: String,
    range: Range<usize>,
}

impl Source {
    /// Gives `None` for text that is not Rust.
    pub fn read(text: String) -> Option<Self> {
        let mut source = Self::default();
        let mark = text.len() - text.trim_start_matches('\u{feff}').len();
        let text = text[mark..].to_owned();
        let read = text.parse().ok().map(|tokens| source.walk(tokens, "", 0, false));
        // The lexer would keep each text for as long as this thread lives.
        proc_macro2::extra::invalidate_current_thread_spans();
        read.filter(|()| source.tests.len().max(source.parts.len()) <= MAX_TESTS)?;
        Some(Self { text, ..source })
    }

    /// Whether it has the same test, however that is formatted.
    pub fn holds(&self, test: &Test) -> bool {
        self.spellings.contains(&test.tokens)
    }

    fn walk(&mut self, tokens: TokenStream, module: &str, depth: usize, is_in_tests: bool) {
        for item in items(tokens) {
            let is_test = item.attributes.iter().any(|attribute| marks_test(attribute));
            let is_for_tests = is_test || item.is_for_tests();
            if is_test {
                self.spellings.insert(item.spelling());
                self.tests.push(Test {
                    name: item.name.clone(),
                    tokens: item.spelling(),
                    range: item.range.clone(),
                });
            }
            let key = format!("{module}/{} {}", item.kind, item.name);
            if is_for_tests && !is_in_tests {
                self.parts.push(Part {
                    key: key.clone(),
                    range: item.range.clone(),
                    is_top_level: depth == 0,
                });
            } else if !is_in_tests && lists(NAMED_ITEMS, &item.kind) {
                self.defines.insert(item.name.clone());
            }
            if let Some(TokenTree::Group(body)) = item.tokens.last()
                && item.kind == "mod"
                && depth < MAX_DEPTH
            {
                self.walk(body.stream(), &key, depth + 1, is_in_tests || is_for_tests);
            }
        }
    }

    /// The same source without the tests that `is_gone` picks. A module that loses its last test goes too.
    pub fn without(&self, is_gone: impl Fn(&Test) -> bool) -> Option<Self> {
        let mut gone = Vec::new();
        for part in &self.parts {
            let own = Vec::from_iter(self.tests.iter().filter(|test| part.range.contains(&test.range.start)));
            let these =
                Vec::from_iter(own.iter().filter(|test| is_gone(test)).map(|test| test.range.clone()));
            if !own.is_empty() && these.len() == own.len() {
                gone.push(part.range.clone())
            } else {
                gone.extend(these)
            }
        }
        let mut text = self.text.clone();
        gone.into_iter().rev().for_each(|range| text.replace_range(range, ""));
        Self::read(text)
    }

    /// This source with the tests and the examples of `other`, unless that changes nothing.
    pub fn with_tests_of(&self, other: &Self) -> Option<String> {
        let swapped =
            with_examples_of(&splice(&self.text, &self.parts, &other.text, &other.parts), &other.text);
        (swapped != self.text).then_some(swapped)
    }
}

struct Item {
    range: Range<usize>,
    /// The outer attributes but for documentation, without spaces.
    attributes: Vec<String>,
    /// Its keyword, or its macro's name.
    kind: String,
    name: String,
    tokens: Vec<TokenTree>,
}

impl Item {
    fn is_for_tests(&self) -> bool {
        let needs_test = |attribute: &String| {
            let condition = attribute.strip_prefix("cfg(").filter(|it| !it.starts_with("any("));
            condition.is_some_and(|it| {
                it.replace("not(test)", "").split(['(', ')', ',']).any(|word| word == "test")
            })
        };
        self.attributes.iter().any(needs_test) || (self.kind == "mod" && lists("test tests", &self.name))
    }

    fn spelling(&self) -> String {
        let tokens = TokenStream::from_iter(self.tokens.iter().cloned()).to_string();
        // A formatter adds and removes the comma at the end of a list.
        format!("{:?}{tokens}", self.attributes).replace(" ,)", ")").replace(" ,]", "]").replace(" , }", " }")
    }
}

fn marks_test(attribute: &str) -> bool {
    let path = attribute.split('(').next().unwrap_or_default();
    has_word("test rstest quickcheck proptest", path.rsplit(':').next().unwrap_or_default())
}

/// How deeply the tokens of one item may nest, so that spelling them out stays within the stack.
fn is_shallow(tokens: &[TokenTree]) -> bool {
    const MAX_NESTING: usize = 128;
    let mut open = Vec::from_iter(tokens.iter().cloned().map(|token| (token, 0)));
    while let Some((token, depth)) = open.pop() {
        if depth > MAX_NESTING {
            return false;
        }
        if let TokenTree::Group(group) = token {
            open.extend(group.stream().into_iter().map(|inner| (inner, depth + 1)));
        }
    }
    true
}

fn items(stream: TokenStream) -> Vec<Item> {
    let all = Vec::from_iter(stream);
    let is_mark =
        |place: usize, mark| matches!(all.get(place), Some(TokenTree::Punct(it)) if it.as_char() == mark);
    let mut items = Vec::new();
    let mut next = 0;
    while next < all.len() {
        // An inner attribute belongs to no item.
        if is_mark(next, '#') && is_mark(next + 1, '!') {
            next += 3;
            continue;
        }
        let first = next;
        while is_mark(next, '#') {
            next += 2;
        }
        let start = next.min(all.len());
        let ends = |place: &usize| match &all[*place] {
            TokenTree::Group(group) => group.delimiter() == Delimiter::Brace && !is_mark(place + 1, ';'),
            _ => is_mark(*place, ';'),
        };
        let Some(last) = (start..all.len()).find(ends) else { break };
        next = last + 1;
        if is_shallow(&all[first..=last]) {
            let range = all[first].span().byte_range().start..all[last].span().byte_range().end;
            items.push(item(&all[first..start], &all[start..=last], range));
        }
    }
    items
}

fn item(attributes: &[TokenTree], tokens: &[TokenTree], range: Range<usize>) -> Item {
    let inside = |token: &TokenTree| match token {
        TokenTree::Group(group) => Some(group.stream().to_string().replace(' ', "")),
        _ => None,
    };
    let attributes = attributes.iter().filter_map(inside).filter(|it| !it.starts_with("doc=")).collect();
    let words = tokens.iter().filter(|token| matches!(token, TokenTree::Ident(_))).map(ToString::to_string);
    let mut words = words.filter(|word| !lists("pub async unsafe extern", word));
    let kind = words.next().unwrap_or_default();
    let count = if lists(NAMED_ITEMS, &kind) { 1 } else { usize::MAX };
    let name = Vec::from_iter(words.take(count)).join(" ");
    Item { range, attributes, kind, name, tokens: tokens.to_vec() }
}

fn is_doc(line: &str) -> bool {
    ["///", "//!"].iter().any(|mark| line.trim_start().starts_with(mark))
}

/// Each documentation comment, with the name of what it documents.
fn comments(text: &str) -> Vec<(&str, Range<usize>)> {
    let mut was_doc = false;
    let ranges = pieces(text, |line| std::mem::replace(&mut was_doc, is_doc(line)) != is_doc(line));
    let named = |range: Range<usize>| {
        let is_code = |line: &&str| !line.is_empty() && !line.starts_with(['#', '/']);
        let line = text[range.end..].lines().take(MAX_TRIED).map(str::trim).find(is_code).unwrap_or_default();
        let mut words =
            line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let name = words
            .find(|word| !lists(NAMED_ITEMS, word) && !lists("pub crate async unsafe macro_rules", word));
        let is_inner = text[range.clone()].trim_start().starts_with("//!");
        (name.filter(|_| !is_inner).unwrap_or_default(), range)
    };
    ranges.into_iter().filter(|range| is_doc(&text[range.clone()])).map(named).collect()
}

fn examples(comment: &str) -> Vec<&str> {
    let mut is_inside = false;
    let is_example = |line: &&str| {
        let is_fence = line.contains("```");
        is_inside ^= is_fence;
        is_inside || is_fence
    };
    comment.lines().map(str::trim).filter(is_example).collect()
}

/// An example that only `text` has stays, since it may have moved here. If it is ignored, it is not counted.
fn with_examples_of(text: &str, other: &str) -> String {
    let mut theirs = HashMap::<&str, VecDeque<(&str, Vec<&str>)>>::new();
    for (name, range) in comments(other) {
        theirs.entry(name).or_default().push_back((&other[range.clone()], examples(&other[range])));
    }
    let mut swapped = String::new();
    let mut done = 0;
    for (name, range) in comments(text) {
        let own = &text[range.clone()];
        let own_examples = examples(own);
        let namesakes = theirs.entry(name).or_default();
        let same = namesakes.iter().take(MAX_TRIED).position(|(_, its)| *its == own_examples);
        let paired = namesakes.remove(same.unwrap_or(0)).map(|(comment, _)| comment);
        swapped += &text[done..range.start];
        match paired {
            _ if same.is_some() => swapped += own,
            Some(comment) if !examples(comment).is_empty() => swapped += comment,
            _ => swapped += &own.replace("```ignore", "```text").replace("```rust,ignore", "```text"),
        }
        done = range.end;
    }
    swapped + &text[done..]
}
