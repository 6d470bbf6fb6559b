//! Times processes, and reads what `/proc` says of them.

use std::fs;
use std::process::{Child, Command};
use std::time::Instant;

use skep_tests::Ran;

/// The unit of the times in `/proc`, on every Linux that Skep runs on.
const TICK_MS: f64 = 10.0;

/// Dropping it kills it, and waits until it is gone.
pub struct Running(pub Child);

impl Running {
    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn ms_since(began: Instant) -> f64 {
    began.elapsed().as_secs_f64() * 1000.0
}

/// The milliseconds from starting a command until it succeeds, and what it printed.
#[track_caller]
pub fn timed(command: &mut Command) -> (f64, Ran) {
    let began = Instant::now();
    let output = command.output().expect("the command starts");
    (ms_since(began), Ran::from(output).exits(0))
}

#[derive(Debug)]
pub struct Process {
    pub id: u32,
    pub name: String,
    parent: u32,
}

/// All that `ancestor` started, at any depth, and that nobody has yet waited for.
pub fn descendants(ancestor: u32) -> Vec<Process> {
    let read = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let (name, fields) = stat(id)?;
        Some(Process { id, name, parent: fields.get(1)?.parse().ok()? })
    };
    let mut others: Vec<_> = fs::read_dir("/proc").expect("/proc").flatten().filter_map(read).collect();
    let mut found = Vec::new();
    let mut parents = vec![ancestor];
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.parent == parent) {
            parents.push(child.id);
            found.push(child);
        }
    }
    found
}

/// A process's name, and the fields after it.
fn stat(pid: u32) -> Option<(String, Vec<String>)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some((name.to_owned(), fields.split_whitespace().map(str::to_owned).collect()))
}

/// User and system time of the process's own threads, without its jails'.
pub fn cpu_ms(pid: u32) -> f64 {
    let (_, fields) = stat(pid).expect("the brain's times");
    fields[11..13].iter().map(|ticks| ticks.parse::<f64>().expect("a time") * TICK_MS).sum()
}

pub fn resident_mb(pid: u32) -> f64 {
    megabytes(pid, "status", "VmRSS:")
}

pub fn peak_mb(pid: u32) -> f64 {
    megabytes(pid, "status", "VmHWM:")
}

/// Its resident memory, with each shared page divided among those who share it.
pub fn proportional_mb(pid: u32) -> f64 {
    megabytes(pid, "smaps_rollup", "Pss:")
}

fn megabytes(pid: u32, file: &str, key: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).expect("a process's memory");
    let number = text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next());
    let kibibytes: f64 = number.and_then(|number| number.parse().ok()).expect("a size");
    kibibytes * 1024.0 / 1e6
}
