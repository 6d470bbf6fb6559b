//! Runs and times the `skep` that is measured.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use serde_json::Value;
use skep_tests::{Ran, World, until};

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
        let began = Instant::now();
        let output = self.world.command(self.skep).args(arguments).output().expect("skep starts");
        (began.elapsed().as_secs_f64() * 1000.0, Ran::from(output).exits(0).json())
    }

    /// Likewise for a command that starts a brain. The brain's exit is awaited, and not counted.
    pub fn time_on_demand(&self, arguments: &[&str]) -> (f64, Value) {
        let timed = self.time(arguments);
        self.world.wait_until_brain_exits();
        timed
    }

    pub fn wait_until_tidy(&self) {
        until("the workspaces are removed", || {
            self.world.skep_home.join("scratch").read_dir().ok()?.next().is_none().then_some(())
        });
    }

    /// Does `work` under `skep serve`, whose process id it is given.
    pub fn serving<T>(&self, work: impl FnOnce(u32) -> T) -> T {
        let mut brain =
            self.world.command(self.skep).arg("serve").stderr(Stdio::piped()).spawn().expect("a brain");
        let (mut said, mut greeting) = (BufReader::new(brain.stderr.take().expect("a pipe")), String::new());
        said.read_line(&mut greeting).expect("the brain's greeting");
        assert!(greeting.starts_with("serving"), "the brain said: {greeting}");
        std::thread::spawn(move || io::copy(&mut said, &mut io::sink()));
        let done = work(brain.id());
        brain.kill().expect("the brain stops");
        brain.wait().expect("the brain stops");
        done
    }
}
