//! Many missions, with the brain killed at random moments: none is lost or doubled, and nothing grows.
//! Nor is a byte lost that a runner had written when its brain was stopped.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};
use serde_json::Value;
use skep_tests::{Ran, until};

use crate::figure::{Figure, machine, percentile};
use crate::leftovers::{self, Search};
use crate::operator::Operator;
use crate::process::{Running, ms_since, resident_mb};
use crate::seeded::Seeded;
use crate::tree;

const MISSIONS_FOR_A_KILL: u64 = 20;
const LARGE_FILES: u64 = 2000;
const WAVES_ON_A_BASE: u64 = 5;
/// The most that the last tenth may cost, in hundredths of the first.
const TARGET_GROWTH: f64 = 125.0;
const SETUP: &str = "mkdir -p built && seq 100 > built/list";
const SMALL: &str = "../small";
const LARGE: &str = ".";
/// A wave is one mission of each kind, all at once: its repository, and whether it has a `setup`.
const KINDS: [(&str, bool); 4] = [(SMALL, false), (SMALL, true), (LARGE, false), (LARGE, true)];
/// A runner is stopped after up to this many lines.
const MAX_LINES: u64 = 200;
const WAVE: u64 = KINDS.len() as u64;

struct Soak<'a> {
    operator: &'a Operator<'a>,
    brain: Option<Running>,
    brains: Vec<u32>,
    /// Each mission's id, by its number.
    ids: Vec<String>,
    /// For each runner whose brain was stopped, how many of the lines that it had written were not kept.
    lost_lines: Vec<usize>,
}

pub fn measure(skep: &Path, missions: u64) -> Vec<Figure> {
    let waves = missions / WAVE;
    let kills = missions / MISSIONS_FOR_A_KILL;
    println!(
        "{} missions, {WAVE} at once, and {kills} kills; medians (p10 to p90); {}",
        waves * WAVE,
        machine()
    );
    leftovers::adopt_orphans();
    let mut operator = Operator::new(skep);
    operator.world.set("TMPDIR", operator.world.sh("mkdir ../tmp; realpath ../tmp"));
    operator.world.sh(&format!("git clone -q . {SMALL}"));
    let file = tree::plant(&operator.world, LARGE_FILES);
    // The first and the last tenth have no kill, so that they can be compared and a leak can build up.
    let tenth = waves / 10;
    let mut random = Seeded(missions);
    let mut failing = BTreeSet::new();
    while (failing.len() as u64) < kills {
        failing.insert(tenth + random.below(waves - 2 * tenth));
    }

    let mut soak = Soak {
        operator: &operator,
        brain: None,
        brains: Vec::new(),
        ids: Vec::new(),
        lost_lines: Vec::new(),
    };
    let mut times = Vec::new();
    let mut sizes = Vec::new();
    let mut usual_descriptors = Vec::new();
    for wave in 0..waves {
        if wave % WAVES_ON_A_BASE == WAVES_ON_A_BASE - 1 {
            tree::move_base(&operator.world, &file);
        }
        if failing.contains(&wave) {
            soak.killed_wave(percentile(&times, 50) * WAVE as f64 * random.fraction());
            let signal = [Signal::TERM, Signal::KILL][random.below(2) as usize];
            soak.stop_in_mid_attempt(KINDS[random.below(WAVE) as usize], signal, random.below(MAX_LINES));
            continue;
        }
        times.push(soak.calm_wave() / WAVE as f64);
        let brain = soak.brain();
        operator.wait_until_idle(brain);
        sizes.push(resident_mb(brain));
        if wave == 0 {
            usual_descriptors = leftovers::descriptors(brain);
        }
    }

    let repositories = [SMALL, LARGE].map(|repo| operator.world.repo.join(repo).join(".git"));
    let brains = &soak.brains;
    let usual_descriptors = &usual_descriptors;
    let left =
        Search { operator: &operator, brains, usual_descriptors, repositories: &repositories }.figures();
    let flat = [("time per mission", &times, "ms"), ("the brain's memory", &sizes, "MB")];
    let flat = flat.into_iter().flat_map(|(what, values, unit)| growth(what, values, unit, tenth as usize));
    soak.outcome().into_iter().chain(left).chain(flat).collect()
}

fn growth(what: &str, values: &[f64], unit: &'static str, tenth: usize) -> [Figure; 3] {
    let first = &values[..tenth];
    let last = &values[values.len() - tenth..];
    [
        Figure::median(&format!("{what}, first tenth"), first, unit),
        Figure::median(&format!("{what}, last tenth"), last, unit),
        Figure::ratio(&format!("{what}, last tenth to first"), last, first).under(TARGET_GROWTH),
    ]
}

fn directive(number: usize) -> String {
    format!("Add file {number}")
}

impl Soak<'_> {
    /// Starts one if none is running.
    fn brain(&mut self) -> u32 {
        let start = || {
            let brain = self.operator.serve();
            self.brains.push(brain.id());
            brain
        };
        self.brain.get_or_insert_with(start).id()
    }

    /// Its milliseconds.
    fn calm_wave(&mut self) -> f64 {
        self.brain();
        let began = Instant::now();
        let ids = self.wave(|| {});
        self.ids.extend(ids.into_iter().map(|id| id.expect("the brain takes the mission")));
        ms_since(began)
    }

    /// Kills the brain `ms` into a wave. Then it does as an operator would: it starts another, looks for
    /// the missions that got no answer, and orders those again that are not there.
    fn killed_wave(&mut self, ms: f64) {
        self.brain();
        let brain = self.brain.take();
        let ids = self.wave(|| {
            std::thread::sleep(Duration::from_secs_f64(ms / 1000.0));
            drop(brain);
        });
        leftovers::bury_orphans();
        self.brain();
        for id in ids {
            let number = self.ids.len();
            let id = id.ok().or_else(|| self.listed_as(number));
            let id = id.unwrap_or_else(|| self.order(number).expect("the brain takes the mission"));
            self.skep(&["watch", &id]);
            self.ids.push(id);
        }
    }

    /// Stops the brain while a runner appends to a file, and says each time how far it has got.
    fn stop_in_mid_attempt(&mut self, (repo, has_setup): (&str, bool), signal: Signal, lines: u64) {
        let world = &self.operator.world;
        world.sh("mkdir -p -m 755 ../latch; rm -f ../latch/open");
        let latch = world.path("latch").display().to_string();
        let script = format!(
            "n=0; until [ -e {latch}/open ]; do n=$((n + 1)); echo $n >> draft; echo wrote $n; sleep 0.002; done"
        );
        let setup: &[&str] = if has_setup { &["--setup", SETUP] } else { &[] };
        let run =
            [&["run", "--detach", "--repo", repo, "--mount", &latch], setup, &["--", "sh", "-c", &script]];
        let id = self.skep(&run.concat()).exits(0).stdout.trim().to_owned();
        let written = || {
            let log = std::fs::read_to_string(world.skep_home.join(format!("missions/{id}/log")))
                .unwrap_or_default();
            log.lines().filter(|line| line.starts_with("wrote ")).count()
        };
        until("the runner has written", || (written() as u64 > lines).then_some(()));
        kill_process(world.brain().expect("a brain"), signal).expect("a signal");
        world.wait_until_brain_exits();
        self.brain = None;
        leftovers::bury_orphans();
        let written = written();
        world.sh("touch ../latch/open");
        self.brain();
        self.skep(&["watch", &id]);
        let taken = self.skep(&["take", "--json", &id]).json();
        let branch = taken["branches"][0]["branch"].as_str().unwrap_or_default();
        let draft =
            world.sh(&format!("cd {repo}; git show {branch}:draft && git branch -qD {branch} || true"));
        let kept = draft
            .lines()
            .zip(1..)
            .take_while(|(line, number): &(_, usize)| *line == number.to_string())
            .count();
        self.lost_lines.push(written.saturating_sub(kept));
        self.skep(&["rm", &id]).exits(0);
    }

    /// Orders and follows the next missions. A command that finds no brain starts one, as it always does.
    fn wave(&self, meanwhile: impl FnOnce()) -> Vec<Result<String, Ran>> {
        let follow = |number| self.order(number).inspect(|id| drop(self.skep(&["watch", id])));
        std::thread::scope(|scope| {
            let numbers = (self.ids.len()..).take(KINDS.len());
            let missions: Vec<_> = numbers.map(|number| scope.spawn(move || follow(number))).collect();
            meanwhile();
            missions.into_iter().map(|mission| mission.join().expect("a mission's thread")).collect()
        })
    }

    /// The mission's id, if the brain answered.
    fn order(&self, number: usize) -> Result<String, Ran> {
        let (repo, has_setup) = KINDS[number % KINDS.len()];
        let directive = directive(number);
        let check = format!("test -f new{number}");
        let script = format!("echo made >> new{number}");
        let mut run = vec!["run", "--detach", &directive, "--repo", repo, "--check", &check];
        if has_setup {
            run.extend(["--setup", SETUP, "--check", "test -s built/list"]);
        }
        let ran = self.skep(&[&run[..], &["--", "sh", "-c", &script]].concat());
        if ran.code == 0 { Ok(ran.stdout.trim().to_owned()) } else { Err(ran) }
    }

    fn skep(&self, arguments: &[&str]) -> Ran {
        self.operator.world.command(self.operator.skep).args(arguments).output().expect("skep starts").into()
    }

    fn listing(&self) -> Vec<Value> {
        serde_json::from_value(self.operator.time(&["ls", "--json"]).1).expect("a list of missions")
    }

    fn listed_as(&self, number: usize) -> Option<String> {
        let found = self.listing().into_iter().find(|mission| mission["directive"] == directive(number))?;
        found["id"].as_str().map(str::to_owned)
    }

    /// Holds the ledger and the repositories to what was ordered.
    fn outcome(&self) -> [Figure; 7] {
        let world = &self.operator.world;
        let events = self.operator.events(None);
        let count = |kind: &str| events.iter().filter(|event| event["kind"] == kind).count();
        let branches = [SMALL, LARGE].map(|repo| {
            world
                .sh(&format!("cd {repo}; git fsck --no-dangling >&2; git branch --list 'skep/*'"))
                .lines()
                .count()
        });
        let lost = self.ids.iter().enumerate().filter(|(number, id)| !self.is_done_once(*number, id)).count();
        let folders = world.skep_home.join("missions").read_dir().expect("the missions' folders").count();
        let created = count("mission.created") - self.lost_lines.len();
        let records = [created, count("mission.published"), branches.iter().sum(), folders];
        let doubled = records.map(|records| records.saturating_sub(self.ids.len())).iter().sum();
        let verdict = self.skep(&["audit", "verify"]);
        eprint!("{}", verdict.stderr);
        [
            Figure::plain("missions that a new brain took up", count("mission.restarted") as f64, "in all"),
            Figure::plain("events", events.len() as f64, "in all"),
            Figure::plain(
                "runners whose brain was stopped in mid-attempt",
                self.lost_lines.len() as f64,
                "in all",
            ),
            Figure::faults("lines that they had written, and that were lost", self.lost_lines.iter().sum()),
            Figure::faults("missions lost, failed or with a wrong result", lost),
            Figure::faults("missions, publications, branches and folders too many", doubled),
            Figure::faults("problems in the ledger", usize::from(verdict.code != 0)),
        ]
    }

    /// Whether its branch is checked, and is one commit that adds its own file with one line.
    fn is_done_once(&self, number: usize, id: &str) -> bool {
        let shown = self.skep(&["show", "--json", id]);
        let mission = shown.json();
        let (repo, _) = KINDS[number % KINDS.len()];
        let log = format!(
            "git -C {repo} log --format=tformat:commit --numstat {}..skep/{id} || true",
            mission["base"]
        );
        let is_done = mission["status"] == "succeeded"
            && mission["checked"] == true
            && self.operator.world.sh(&log) == format!("commit\n\n1\t0\tnew{number}");
        if !is_done {
            eprintln!("mission {number} went wrong: {}", shown.stdout);
        }
        is_done
    }
}
