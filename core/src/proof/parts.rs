//! Some files both build the product and say how it is tested. This finds the parts that judge, and swaps them.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use super::conventions::{Role, file_name, has_word, lists, sounds_judging};

/// A piece of a file. Two versions of the file give the same key to the same piece.
pub struct Part {
    pub key: String,
    pub range: Range<usize>,
    /// Whether it would mean the same at the end of the file.
    pub is_top_level: bool,
}

/// `onto`, with the parts of `from` in place of its own.
pub fn splice(onto: &str, own: &[Part], from: &str, theirs: &[Part]) -> String {
    let mut unused = HashMap::<&str, VecDeque<&Part>>::new();
    theirs.iter().for_each(|part| unused.entry(&part.key).or_default().push_back(part));
    let mut spliced = String::new();
    let mut done = 0;
    for part in own {
        spliced += &onto[done.min(part.range.start)..part.range.start];
        done = part.range.end;
        // A check of the formatting must find nothing of a part that is gone.
        match unused.get_mut(&*part.key).and_then(VecDeque::pop_front) {
            Some(other) => spliced += &from[other.range.clone()],
            None if spliced.trim_end().is_empty() => done = onto.len() - onto[done..].trim_start().len(),
            None => spliced.truncate(spliced.trim_end().len()),
        }
    }
    spliced += &onto[done..];
    let mut missing = Vec::from_iter(unused.into_values().flatten().filter(|part| part.is_top_level));
    missing.sort_by_key(|part| part.range.start);
    for part in missing {
        spliced.extend(["\n", &from[part.range.clone()], "\n"]);
    }
    spliced
}

/// A language of build files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BuildFile {
    Make,
    /// CMake, Meson or Gradle.
    Statements,
    Maven,
    SetupCfg,
}

impl BuildFile {
    pub fn of(path: &str) -> Option<Self> {
        match file_name(path) {
            "Makefile" | "makefile" | "GNUmakefile" | "Makefile.am" => Some(Self::Make),
            "CMakeLists.txt" | "meson.build" | "build.gradle" | "build.gradle.kts" => Some(Self::Statements),
            "pom.xml" => Some(Self::Maven),
            "setup.cfg" => Some(Self::SetupCfg),
            name => name.ends_with(".mk").then_some(Self::Make),
        }
    }

    /// `targets` are those of Make that the checks name.
    pub fn parts(self, text: &str, roles: &[Role], targets: &BTreeSet<String>) -> Vec<Part> {
        match self {
            Self::Make => of_makefile(text, targets),
            Self::Statements => of_statements(text),
            Self::Maven => of_pom(text),
            Self::SetupCfg => of_setup_cfg(text, roles),
        }
    }
}

/// Cuts the text before each line that `begins` a piece. No piece ends in white space.
pub fn pieces(text: &str, mut begins: impl FnMut(&str) -> bool) -> Vec<Range<usize>> {
    let mut pieces = Vec::<Range<usize>>::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let end = start + line.trim_end().len();
        let is_new = begins(line);
        match pieces.last_mut() {
            _ if end == start => {}
            Some(last) if !is_new => last.end = end,
            _ => pieces.push(start..end),
        }
        start += line.len();
    }
    pieces
}

/// A rule with its recipe, or any other line of a Makefile.
pub struct MakeEntry<'a> {
    pub range: Range<usize>,
    /// The rule's targets, or the variable's name.
    pub name: &'a str,
    /// A rule's prerequisites and its recipe.
    pub rule: Option<(&'a str, &'a str)>,
}

pub fn make_entries(text: &str) -> Vec<MakeEntry<'_>> {
    let mut is_continued = false;
    let ranges = pieces(text, |line| {
        let was_continued = std::mem::replace(&mut is_continued, line.trim_end().ends_with('\\'));
        !was_continued && !line.starts_with(['\t', '#'])
    });
    let entry = |range: Range<usize>| {
        let (first, recipe) = text[range.clone()].split_once('\n').unwrap_or((&text[range.clone()], ""));
        let (name, rest) = first.split_at(first.find([':', '=']).unwrap_or(first.len()));
        let is_rule = rest.starts_with(':') && !rest.trim_start_matches(':').starts_with('=');
        let rest = rest.trim_start_matches(':');
        let rule = is_rule.then(|| rest.split_once(';').unwrap_or((rest, recipe)));
        MakeEntry { range, name: name.trim_end_matches(['?', '+', '!', ' ', '\t']), rule }
    };
    ranges.into_iter().map(entry).collect()
}

fn of_makefile(text: &str, targets: &BTreeSet<String>) -> Vec<Part> {
    const STEERING: &str =
        "SHELL .SHELLFLAGS MAKEFLAGS PATH .IGNORE .ONESHELL .PHONY include -include sinclude";
    let entries = make_entries(text);
    let judges = |entry: &MakeEntry<'_>| {
        let is_judging = |name: &str| sounds_judging(name) || name.contains("TEST") || targets.contains(name);
        !entry.name.starts_with(['#', '\t'])
            && !entry.name.starts_with("if")
            && entry.name.split_whitespace().any(|name| is_judging(name) || lists(STEERING, name))
    };
    // A variable that stands for a recipe's program decides as much as the recipe.
    let recipes = entries.iter().filter(|entry| judges(entry)).filter_map(|entry| entry.rule);
    let lines = recipes.flat_map(|(_, recipe)| recipe.lines());
    let variables =
        lines.filter_map(|line| line.trim_start_matches(['\t', ' ', '@', '-', '+']).strip_prefix('$'));
    let programs = BTreeSet::from_iter(variables.filter_map(|rest| rest.split(['(', ')', '{', '}']).nth(1)));
    let is_program =
        |entry: &MakeEntry<'_>| entry.name.split_whitespace().any(|name| programs.contains(name));
    let part = |entry: &MakeEntry<'_>| Part {
        key: entry.name.to_owned(),
        range: entry.range.clone(),
        is_top_level: true,
    };
    entries.iter().filter(|entry| judges(entry) || is_program(entry)).map(part).collect()
}

fn of_statements(text: &str) -> Vec<Part> {
    let first_word =
        |line: &str| line.trim_start().split(['(', ' ', '{', '\n']).next().unwrap_or_default().to_lowercase();
    let mut depth = 0_usize;
    let ranges = pieces(text, |line| {
        let begins = depth == 0;
        let code = line.split('#').next().unwrap_or_default();
        let word = first_word(code);
        // Gradle's blocks have braces. Those of the others end with a word.
        let opens = lists("if foreach function macro while", &word) && !code.trim_end().ends_with('{');
        let closes = lists("endif endforeach endfunction endmacro endwhile", &word);
        depth += code.matches(['(', '[', '{']).count() + usize::from(opens);
        depth = depth.saturating_sub(code.matches([')', ']', '}']).count() + usize::from(closes));
        begins
    });
    let part = |range: Range<usize>| {
        let statement = &text[range.clone()];
        let is_about_dependencies = lists("dependencies plugins project", &first_word(statement));
        let key = Vec::from_iter(
            statement
                .split(|c: char| c.is_whitespace() || "(){,".contains(c))
                .filter(|it| !it.is_empty())
                .take(2),
        );
        let judges = has_word("test tests testing ctest", statement) && !is_about_dependencies;
        (judges && !statement.starts_with(['#', '/'])).then(|| Part {
            key: key.join(" "),
            range,
            is_top_level: true,
        })
    };
    ranges.into_iter().filter_map(part).collect()
}

fn of_pom(text: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut done = 0;
    for (start, _) in text.match_indices('<') {
        let name = text[start + 1..].split(['>', ' ', '<']).next().unwrap_or_default();
        let is_setting = lists("skipTests skipITs testFailureIgnore testSourceDirectory test", name)
            || name.starts_with("maven.test.");
        if (!is_setting && name != "plugin") || start < done {
            continue;
        }
        let closing = format!("</{name}>");
        let Some(length) = text[start..].find(&closing) else { break };
        let range = start..start + length + closing.len();
        done = range.end;
        let plugin = ["surefire", "failsafe"].into_iter().find(|plugin| text[range.clone()].contains(plugin));
        if is_setting || plugin.is_some() {
            parts.push(Part { key: plugin.unwrap_or(name).to_owned(), range, is_top_level: false });
        }
    }
    parts
}

fn of_setup_cfg(text: &str, roles: &[Role]) -> Vec<Part> {
    let part = |range: Range<usize>| {
        let header = text[range.clone()].lines().next()?.trim();
        let role = if has_word("pytest coverage tox testenv aliases nosetests", header) {
            Role::Runner
        } else {
            has_word("flake8 mypy isort pylint pycodestyle", header).then_some(Role::Lint)?
        };
        roles.contains(&role).then(|| Part { key: header.to_owned(), range, is_top_level: true })
    };
    pieces(text, |line| line.starts_with('[')).into_iter().filter_map(part).collect()
}
