//! The limits that are set and measured inside the jail: storage always, and memory and processes
//! where the brain has no cgroup for them.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skep_proto::v1::{TroubleKind, Watch};
use skep_proto::{HOME, WORKSPACE};
use tokio::sync::oneshot;

use crate::Error;
use crate::walk::{Entry, Visitor, walk};

const TICK: Duration = Duration::from_millis(100);
/// Measuring storage gets at most one part in this many of the time.
const STORAGE_SHARE: u32 = 20;
/// A program that keeps moving folders can't put off being measured for longer than this many walks.
const MAX_BROKEN_WALKS: usize = 50;

/// Sets the limits that every later process inherits, and resolves when a measured one is passed.
pub fn start(limits: Watch) -> io::Result<oneshot::Receiver<Error>> {
    // One byte, unlike none, also stops the kernel from piping a crash to a handler on the host.
    lower(Resource::Core, 1)?;
    // Each backstop lies past its limit, so that the measurement names the cause first.
    if limits.disk_bytes > 0 {
        lower(Resource::Fsize, limits.disk_bytes.saturating_add(1 << 20))?;
    }
    if limits.processes > 0 {
        lower(Resource::Nproc, limits.processes.saturating_mul(2))?;
    }
    if limits.memory_bytes > 0 {
        lower(Resource::Data, limits.memory_bytes.saturating_add(limits.memory_bytes.max(2 << 30)))?;
    }
    let (passed, breach) = oneshot::channel();
    std::thread::Builder::new().spawn(move || watch(&limits).map_err(|error| passed.send(error)))?;
    // Priority belongs to a thread. This one starts the program, and the watcher keeps its own.
    if limits.yield_cpu {
        lower(Resource::Nice, 0)?;
        rustix::process::nice(10)?;
    }
    Ok(breach)
}

fn lower(resource: Resource, to: u64) -> io::Result<()> {
    let value = Some(getrlimit(resource).maximum.map_or(to, |had| had.min(to)));
    Ok(setrlimit(resource, Rlimit { current: value, maximum: value })?)
}

fn watch(limits: &Watch) -> Result<(), Error> {
    let mut storage_due = Instant::now();
    loop {
        std::thread::sleep(TICK);
        if limits.memory_bytes > 0 || limits.processes > 0 {
            load(limits)?;
        }
        let now = Instant::now();
        if now >= storage_due {
            storage(limits)?;
            storage_due = now + now.elapsed() * STORAGE_SHARE;
        }
    }
}

fn within(used: u64, limit: u64, kind: TroubleKind) -> Result<(), Error> {
    if limit > 0 && used > limit { Err(Error::Trouble(kind, String::new())) } else { Ok(()) }
}

fn processes() -> io::Result<Vec<PathBuf>> {
    let mut all = fs::read_dir("/proc")?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    all.retain(|path| path.file_name().and_then(|name| name.to_str()?.parse::<u32>().ok()).is_some());
    Ok(all)
}

fn load(limits: &Watch) -> Result<(), Error> {
    let (mut threads, mut kibibytes) = (0, 0);
    for status in processes()?.iter().filter_map(|process| fs::read(process.join("status")).ok()) {
        for line in String::from_utf8_lossy(&status).lines() {
            let mut words = line.split_whitespace();
            match (words.next(), words.next().and_then(|number| number.parse::<u64>().ok())) {
                (Some("Threads:"), Some(count)) => threads += count,
                (Some("RssAnon:" | "RssShmem:" | "VmSwap:"), Some(size)) => kibibytes += size,
                _ => {}
            }
        }
    }
    within(threads, limits.processes, TroubleKind::Processes)?;
    within(kibibytes * 1024, limits.memory_bytes, TroubleKind::Memory)
}

#[derive(Clone, Default)]
struct Stored {
    bytes: u64,
    files: u64,
    /// Inodes with more names than one, or with none, which must count once.
    counted: HashSet<u64>,
}

impl Visitor for Stored {
    fn visit(&mut self, entry: &Entry<'_>) -> io::Result<bool> {
        self.files += 1;
        if entry.kind().is_dir() || entry.stat.st_nlink == 1 || self.counted.insert(entry.stat.st_ino) {
            self.bytes += entry.stat.st_blocks.unsigned_abs() * 512;
        }
        Ok(true)
    }
}

/// Measures the workspace, the home, files that are deleted but still open, and the temporary folders.
pub fn storage(limits: &Watch) -> Result<(), Error> {
    let mut stored = Stored::default();
    for root in [WORKSPACE, HOME] {
        stored = measure(Path::new(root), &stored)?;
    }
    let disk = fs::metadata(WORKSPACE)?.dev();
    let open = processes()?.into_iter().filter_map(|process| fs::read_dir(process.join("fd")).ok());
    for meta in open.flatten().filter_map(|descriptor| fs::metadata(descriptor.ok()?.path()).ok()) {
        if meta.dev() == disk && meta.nlink() == 0 && stored.counted.insert(meta.ino()) {
            stored.bytes += meta.blocks() * 512;
        }
    }
    within(stored.bytes, limits.disk_bytes, TroubleKind::Disk)?;
    within(stored.files, limits.disk_files, TroubleKind::Files)?;
    for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
        if rustix::fs::statvfs(folder).map_err(io::Error::from)?.f_bavail == 0 {
            return Err(Error::Trouble(TroubleKind::Temporary, folder.to_owned()));
        }
    }
    Ok(())
}

fn measure(root: &Path, so_far: &Stored) -> io::Result<Stored> {
    for _ in 0..MAX_BROKEN_WALKS {
        let mut stored = so_far.clone();
        if walk(root, &mut stored)? {
            return Ok(stored);
        }
    }
    Err(io::Error::other(format!("{} can't be measured: its folders keep moving", root.display())))
}
