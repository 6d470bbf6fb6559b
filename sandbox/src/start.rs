//! Makes the process that becomes bwrap, and takes the steps that must come first.
//!
//! Those steps need code of ours in the new process. A fork gives that, but it copies and then discards this
//! process's whole memory map, which grows with every jail. So a large process names a starter instead: a
//! small program that is spawned with no copy, takes the same steps, and becomes bwrap.

use std::collections::BTreeSet;
use std::ffi::{CString, OsString};
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use command_fds::CommandFdExt;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::{Error, root};

/// A starter's first argument.
pub const WORD: &str = "start";

pub(crate) struct Start {
    pub program: OsString,
    pub words: Vec<OsString>,
    /// The descriptors that the words name.
    pub kept: Vec<OwnedFd>,
    pub joiners: Vec<OwnedFd>,
    pub address_space: Option<u64>,
}

/// What a new process is attached to.
pub(crate) struct Ties {
    pub link: UnixStream,
    pub complaints: PipeWriter,
    pub group: i32,
}

/// A starter's second argument, as JSON: the kept descriptors, the joiners and the address space.
type Numbers = (Vec<RawFd>, Vec<RawFd>, Option<u64>);

impl Start {
    /// Gives the id of the child, which the caller must reap.
    pub fn by_fork(self, Ties { link, complaints, group }: Ties) -> io::Result<i32> {
        let child = self.command().stdin(OwnedFd::from(link)).stderr(complaints).process_group(group).spawn();
        Ok(child?.id().cast_signed())
    }

    /// Likewise. A [`Command`] would fork, to pass on more than three descriptors.
    pub fn by_starter(self, starter: &Path, ties: Ties) -> io::Result<i32> {
        let mut actions = PosixSpawnFileActions::init()?;
        actions.add_dup2(ties.link.as_raw_fd(), libc::STDIN_FILENO)?;
        actions.add_dup2(ties.complaints.as_raw_fd(), libc::STDERR_FILENO)?;
        for passed in self.kept.iter().chain(&self.joiners).map(AsRawFd::as_raw_fd) {
            // Onto itself, which keeps it open in that child alone.
            actions.add_dup2(passed, passed)?;
        }
        let mut attributes = PosixSpawnAttr::init()?;
        attributes.set_pgroup(nix::unistd::Pid::from_raw(ties.group))?;
        attributes.set_flags(PosixSpawnFlags::POSIX_SPAWN_SETPGROUP)?;

        let raw = |all: &[OwnedFd]| all.iter().map(AsRawFd::as_raw_fd).collect();
        let numbers: Numbers = (raw(&self.kept), raw(&self.joiners), self.address_space);
        let first = [starter.into(), WORD.into(), serde_json::to_string(&numbers)?.into(), self.program];
        let words = first.into_iter().chain(self.words).map(|word| CString::new(word.into_vec()));
        let (words, no_variables): (Vec<_>, [CString; 0]) = (words.collect::<Result<_, _>>()?, []);
        Ok(posix_spawn(starter, &actions, &attributes, &words, &no_variables)?.as_raw())
    }

    #[expect(unsafe_code)]
    fn command(self) -> Command {
        let Self { program, words, kept, joiners, address_space } = self;
        let mut command = Command::new(program);
        command.args(words).env_clear().current_dir("/").stdout(Stdio::null());
        if let Some(id) = root::host_owner() {
            command.uid(id).gid(id);
        }
        let prepare = move || {
            // Joining before the exec means that no process of the jail is ever outside its limits.
            for joiner in &joiners {
                rustix::io::write(joiner, b"0")?;
            }
            if address_space.is_some() {
                setrlimit(Resource::As, Rlimit { current: address_space, maximum: address_space })?;
            }
            // A descriptor that this process inherited, or that a C library opened, must not leak in.
            close_on_exec_from(3)
        };
        // SAFETY: the closure makes system calls only. It neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        command.preserved_fds(kept);
        command
    }

    #[expect(unsafe_code)]
    fn of_arguments(mut arguments: impl Iterator<Item = OsString>) -> io::Result<Self> {
        let mut next = || arguments.next().ok_or(io::ErrorKind::InvalidInput);
        let (kept, joiners, address_space): Numbers = serde_json::from_slice(next()?.as_encoded_bytes())?;
        let mut seen = BTreeSet::new();
        // SAFETY: the call takes no pointer, and changes nothing.
        let is_open = |number| unsafe { libc::fcntl(number, libc::F_GETFD) } >= 0;
        if !kept
            .iter()
            .chain(&joiners)
            .all(|it| *it > libc::STDERR_FILENO && seen.insert(*it) && is_open(*it))
        {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        // SAFETY: each is open and named once, and a starter has opened none of its own.
        let own = |all: Vec<RawFd>| all.into_iter().map(|it| unsafe { OwnedFd::from_raw_fd(it) }).collect();
        let program = next()?;
        Ok(Self {
            program,
            words: arguments.collect(),
            kept: own(kept),
            joiners: own(joiners),
            address_space,
        })
    }
}

/// A starter's whole job, given the arguments after [`WORD`]. It returns only to say why it failed.
///
/// The process must have only one thread, and have opened nothing.
pub fn go_on(arguments: impl Iterator<Item = OsString>) -> io::Error {
    Start::of_arguments(arguments).map_or_else(|cause| cause, |start| start.command().exec())
}

/// Tries, on no descriptor, the newest call that a start needs.
pub(crate) fn check_kernel() -> Result<(), Error> {
    match close_on_exec_from(u32::MAX).err().and_then(|cause| cause.raw_os_error()) {
        Some(libc::EINVAL | libc::ENOSYS) => Err(Error::OldKernel),
        _ => Ok(()),
    }
}

#[expect(unsafe_code)]
fn close_on_exec_from(first: u32) -> io::Result<()> {
    // SAFETY: the call takes no pointer, and only marks descriptors.
    match unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    use super::*;

    #[test]
    fn a_starter_takes_no_standard_closed_or_repeated_descriptor() {
        let file = std::fs::File::open("/dev/null").unwrap();
        let twice = format!("[[{0}],[{0}],null]", file.as_raw_fd());
        for numbers in ["[[-1],[],null]", "[[],[2],null]", "[[2147483647],[],null]", &twice] {
            let refused = Start::of_arguments([numbers, "true"].into_iter().map(OsString::from)).err();
            assert_eq!(refused.and_then(|cause| cause.raw_os_error()), Some(libc::EBADF), "{numbers}");
        }
    }

    /// A thread's seccomp filter stands in for an older kernel.
    #[test]
    fn a_kernel_that_cannot_mark_descriptors_is_told_the_version_it_needs() {
        assert!(check_kernel().is_ok());
        for errno in [libc::EINVAL, libc::ENOSYS] {
            let on_an_old_kernel = move || {
                let rules = [(libc::SYS_close_range, Vec::new())];
                let refuse = SeccompAction::Errno(errno as u32);
                let arch = std::env::consts::ARCH.try_into();
                let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refuse, arch.unwrap());
                seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
                check_kernel().unwrap_err().to_string()
            };
            assert!(std::thread::spawn(on_an_old_kernel).join().unwrap().contains("Linux 5.11"));
        }
    }
}
