//! The keys that tell one repository from another, where a match grants something.
//!
//! A remote repository's is `host[:port]/owner/name`. A checkout has its origin's, and then its own folder.

use std::path::Path;

use super::Source;
use crate::Result;
use crate::fleet::names::of_path;
use crate::forge::{self, Forges};

/// Never empty. Worktrees share the folder.
pub fn of_source(forges: &Forges, source: &Source) -> Vec<String> {
    let git_folder = source.folders().pop().unwrap_or_default();
    // A commit can hold a bare repository that claims any origin, but it can't hold a `.git`.
    let is_operators = git_folder.iter().any(|name| name == ".git");
    let origin = source.origin(forges).filter(|origin| is_operators && forge::is_url(origin));
    let origin = origin.and_then(|origin| forges.locate(&origin).ok()).map(|remote| remote.key());
    origin.into_iter().chain([of_path(&git_folder)]).collect()
}

/// For a URL, or a path that starts at `from`.
pub fn of_text(forges: &Forges, from: &Path, text: &str) -> Result<Vec<String>> {
    if forge::is_url(text) {
        return Ok(vec![forges.locate(text)?.key()]);
    }
    Ok(of_source(forges, &Source::open(&from.join(text))?))
}
