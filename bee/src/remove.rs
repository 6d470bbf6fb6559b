//! Removes a tree that a bee wrote, however deep, shut or linked.

use std::ffi::CStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, fchmod, unlinkat};

use crate::walk::{Entry, Visitor, walk};

struct Removal;

impl Visitor for Removal {
    fn enter(&mut self, folder: BorrowedFd<'_>, _path: &[u8]) -> io::Result<()> {
        Ok(fchmod(folder, Mode::RWXU)?)
    }

    fn visit(&mut self, entry: &Entry<'_>) -> io::Result<bool> {
        if !entry.kind().is_dir() {
            unlinkat(entry.parent, entry.name, AtFlags::empty())?;
        }
        Ok(true)
    }

    fn leave(&mut self, parent: BorrowedFd<'_>, name: &CStr) -> io::Result<()> {
        Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
    }
}

pub fn empty(root: &Path) -> io::Result<()> {
    walk(root, &mut Removal).map(drop)
}
