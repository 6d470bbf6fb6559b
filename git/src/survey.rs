//! Validates a tree and picks paths from it, without reading again the folders that it has seen.
//!
//! Two commits of a large repository share nearly all of their folders.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use git2::{Oid, Repository};
use hashlink::LruCache;
use sha2::{Digest, Sha256};
use skep_core::Result;

use crate::FOLDER;
use crate::tree::{Leaf, Tally, entries};

/// A smaller folder is quick to read again.
const MIN_REMEMBERED_ENTRIES: usize = 128;
const MAX_REMEMBERED_PICKS: usize = 64;
const MAX_REMEMBERED_FOLDERS: usize = 4096;

/// By the digest of the question, the folder's id and its path.
static REMEMBERED: LazyLock<Mutex<LruCache<[u8; 32], Arc<Survey>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(MAX_REMEMBERED_FOLDERS)));

#[derive(Default)]
pub struct Survey {
    pub tally: Tally,
    /// In the tree's order. One may be repeated.
    pub picked: Vec<(PathBuf, Oid)>,
}

pub struct Question<'a> {
    /// It must differ between any two that pick differently.
    pub name: &'a str,
    pub pick: &'a dyn Fn(&Leaf) -> Option<(PathBuf, Oid)>,
}

impl Question<'_> {
    /// It refuses a tree that could make a checkout write elsewhere.
    pub fn ask(&self, repo: &Repository, root: Oid) -> Result<Survey> {
        let mut whole = Survey::default();
        self.of_folder(repo, root, b"", &mut whole).map(|_| whole)
    }

    /// Adds the folder to `whole`, and gives its own tally.
    fn of_folder(&self, repo: &Repository, id: Oid, prefix: &[u8], whole: &mut Survey) -> Result<Tally> {
        let memory = || skep_core::lock(&REMEMBERED);
        let key = Sha256::new().chain_update(self.name).chain_update([0]).chain_update(id.as_bytes());
        let key: [u8; 32] = key.chain_update(prefix).finalize().into();
        let known = memory().get(&key).cloned();
        if let Some(known) = known {
            whole.picked.extend_from_slice(&known.picked);
            return whole.tally.add(known.tally).map(|()| known.tally);
        }
        let mut tally = Tally::default();
        let first = whole.picked.len();
        for leaf in entries(repo, id, prefix)? {
            whole.tally.add(Tally::of(&leaf))?;
            tally.add(Tally::of(&leaf))?;
            if leaf.mode == FOLDER {
                tally.add(self.of_folder(repo, leaf.id, &[leaf.path.bytes(), b"/"].concat(), whole)?)?;
            } else {
                let pick = (self.pick)(&leaf).filter(|pick| whole.picked[first..].last() != Some(pick));
                whole.picked.extend(pick);
            }
        }
        let own = &whole.picked[first..];
        if tally.entries >= MIN_REMEMBERED_ENTRIES && own.len() <= MAX_REMEMBERED_PICKS {
            memory().insert(key, Arc::new(Survey { tally, picked: own.to_vec() }));
        }
        Ok(tally)
    }
}
