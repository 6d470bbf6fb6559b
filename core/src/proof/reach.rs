//! Follows a check's line through the base's scripts, `package.json` and Makefile, without running it.

use std::collections::BTreeSet;

use super::Files;
use super::conventions::{
    Role, file_name, has_word, is_in_script_folder, lists, role_of, sounds_expected, sounds_judging,
};
use super::manifest::{Manifest, names_script, scripts_of};
use super::parts::make_entries;

/// So many scripts and targets of one line are followed.
const MAX_FOLLOWED: usize = 128;
/// So many commands of one script are read.
const MAX_COMMANDS: usize = 2000;

const SHELLS: &str = "sh bash dash zsh source .";
const INTERPRETERS: &str = "python python3 node nodejs ruby perl php tsx ts-node deno";
/// The program that matters comes after these.
const WRAPPERS: &str = "exec env time timeout nice xvfb-run uv uvx poetry pdm pipenv run npx bunx corepack bundle \
    cross-env c8 nyc if then else elif do while until ! {";
const PACKAGE_MANAGERS: &str = "npm pnpm yarn bun run-s run-p npm-run-all concurrently turbo nx lerna";
const MAKES: &str = "make gmake";
const FOLDER_FLAGS: &str = "--prefix -C --dir --cwd --directory";
const INSPECTORS: &str = "true false : test [ [[ grep egrep fgrep ls cat echo printf wc head tail git cd set \
    export exit find stat sort tee fi done }";
const LINTERS: &str = "eslint prettier biome oxlint xo standard stylelint ruff black flake8 pylint isort mypy \
    pyright pre-commit rustfmt gofmt golangci-lint staticcheck shellcheck rubocop fmt clippy vet";
const COUNTING_WORDS: &str =
    "pytest unittest jest vitest mocha ava tap tape nextest ctest tox nox just passed";
const REPORTING_WORDS: &str = "mvn mvnw gradle gradlew junit junitxml xml xmlrunner";
const BUILD_TARGETS: &str = "all build install clean deps";
const CONFIG_FLAGS: &str =
    "--config --config-file --rcfile --require --import --setupFiles --file --rootConfig";

/// What a check's line is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LineKind {
    /// It may run tests, or build for them.
    Tests,
    /// It only runs linters, formatters and type checkers.
    Lint,
    /// It only looks at files, which are its subject and not its judges.
    #[default]
    Inspects,
    /// All that it runs is new, so the base has no such tests.
    New,
}

/// What one line goes through on the base commit.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub kind: LineKind,
    /// The files that judge, beyond those that the conventions name.
    pub files: BTreeSet<String>,
    /// The scripts of a `package.json` and the targets of Make.
    pub scripts: BTreeSet<String>,
    /// The tests and scripts that the line names, and that only the change has.
    pub new_paths: BTreeSet<String>,
    /// Whether it may print a test runner's summary.
    pub may_count: bool,
    /// Whether it may write JUnit XML.
    pub may_report: bool,
}

/// Where a command is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// In the check's line, a package's script or a recipe.
    Line,
    Script,
    /// In a script that is itself a test, and so runs the product's own scripts.
    Test,
}

struct Walk<'a> {
    base: &'a dyn Files,
    change: &'a dyn Files,
    reach: Reach,
    followed: BTreeSet<String>,
    has_lint: bool,
    has_other: bool,
    /// Whether a command runs something that the base has, or that is no file at all.
    has_old: bool,
}

impl Reach {
    pub fn of(line: &str, base: &dyn Files, change: &dyn Files) -> Self {
        let mut walk = Walk {
            base,
            change,
            reach: Self::default(),
            followed: BTreeSet::new(),
            has_lint: false,
            has_other: false,
            has_old: false,
        };
        walk.script(line, "", Place::Line);
        let kind = match (walk.has_other, walk.has_old) {
            (true, true) => LineKind::Tests,
            (true, false) => LineKind::New,
            _ if walk.has_lint => LineKind::Lint,
            _ => LineKind::Inspects,
        };
        Self { kind, ..walk.reach }
    }
}

/// The words of each command, and whether its exit status counts by itself and its output goes nowhere else.
fn commands(script: &str) -> Vec<(Vec<String>, bool)> {
    let code = Vec::from_iter(script.lines().filter(|line| !line.trim_start().starts_with('#'))).join("\n");
    let code = code.replace("\\\n", " ").replace("||", ";").replace("2>&1", " ").replace("$(MAKE)", "make");
    let mut is_inner = false;
    let command = |text: &str| {
        let was_inner = std::mem::replace(&mut is_inner, text.ends_with(['(', '`']));
        let decides = !was_inner && !text.ends_with('|') && !text.contains('>');
        let words = text.trim_end_matches([';', '&', '|', '\n', '(', ')', '`']).split_whitespace();
        let words = words.map(|word| word.trim_matches(['"', '\'', '@', '<', ',']).to_owned());
        (Vec::from_iter(words.filter(|word| !word.is_empty())), decides)
    };
    code.split_inclusive([';', '&', '|', '\n', '(', ')', '`']).map(command).take(MAX_COMMANDS).collect()
}

/// The path from the repository's top, unless it leads out of it.
fn joined(folder: &str, word: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in folder.split('/').chain(word.split('/')) {
        match name {
            "" | "." => {}
            // What a variable holds is most often the script's own folder.
            _ if name.starts_with('$') => {}
            ".." => drop(names.pop()?),
            _ => names.push(name),
        }
    }
    Some(names.join("/"))
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The word after one of these flags.
fn value_of<'a>(words: &'a [String], flags: &str) -> Option<&'a str> {
    let after = words.windows(2).find(|pair| lists(flags, &pair[0])).map(|pair| &pair[1][..]);
    after.or_else(|| {
        words.iter().filter_map(|it| it.split_once('=')).find(|it| lists(flags, it.0)).map(|it| it.1)
    })
}

impl Walk<'_> {
    fn is_first_visit(&mut self, name: String) -> bool {
        self.followed.len() < MAX_FOLLOWED && self.followed.insert(name)
    }

    fn find(files: &dyn Files, folder: &str, word: &str) -> Option<String> {
        let word = word.split("::").next()?.trim_start_matches(skep_proto::WORKSPACE);
        let mut places = [folder, ""].into_iter().filter_map(|folder| joined(folder, word));
        places.find(|path| !path.is_empty() && files.has(path))
    }

    fn script(&mut self, text: &str, folder: &str, place: Place) {
        self.reach.may_count |= has_word(COUNTING_WORDS, text) || has_word(REPORTING_WORDS, text);
        self.reach.may_report |= has_word(REPORTING_WORDS, text);
        let mut folder = folder.to_owned();
        for (words, decides) in commands(text) {
            match &words[..] {
                [program, to] if program == "cd" => folder = joined(&folder, to).unwrap_or_default(),
                words => self.command(words, &folder, place, decides),
            }
        }
    }

    fn command(&mut self, words: &[String], folder: &str, place: Place, decides: bool) {
        let is_prelude = |word: &String| {
            [SHELLS, INTERPRETERS, WRAPPERS].iter().any(|list| lists(list, file_name(word)))
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || word.contains('=')
        };
        let (prelude, rest) = words.split_at(words.iter().take_while(|word| is_prelude(word)).count());
        if let Some(path) = value_of(words, CONFIG_FLAGS).and_then(|word| Self::find(self.base, folder, word))
        {
            self.reach.files.insert(path);
        }
        let Some((first, arguments)) = rest.split_first() else {
            if prelude.iter().any(|word| word == "--test") {
                self.other(words, folder);
            }
            return;
        };
        let program = file_name(first);
        let subcommand = arguments.iter().find(|word| !word.starts_with(['+', '-']));
        let lints = lists(LINTERS, program)
            || (lists("cargo go", program) && subcommand.is_some_and(|word| lists(LINTERS, word)))
            || (program == "tsc" && arguments.iter().any(|word| word == "--noEmit"));
        if lints {
            self.has_lint = true;
        } else if lists(INSPECTORS, first) && !arguments.iter().any(|word| sounds_expected(word)) {
            // It has no part in a verdict that the change could alter.
        } else if (lists(PACKAGE_MANAGERS, program) || lists(MAKES, program))
            && !self.is_first_visit(format!("{folder} {words:?}"))
        {
            // It has been followed already, or too many others have.
        } else if lists(PACKAGE_MANAGERS, program) {
            self.package_scripts(words, arguments, folder);
        } else if lists(MAKES, program) {
            self.make(words, arguments, folder);
        } else if !self.run_file(prelude, first, folder, place, decides) {
            self.other(words, folder);
        }
    }

    /// A program that Skep can't follow. It may load any test that its arguments name.
    fn other(&mut self, words: &[String], folder: &str) {
        self.has_other = true;
        let is_test_program = words.first().is_some_and(|program| has_word("test tests", file_name(program)));
        self.reach.may_count |= is_test_program || words.iter().any(|word| lists("test tests --test", word));
        let mut names_new = false;
        let mut names_old = false;
        for word in words.iter().map(|word| word.rsplit('=').next().unwrap_or(word)) {
            let is_setting = [".ini", ".cfg"].iter().any(|ending| word.ends_with(ending));
            if !sounds_judging(word) && !sounds_expected(word) && !is_setting && role_of(word).is_none() {
                continue;
            }
            if let Some(path) = Self::find(self.base, folder, word) {
                names_old = true;
                self.reach.files.insert(path);
            } else if let Some(path) = Self::find(self.change, folder, word).filter(|_| word != "test") {
                names_new = true;
                self.reach.new_paths.insert(path);
            }
        }
        self.has_old |= names_old || !names_new;
    }

    /// Returns whether the command is a shell script of the repository, or a file that only the change has.
    fn run_file(
        &mut self,
        prelude: &[String],
        word: &str,
        folder: &str,
        place: Place,
        decides: bool,
    ) -> bool {
        let is_given_to = |list| prelude.iter().any(|word| lists(list, file_name(word)));
        if !word.contains('/') && !is_given_to(SHELLS) && !is_given_to(INTERPRETERS) {
            return false;
        }
        let Some(path) = Self::find(self.base, folder, word) else {
            let new = Self::find(self.change, folder, word).filter(|path| self.change.text(path).is_some());
            self.has_other |= new.is_some();
            return new.map(|path| self.reach.new_paths.insert(path)).is_some();
        };
        let Some(text) = self.base.text(&path) else { return false };
        let is_shell =
            is_given_to(SHELLS) || text.lines().next().is_some_and(|it| has_word("sh bash dash zsh", it));
        let is_helper = has_word("helper helpers", file_name(&path));
        let judges = sounds_judging(&path)
            || role_of(&path).is_some()
            || match place {
                Place::Line => {
                    is_in_script_folder(&path) || (decides && (is_shell || text.contains("assert")))
                }
                Place::Script => is_in_script_folder(&path) || is_helper,
                Place::Test => is_helper,
            };
        if judges {
            self.reach.files.insert(path.clone());
        }
        if !judges || !is_shell {
            self.reach.may_count |= judges;
            return false;
        }
        let had_other = self.has_other;
        if self.is_first_visit(path.clone()) {
            let inner = if role_of(&path) == Some(Role::Test) { Place::Test } else { Place::Script };
            self.script(&text, folder_of(&path), inner);
        }
        // A script that only looks at files is still a test.
        let lints = has_word("lint fmt format", file_name(&path));
        self.has_lint |= lints;
        self.has_other = had_other || !lints;
        self.has_old |= !lints;
        true
    }

    fn package_scripts(&mut self, words: &[String], arguments: &[String], folder: &str) {
        let inner = value_of(arguments, FOLDER_FLAGS).and_then(|word| joined(folder, word));
        let folder = inner.as_deref().unwrap_or(folder);
        let path = joined(folder, "package.json").unwrap_or_default();
        let read = |files: &dyn Files| Manifest::of(&path)?.parse(&files.text(&path)?);
        let [base, change] = [self.base, self.change].map(|files| read(files).unwrap_or_default());
        let names =
            arguments.iter().map(|word| if word == "t" { "test" } else { word.trim_start_matches("npm:") });
        let names = Vec::from_iter(names.filter(|word| !word.starts_with('-') && !lists("run exec", word)));
        let is_named = |script: &str| names.iter().any(|word| names_script(word, script));
        let is_hook = |script: &str| {
            !names.contains(&script) && ["pre", "post"].iter().any(|it| script.starts_with(it))
        };

        // `npm init` writes a script that only says that there are no tests.
        let real =
            scripts_of(&base).filter(|(name, line)| is_named(name) && !line.contains("no test specified"));
        let real = Vec::from_iter(real);
        let is_in_workspaces =
            arguments.iter().any(|word| has_word("r w ws workspace workspaces filter recursive", word));
        if real.is_empty()
            && !is_in_workspaces
            && scripts_of(&change).any(|it| is_named(it.0) && !is_hook(it.0))
        {
            self.has_other = true;
            return;
        }
        self.reach.scripts.extend(names.iter().map(|name| (*name).to_owned()));
        if real.is_empty() || is_in_workspaces {
            let lints =
                names.iter().any(|name| lists(LINTERS, name) || has_word("lint format typecheck", name));
            if lints { self.has_lint = true } else { self.other(words, folder) }
        }
        for (name, line) in real {
            if self.is_first_visit(format!("{path} {name}")) {
                self.follow_step(name, line, folder);
            }
        }
    }

    /// Follows a package's script or a recipe. One that only looks at files is still a test.
    fn follow_step(&mut self, name: &str, lines: &str, folder: &str) {
        let had_lint = std::mem::take(&mut self.has_lint);
        self.script(lines, folder, Place::Line);
        let is_test = !self.has_lint && !lines.trim().is_empty() && !has_word("lint fmt format", name);
        self.has_other |= is_test;
        self.has_old |= is_test;
        self.has_lint |= had_lint || !is_test;
    }

    fn make(&mut self, words: &[String], arguments: &[String], folder: &str) {
        let inner = value_of(arguments, FOLDER_FLAGS).and_then(|word| joined(folder, word));
        let folder = inner.as_deref().unwrap_or(folder);
        let files =
            value_of(arguments, "-f").map_or(vec!["GNUmakefile", "makefile", "Makefile"], |name| vec![name]);
        let paths = Vec::from_iter(files.iter().filter_map(|name| joined(folder, name)));
        let read = |files: &dyn Files| paths.iter().find_map(|path| files.text(path)).unwrap_or_default();
        let [base, change] = [self.base, self.change].map(read);
        // Make reads the first of them that is there, so a new one can stand in for the real one.
        if paths.iter().any(|path| self.base.has(path)) {
            self.reach.files.extend(paths.iter().take_while(|path| !self.base.has(path)).cloned());
        }
        let entries = make_entries(&base);
        let makes = |name: &str, target: &str| name.split_whitespace().any(|name| name == target);
        let is_phony = |word: &&str| {
            !word.contains(['.', '/', '$', '=']) && !word.starts_with('-') && !lists(BUILD_TARGETS, word)
        };
        let mut targets = Vec::from_iter(arguments.iter().map(String::as_str).filter(is_phony));
        // The first rule builds the product, unless its recipe or a step before it says that it tests.
        if let Some(first) = entries.iter().find(|entry| entry.rule.is_some() && !entry.name.starts_with('.'))
            && let Some((needs, recipe)) = first.rule.filter(|_| targets.is_empty())
        {
            targets.extend(needs.split_whitespace().filter(is_phony).filter(|name| sounds_judging(name)));
            targets.extend(
                (has_word(COUNTING_WORDS, recipe) || has_word("test tests", recipe)).then_some(first.name),
            );
        }
        let has_rule = |text: &str| {
            make_entries(text).iter().any(|it| targets.iter().any(|target| makes(it.name, target)))
        };
        match (has_rule(&base), has_rule(&change)) {
            (true, _) => {}
            (false, true) => return self.has_other = true,
            (false, false) => return self.other(words, folder),
        }
        while let Some(target) = targets.pop() {
            for entry in entries.iter().filter(|entry| makes(entry.name, target)) {
                let Some((needs, recipe)) = entry.rule else { continue };
                if self.is_first_visit(format!("{folder} {}", entry.range.start)) {
                    self.reach.scripts.insert(target.to_owned());
                    // A prerequisite with a plain name may be the program under test.
                    let is_step = |name: &&str| sounds_judging(name) || recipe.trim().is_empty();
                    targets.extend(needs.split_whitespace().filter(is_phony).filter(is_step));
                    self.has_other |= needs.contains('$');
                    self.has_old |= needs.contains('$');
                    self.follow_step(target, recipe, folder);
                }
            }
        }
    }
}
