//! The changes to a workspace that is a plain folder, found by walking all of it twice.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::index::{Index, read_file};
use super::listing::{Files, Listed, Rules, Stamp, file_time, list};
use super::{Changes, Present, content, inside};

/// The workspace at the first moment, in the form in which it is kept.
#[derive(prost::Message)]
pub struct Inventory {
    #[prost(message, repeated, tag = "1")]
    files: Vec<Known>,
    #[prost(message, required, tag = "2")]
    pub index: Index,
}

#[derive(prost::Message)]
struct Known {
    #[prost(bytes = "vec", tag = "1")]
    path: Vec<u8>,
    #[prost(message, required, tag = "2")]
    stamp: Stamp,
    /// Names what the file held. It is empty if that could not be read.
    #[prost(bytes = "vec", tag = "3")]
    id: Vec<u8>,
    /// Whether the id is the index's, which is from before line ends are converted.
    #[prost(bool, tag = "4")]
    is_indexed: bool,
}

impl Inventory {
    pub fn take(present: &Present<'_>) -> io::Result<Self> {
        let workspace = present.workspace;
        let index = Index::read(workspace).unwrap_or_default();
        let listed = list_all(present, &index, None)?.files;
        let mut indexed = indexed(workspace, &listed);
        outwait(listed.values().map(Stamp::end_of_tick).max().unwrap_or_default());
        let mut files = Vec::new();
        for (path, stamp) in listed {
            let id = indexed.remove(&path);
            let is_indexed = id.is_some();
            let id = id.or_else(|| Some(content::of(&inside(workspace, &path))?.id.as_bytes().to_vec()));
            files.push(Known { path, stamp, id: id.unwrap_or_default(), is_indexed });
        }
        Ok(Self { files, index })
    }
}

pub struct Copied {
    inventory: Inventory,
    files: Files,
}

impl Copied {
    pub fn new(inventory: Inventory) -> Self {
        let files = inventory.files.iter().map(|known| (known.path.clone(), known.stamp)).collect();
        Self { inventory, files }
    }

    pub fn changes(&self, present: &Present<'_>) -> io::Result<Changes> {
        let workspace = present.workspace;
        let now = list_all(present, &self.inventory.index, Index::read(workspace).as_ref())?;
        Ok(Changes::between(&self.files, now, |path, then: &Stamp, now: &Stamp, new_attributes| {
            then == now || (then.could_equal(now) && self.holds_the_same(workspace, path, new_attributes))
        }))
    }

    fn holds_the_same(&self, workspace: &Path, path: &[u8], new_attributes: bool) -> bool {
        let file = inside(workspace, path);
        let all = &self.inventory.files;
        let Ok(place) = all.binary_search_by(|known| known.path[..].cmp(path)) else { return false };
        let Some(content) = content::of(&file) else { return false };
        let known = &all[place];
        let is_equal = known.id == content.id.as_bytes();
        if !known.is_indexed {
            return is_equal;
        }
        let is_converted = || content::before_crlf(&file).is_some_and(|id| known.id == id.as_bytes());
        // Under other attributes, `git add` may store the same bytes in another way.
        !new_attributes && (is_equal || (content.has_returns && is_converted()))
    }
}

fn list_all(present: &Present<'_>, old: &Index, new: Option<&Index>) -> io::Result<Listed> {
    let rules = Rules {
        patterns: present.patterns,
        tracks: &|path, is_folder| old.tracks(new, path, is_folder),
        is_submodule: &|path| old.is_submodule(path),
        is_checkout: present.is_checkout,
    };
    list(present.workspace, rules, &mut |_| false)
}

/// The ids of the files that are as the workspace's index, or a submodule's, describes them.
fn indexed(workspace: &Path, files: &Files) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let mut ids = BTreeMap::new();
    let mut folders = vec![Vec::new()];
    while let Some(prefix) = folders.pop() {
        let has_files =
            files.range(prefix.clone()..).next().is_some_and(|(path, _)| path.starts_with(&prefix));
        let Some(index) = has_files.then(|| read_file(&inside(workspace, &prefix))).flatten() else {
            continue;
        };
        for entry in index.entries() {
            let path = [&prefix[..], entry.path(&index)].concat();
            if entry.mode.is_submodule() {
                folders.push([&path[..], b"/"].concat());
            } else if files.get(&path).is_some_and(|stamp| stamp.matches(&entry.stat)) {
                ids.insert(path, entry.id.as_bytes().to_vec());
            }
        }
    }
    ids
}

/// A write in the tick of the inventory would look like no write.
fn outwait(end_of_tick: i64) {
    for _ in 0..2000 {
        if file_time() > end_of_tick {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
