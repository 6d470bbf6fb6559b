//! Measures what Skep itself adds to a mission, and an idle brain's memory: `bench SKEP [MISSIONS]`.
//!
//! It exits with 1 if a figure misses its target. `scripts/bench` runs it on the release programs.

#![expect(clippy::expect_used, reason = "a measurement that goes wrong must not give a figure")]

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::Instant;

use serde_json::json;
use skep_tests::{Ran, World, until};

const TARGET_MS: f64 = 300.0;
const TARGET_MB: f64 = 30.0;
const FILES: usize = 100;
const USUAL_MISSIONS: usize = 100;
const MAX_MISSIONS: usize = 100_000;

struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    target: Option<f64>,
}

impl Figure {
    fn misses(&self) -> bool {
        self.target.is_some_and(|target| self.value >= target)
    }

    fn print(&self) {
        let Self { name, value, unit, target } = self;
        let verdict = if self.misses() { "MISSED" } else { "met" };
        let against = target.map(|target| format!("   under {target} {unit}: {verdict}")).unwrap_or_default();
        println!("{name:40}{value:7.1} {unit}{against}");
    }
}

fn main() -> ExitCode {
    let Some((skep, missions)) = arguments() else {
        eprintln!("usage: bench SKEP [MISSIONS]   (from 1 to {MAX_MISSIONS}; default {USUAL_MISSIONS})");
        return ExitCode::from(2);
    };
    let load = std::fs::read_to_string("/proc/loadavg").expect("the load average");
    let load = load.split(' ').next().unwrap_or_default();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("{missions} missions each way, on a repository of {FILES} files; {cores} cores, load {load}");

    let mut figures = with_running_brain(&skep, missions);
    figures.extend(with_no_brain(&skep, missions));
    figures.iter().for_each(Figure::print);
    ExitCode::from(u8::from(figures.iter().any(Figure::misses)))
}

fn arguments() -> Option<(PathBuf, usize)> {
    let mut words = std::env::args_os().skip(1);
    let skep = std::fs::canonicalize(words.next()?).ok()?;
    let missions = words.next().map_or(Some(USUAL_MISSIONS), |word| word.to_str()?.parse().ok())?;
    (words.next().is_none() && (1..=MAX_MISSIONS).contains(&missions)).then_some((skep, missions))
}

fn small_repository() -> World {
    let world = World::new();
    world.commit(&format!("mkdir src; for n in $(seq 2 {FILES}); do seq $n $((n + 300)) > src/$n; done"));
    world
}

fn with_running_brain(skep: &Path, missions: usize) -> Vec<Figure> {
    let world = small_repository();
    let mut brain = world.command(skep).arg("serve").stderr(Stdio::piped()).spawn().expect("a brain");
    let mut said = BufReader::new(brain.stderr.take().expect("a pipe")).lines();
    let greeting = said.next().and_then(Result::ok).unwrap_or_default();
    assert!(greeting.starts_with("serving"), "the brain said: {greeting}");

    let fresh = memory("idle brain, fresh".to_owned(), brain.id());
    let times = (0..missions).map(|_| mission_ms(&world, skep)).collect();
    until("the workspaces are removed", || {
        world.skep_home.join("scratch").read_dir().ok()?.next().is_none().then_some(())
    });
    let used = memory(format!("idle brain, after {missions} missions"), brain.id());
    brain.kill().expect("the brain stops");
    brain.wait().expect("the brain stops");
    spread("mission, brain running", times, Some(TARGET_MS)).into_iter().chain([fresh, used]).collect()
}

fn with_no_brain(skep: &Path, missions: usize) -> [Figure; 2] {
    let world = small_repository();
    let times = (0..missions).map(|_| mission_ms(&world, skep)).inspect(|_| world.wait_until_brain_exits());
    spread("mission, no brain running", times.collect(), None)
}

/// From starting `skep run` until it exits, with the branch made.
fn mission_ms(world: &World, skep: &Path) -> f64 {
    let mut run = world.command(skep);
    run.args(["run", "--json", "Add a file", "--check", "test -f new", "--", "sh", "-c", "echo made > new"]);
    let began = Instant::now();
    let output = run.output().expect("skep starts");
    let elapsed = began.elapsed();
    let mission = Ran::from(output).exits(0).json();
    assert_eq!(json!([mission["status"], mission["checked"]]), json!(["succeeded", true]));
    elapsed.as_secs_f64() * 1000.0
}

/// Percentiles by nearest rank.
fn spread(what: &str, mut times: Vec<f64>, target: Option<f64>) -> [Figure; 2] {
    times.sort_by(f64::total_cmp);
    [("median", 50), ("p95", 95)].map(|(name, percent)| Figure {
        name: format!("{what}, {name}"),
        value: times[(times.len() * percent).div_ceil(100) - 1],
        unit: "ms",
        target,
    })
}

fn memory(name: String, pid: u32) -> Figure {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("the brain's status");
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    let kibibytes: f64 = resident.and_then(|number| number.parse().ok()).expect("the brain's resident size");
    Figure { name, value: kibibytes * 1024.0 / 1e6, unit: "MB", target: Some(TARGET_MB) }
}
