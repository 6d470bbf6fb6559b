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

    /// Asked first, so that an entry of no interest costs no call on the tree.
    fn skips(&mut self, _path: &[u8]) -> bool {
        false
    }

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
    /// Whether the folder has a mode of the walk's, and must get its own back.
    opened: bool,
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
    let mut levels = vec![level];
    let mut path = Vec::new();
    visitor.enter(folder.as_fd(), &path)?;

    while let Some(mut level) = levels.pop() {
        let Some(name) = level.unvisited.pop() else {
            let parent = levels.last().map(|_| openat(&folder, c"..", FOLDER, Mode::empty()));
            if level.opened {
                shut(&folder, &level.stat)?;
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
        if visitor.skips(&path) {
            continue;
        }
        let stat = match statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT | Errno::ACCESS) => continue,
            other => other?,
        };
        let entry = Entry { parent: folder.as_fd(), name: &name, path: &path, stat: &stat };
        if visitor.visit(&entry)? && entry.kind().is_dir() {
            let (inner, level) = match descend(folder.as_fd(), name, stat, path.len() + 1) {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS | Errno::ROFS) => continue,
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

fn open_mode(stat: &Stat) -> Mode {
    Mode::from_raw_mode(stat.st_mode) | Mode::RUSR | Mode::XUSR
}

/// Gives a folder back the mode in `stat`, unless a running program has set another meanwhile.
fn shut(folder: &OwnedFd, stat: &Stat) -> Result<(), Errno> {
    if Mode::from_raw_mode(fstat(folder)?.st_mode) == open_mode(stat) {
        fchmod(folder, Mode::from_raw_mode(stat.st_mode))?;
    }
    Ok(())
}

/// Opens a folder, for the length of the visit even one whose owner shut it.
fn descend(
    parent: BorrowedFd<'_>,
    name: CString,
    stat: Stat,
    prefix: usize,
) -> Result<(OwnedFd, Level), Errno> {
    let mode = Mode::from_raw_mode(stat.st_mode);
    let mut opened = mode != open_mode(&stat);
    if opened {
        chmodat(parent, &name, open_mode(&stat), AtFlags::empty())?;
    }
    let folder = openat(parent, &name, FOLDER, Mode::empty())?;
    let mut unvisited = Vec::new();
    for entry in Dir::read_from(&folder)? {
        unvisited.push(entry?.file_name().to_owned());
    }
    unvisited.retain(|name| ![c".", c".."].contains(&name.as_c_str()));
    // Once it is listed, the walk needs only to search it.
    if opened && mode.contains(Mode::XUSR) {
        shut(&folder, &stat)?;
        opened = false;
    }
    Ok((folder, Level { name, stat, opened, prefix, unvisited }))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// Notes the folder's mode during the visit, and may set one as a running program would.
    struct Program {
        sets: Option<u32>,
        saw: u32,
    }

    impl Visitor for Program {
        fn visit(&mut self, entry: &Entry<'_>) -> io::Result<bool> {
            self.saw = fstat(entry.parent)?.st_mode & 0o777;
            self.sets.map(|mode| fchmod(entry.parent, Mode::from_raw_mode(mode))).transpose()?;
            Ok(true)
        }
    }

    #[test]
    fn a_shut_folder_gets_its_mode_back_unless_a_program_set_another() {
        for (before, sets, during, after) in
            [(0, None, 0o500, 0), (0, Some(0o755), 0o500, 0o755), (0o300, None, 0o300, 0o300)]
        {
            let folder = tempfile::tempdir().unwrap();
            let set = |mode| fs::set_permissions(folder.path(), Permissions::from_mode(mode)).unwrap();
            fs::write(folder.path().join("file"), "").unwrap();
            set(before);
            let mut program = Program { sets, saw: 0 };
            assert!(walk(folder.path(), &mut program).unwrap());
            let left = folder.path().metadata().unwrap().permissions().mode() & 0o777;
            set(0o700);
            assert_eq!((program.saw, left), (during, after));
        }
    }
}
