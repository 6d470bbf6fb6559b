//! A path inside a repository that is safe to put in a tree and to check out.

use std::fmt;

use gix_validate::path::component::{Mode, Options};
use skep_core::terminal::inert_line;

const MAX_BYTES: usize = 3072;
const MAX_DEPTH: usize = 256;
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RepoPath(Vec<u8>);

impl RepoPath {
    /// The error names the path and says what is wrong with it.
    pub fn new(bytes: &[u8], is_link: bool) -> Result<Self, String> {
        let path = Self(bytes.to_vec());
        let depth = path.names().count();
        if bytes.len() > MAX_BYTES
            || depth > MAX_DEPTH
            || path.names().any(|name| name.len() > MAX_NAME_BYTES)
        {
            return Err(format!("{path} is over the limit of {MAX_BYTES} bytes or {MAX_DEPTH} folders"));
        }
        // The branch will be checked out on other systems too, where `.git` has more spellings.
        let options = Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
        for (number, name) in path.names().enumerate() {
            let mode = (is_link && number + 1 == depth).then_some(Mode::Symlink);
            // On Windows a backslash ends a name, so git refuses `.git` beside one.
            let mut pieces =
                name.split(|byte| *byte == b'\\').filter(|piece| !matches!(*piece, b"" | b"." | b".."));
            let is_invalid = |name: &[u8]| gix_validate::path::component(name.into(), mode, options).is_err();
            let invalid = is_invalid(name) || pieces.any(is_invalid);
            if invalid || name == b"." || name == b".." || name.contains(&0) {
                return Err(format!("{path} is not a path that a repository may hold"));
            }
        }
        Ok(path)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|byte| *byte == b'/')
    }
}

impl AsRef<std::path::Path> for RepoPath {
    fn as_ref(&self) -> &std::path::Path {
        <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&self.0).as_ref()
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&inert_line(&self.0, 200))
    }
}

/// Lists the first `most` names, and counts the rest.
pub(super) fn some_of(names: impl IntoIterator<Item = impl fmt::Display>, most: usize) -> String {
    let mut names = names.into_iter();
    let listed = Vec::from_iter(names.by_ref().take(most).map(|name| name.to_string())).join(", ");
    match names.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}
