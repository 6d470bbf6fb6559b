//! Reads how many tests ran from what the common runners print, in bounded memory.

use serde::{Deserialize, Serialize};

use super::conventions::lists;

/// No runner's summary is longer.
const MAX_LINE_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    /// Files or packages whose tests could not be built or loaded.
    pub broken: u64,
    /// Whether these are packages and not tests, which is all that `go test` names without `-v`.
    pub are_packages: bool,
    /// Whether a runner began and never reached its summary.
    pub is_cut: bool,
    /// Whether a tool said that the tests cover too little.
    pub lacks_coverage: bool,
}

impl Counts {
    pub fn ran(self) -> u64 {
        self.passed.saturating_add(self.failed)
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
            skipped: self.skipped.saturating_add(other.skipped),
            broken: self.broken.saturating_add(other.broken),
            are_packages: self.are_packages || other.are_packages,
            is_cut: self.is_cut || other.is_cut,
            lacks_coverage: self.lacks_coverage || other.lacks_coverage,
        }
    }

    /// Adds up each number by the word after it, as in "3 passed, 1 skipped".
    fn of_phrase(phrase: &str) -> Self {
        let words =
            Vec::from_iter(phrase.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()));
        let pairs = words.windows(2).filter_map(|pair| Some(Self::of(pair[1], pair[0].parse().ok()?)));
        pairs.fold(Self::default(), Self::and)
    }

    fn of(word: &str, number: u64) -> Self {
        let when = |words: &str| if lists(words, word) { number } else { 0 };
        Self {
            passed: when("passed passing pass xpassed"),
            failed: when("failed failing fail cancelled"),
            skipped: when("skipped skip ignored pending todo xfailed"),
            broken: when("error errors"),
            ..Self::default()
        }
    }

    /// For a runner that gives the whole number, and of the rest only what did not pass.
    fn of_total(total: u64, failed: u64, skipped: u64) -> Self {
        let ran = total.saturating_sub(skipped);
        let failed = failed.min(ran);
        Self { passed: ran - failed, failed, skipped, ..Self::default() }
    }
}

/// Adds up the summaries in one check's output, which must be free of colours.
#[derive(Default)]
pub struct Counter {
    line: Vec<u8>,
    summaries: Option<Counts>,
    /// How many of Cargo's test programs have begun and not ended.
    unfinished: u64,
    /// unittest says how many ran on one line, and how they fared on a later one.
    unittest_total: Option<u64>,
    /// pytest adds these to its failures.
    failed_subtests: u64,
    go_tests: Counts,
    go_packages: Option<Counts>,
    is_go_verbose: bool,
    /// The elements `testcase`, `failure` or `error`, and `skipped` of JUnit XML.
    elements: [u64; 3],
    /// What `skep-bee` found in files of JUnit XML.
    reports: Option<Counts>,
    lacks_coverage: bool,
}

impl Counter {
    /// Where the output is cut into chunks makes no difference.
    pub fn push(&mut self, chunk: &[u8]) {
        // XML may come as one long line, so each tag counts as a line.
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'<')) {
            let room = MAX_LINE_BYTES.saturating_sub(self.line.len());
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            match piece.last() {
                Some(b'\n') => self.end_line(),
                Some(b'<') => {
                    self.line.pop();
                    self.end_line();
                    self.line.push(b'<');
                }
                _ => {}
            }
        }
    }

    /// Gives `None` for output that no parser knows.
    pub fn finish(mut self) -> Option<Counts> {
        self.end_line();
        let go = match self.go_packages {
            packages if self.is_go_verbose => {
                Some(Counts { broken: packages.unwrap_or_default().broken, ..self.go_tests })
            }
            packages => packages.map(|counts| Counts { are_packages: true, ..counts }),
        };
        let [cases, failures, skipped] = self.elements;
        let xml = (cases > 0).then(|| Counts::of_total(cases, failures, skipped));
        let printed = self.summaries.into_iter().chain(go).reduce(Counts::and);
        let mut counts = printed.or(self.reports).or(xml)?;
        counts.failed = counts.failed.saturating_sub(self.failed_subtests).max(counts.failed.min(1));
        Some(Counts { is_cut: self.unfinished > 0, lacks_coverage: self.lacks_coverage, ..counts })
    }

    fn end_line(&mut self) {
        let mut bytes = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&bytes);
        // In a workspace, pnpm and Turborepo put the package's and the script's name before each line.
        let line =
            [" test: ", ":test: "].iter().find_map(|mark| line.split_once(mark)).map_or(&*line, |it| it.1);
        self.read(line.trim_end());
        bytes.clear();
        self.line = bytes;
    }

    fn read(&mut self, line: &str) {
        self.read_go(line);
        self.read_junit(line);
        self.failed_subtests += u64::from(line.starts_with("SUBFAIL"));
        self.lacks_coverage |= line.contains("overage")
            && ["threshold", "not reached", "fail-under"].iter().any(|words| line.contains(words));
        let summary = self
            .read_cargo(line)
            .or_else(|| self.read_unittest(line))
            .or_else(|| pytest(line))
            .or_else(|| javascript(line.trim_start()))
            .or_else(|| build_tool(line.trim_start()));
        if let Some(summary) = summary {
            self.summaries = Some(self.summaries.unwrap_or_default().and(summary));
        }
    }

    fn read_cargo(&mut self, line: &str) -> Option<Counts> {
        if line
            .strip_prefix("running ")
            .and_then(number_and_rest)
            .is_some_and(|(_, rest)| lists("test tests", rest))
        {
            self.unfinished += 1;
            return Some(Counts::default());
        }
        let summary = line.strip_prefix("test result: ")?;
        self.unfinished = self.unfinished.saturating_sub(1);
        Some(Counts::of_phrase(summary))
    }

    fn read_unittest(&mut self, line: &str) -> Option<Counts> {
        if let Some((total, rest)) = line.strip_prefix("Ran ").and_then(number_and_rest) {
            self.unittest_total = rest.starts_with("test").then_some(total);
        }
        let (verdict, details) = line.split_once(" (").unwrap_or((line, ""));
        let total = self.unittest_total.take_if(|_| ["OK", "FAILED", "NO TESTS RAN"].contains(&verdict))?;
        let sum = |names: [&str; 2]| {
            let fields = details.trim_end_matches(')').split(", ").filter_map(|field| field.split_once('='));
            let numbers = fields.filter(|(name, _)| names.contains(name)).filter_map(|it| it.1.parse().ok());
            numbers.fold(0, u64::saturating_add)
        };
        Some(Counts::of_total(total, sum(["failures", "errors"]), sum(["skipped", "expected failures"])))
    }

    fn read_go(&mut self, line: &str) {
        let action = line.starts_with('{').then(|| line.split_once(r#""Action":""#)).flatten();
        let action =
            action.filter(|(_, rest)| rest.contains(r#""Test":"#)).and_then(|it| it.1.split('"').next());
        let outcome = line.trim_start().strip_prefix("--- ").and_then(|rest| Some(rest.split_once(": ")?.0));
        self.is_go_verbose |= line.starts_with("=== RUN ") || action.is_some();
        if let Some(word) = action.or(outcome) {
            self.go_tests = self.go_tests.and(Counts::of(&word.to_ascii_lowercase(), 1));
        }
        let word = match line.split_once('\t') {
            Some(("ok  " | "?   ", rest)) if rest.contains("[no test") => "",
            Some(("ok  ", _)) => "pass",
            Some(("FAIL", rest)) if rest.ends_with(" failed]") => "error",
            Some(("FAIL", _)) => "fail",
            _ => return,
        };
        self.go_packages = Some(self.go_packages.unwrap_or_default().and(Counts::of(word, 1)));
    }

    fn read_junit(&mut self, line: &str) {
        if let Some(phrase) = line.strip_prefix(skep_proto::JUNIT_SUMMARY) {
            self.reports = Some(Counts::of_phrase(phrase));
        }
        match line.strip_prefix('<').and_then(|tag| tag.split([' ', '>', '/']).next()) {
            Some("testcase") => self.elements[0] += 1,
            Some("failure" | "error") => self.elements[1] += 1,
            Some("skipped") => self.elements[2] += 1,
            _ => {}
        }
    }
}

fn number_and_rest(text: &str) -> Option<(u64, &str)> {
    let (number, rest) = text.split_once(' ')?;
    Some((number.parse().ok()?, rest))
}

/// As in "=== 3 passed, 1 skipped in 0.12s ===".
fn pytest(line: &str) -> Option<Counts> {
    let (phrase, time) = line.trim_matches(['=', ' ']).rsplit_once(" in ")?;
    let is_time = time.split(['s', ' ']).next()?.parse::<f64>().is_ok();
    let is_part = |part: &str| {
        let known =
            "passed failed skipped deselected xfailed xpassed error errors warning warnings subtests rerun";
        number_and_rest(part)
            .is_some_and(|(_, rest)| lists(known, rest.split(' ').next().unwrap_or_default()))
    };
    (is_time && (phrase == "no tests ran" || phrase.split(", ").all(is_part)))
        .then(|| Counts::of_phrase(phrase))
}

/// Node's own runner and other TAP producers, Jest, Vitest, Mocha and AVA.
fn javascript(line: &str) -> Option<Counts> {
    let after = |starts: [&str; 2]| starts.iter().find_map(|start| line.strip_prefix(start));
    if let Some((word, number)) = after(["# ", "ℹ "]).and_then(|rest| rest.split_once(' ')) {
        let number = number.trim().parse().ok()?;
        return lists("pass fail cancelled skipped skip todo", word).then(|| Counts::of(word, number));
    }
    if let Some(phrase) = after(["Tests:  ", "Tests  "]) {
        return Some(Counts::of_phrase(phrase));
    }
    if let Some(phrase) = after(["Test Suites: ", "Test Files  "]) {
        return Some(Counts { broken: Counts::of_phrase(phrase).failed, ..Counts::default() });
    }
    if ["No tests found", "No test files found"]
        .iter()
        .any(|it| line.trim_start_matches("Error: ").starts_with(it))
    {
        return Some(Counts::default());
    }
    let (number, rest) = number_and_rest(line)?;
    let mocha = rest.split(" (").next().filter(|word| lists("passing failing pending", word));
    let ava = rest
        .split_once(' ')
        .filter(|(noun, word)| lists("test tests", noun) && lists("passed failed skipped", word));
    mocha.or(ava.map(|(_, word)| word)).map(|word| Counts::of(word, number))
}

/// cargo-nextest and CTest.
fn build_tool(line: &str) -> Option<Counts> {
    if let Some(rest) = line.strip_prefix("Summary [") {
        return Some(Counts::of_phrase(rest.split_once(" run: ")?.1));
    }
    let (failed, rest) = number_and_rest(line.split_once("% tests passed, ")?.1)?;
    Some(Counts::of_total(rest.strip_prefix("tests failed out of ")?.parse().ok()?, failed, 0))
}
