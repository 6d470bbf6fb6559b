//! Walks a tree of any depth with one open folder. It never follows a link.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, chmodat, fchmod, fstat, openat, statat};
use rustix::io::Errno;

pub struct Entry<'a> {
    pub parent: BorrowedFd<'a>,
    pub name: &'a CStr,
    /// From the root of the walk.
    pub path: &'a [u8],
    pub stat: &'a Stat,
}

impl Entry<'_> {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }
}

pub trait Visitor {
    /// Returns whether to go inside, if the entry is a folder.
    fn visit(&mut self, entry: &Entry<'_>) -> io::Result<bool>;

    fn enter(&mut self, _folder: BorrowedFd<'_>, _path: &[u8]) -> io::Result<()> {
        Ok(())
    }

    /// Called for each entered folder but the root, after its contents.
    fn leave(&mut self, _parent: BorrowedFd<'_>, _name: &CStr) -> io::Result<()> {
        Ok(())
    }
}

struct Level {
    name: CString,
    stat: Stat,
    /// The length of the folder's path, with its final slash.
    prefix: usize,
    unvisited: Vec<CString>,
}

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Entries that vanish meanwhile are passed over. Returns false if a folder was moved while the
/// walk was inside it, which ends the walk early.
pub fn walk(root: &Path, visitor: &mut impl Visitor) -> io::Result<bool> {
    let root = CString::new(root.as_os_str().as_bytes())?;
    let stat = statat(CWD, &root, AtFlags::SYMLINK_NOFOLLOW)?;
    let (mut folder, level) = descend(CWD, root, stat, 0)?;
    let (mut levels, mut path) = (vec![level], Vec::new());
    visitor.enter(folder.as_fd(), &path)?;

    while let Some(mut level) = levels.pop() {
        let Some(name) = level.unvisited.pop() else {
            let parent = levels.last().map(|_| openat(&folder, c"..", FOLDER, Mode::empty()));
            if is_shut(&level.stat) {
                fchmod(&folder, Mode::from_raw_mode(level.stat.st_mode))?;
            }
            let (Some(parent), Some(above)) = (parent, levels.last()) else { break };
            folder = match parent {
                Ok(parent) if fstat(&parent)?.st_ino == above.stat.st_ino => parent,
                Ok(_) | Err(Errno::NOENT | Errno::ACCESS) => return Ok(false),
                Err(other) => return Err(other.into()),
            };
            visitor.leave(folder.as_fd(), &level.name)?;
            continue;
        };
        path.truncate(level.prefix);
        path.extend_from_slice(name.to_bytes());
        levels.push(level);
        let stat = match statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT | Errno::ACCESS) => continue,
            other => other?,
        };
        let entry = Entry { parent: folder.as_fd(), name: &name, path: &path, stat: &stat };
        if visitor.visit(&entry)? && entry.kind().is_dir() {
            let (inner, level) = match descend(folder.as_fd(), name, stat, path.len() + 1) {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => continue,
                other => other?,
            };
            folder = inner;
            levels.push(level);
            path.push(b'/');
            visitor.enter(folder.as_fd(), &path)?;
        }
    }
    Ok(true)
}

fn is_shut(stat: &Stat) -> bool {
    !Mode::from_raw_mode(stat.st_mode).contains(Mode::RUSR | Mode::XUSR)
}

/// Opens a folder, for the length of the visit even one whose owner shut it.
fn descend(
    parent: BorrowedFd<'_>,
    name: CString,
    stat: Stat,
    prefix: usize,
) -> Result<(OwnedFd, Level), Errno> {
    if is_shut(&stat) {
        chmodat(
            parent,
            &name,
            Mode::from_raw_mode(stat.st_mode) | Mode::RUSR | Mode::XUSR,
            AtFlags::empty(),
        )?;
    }
    let folder = openat(parent, &name, FOLDER, Mode::empty())?;
    let mut unvisited = Vec::new();
    for entry in Dir::read_from(&folder)? {
        unvisited.push(entry?.file_name().to_owned());
    }
    unvisited.retain(|name| ![c".", c".."].contains(&name.as_c_str()));
    Ok((folder, Level { name, stat, prefix, unvisited }))
}
