//! The paths in a checkout's index.

use std::cmp::Ordering;
use std::path::Path;

/// Both lists are sorted, as they are in the file.
#[derive(prost::Message)]
pub struct Index {
    #[prost(bytes = "vec", repeated, tag = "1")]
    tracked: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    submodules: Vec<Vec<u8>>,
}

pub fn read_file(checkout: &Path) -> Option<gix_index::File> {
    let path = Some(checkout.join(".git/index")).filter(|path| path.is_file())?;
    let read = || gix_index::File::at(&path, gix_hash::Kind::Sha1, true, Default::default());
    std::panic::catch_unwind(read).ok()?.ok()
}

fn has(paths: &[Vec<u8>], path: &[u8]) -> bool {
    paths.binary_search_by(|known| known[..].cmp(path)).is_ok()
}

fn has_inside(paths: &[Vec<u8>], folder: &[u8]) -> bool {
    let prefix = [folder, b"/"].concat();
    let next = paths.get(paths.partition_point(|known| *known < prefix));
    next.is_some_and(|path| path.starts_with(&prefix))
}

impl Index {
    pub fn read(workspace: &Path) -> Option<Self> {
        let file = read_file(workspace)?;
        let mut index = Self::default();
        for entry in file.entries() {
            let paths = if entry.mode.is_submodule() { &mut index.submodules } else { &mut index.tracked };
            paths.push(entry.path(&file).to_vec());
        }
        Some(index)
    }

    pub fn is_submodule(&self, path: &[u8]) -> bool {
        has(&self.submodules, path)
    }

    /// As `later` has it. If the program broke or removed `.git`, this index stands in.
    pub fn tracks(&self, later: Option<&Self>, path: &[u8], is_folder: bool) -> bool {
        let tracked = &later.unwrap_or(self).tracked;
        if is_folder {
            has_inside(tracked, path) || has_inside(&self.submodules, path)
        } else {
            has(tracked, path)
        }
    }

    /// The files that only one of the two has.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<&'a [u8]> {
        let mut found = Vec::new();
        let mut ours = self.tracked.iter().map(Vec::as_slice).peekable();
        let mut theirs = other.tracked.iter().map(Vec::as_slice).peekable();
        while let Some((one, another)) = ours.peek().zip(theirs.peek()) {
            match one.cmp(another) {
                Ordering::Less => found.extend(ours.next()),
                Ordering::Greater => found.extend(theirs.next()),
                Ordering::Equal => drop((ours.next(), theirs.next())),
            }
        }
        found.extend(ours.chain(theirs));
        found
    }
}
