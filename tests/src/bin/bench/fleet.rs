//! Queries and syncs in a fleet of two brains: one with a long ledger that it publishes, and one that reads.

use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};
use skep_fleet::Lane;

use crate::figure::{Figure, machine};
use crate::history::History;
use crate::operator::Operator;

pub const USUAL_ROWS: u64 = 1_000_000;
const GROWTH: u64 = 10;
/// For a query at the smaller size, and at the larger.
const TARGETS_MS: [f64; 2] = [300.0, 1000.0];
/// How much longer a sync may take at the larger size.
const TARGET_RATIO: f64 = 1.5;
const NEW_ROWS: u64 = 100;
const TIMES: usize = 50;
/// The events in the largest segment.
const BLOCK: u64 = 65_536;
/// The ledger, four copies of the segments, two databases, and a margin.
const DISK_BYTES_PER_ROW: u64 = 2500;
const ROLES: [&str; 2] = ["publisher", "reader"];
const QUERY: &str = "SELECT model, kind, count(*), count(*) FILTER (result = 'failed'), sum(received_bytes)
    FROM actions GROUP BY model, kind ORDER BY model, kind";

struct Fleet<'a> {
    /// In the order of `ROLES`.
    brains: [Operator<'a>; 2],
    history: History,
}

pub fn measure(skep: &Path, rows: u64) -> Vec<Figure> {
    need_disk(rows * GROWTH * DISK_BYTES_PER_ROW);
    let mut fleet = Fleet::new(skep);
    let mut figures = Vec::new();
    let mut medians = Vec::new();
    for (rows, target) in [rows, rows * GROWTH].into_iter().zip(TARGETS_MS) {
        fleet.grow_to(rows);
        println!("timing each command {TIMES} times at {rows} rows; {}", machine());
        let queries = fleet.queries(target);
        let syncs = fleet.syncs();
        medians.push(syncs.each_ref().map(|[median, _]| median.value));
        let all = queries.into_iter().chain(syncs.into_iter().flatten()).chain(fleet.merge());
        figures.extend(all.map(|it| Figure { name: format!("{rows} rows, {}", it.name), ..it }));
    }
    figures.extend(ROLES.iter().enumerate().map(|(at, role)| Figure {
        name: format!("sync, {role}, larger median over smaller"),
        value: medians[1][at] / medians[0][at],
        unit: "x",
        target: Some(TARGET_RATIO),
    }));
    figures
}

fn need_disk(bytes: u64) {
    let folder = std::env::temp_dir();
    let disk = rustix::fs::statvfs(&folder).expect("the temporary folder's free space");
    if disk.f_bavail * disk.f_frsize < bytes {
        eprintln!(
            "this needs {} MB free in {}: set TMPDIR, or ask for fewer rows",
            bytes / 1_000_000,
            folder.display()
        );
        std::process::exit(2);
    }
}

impl<'a> Fleet<'a> {
    fn new(skep: &'a Path) -> Self {
        let brains = ROLES.map(|_| Operator::new(skep));
        let store = json!(brains[0].world.path("store"));
        for ((brain, name), lanes) in brains.iter().zip(ROLES).zip([Lane::ALL, &[]]) {
            brain
                .world
                .configure(&format!("name = '{name}'\n[fleet]\nstore = {store}\npublish = {}", json!(lanes)));
        }
        Self { brains, history: History::record(skep) }
    }

    fn grow_to(&mut self, rows: u64) {
        let more = rows.saturating_sub(self.history.events);
        let began = Instant::now();
        self.history.extend(&self.brains[0].world, more);
        let written = began.elapsed().as_secs();
        let [published, read] = self.add_and_sync(0).map(|ms| ms / 1000.0);
        println!("{more} events: written in {written} s, published in {published:.0} s, read in {read:.0} s");
        self.verify();
        // Otherwise the first commands would wait for the disk to take all that.
        rustix::fs::sync();
    }

    /// Both brains have an action row for each event that was added.
    fn verify(&self) {
        for brain in &self.brains {
            let (_, table) = brain.time_on_demand(&["sql", "--json", "SELECT count(mission) FROM actions"]);
            assert_eq!(table["rows"], json!([[self.history.events]]));
        }
    }

    fn queries(&self, target: f64) -> Vec<Figure> {
        let arguments = ["sql", "--json", QUERY];
        let whole = |(ms, table): (f64, Value)| {
            let counts = table["rows"].as_array().expect("rows").iter().filter_map(|row| row[2].as_u64());
            assert!(counts.sum::<u64>() >= self.history.events, "rows are missing from {table}");
            ms
        };
        let both_ways = |(brain, role): (&Operator<'_>, &str)| {
            let alone = (0..TIMES).map(|_| whole(brain.time_on_demand(&arguments))).collect();
            let served = brain.serving(|_| (0..TIMES).map(|_| whole(brain.time(&arguments))).collect());
            [("no brain running", alone), ("brain running", served)]
                .map(|(way, times)| Figure::spread(&format!("query, {role}, {way}"), times, Some(target)))
        };
        self.brains.iter().zip(ROLES).flat_map(both_ways).flatten().collect()
    }

    fn syncs(&mut self) -> [[Figure; 2]; 2] {
        let times: Vec<[f64; 2]> = (0..TIMES).map(|_| self.add_and_sync(NEW_ROWS)).collect();
        self.verify();
        [0, 1].map(|at| {
            Figure::spread(&format!("sync, {}", ROLES[at]), times.iter().map(|it| it[at]).collect(), None)
        })
    }

    /// The dearest sync of so few rows: the one that completes a segment of the largest size.
    fn merge(&mut self) -> [Figure; 2] {
        let ledger = self.brains[0].world.skep_home.join("ledger.head");
        let head: Value =
            serde_json::from_slice(&std::fs::read(ledger).expect("the head")).expect("the head");
        let events = head["events"].as_u64().expect("the number of events");
        self.add_and_sync((events + NEW_ROWS).next_multiple_of(BLOCK) - events - NEW_ROWS / 2);
        let times = self.add_and_sync(NEW_ROWS);
        self.verify();
        let name = |at: usize| format!("sync that merges {BLOCK} events, {}", ROLES[at]);
        [0, 1].map(|at| Figure { name: name(at), value: times[at], unit: "ms", target: None })
    }

    /// Each brain's milliseconds.
    fn add_and_sync(&mut self, events: u64) -> [f64; 2] {
        self.history.extend(&self.brains[0].world, events);
        self.brains.each_ref().map(|brain| {
            let (ms, report) = brain.time_on_demand(&["fleet", "sync", "--json"]);
            assert_eq!(report["problems"], json!([]));
            ms
        })
    }
}
