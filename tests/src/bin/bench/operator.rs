//! Runs and times the `skep` that is measured.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use skep_tests::{World, until};

use crate::process::{Running, cpu_ms, timed};

/// A few ticks of the clock that counts a process's time.
const QUIET: Duration = Duration::from_millis(30);

pub struct Operator<'a> {
    pub skep: &'a Path,
    pub world: World,
}

impl<'a> Operator<'a> {
    pub fn new(skep: &'a Path) -> Self {
        Self { skep, world: World::new() }
    }

    /// The milliseconds from starting `skep` until it succeeds, and the JSON that it printed.
    pub fn time(&self, arguments: &[&str]) -> (f64, Value) {
        let (ms, printed) = timed(self.world.command(self.skep).args(arguments));
        (ms, printed.json())
    }

    /// Likewise for a command that starts a brain. The brain's exit is awaited, and not counted.
    pub fn time_on_demand(&self, arguments: &[&str]) -> (f64, Value) {
        let result = self.time(arguments);
        self.world.wait_until_brain_exits();
        result
    }

    pub fn wait_until_tidy(&self) {
        until("the workspaces are removed", || self.workspaces().is_empty().then_some(()));
    }

    pub fn workspaces(&self) -> Vec<PathBuf> {
        let folders =
            ["scratch", "trials", "workspaces"].map(|name| self.world.skep_home.join(name).read_dir());
        folders.into_iter().flatten().flatten().flatten().map(|entry| entry.path()).collect()
    }

    /// Waits out what the brain does in the background, so that it slows nobody's next turn.
    pub fn wait_until_idle(&self, brain: u32) {
        self.wait_until_tidy();
        until("the brain is idle", || {
            let before = cpu_ms(brain);
            std::thread::sleep(QUIET);
            (cpu_ms(brain) == before).then_some(())
        });
    }

    /// Writes out the file system's dirty data, which the next one to sync would otherwise pay for.
    pub fn flush(&self) {
        rustix::fs::syncfs(File::open(&self.world.repo).expect("the repository")).expect("a sync");
    }

    /// Every event of the ledger, or of one mission.
    pub fn events(&self, mission: Option<&str>) -> Vec<Value> {
        let (_, events) = self.time(&[&["audit", "list", "--json"], mission.as_slice()].concat());
        serde_json::from_value(events).expect("a list of events")
    }

    /// Starts `skep serve`, and returns once it has taken over from any brain that was started on demand.
    pub fn serve(&self) -> Running {
        let mut brain =
            self.world.command(self.skep).arg("serve").stderr(Stdio::piped()).spawn().expect("a brain");
        let mut said = BufReader::new(brain.stderr.take().expect("a pipe"));
        let mut greeting = String::new();
        while !greeting.lines().any(|line| line.starts_with("serving")) {
            let bytes = said.read_line(&mut greeting).expect("the brain's greeting");
            assert!(bytes > 0, "the brain said: {greeting}");
        }
        std::thread::spawn(move || io::copy(&mut said, &mut io::sink()));
        Running(brain)
    }

    /// Does `work` under `skep serve`, whose process id it is given.
    pub fn serving<T>(&self, work: impl FnOnce(u32) -> T) -> T {
        let brain = self.serve();
        work(brain.id())
    }
}
