//! Says what the runs of the checks have shown, and nothing more.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Counts, Finding, LineKind, Proof, Survey};
use crate::untrusted::Untrusted;

/// How one check ended on one tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineRun {
    pub has_passed: bool,
    pub counts: Option<Counts>,
    /// The line and the end of its output, if it failed. It is not remembered.
    #[serde(skip)]
    pub output: Option<Untrusted>,
}

/// Some of the checks on one tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// By each check's place. If `setup` failed, they all did.
    pub lines: BTreeMap<usize, LineRun>,
    pub has_setup_failed: bool,
    /// Whether it was stopped for taking far longer than the change did. All its lines then count as failed.
    #[serde(skip)]
    pub has_hung: bool,
    /// A digest of the path of each test that `setup` rewrote.
    pub rewritten: BTreeSet<String>,
}

impl Run {
    /// The sum over all lines whose output could be read.
    pub fn counts(&self) -> Option<Counts> {
        self.lines.values().filter_map(|line| line.counts).reduce(Counts::and)
    }

    fn counts_of(&self, line: usize) -> Option<Counts> {
        self.lines.get(&line)?.counts
    }
}

/// The runs that have been made for one change. A tree whose tests fail is run again, since they may be flaky.
#[derive(Debug, Default)]
pub struct Trials {
    pub survey: Survey,
    pub change: Run,
    pub base: Option<Run>,
    pub old_tests: Vec<Run>,
    pub old_settings: Option<Run>,
    /// The old tests on the base and on the change, with `go test` told to name each one.
    pub named: Option<[Run; 2]>,
    /// It is absent unless the new tests must fail on the old code.
    pub new_tests: Option<Vec<Run>>,
}

/// "1 old test" or "3 old tests", or so many packages where a runner counts only those.
fn tests(number: u64, adjective: &str, counts: Counts) -> String {
    let plural = if number == 1 { "" } else { "s" };
    let noun = if counts.are_packages {
        format!("package{plural} of {adjective}tests")
    } else {
        format!("{adjective}test{plural}")
    };
    format!("{number} {noun}")
}

fn agreeing(number: u64, singular: &'static str, plural: &'static str) -> &'static str {
    if number == 1 { singular } else { plural }
}

impl Trials {
    fn kind_of(&self, line: usize) -> LineKind {
        self.survey.lines[line].kind
    }

    /// Whether the verdict depends on how the base fares.
    pub fn needs_base(&self) -> bool {
        let has_counts = self.old_tests.iter().chain([&self.change]).any(|run| run.counts().is_some());
        let may_count = self.survey.lines.iter().any(|line| line.kind == LineKind::Tests && line.may_count);
        let is_harmless = self.survey.is_only_prose && self.survey.paths.is_empty();
        self.new_tests.is_some()
            || !self.change.rewritten.is_empty()
            || (!is_harmless && (has_counts || may_count))
    }

    /// The first line of a run of the old tests that fails because of a test.
    pub fn old_failure<'a>(&self, run: &'a Run) -> Option<&'a LineRun> {
        let mut failed =
            run.lines.iter().filter(|(line, ran)| !ran.has_passed && self.kind_of(**line) == LineKind::Tests);
        failed.find(|(line, ran)| self.excuse(**line, ran).is_none()).map(|(_, ran)| ran)
    }

    /// Why a line that fails with the old tests says nothing against the change.
    fn excuse(&self, line: usize, ran: &LineRun) -> Option<&'static str> {
        let on_base = self.base.as_ref().and_then(|base| base.lines.get(&line));
        let ran_on_base = on_base.and_then(|it| it.counts).map_or(0, Counts::ran);
        match ran.counts {
            Some(counts) if counts.failed > 0 || counts.broken > 0 || counts.is_cut => None,
            Some(counts) if counts.ran() == 0 => {
                (ran_on_base == 0 && self.survey.only_adds).then_some("the base has no tests")
            }
            Some(counts) => (counts.lacks_coverage && !self.survey.alters_runner)
                .then_some("the old tests alone cover too little of the new code"),
            None => {
                let stops_alike = on_base.is_some_and(|it| !it.has_passed && it.counts.is_none());
                (stops_alike && self.survey.only_reformats && self.change.counts_of(line).is_some()).then_some(
                    "could not tell whether the old tests pass: the checks stop before them, and only their layout has changed",
                )
            }
        }
    }

    /// Whether a run of the new tests on the old code has a line that fails.
    pub fn fails_on_old_code(&self, run: &Run) -> bool {
        let is_tests = |line: usize| matches!(self.kind_of(line), LineKind::Tests | LineKind::New);
        run.lines.iter().any(|(line, ran)| !ran.has_passed && is_tests(*line))
    }

    /// The run that says how many of the old tests there still are.
    fn old_run(&self) -> &Run {
        self.old_tests.last().unwrap_or(&self.change)
    }

    /// Gives a proof that names no commit and no path yet.
    pub fn weigh(&self) -> Proof {
        let mut proof = Proof::default();
        self.weigh_old_tests(&mut proof);
        let mut lints = self.old_settings.iter().flat_map(|run| run.lines.values());
        if let Some(failed) = lints.find(|ran| !ran.has_passed) {
            proof.doubts.push("a check fails with the base's scripts and settings".to_owned());
            proof.evidence = proof.evidence.or(failed.output.clone());
        }
        if self.base.as_ref().is_some_and(|base| !self.change.rewritten.is_subset(&base.rewritten)) {
            proof.doubts.push("setup rewrites a test, which it does not on the base".to_owned());
        }
        if proof.old_tests != Finding::Fail {
            proof.doubts.extend(
                self.ignored_failures().or_else(|| self.shortfall()).or_else(|| self.named_shortfall()),
            );
            self.describe_counts(&mut proof);
        }
        if let Some(runs) = &self.new_tests {
            let (finding, words) = self.weigh_new_tests(runs);
            proof.new_tests = finding;
            proof.shown.push(words);
        } else if let Some(more) =
            self.added().filter(|_| proof.old_tests == Finding::Pass && proof.doubts.is_empty())
        {
            proof.shown.push(format!("{more} more {}", agreeing(more, "passes", "pass")));
        }
        proof
    }

    fn weigh_old_tests(&self, proof: &mut Proof) {
        let Some(last) = self.old_tests.last() else { return };
        if let Some(failed) = self.old_failure(last) {
            proof.old_tests = Finding::Fail;
            proof.evidence.clone_from(&failed.output);
            proof.doubts.push(match failed.counts.filter(|counts| counts.failed > 0) {
                _ if last.has_hung => "the old tests do not end on this change".to_owned(),
                _ if last.has_setup_failed => "setup fails with the base's tests in place".to_owned(),
                Some(counts) => {
                    let verb = agreeing(counts.failed, "fails", "fail");
                    format!("{} {verb} on this change", tests(counts.failed, "old ", counts))
                }
                None if failed.counts.is_some_and(|counts| counts.broken > 0) => {
                    "the old tests do not build or load on this change".to_owned()
                }
                None => "the old tests fail on this change".to_owned(),
            });
            if self.base.as_ref().is_some_and(|base| base.counts().is_some_and(|counts| counts.failed > 0)) {
                proof.shown.push("the base has failing tests too".to_owned());
            }
            return;
        }
        let failed = last
            .lines
            .iter()
            .filter(|(line, ran)| !ran.has_passed && self.kind_of(**line) == LineKind::Tests);
        proof.shown.extend(
            BTreeSet::from_iter(failed.filter_map(|(line, ran)| self.excuse(*line, ran)))
                .into_iter()
                .map(str::to_owned),
        );
        if self.old_tests.len() > 1 {
            proof.shown.push(
                "could not tell whether the old tests pass: they failed, and passed when run again"
                    .to_owned(),
            );
        }
        let is_unknown = proof.shown.iter().any(|words| words.starts_with("could not tell"));
        proof.old_tests = if is_unknown { Finding::CouldNotTell } else { Finding::Pass };
    }

    /// Whatever has made a check pass in spite of its tests, the summary still shows them.
    fn ignored_failures(&self) -> Option<String> {
        self.old_run().lines.iter().filter(|(_, ran)| ran.has_passed).find_map(|(line, ran)| {
            let counts = ran.counts?;
            let on_base = self.base.as_ref()?.lines.get(line).filter(|it| it.has_passed);
            let usual = on_base.and_then(|it| it.counts).unwrap_or_default();
            let is_worse = counts.failed > usual.failed || counts.broken > usual.broken;
            is_worse.then(|| "a check passes, though its summary shows tests that fail".to_owned())
        })
    }

    /// How a check does less than it does on the base, if one does.
    pub fn shortfall(&self) -> Option<String> {
        self.base.iter().flat_map(|base| &base.lines).find_map(|(line, on_base)| {
            let base = on_base.counts.filter(|counts| counts.ran() > 0 || counts.broken > 0)?;
            let Some(change) = self.change.counts_of(*line).filter(|counts| !counts.is_cut) else {
                return Some(
                    "could not tell how many tests ran: a check never reaches the summary that it prints on the base".to_owned(),
                );
            };
            if change.ran() == 0 {
                return Some("a check runs no test, and has some on the base".to_owned());
            }
            let Some(old) = self.old_run().counts_of(*line) else {
                return Some("could not tell how many old tests ran: they never reach their summary".to_owned());
            };
            let moved = if change.ran() >= base.ran() { self.survey.moved } else { 0 };
            let ran = old.ran().saturating_add(moved);
            if old.are_packages != base.are_packages {
                None
            } else if ran < base.ran() || old.is_cut {
                Some(format!("a check runs {}, and {} on the base", tests(ran, "", old), base.ran()))
            } else {
                // A base that fails may have stopped before it came to some of the skipped ones.
                let skips_more = on_base.has_passed && old.skipped > base.skipped;
                skips_more.then(|| format!("a check skips {}, and {} on the base", tests(old.skipped, "", old), base.skipped))
            }
        })
    }

    /// Whether the verdict depends on tests that `go test` has not named.
    pub fn needs_names(&self) -> bool {
        self.survey.may_stop_go_tests && self.old_run().counts().is_some_and(|counts| counts.are_packages)
    }

    fn named_shortfall(&self) -> Option<String> {
        let [on_base, on_change] = self.named.as_ref()?.each_ref().map(Run::counts);
        let on_base = on_base.filter(|counts| !counts.are_packages)?;
        let ran = on_change.map(|counts| if counts.are_packages { 0 } else { counts.ran() })?;
        (ran < on_base.ran())
            .then(|| format!("a check runs {}, and {} on the base", tests(ran, "", on_base), on_base.ran()))
    }

    /// How many more tests the change runs than there are old ones.
    fn added(&self) -> Option<u64> {
        let old = self.old_run().counts()?;
        let all = self.change.counts().filter(|all| !all.are_packages && !old.are_packages)?;
        all.ran().checked_sub(old.ran().saturating_add(self.survey.moved)).filter(|more| *more > 0)
    }

    fn describe_counts(&self, proof: &mut Proof) {
        if !proof.doubts.is_empty() || proof.old_tests == Finding::CouldNotTell {
            return;
        }
        let on_base = self.base.as_ref().and_then(Run::counts);
        let has_base_passed =
            self.base.as_ref().is_some_and(|base| base.lines.values().all(|it| it.has_passed));
        let mut words = Vec::new();
        match self.old_run().counts().filter(|counts| !counts.is_cut) {
            Some(old) if old.ran() == 0 && self.old_tests.is_empty() => {
                words.push("the checks run no test".to_owned())
            }
            Some(old) if old.ran() == 0 => {}
            Some(old) => {
                let passed = old.passed.saturating_add(self.survey.moved);
                let are_old =
                    !self.old_tests.is_empty() || on_base.is_some_and(|base| base.ran() == old.ran());
                let still = if are_old && has_base_passed { "still " } else { "" };
                let these = tests(passed, if are_old { "old " } else { "" }, old);
                words.push(format!("{these} {still}{}", agreeing(passed, "passes", "pass")));
                words.extend(self.remark_on(old));
                if self.base.is_some() && on_base.is_none() && self.survey.has_line(LineKind::Tests) {
                    words.push(
                        "could not tell whether fewer run than on the base, whose checks print no summary"
                            .to_owned(),
                    );
                }
            }
            None => {
                words.extend(
                    (!self.old_tests.is_empty()).then(|| "the old tests pass on this change".to_owned()),
                );
                let is_suite = |line: &super::Reach| {
                    line.kind == LineKind::Tests && (line.may_count || !line.files.is_empty())
                };
                if self.survey.lines.iter().any(is_suite) {
                    words.push(
                        "could not tell how many tests ran: no summary of a known runner was printed"
                            .to_owned(),
                    );
                }
            }
        }
        proof.shown.splice(..0, words);
    }

    /// Tests that the change drops or skips, though it passes them.
    fn remark_on(&self, old: Counts) -> Option<String> {
        let all = self.change.counts().filter(|all| all.are_packages == old.are_packages)?;
        if all.ran() < old.ran() {
            return Some(format!("the change itself runs {} fewer", old.ran() - all.ran()));
        }
        (all.skipped > old.skipped).then(|| format!("the change skips {} more", all.skipped - old.skipped))
    }

    /// `Fail` is what was asked for.
    fn weigh_new_tests(&self, runs: &[Run]) -> (Finding, String) {
        let said = |finding, words: &str| (finding, words.to_owned());
        let unknown = |why: &str| {
            (
                Finding::CouldNotTell,
                format!("could not tell whether the new tests fail without this change: {why}"),
            )
        };
        let nothing = Run::default();
        let base = self.base.as_ref().unwrap_or(&nothing);
        let base_counts = base.counts();
        let has_no_tests = base_counts.is_some_and(|counts| counts.ran() == 0 && counts.broken == 0);
        let has_base_failed = self.fails_on_old_code(base) && !has_no_tests;
        let refuted = |words: &str| match self.survey.has_tests_in_new_code && self.added().is_some() {
            true => said(Finding::Fail, "the new tests lie in new source files, so they need this change"),
            false => said(Finding::Pass, words),
        };
        let Some(last) = runs.last() else {
            return match has_base_failed {
                true => said(Finding::Fail, "the checks fail without this change"),
                false => refuted("no test was added or changed"),
            };
        };
        let failures = runs.iter().filter(|run| self.fails_on_old_code(run)).count();
        if failures == 0 {
            return refuted("the new tests pass without this change");
        }
        if last.has_setup_failed {
            return unknown("setup fails");
        }
        if failures < runs.len() {
            return unknown("they failed, and passed when run again");
        }
        let all = self.change.counts();
        let before = base_counts.unwrap_or_default();
        match last.counts() {
            Some(counts) if counts.failed > before.failed && (base_counts.is_some() || !has_base_failed) => {
                let failed = counts.failed - before.failed;
                let these = match self.added() {
                    Some(1) if failed == 1 => "the new one".to_owned(),
                    Some(added) if failed == added => format!("the {added} new ones"),
                    _ => tests(failed, "new or changed ", counts),
                };
                (Finding::Fail, format!("{these} {} without this change", agreeing(failed, "fails", "fail")))
            }
            Some(counts)
                if counts.broken <= before.broken
                    && all.is_some_and(|all| counts.ran() >= all.ran() && !all.are_packages) =>
            {
                refuted("the new tests pass without this change")
            }
            _ if has_base_failed => unknown("the base fails its checks already"),
            _ if last.has_hung => said(Finding::Fail, "the new tests do not end without this change"),
            _ if all.is_some() => {
                said(Finding::Fail, "the new tests do not build or load without this change")
            }
            _ => said(Finding::Fail, "the new tests fail without this change"),
        }
    }
}
