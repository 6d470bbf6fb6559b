//! Mounts an overlay for a jail to bind, in namespaces that end with the jail.
//!
//! bwrap can mount one itself, but then nothing in it can be bound read-only, and its end makes the
//! kernel flush the whole file system. So a program of Skep's mounts it, and then becomes bwrap.

use std::convert::Infallible;
use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::mount::{MountFlags, mount};
use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

use crate::start::Start;
use crate::{Error, Overlay, step};

/// `userxattr` is what lets a user without privileges mount it. The others let the upper layer of one
/// overlay be a lower layer of the next, whatever this kernel's defaults are.
const OPTIONS: &str = "userxattr,index=off,xino=off";

impl Overlay {
    /// Has the mounter come first, and go on as the program.
    pub(crate) fn before(self, start: Start) -> Start {
        let folders = [self.folder].into_iter().chain(self.lower).map(OsString::from);
        let words = [Self::WORD.into()].into_iter().chain(folders).chain(["--".into(), start.program]);
        Start { program: self.mounter.into(), words: words.chain(start.words).collect(), ..start }
    }

    /// The mounter's whole job, given the arguments after [`Self::WORD`]. It must have only one thread.
    pub fn mount_and_go_on(mut arguments: impl Iterator<Item = OsString>) -> Result<Infallible, Error> {
        let folders: Vec<OsString> = arguments.by_ref().take_while(|word| word != "--").collect();
        let (Some((folder, lower)), Some(program)) = (folders.split_first(), arguments.next()) else {
            return Err(step("read the overlay's folders")(io::ErrorKind::InvalidInput));
        };
        enter_namespaces().map_err(step("make the overlay's namespaces"))?;
        mount_both(Path::new(folder), lower).map_err(step("mount the overlay"))?;
        // Its user is not root here, so the program starts with no capability.
        Err(step("start bwrap")(Command::new(program).args(arguments).exec()))
    }
}

fn enter_namespaces() -> io::Result<()> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    // Mounts made in a less privileged namespace never show in the one that it came from.
    #[expect(unsafe_code)]
    // SAFETY: only unsharing the descriptor table can break other threads, and that is not asked for.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn mount_both(folder: &Path, lower: &[OsString]) -> io::Result<()> {
    // A `volatile` overlay never syncs, and for that reason leaves its work folder unfit for another.
    let mut fresh = (0_u32..).map(|turn| folder.join(format!("work-{turn}"))).filter(|work| !work.exists());
    let work = fresh.next().ok_or(io::ErrorKind::AlreadyExists)?;
    fs::create_dir(&work)?;
    // Named by their descriptors, the folders need no quoting among the options.
    let name = |opened: &File| format!("/proc/self/fd/{}", opened.as_raw_fd());
    let upper = File::open(folder.join(Overlay::UPPER))?;
    let work = File::open(work)?;
    let lower = lower.iter().map(File::open).collect::<io::Result<Vec<_>>>()?;
    let beneath = format!("{OPTIONS},lowerdir={}", Vec::from_iter(lower.iter().map(name)).join(":"));
    let merged = format!("{beneath},volatile,upperdir={},workdir={}", name(&upper), name(&work));
    for (at, options) in [(Overlay::MERGED, merged), (Overlay::BENEATH, beneath)] {
        let at = folder.join(at);
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        fs::create_dir_all(&at)?;
        mount("skep", at, "overlay", flags, CString::new(options)?.as_c_str())?;
    }
    Ok(())
}
