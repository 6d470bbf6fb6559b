//! The bwrap arguments that make a jail of a spec.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::{BEE_ID, Error, Mount, Spec, seccomp, step};

const FLAGS: [&str; 15] = [
    // Own process, network, IPC, host name and cgroup namespaces.
    "--unshare-all",
    // `--unshare-all` only tries for a user namespace. This insists.
    "--unshare-user",
    // A nested user namespace would give capabilities back, and with them much of the kernel.
    "--disable-userns",
    "--cap-drop",
    "ALL",
    // Without a controlling terminal there is none to type into.
    "--new-session",
    "--clearenv",
    // A brain that is killed takes its jails with it.
    "--die-with-parent",
    // bwrap's own first process would hold the link where any other process could copy it.
    "--as-pid-1",
    "--hostname",
    "skep",
    // Only the jail's own processes, and only harmless devices.
    "--proc",
    "/proc",
    "--dev",
    "/dev",
];

/// A bwrap command line, with the descriptors that it names.
#[derive(Default)]
pub(crate) struct Arguments {
    pub words: Vec<OsString>,
    pub descriptors: Vec<OwnedFd>,
}

impl Arguments {
    /// `info` receives the id of the jail's first process.
    pub fn of(spec: &Spec, info: OwnedFd) -> Result<Self, Error> {
        let mut all = Self::default();
        all.add(FLAGS);
        all.add(["--uid", &BEE_ID.to_string(), "--gid", &BEE_ID.to_string()]);
        all.add_descriptor("--info-fd", info);
        static FILTERS: LazyLock<Result<Vec<Vec<u8>>, seccompiler::Error>> = LazyLock::new(seccomp::filters);
        for filter in
            FILTERS.as_ref().map_err(io::Error::other).map_err(step("compile the seccomp filter"))?
        {
            all.add_descriptor("--add-seccomp-fd", in_memory(filter)?);
        }
        for mount in &spec.mounts {
            all.add_mount(mount)?;
        }
        // bwrap makes all of these as memory without a size, so none may stay writable.
        for mount in &spec.mounts {
            if let Mount::HideFolder(at) = mount {
                all.add([&PathBuf::from("--remount-ro"), at]);
            }
        }
        all.add(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/", "--"]);
        all.add(&spec.argv);
        Ok(all)
    }

    fn add_mount(&mut self, mount: &Mount) -> Result<(), Error> {
        let word = PathBuf::from;
        match mount {
            Mount::ReadOnly { from, to } => self.add([&word("--ro-bind"), from, to]),
            Mount::Writable { from, to } => self.add([&word("--bind"), from, to]),
            Mount::Symlink { target, to } => self.add([&word("--symlink"), target, to]),
            Mount::File { content, to } => {
                self.add(["--perms", "0444"]);
                self.add_descriptor("--file", in_memory(content)?);
                self.add([to]);
            }
            Mount::Temporary { bytes, to } => {
                self.add(["--perms", "1777", "--size", &bytes.to_string(), "--tmpfs"]);
                self.add([to]);
            }
            Mount::HideFolder(at) => self.add([&word("--tmpfs"), at]),
            Mount::HideFile(at) => self.add([&word("--ro-bind"), &word("/dev/null"), at]),
        }
        Ok(())
    }

    fn add(&mut self, words: impl IntoIterator<Item = impl Into<OsString>>) {
        self.words.extend(words.into_iter().map(Into::into));
    }

    fn add_descriptor(&mut self, flag: &str, descriptor: OwnedFd) {
        self.add([flag, &descriptor.as_raw_fd().to_string()]);
        self.descriptors.push(descriptor);
    }
}

fn in_memory(content: &[u8]) -> Result<OwnedFd, Error> {
    let write = || -> io::Result<OwnedFd> {
        let mut file = File::from(memfd_create("skep", MemfdFlags::CLOEXEC)?);
        file.write_all(content)?;
        file.rewind()?;
        Ok(file.into())
    };
    write().map_err(step("hand a file to bwrap"))
}
