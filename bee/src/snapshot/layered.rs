//! The changes to a workspace on an overlay, at a cost that goes by what was touched.

use std::cell::OnceCell;
use std::io;
use std::path::Path;

use super::index::Index;
use super::listing::{Rules, Stamp, list};
use super::{Changes, Paths, Present, content, inside};
use crate::overlay::Layers;

pub struct Layered {
    layers: Layers,
    /// Reading an index takes as long as the repository is large, and most changes need none.
    old: OnceCell<Index>,
}

impl Layered {
    pub fn new(layers: Layers) -> Self {
        Self { layers, old: OnceCell::new() }
    }

    pub fn old_index(&self) -> &Index {
        self.old.get_or_init(|| Index::read(&self.layers.before).unwrap_or_default())
    }

    /// `old_patterns` are those that held when the upper layer was still empty.
    pub fn changes(&self, present: &Present<'_>, old_patterns: &[Vec<u8>]) -> io::Result<Changes> {
        let Present { workspace, patterns, is_checkout } = *present;
        let layers = &self.layers;
        let old = || self.old_index();
        let new = layers.is_touched(b".git/index").then(|| Index::read(workspace)).flatten();
        let is_submodule = |path: &[u8]| {
            let folder = inside(&layers.before, path);
            let is_empty = || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
            (folder.join(".git").exists() || is_empty()) && old().is_submodule(path)
        };

        // An untouched file counts too if the index or the patterns now say otherwise of it.
        let mut staged = Paths::new();
        for path in new.iter().flat_map(|new| new.differences(old())) {
            let ends = (0..=path.len()).filter(|end| path.get(*end).is_none_or(|byte| *byte == b'/'));
            staged.extend(ends.map(|end| path[..end].to_vec()));
        }
        let has_new_patterns = patterns != old_patterns || layers.is_touched(b".gitignore");
        let mut whole_under = has_new_patterns.then(Vec::new);
        let mut untouched = Paths::new();
        let mut skips = |path: &[u8]| {
            // The walk finishes a folder before it goes on.
            if whole_under.as_ref().is_some_and(|folder| path.starts_with(folder)) {
                return false;
            }
            if !layers.is_touched(path) && !staged.contains(path) {
                return untouched.insert(path.to_vec());
            }
            let folder = [path, b"/"].concat();
            whole_under = layers.is_touched(&[&folder[..], b".gitignore"].concat()).then_some(folder);
            false
        };
        let tracks = |path: &[u8], is_folder| old().tracks(new.as_ref(), path, is_folder);
        let rules = Rules { patterns, tracks: &tracks, is_submodule: &is_submodule, is_checkout };
        let now = list(workspace, rules, &mut skips)?;

        let tracks = |path: &[u8], is_folder| old().tracks(None, path, is_folder);
        let rules = Rules {
            patterns: old_patterns,
            tracks: &tracks,
            is_submodule: &is_submodule,
            is_checkout: &|_| false,
        };
        let before = list(&layers.before, rules, &mut |path| untouched.contains(path))?.files;

        Ok(Changes::between(&before, now, |path, then: &Stamp, now: &Stamp, new_attributes| {
            if !layers.is_touched(path) || (then.is_submodule() && now.is_submodule()) {
                return true;
            }
            let read = |root: &Path| content::of(&inside(root, path));
            let both = then.could_equal(now).then(|| read(&layers.before).zip(read(workspace))).flatten();
            // Under other attributes, `git add` may store the same bytes in another way.
            both.is_some_and(|(then, now)| {
                then.id == now.id && !(new_attributes && old().tracks(None, path, false))
            })
        }))
    }
}
