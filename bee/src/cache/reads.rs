//! Notes which tracked files a `setup` line opens, so that the brain can tell when it need not run again.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use skep_proto::{HOME, WORKSPACE};

use super::tracked::{Tracked, from_top};

/// In the home, from one line to the next. Each path ends in a zero byte.
const LIST: &str = ".skep-setup-reads";
/// In that list, it stands for any file at all.
const EVERYTHING: &str = "/";
/// A line that reads more than this is taken to depend on everything.
const MAX_PATHS: usize = 5000;
/// A program that looks in these learns which commit it is on.
const GIT_FOLDERS: [&str; 2] = [".git", ".git/refs/heads"];

/// It has no watcher if the kernel would not watch every folder.
pub struct Reads(Option<Arc<Watcher>>);

struct Watcher {
    inotify: OwnedFd,
    folders: HashMap<i32, PathBuf>,
    tracked: Tracked,
    opened: Mutex<BTreeSet<String>>,
}

impl Reads {
    pub fn watch() -> Self {
        Self(Watcher::start().ok())
    }

    /// Adds what was opened to the list. No other process may be left.
    pub fn save(self) -> io::Result<()> {
        let opened = match &self.0 {
            Some(watcher) => watcher.take_events().clone(),
            None => BTreeSet::from([EVERYTHING.to_owned()]),
        };
        let text: String = opened.iter().flat_map(|path| [path, "\0"]).collect();
        File::options().create(true).append(true).open(Path::new(HOME).join(LIST))?.write_all(text.as_bytes())
    }

    /// Removes the list, and gives its paths. `None` means that any file may have been read.
    pub(super) fn take() -> Option<BTreeSet<String>> {
        let list = Path::new(HOME).join(LIST);
        let text = list.is_file().then(|| fs::read_to_string(&list))?;
        fs::remove_file(list).ok()?;
        let paths: BTreeSet<String> = text.ok()?.split_terminator('\0').map(str::to_owned).collect();
        (!paths.contains(EVERYTHING) && paths.len() <= MAX_PATHS).then_some(paths)
    }
}

impl Watcher {
    fn start() -> io::Result<Arc<Self>> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let tracked = Tracked::read();
        let git = GIT_FOLDERS.map(|folder| Path::new(WORKSPACE).join(folder));
        let mut folders = HashMap::new();
        for folder in tracked.folders().into_iter().chain(git.iter().map(PathBuf::as_path)) {
            folders.insert(inotify::add_watch(&inotify, folder, WatchFlags::OPEN)?, folder.to_owned());
        }
        let watcher = Arc::new(Self { inotify, folders, tracked, opened: Mutex::default() });
        let shared = Arc::clone(&watcher);
        // The kernel's queue is short, so it is emptied while the line runs.
        std::thread::Builder::new().spawn(move || {
            while let Ok(_) | Err(Errno::INTR) =
                poll(&mut [PollFd::new(&shared.inotify, PollFlags::IN)], None)
            {
                drop(shared.take_events());
            }
        })?;
        Ok(watcher)
    }

    /// Empties the kernel's queue, and gives all that has been opened so far.
    fn take_events(&self) -> std::sync::MutexGuard<'_, BTreeSet<String>> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                opened.insert(EVERYTHING.to_owned());
            }
            let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) else { continue };
            let path = folder.join(OsStr::from_bytes(name.to_bytes()));
            if self.tracked.0.contains_key(&path) {
                opened.insert(from_top(&path));
            } else if from_top(&path).starts_with(".git/") && !event.events().contains(ReadFlags::ISDIR) {
                opened.insert(EVERYTHING.to_owned());
            }
        }
        opened
    }
}
