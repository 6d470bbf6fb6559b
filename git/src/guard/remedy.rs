//! The globs with which a refused change would pass.

use std::collections::BTreeSet;

use git2::Oid;
use skep_core::repository::Remedy;
use skep_core::{Error, Result};

use super::{Changed, Guard, blob};
use crate::{RepoPath, Store};

/// With more paths than this, their folders stand for them, so that a person can still read the command.
const MAX_GLOBS: usize = 20;

impl Guard {
    /// Names the paths of a change that are protected or hold a secret. It does not say that a flag admits them.
    pub fn remedy(&self, store: &Store, base: &str, tree: Oid) -> Result<Remedy> {
        let mut protected = Vec::new();
        let mut with_secret = Vec::new();
        for delta in store.diff_trees(store.tree_of(base)?, tree, |options| options)?.deltas() {
            let path = delta.new_file().path_bytes().unwrap_or_default();
            let path = RepoPath::new(path, false).map_err(Error::failed)?;
            let glob = self.glob(&path);
            if self.protection.refusal(&path).is_some() {
                protected.push(glob.clone());
            }
            let Some(new) = blob(&delta.new_file()) else { continue };
            let file = [Changed { path, old: blob(&delta.old_file()), new }];
            let leaks =
                self.of_files(&store.repo, &file, &|pointer| store.made_lfs_file(pointer), &mut |_| false)?;
            if !leaks.is_empty() {
                with_secret.push(glob);
            }
        }
        Ok(Remedy { unprotect: fewest(protected), allow_secret: fewest(with_secret) })
    }

    /// A glob from the top of the repository. If a name holds a secret, its folder stands for it.
    fn glob(&self, path: &RepoPath) -> String {
        let whole = String::from_utf8_lossy(path.bytes());
        let masked = self.name(path);
        let names = whole.split('/').zip(masked.split('/')).take_while(|(name, shown)| name == shown);
        let glob: String = names.map(|(name, _)| format!("/{}", plain(name))).collect();
        if glob.is_empty() { "/*".to_owned() } else { glob }
    }
}

/// Each character that a glob, a shell or a terminal would act on becomes a wildcard.
fn plain(name: &str) -> String {
    let mut glob = String::new();
    for character in name.chars() {
        if character.is_alphanumeric() || "._-+@".contains(character) {
            glob.push(character);
        } else if character.is_ascii() {
            glob.push('?');
        } else if !glob.ends_with('*') {
            glob.push('*');
        }
    }
    glob
}

fn fewest(globs: Vec<String>) -> BTreeSet<String> {
    let mut globs = BTreeSet::from_iter(globs);
    while globs.len() > MAX_GLOBS {
        let depth = |glob: &String| glob.matches('/').count();
        let deepest = globs.iter().map(depth).max().unwrap_or_default();
        let lift = |glob: &String| match glob.rsplit_once('/') {
            _ if depth(glob) < deepest => glob.clone(),
            Some((folder, _)) if !folder.is_empty() => folder.to_owned(),
            _ => "/*".to_owned(),
        };
        globs = globs.iter().map(lift).collect();
    }
    globs
}
