//! Signs of whether a service that has no readiness command is still starting.

use std::fs;
use std::path::PathBuf;

use rustix::process::Pid;

/// The state of a listening socket in `/proc/net/tcp`.
const LISTENING: &str = "0A";

/// How many TCP sockets listen in the jail.
pub fn listeners() -> usize {
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    let rows = tables.iter().flat_map(|table| table.lines());
    rows.filter(|row| row.split_whitespace().nth(3) == Some(LISTENING)).count()
}

/// Whether a thread of the process group is running, or waits for a processor or a disk.
pub fn is_busy(group: Pid) -> bool {
    let entries =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let threads = entries("/proc".into()).flat_map(|process| entries(process.join("task")));
    let group = group.as_raw_nonzero().to_string();
    threads.filter_map(|thread| fs::read_to_string(thread.join("stat")).ok()).any(|stat| {
        // After the program's name come its state, its parent and its group.
        let fields: Vec<&str> =
            stat.rsplit(')').next().unwrap_or_default().split_whitespace().take(3).collect();
        matches!(fields[..], ["R" | "D", _, its_group] if its_group == group)
    })
}
