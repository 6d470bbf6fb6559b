//! No hint is added without a test that follows it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;

/// Their text is for a program or an agent, or is the help itself, which `manual` tests.
const NOT_FOR_PEOPLE: [&str; 17] = [
    "core/src/mission/options/table.rs",
    "core/src/mission/prompt.rs",
    "git/src/merge.rs",
    "cli/src/arguments",
    "cli/src/completions.rs",
    "cli/src/init/cargo.rs",
    "cli/src/init/go.rs",
    "cli/src/init/jvm.rs",
    "cli/src/init/native.rs",
    "cli/src/init/node.rs",
    "cli/src/init/pins.rs",
    "cli/src/init/pre_commit.rs",
    "cli/src/init/scripting.rs",
    "cli/src/init/python.rs",
    "core/src/proof/reach.rs",
    "simulation",
    "tests",
];

/// These name a command or a flag, and tell nobody to use it.
const NO_ADVICE: &[&str] = &[
    "diff --git ",
    "skep ask",
    "is given with both --var and --env",
    "may hold the value of --env {}, which is needed",
    "`skep rm`",
    "  --repo   {}",
    "the mission's --model is {}",
    "the values of --env are over the limit",
    "so not with --detach",
    "so it takes neither --detach nor -",
    "so --dirty would send its keys",
    "a branch named skep leaves git no room",
    "this version of skep can't show",
    "`skep serve` is already running for {}",
];

/// No test can follow these to their end, each for the reason above it.
const OUT_OF_REACH: &[&str] = &[
    // They are for the program that starts the container.
    "start it with --security-opt systempaths=unconfined",
    "a container needs --security-opt seccomp=unconfined",
    // It compiles DuckDB, for up to an hour.
    "`cargo install --locked --path oracle`",
];

/// A comment, a character, a raw string, or a string, whose inside is captured.
const TOKEN: &str = r##"//[^\n]*|'(?:\\?.)'|(?s:r#"(.*?)"#|"((?:[^"\\]|\\.)*)")"##;
/// A command of Skep's, one of git's that is set off as a command, or a flag.
const MENTION: &str = r"(?:^|[\s`])skep [a-z{]+|(?:`|: )git [a-z]+|[\s(`]--[a-z][a-z-]*";

/// The Rust files beneath these folders of the project, by their paths.
fn sources(folders: &[&str]) -> BTreeMap<String, String> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let found = Command::new("find").args(folders).args(["-name", "*.rs"]).current_dir(&project).output();
    let paths = String::from_utf8(found.unwrap().stdout).unwrap();
    paths.lines().map(|path| (path.to_owned(), fs::read_to_string(project.join(path)).unwrap())).collect()
}

/// Reads string literals as the text that they stand for, with `{}` for each placeholder.
struct Reader {
    token: Regex,
    continued_line: Regex,
    placeholder: Regex,
}

impl Reader {
    fn new() -> Self {
        let [token, continued_line, placeholder] =
            [TOKEN, r"\\\n\s*", r"\{[\w:.]*\}"].map(|pattern| Regex::new(pattern).unwrap());
        Self { token, continued_line, placeholder }
    }

    /// Each literal, after the code that comes before it.
    fn literals<'a>(&self, code: &'a str) -> Vec<(&'a str, String)> {
        let read = |token: regex::Captures<'_>| {
            let inside = token.get(1).or(token.get(2))?.as_str();
            let text = self.continued_line.replace_all(inside, "").replace("\\\"", "\"").replace("\\n", "\n");
            Some((&code[..token.get(0)?.start()], self.placeholder.replace_all(&text, "{}").into_owned()))
        };
        self.token.captures_iter(code).filter_map(read).collect()
    }
}

/// The literals that mention a command or a flag, each with a file that has it. One that starts with a
/// flag is a complaint about that flag.
fn hints(files: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let reader = Reader::new();
    let mention = Regex::new(MENTION).unwrap();
    let mut hints = BTreeMap::new();
    for (path, code) in files {
        if NOT_FOR_PEOPLE.iter().any(|part| path.contains(part)) {
            continue;
        }
        let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let literals = reader.literals(code).into_iter().map(|(_, text)| text);
        let naming = literals.filter(|text| !text.starts_with("--") && mention.is_match(text));
        hints.extend(naming.map(|text| (text, path.clone())));
    }
    hints
}

/// The pieces of hints that tests ask for.
fn followed() -> BTreeSet<String> {
    let reader = Reader::new();
    let files = sources(&["tests/tests/e2e"]);
    let literals =
        files.values().filter(|code| code.contains(".hint(")).flat_map(|code| reader.literals(code));
    literals.filter(|(before, _)| before.trim_end().ends_with(".hint(")).map(|(_, text)| text).collect()
}

/// A piece stands for the hint that it equals, or else for the only one that holds it.
fn faults(hints: &BTreeMap<String, String>, pieces: &BTreeSet<String>) -> Vec<String> {
    let mut faults = Vec::new();
    let mut unfollowed: BTreeMap<&String, String> = hints.keys().map(|hint| (hint, hint.clone())).collect();
    for piece in pieces {
        let holders: Vec<&String> = hints.keys().filter(|hint| hint.contains(piece)).collect();
        match (holders.iter().find(|hint| **hint == piece), &holders[..]) {
            (Some(hint), _) | (None, [hint]) => {
                unfollowed.entry(*hint).and_modify(|left| *left = left.replace(piece, " … "));
            }
            (None, _) => faults.push(format!("{piece:?} should be in one hint, and is in {holders:?}")),
        }
    }
    let mention = Regex::new(MENTION).unwrap();
    let left = unfollowed.into_iter().filter(|(_, left)| mention.is_match(left));
    faults.extend(left.map(|(hint, left)| format!("no test follows {left:?}, in {}", hints[hint])));
    faults
}

#[test]
fn every_hint_that_names_a_command_or_a_flag_is_followed_by_a_test() {
    let hints = hints(&sources(&["brain", "cli", "core", "git", "net"]));
    let mut pieces = followed();
    pieces.extend(NO_ADVICE.iter().chain(OUT_OF_REACH).map(ToString::to_string));
    let faults = faults(&hints, &pieces);
    assert!(
        hints.len() > 100 && faults.is_empty(),
        "see tests/tests/e2e/manual/hints/mod.rs:\n{}",
        faults.join("\n")
    );
}

#[test]
fn a_new_hint_is_noticed_even_if_it_holds_the_words_of_a_followed_one() {
    let faults_of = |code: &str| {
        let code = format!("fn old() {{ hint(\"`skep show {{id}}` says why\") }} // `skep ls`\n{code}");
        faults(
            &hints(&[("cli/src/new.rs".to_owned(), code)].into()),
            &["`skep show {}` says".to_owned()].into(),
        )
    };
    assert_eq!(faults_of("note('\"', \"--new must be a number\")"), [""; 0]);
    for new in ["add --new", "run `skep \\\n    new`", "then: git fsck", "`skep show {}` says more"] {
        assert_ne!(faults_of(&format!("note(\"{new}\")")), [""; 0], "{new}");
    }
}
