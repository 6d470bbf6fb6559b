//! Runs some of a mission's checks on one commit, and counts the tests in their output.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use skep_core::authority::Authority;
use skep_core::chain::digest;
use skep_core::mission::event::Fact;
use skep_core::mission::state::{CheckResult, Plan};
use skep_core::proof::{Counter, Counts, LineKind, LineRun, Reach, Run, Survey};
use skep_core::purpose::Purpose;
use skep_core::untrusted::Untrusted;
use skep_core::{Result, lock, scan};

use super::checks::{Manner, run_line};
use crate::mission::jails::JailContext;
use crate::mission::jails::prepared::{Line, LineRunner, PreparedWorkspace, judge};
use crate::mission::job::Job;

/// Goes before a command. Of Go's commands, only `go test` knows this flag.
const NAMING: [&str; 4] = ["sh", "-c", r#"GOFLAGS="$GOFLAGS -test.v" exec "$@""#, "sh"];

/// Which tree the checks run on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Change,
    /// The base, while the agent works.
    BaseAhead,
    Base,
    OldTests,
    OldSettings,
    NewTests,
    /// The base or the old tests, with each of Go's tests named. No verdict of a check rests on it.
    Named,
}

impl Subject {
    fn manner(self) -> Manner {
        let aside = match self {
            Self::Change => "",
            Self::BaseAhead | Self::Base => " on the base, to count its tests",
            Self::OldTests => " with the old tests",
            Self::OldSettings => " with the old settings",
            Self::NewTests => " with the new tests on the old code",
            Self::Named => " with each test named",
        };
        Manner { aside, is_shown: self != Self::BaseAhead }
    }

    /// A line that only looks at files still runs, since it may print a report.
    pub fn runs(self, kind: LineKind) -> bool {
        match self {
            Self::Change => true,
            Self::BaseAhead | Self::Base | Self::OldTests | Self::Named => {
                matches!(kind, LineKind::Tests | LineKind::Inspects)
            }
            Self::OldSettings => kind == LineKind::Lint,
            Self::NewTests => kind != LineKind::Lint,
        }
    }

    pub fn lines(self, lines: &[Reach]) -> Vec<usize> {
        (0..lines.len()).filter(|line| self.runs(lines[*line].kind)).collect()
    }
}

struct Counting<'a> {
    job: &'a Job,
    subject: Subject,
    lines: &'a [Reach],
    /// One for each check that has run.
    counts: Mutex<Vec<Option<Counts>>>,
    rewritten: Mutex<BTreeSet<String>>,
}

/// Runs the checks on a tree that is not the change. Its tests may hang, so after `limit` they count as failed.
pub(super) async fn run_within(
    limit: Duration,
    job: &Job,
    commit: &str,
    subject: Subject,
    lines: &[Reach],
) -> Result<Run> {
    let job = Job { stop: job.stop.child_token(), ..job.clone() };
    let mut running = std::pin::pin!(run(&job, commit, subject, lines));
    if let Ok(ended) = tokio::time::timeout(limit, &mut running).await {
        return Ok(ended?.1);
    }
    job.stop.cancel();
    let _ = running.await;
    Ok(hung(subject, lines))
}

pub(super) fn hung(subject: Subject, lines: &[Reach]) -> Run {
    let lines = subject.lines(lines).into_iter().map(|line| (line, LineRun::default())).collect();
    Run { lines, has_hung: true, ..Run::default() }
}

/// `lines` has an entry for each of the mission's checks.
pub(super) async fn run(
    job: &Job,
    commit: &str,
    subject: Subject,
    lines: &[Reach],
) -> Result<(Vec<CheckResult>, Run)> {
    let places = subject.lines(lines);
    let checks = Vec::from_iter(places.iter().map(|place| job.mission.plan.checks[*place].clone()));
    let counting = Counting { job, subject, lines, counts: Mutex::default(), rewritten: Mutex::default() };
    let results = judge(&counting, commit, &checks).await?;
    let counts = std::mem::take(&mut *lock(&counting.counts));
    let has_setup_failed = counts.len() < checks.len();
    let line_run = |(number, place): (usize, &usize)| {
        let result = &results[if has_setup_failed { 0 } else { number }];
        // This may go into a pull request, and no scan has seen it.
        let shown = |output: &Untrusted| {
            scan::mask(&job.jail_context.redactor, &format!("$ {}\n{}", result.command, output.raw()))
        };
        let output = result.output.as_ref().map(shown).map(Untrusted::new);
        (
            *place,
            LineRun {
                has_passed: result.exit_code == 0,
                counts: counts.get(number).copied().flatten(),
                output,
            },
        )
    };
    let rewritten = std::mem::take(&mut *lock(&counting.rewritten));
    let run = Run {
        lines: places.iter().enumerate().map(line_run).collect(),
        has_setup_failed,
        has_hung: false,
        rewritten,
    };
    Ok((results, run))
}

#[async_trait]
impl LineRunner for Counting<'_> {
    fn plan(&self) -> &Plan {
        self.job.plan()
    }

    fn jail_context(&self) -> &JailContext {
        &self.job.jail_context
    }

    fn folder(&self) -> &Path {
        &self.job.folder
    }

    async fn current_authority(&self) -> Result<Authority> {
        self.job.authority().await
    }

    async fn stopped(&self) {
        self.job.stopped().await;
    }

    fn show_wait(&self, what: &str) {
        if self.subject.manner().is_shown {
            self.job.show_wait(what);
        }
    }

    async fn tell(&self, text: &str) -> Result<()> {
        self.job.tell(text).await
    }

    /// Remarks on another tree do not belong in the report on this change.
    async fn record(&self, fact: Fact) -> Result<()> {
        if self.subject == Subject::Change { self.job.record(fact).await } else { Ok(()) }
    }

    fn note_altered(&self, paths: &[String], count: usize) {
        let mut rewritten = lock(&self.rewritten);
        rewritten.extend(paths.iter().filter(|path| Survey::judges(path)).map(digest));
        // Those that are not named may be tests too.
        rewritten.extend((count > paths.len()).then(String::new));
    }

    async fn lacks(&self, tool: &str) -> Result<()> {
        if self.subject == Subject::Change { self.job.lacks(tool).await } else { Ok(()) }
    }

    async fn run_line(
        &self,
        prepared: &PreparedWorkspace<'_>,
        mut line: Line<'_>,
    ) -> Result<(i32, Untrusted)> {
        let is_check = line.purpose == Purpose::Check;
        let mut checks = self.plan().checks.iter().zip(self.lines);
        line.launch.sums_reports =
            is_check && checks.any(|(text, reach)| text == line.text && reach.may_report);
        if is_check && self.subject == Subject::Named {
            line.launch.argv.splice(..0, NAMING.map(str::to_owned));
        }
        let mut counter = Counter::default();
        let ran =
            run_line(self.job, prepared, line, self.subject.manner(), |text| counter.push(text)).await?;
        if is_check {
            lock(&self.counts).push(counter.finish());
        }
        Ok(ran)
    }
}
