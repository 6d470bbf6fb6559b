//! Measures how well tasks overlap, and whether the brain's cost per task grows: `bench-swarm SKEP`.
//!
//! It exits with 1 if a figure misses its target.

#![expect(clippy::expect_used, reason = "a measurement that goes wrong must not give a figure")]

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Instant;

use skep_tests::{Ran, World, until};

const PARALLEL: usize = 8;
const TARGET_SECONDS: f64 = 3.0;
const ROUNDS: usize = 5;
const SIZES: [usize; 2] = [50, 500];
/// The most that a task of the large mission may cost, as a multiple of one of the small mission's.
const TARGET_GROWTH: f64 = 1.25;
/// One for each task of the large mission. Tasks only change files, so the repository keeps its size.
const FILES: usize = 500;
/// The unit of the times in `/proc`, on every Linux that Skep runs on.
const TICK_MS: f64 = 10.0;

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let (Some(skep), None) = (words.next().and_then(|path| std::fs::canonicalize(path).ok()), words.next())
    else {
        eprintln!("usage: bench-swarm SKEP");
        return ExitCode::from(2);
    };
    let load = std::fs::read_to_string("/proc/loadavg").expect("the load average");
    let load = load.split(' ').next().unwrap_or_default();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("{PARALLEL} tasks at once, on a repository of {FILES} files; {cores} cores, load {load}");

    let mut all_met =
        figure(&format!("{PARALLEL} tasks of 2 s, median"), overlap(&skep), "s", Some(TARGET_SECONDS));
    let [small, large] = SIZES.map(|tasks| cost_per_task(&skep, tasks));
    for (what, small, large) in
        [("brain's CPU", small.cpu_ms, large.cpu_ms), ("wall time", small.wall_ms, large.wall_ms)]
    {
        for (tasks, value) in SIZES.into_iter().zip([small, large]) {
            figure(&format!("{what} per task, of {tasks}"), value, "ms", None);
        }
        all_met &= figure(&format!("{what} per task, growth"), large / small, "times", Some(TARGET_GROWTH));
    }
    ExitCode::from(u8::from(!all_met))
}

/// Prints one, and returns whether it meets its target.
fn figure(name: &str, value: f64, unit: &str, target: Option<f64>) -> bool {
    let is_met = target.is_none_or(|target| value < target);
    let verdict = if is_met { "met" } else { "MISSED" };
    let against = target.map(|target| format!("   under {target} {unit}: {verdict}")).unwrap_or_default();
    println!("{name:40}{value:7.2} {unit}{against}");
    is_met
}

/// A repository, and beside it a mission whose tasks each run `first` and then change a file of their own.
fn prepare(tasks: usize, first: &str) -> World {
    let world = World::new();
    world.commit(&format!(
        "for n in $(seq {FILES}); do mkdir -p d$((n % 25)); seq $n $((n + 50)) > d$((n % 25))/$n; done"
    ));
    let task = |n| {
        format!("[[task]]\nid = 't{n}'\ncommand = ['sh', '-c', '{first}; echo more >> d{}/{n}']\n", n % 25)
    };
    let tables: String = (1..=tasks).map(task).collect();
    let mission = format!("parallel = {PARALLEL}\nchecks = ['true']\n{tables}");
    std::fs::write(world.path("mission.toml"), mission).expect("a mission file");
    world
}

/// From starting `skep run` until it exits, with the branch made.
fn mission_seconds(world: &World, skep: &Path, tasks: usize) -> f64 {
    let mut run = world.command(skep);
    run.args(["run", "--json", "--file", "../mission.toml"]);
    let began = Instant::now();
    let output = run.output().expect("skep starts");
    let elapsed = began.elapsed();
    let mission = Ran::from(output).exits(0).json();
    assert_eq!(mission["checked"], true);
    let commits = world.sh(&format!("git rev-list --count main..{}", mission["branch"]));
    assert_eq!(commits, tasks.to_string());
    elapsed.as_secs_f64()
}

/// Each round starts a brain too.
fn overlap(skep: &Path) -> f64 {
    let world = prepare(PARALLEL, "sleep 2");
    let rounds = (0..ROUNDS).map(|_| mission_seconds(&world, skep, PARALLEL));
    let mut times: Vec<f64> = rounds.inspect(|_| world.wait_until_brain_exits()).collect();
    times.sort_by(f64::total_cmp);
    times[ROUNDS / 2]
}

struct Cost {
    cpu_ms: f64,
    wall_ms: f64,
}

/// One brain runs as many missions of this size as add up to the large one.
fn cost_per_task(skep: &Path, tasks: usize) -> Cost {
    let world = prepare(tasks, "true");
    let mut brain = world.command(skep).arg("serve").stderr(Stdio::piped()).spawn().expect("a brain");
    let mut said = BufReader::new(brain.stderr.take().expect("a pipe")).lines();
    let greeting = said.next().and_then(Result::ok).unwrap_or_default();
    assert!(greeting.starts_with("serving"), "the brain said: {greeting}");

    let (before, missions) = (cpu_ms(brain.id()), SIZES[1] / tasks);
    let seconds: f64 = (0..missions).map(|_| mission_seconds(&world, skep, tasks)).sum();
    until("the workspaces are removed", || {
        world.skep_home.join("scratch").read_dir().ok()?.next().is_none().then_some(())
    });
    let used = cpu_ms(brain.id()) - before;
    brain.kill().expect("the brain stops");
    brain.wait().expect("the brain stops");
    let all = (missions * tasks) as f64;
    Cost { cpu_ms: used / all, wall_ms: seconds * 1000.0 / all }
}

/// User and system time of the process's own threads, without its jails'.
fn cpu_ms(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).expect("the brain's times");
    let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().expect("a time") * TICK_MS).sum()
}
