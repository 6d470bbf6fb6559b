//! The limits that are set and measured inside the jail: storage always, and memory and processes
//! where the brain has no cgroup for them.

mod heaviest;

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit};
use skep_proto::v1::{TroubleKind, Watch};
use skep_proto::{HOME, WORKSPACE};
use tokio::sync::oneshot;

use crate::Error;
use crate::overlay::Layers;
use crate::walk::{Entry, Visitor, walk};

const TICK: Duration = Duration::from_millis(100);
/// Where a cgroup holds memory and processes, only storage is left, and many idle bees should cost little.
const SLOW_TICK: Duration = Duration::from_secs(1);
/// Measuring storage gets at most one part in this many of the time.
const STORAGE_SHARE: u32 = 20;
/// A program that keeps moving folders can't put off being measured for longer than this many walks.
const MAX_BROKEN_WALKS: usize = 50;
/// A workspace that is over a limit may grow by one part in this many of the limit, while it is mended.
const MENDING_SHARE: u64 = 16;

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
    // Memory has no backstop: an rlimit counts what is only reserved, and sanitizers reserve terabytes.
    die_first()?;
    let (passed, breach) = oneshot::channel();
    std::thread::Builder::new().spawn(move || watch(&limits).map_err(|error| passed.send(error)))?;
    // Priority belongs to a thread. This one starts the program, and the watcher keeps its own.
    if limits.yield_cpu {
        lower(Resource::Nice, 0)?;
        rustix::process::nice(10)?;
    }
    Ok(breach)
}

/// Has the kernel kill in this jail first when the machine runs out of memory.
fn die_first() -> io::Result<()> {
    // Only a dumpable process may write the file. The jail holds no other process yet.
    set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    // A kernel without the file still gets the polling.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn lower(resource: Resource, to: u64) -> io::Result<()> {
    let value = Some(getrlimit(resource).maximum.map_or(to, |had| had.min(to)));
    Ok(setrlimit(resource, Rlimit { current: value, maximum: value })?)
}

fn watch(limits: &Watch) -> Result<(), Error> {
    let mut storage_due = Instant::now();
    let mut in_memory = 0;
    let polls_load = limits.memory_bytes > 0 || limits.processes > 0;
    loop {
        std::thread::sleep(if polls_load { TICK } else { SLOW_TICK });
        if polls_load {
            load(limits, in_memory)?;
        }
        let now = Instant::now();
        if now >= storage_due {
            in_memory = storage(limits)?;
            storage_due = now + now.elapsed() * STORAGE_SHARE;
        }
    }
}

fn within(used: u64, limit: u64, kind: TroubleKind) -> Result<(), Error> {
    if limit > 0 && used > limit { Err(Error::Trouble(kind, String::new())) } else { Ok(()) }
}

/// For each process, a folder of `/proc` that shows its memory and its descriptors.
fn processes() -> io::Result<Vec<PathBuf>> {
    let mut all = fs::read_dir("/proc")?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    all.retain(|path| path.file_name().and_then(|name| name.to_str()?.parse::<u32>().ok()).is_some());
    Ok(all.into_iter().map(living_thread).collect())
}

/// A process whose main thread has ended shows neither in its own folder, though it still runs.
fn living_thread(process: PathBuf) -> PathBuf {
    let lives =
        |thread: &PathBuf| fs::read(thread.join("statm")).is_ok_and(|pages| !pages.starts_with(b"0 "));
    if lives(&process) {
        return process;
    }
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    threads.map(|thread| thread.path()).find(lives).unwrap_or(process)
}

/// The bytes in System V shared memory, which stays when no process is attached.
fn segments() -> u64 {
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    // The last two columns are the bytes in memory and in swap.
    let sizes = table.lines().flat_map(|line| line.split_whitespace().rev().take(2));
    sizes.filter_map(|size| size.parse::<u64>().ok()).sum()
}

/// `in_memory` is the size of the open files that are made of memory.
fn load(limits: &Watch, in_memory: u64) -> Result<(), Error> {
    let processes = processes()?;
    let mut usage = Usage::of(&processes, Usage::resident);
    within(usage.threads, limits.processes, TroubleKind::Processes)?;
    // Pages that forks share are resident in each. Their true shares are slow to read, and add up to
    // too much if a sharer ends meanwhile, so they are read only now, and twice.
    for _ in 0..2 {
        if limits.memory_bytes == 0 || usage.bytes(in_memory) <= limits.memory_bytes {
            return Ok(());
        }
        usage = Usage::of(&processes, Usage::proportional);
    }
    within(usage.bytes(in_memory), limits.memory_bytes, TroubleKind::Memory)
}

/// Memory is in kibibytes, as `/proc` gives it.
#[derive(Default)]
struct Usage {
    threads: u64,
    private: u64,
    mapped: u64,
}

impl Usage {
    fn of(processes: &[PathBuf], read: fn(&Path) -> Self) -> Self {
        processes.iter().map(|process| read(process)).fold(Self::default(), |sum, one| Self {
            threads: sum.threads + one.threads,
            private: sum.private + one.private,
            mapped: sum.mapped + one.mapped,
        })
    }

    fn resident(process: &Path) -> Self {
        let found = numbers(&process.join("status"), ["Threads:", "RssAnon:", "VmSwap:", "RssShmem:"]);
        let [threads, private, swapped, mapped] = found.map(Option::unwrap_or_default);
        Self { threads, private: private + swapped, mapped }
    }

    /// A process that hides its shares counts in full.
    fn proportional(process: &Path) -> Self {
        match numbers(&process.join("smaps_rollup"), ["Pss_Anon:", "SwapPss:", "Pss_Shmem:"]) {
            [Some(private), Some(swapped), Some(mapped)] => {
                Self { threads: 0, private: private + swapped, mapped }
            }
            _ => Self::resident(process),
        }
    }

    fn bytes(&self, in_memory: u64) -> u64 {
        // Shared memory may be mapped or not, and must not count as both.
        self.private * 1024 + (self.mapped * 1024).max(in_memory + segments())
    }
}

/// The number on each label's line of a file in `/proc`.
fn numbers<const N: usize>(file: &Path, labels: [&str; N]) -> [Option<u64>; N] {
    let bytes = fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    labels.map(|label| {
        text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
    })
}

#[derive(Clone, Default)]
pub struct Stored {
    pub bytes: u64,
    pub files: u64,
    /// Inodes with more names than one, or with none, which must count once.
    counted: HashSet<u64>,
}

/// On an overlay it counts the upper layer alone. The brain has taken the others off the limits.
struct Measurement<'a>(Stored, Option<&'a Layers>);

impl Visitor for Measurement<'_> {
    fn skips(&mut self, path: &[u8]) -> bool {
        self.1.is_some_and(|layers| !layers.is_touched(path))
    }

    fn visit(&mut self, entry: &Entry<'_>) -> io::Result<bool> {
        let Self(stored, _) = self;
        stored.files += 1;
        if entry.kind().is_dir() || entry.stat.st_nlink == 1 || stored.counted.insert(entry.stat.st_ino) {
            stored.bytes += entry.stat.st_blocks.unsigned_abs() * 512;
        }
        Ok(true)
    }
}

fn measure_own() -> io::Result<Stored> {
    [WORKSPACE, HOME]
        .into_iter()
        .try_fold(Stored::default(), |stored, root| measure(Path::new(root), &stored))
}

/// A program that finds its workspace over a limit must be able to run, to bring it back under.
pub fn with_room_to_mend(limits: Watch) -> io::Result<Watch> {
    let stored = measure_own()?;
    let roomy = |used: u64, limit: u64| if used > limit { used + limit / MENDING_SHARE } else { limit };
    Ok(Watch {
        disk_bytes: roomy(stored.bytes, limits.disk_bytes),
        disk_files: roomy(stored.files, limits.disk_files),
        ..limits
    })
}

/// Measures the workspace, the home, files that are deleted but still open, and the temporary folders.
/// Returns the size of the open files that are made of memory, which it finds on the way.
pub fn storage(limits: &Watch) -> Result<u64, Error> {
    let mut stored = measure_own()?;
    let disk = fs::metadata(WORKSPACE)?.dev();
    let open = processes()?.into_iter().filter_map(|process| fs::read_dir(process.join("fd")).ok());
    let mut in_memory = HashMap::new();
    for descriptor in open.flatten().flatten().map(|entry| entry.path()) {
        let Some(meta) = fs::metadata(&descriptor).ok().filter(|meta| meta.nlink() == 0) else { continue };
        if meta.dev() == disk && stored.counted.insert(meta.ino()) {
            stored.bytes += meta.blocks() * 512;
        } else if fs::read_link(&descriptor).is_ok_and(|name| name.to_string_lossy().starts_with("/memfd:")) {
            in_memory.insert(meta.ino(), meta.blocks() * 512);
        }
    }
    if within(stored.bytes, limits.disk_bytes, TroubleKind::Disk).is_err() {
        return Err(Error::Trouble(TroubleKind::Disk, heaviest::path(|stat| stat.st_blocks.unsigned_abs())));
    }
    for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
        let room = rustix::fs::statvfs(folder).map_err(io::Error::from)?;
        if room.f_bavail == 0 {
            return Err(Error::Trouble(TroubleKind::Temporary, folder.to_owned()));
        }
        // An empty file takes none of the folder's size, but it does take the kernel's memory.
        stored.files += room.f_files.saturating_sub(room.f_ffree);
    }
    if within(stored.files, limits.disk_files, TroubleKind::Files).is_err() {
        return Err(Error::Trouble(TroubleKind::Files, heaviest::path(|_| 1)));
    }
    Ok(in_memory.values().sum())
}

pub fn measure(root: &Path, so_far: &Stored) -> io::Result<Stored> {
    let layers = Layers::of(root);
    for _ in 0..MAX_BROKEN_WALKS {
        let mut measurement = Measurement(so_far.clone(), layers.as_ref());
        if walk(root, &mut measurement)? {
            return Ok(measurement.0);
        }
    }
    Err(io::Error::other(format!("{} can't be measured: its folders keep moving", root.display())))
}
