//! What killed brains and finished missions have left on the machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};

use crate::figure::Figure;
use crate::operator::Operator;
use crate::process::descendants;

/// How long things may take to settle.
const PATIENCE: Duration = Duration::from_secs(30);
/// Closing a descriptor would drop the writer's locks, so SQLite keeps a reader's for the next reader. There
/// are as many as have ever read at once.
const SPARE_READERS: usize = 2;

/// From now on, whatever a killed brain leaves running becomes a child of this process, and can be found.
pub fn adopt_orphans() {
    set_child_subreaper(Some(getpid())).expect("to adopt orphans");
}

/// Does for the orphans what `init` would. No other thread may be waiting for a child.
pub fn bury_orphans() {
    while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
}

pub fn descriptors(brain: u32) -> Vec<String> {
    let open = fs::read_dir(format!("/proc/{brain}/fd")).expect("the brain's descriptors, which takes root");
    open.flatten().flat_map(|entry| fs::read_link(entry.path())).map(|to| to.display().to_string()).collect()
}

pub struct Search<'a> {
    pub operator: &'a Operator<'a>,
    /// The last one is running.
    pub brains: &'a [u32],
    /// What an idle brain had open after its first missions.
    pub usual_descriptors: &'a [String],
    /// The repositories' `.git` folders.
    pub repositories: &'a [PathBuf],
}

impl Search<'_> {
    /// Counts each kind, and names what it finds on standard error.
    pub fn figures(&self) -> [Figure; 5] {
        let deadline = Instant::now() + PATIENCE;
        let mut found = self.look();
        while found.iter().any(|(_, left)| !left.is_empty()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(200));
            found = self.look();
        }
        found.map(|(kind, left)| {
            left.iter().for_each(|one| eprintln!("left among {kind}: {one}"));
            Figure::faults(&format!("{kind} left"), left.len())
        })
    }

    fn look(&self) -> [(&'static str, Vec<String>); 5] {
        let brain = *self.brains.last().expect("a brain");
        let shown = |paths: Vec<PathBuf>| paths.iter().map(|path| path.display().to_string()).collect();
        [
            ("processes", processes(brain)),
            ("mounts", self.mounts(brain)),
            ("cgroups", shown(self.cgroups())),
            ("descriptors", self.more_descriptors(brain)),
            ("temporary files and folders", shown(self.temporaries())),
        ]
    }

    /// Here, and in the namespace of any of the brain's threads.
    fn mounts(&self, brain: u32) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{brain}/task")).expect("the brain's threads").flatten();
        let places = threads.map(|thread| thread.path()).chain(["/proc/self".into()]);
        let tables: String = places.flat_map(|place| fs::read_to_string(place.join("mountinfo"))).collect();
        let world = self.operator.world.repo.with_file_name("");
        let name = world.file_name().expect("the world's folder").to_string_lossy();
        tables.lines().filter(|mount| mount.contains(&*name)).map(str::to_owned).collect()
    }

    /// A jail's group is named for its brain. Under cgroup v2, the running brain has one of its own.
    fn cgroups(&self) -> Vec<PathBuf> {
        let prefixes: Vec<_> = self.brains.iter().map(|brain| format!("skep-{brain}-")).collect();
        let own = prefixes.last().map(|prefix| format!("{prefix}brain"));
        let is_left =
            |name: &str| prefixes.iter().any(|it| name.starts_with(it)) && Some(name) != own.as_deref();
        find(Path::new("/sys/fs/cgroup"), &is_left)
    }

    /// Sockets and pipes are told apart only by their kind, since their numbers change.
    fn more_descriptors(&self, brain: u32) -> Vec<String> {
        let kind = |target: &str| target.split(":[").next().map(str::to_owned);
        let mut open = descriptors(brain);
        let spare = self.operator.world.skep_home.join("ledger.db").display().to_string();
        for usual in self.usual_descriptors.iter().chain([&spare; SPARE_READERS]) {
            if let Some(place) = open.iter().position(|target| kind(target) == kind(usual)) {
                open.swap_remove(place);
            }
        }
        open
    }

    fn temporaries(&self) -> Vec<PathBuf> {
        let world = &self.operator.world;
        let is_temporary = |name: &str| {
            let is_lock = name.ends_with(".lock") && name != "brain.lock";
            is_lock
                || name == "outgoing"
                || name.contains("_git2_")
                || name.split(['.', '_', '-']).any(|part| part.starts_with("tmp"))
        };
        let kept = self.repositories.iter().chain([&world.skep_home]);
        let mut left: Vec<_> = kept.flat_map(|folder| find(folder, &is_temporary)).collect();
        left.extend(find(Path::new(&world.variables["TMPDIR"]), &|_| true));
        left.extend(
            ["admitting", "trials"].iter().flat_map(|name| find(&world.skep_home.join(name), &|_| true)),
        );
        left.extend(self.operator.workspaces());
        left
    }
}

/// All but the brain, and the one shell that would kill its jails if it died.
fn processes(brain: u32) -> Vec<String> {
    bury_orphans();
    let is_janitor = |id: &u32| {
        fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|words| words.contains("skep-janitor"))
    };
    let janitor = descendants(brain).iter().map(|process| process.id).find(is_janitor);
    let others =
        descendants(std::process::id()).into_iter().filter(|it| it.id != brain && Some(it.id) != janitor);
    others.map(|process| format!("{} {}", process.id, process.name)).collect()
}

/// The paths under `folder` whose names match. It does not look inside those.
fn find(folder: &Path, matches: &dyn Fn(&str) -> bool) -> Vec<PathBuf> {
    let look = |entry: fs::DirEntry| {
        if matches(&entry.file_name().to_string_lossy()) {
            vec![entry.path()]
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find(&entry.path(), matches)
        } else {
            Vec::new()
        }
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(look).collect()
}
