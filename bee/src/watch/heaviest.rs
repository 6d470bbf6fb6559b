//! Finds the path that is most to blame for a limit on storage.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use skep_proto::{HOME, WORKSPACE};

use crate::overlay::Layers;
use crate::walk::{Entry, Visitor, walk};

/// Paths are told apart down to this many names.
const DEPTH: usize = 3;

struct Scales<'a> {
    root: &'a Path,
    layers: Option<Layers>,
    weigh: fn(&Stat) -> u64,
    weights: &'a mut BTreeMap<PathBuf, u64>,
}

impl Visitor for Scales<'_> {
    fn skips(&mut self, path: &[u8]) -> bool {
        self.layers.as_ref().is_some_and(|layers| !layers.is_touched(path))
    }

    fn visit(&mut self, entry: &Entry<'_>) -> io::Result<bool> {
        let mut path = self.root.to_owned();
        let mut names = entry.path.split(|byte| *byte == b'/').take(DEPTH);
        loop {
            *self.weights.entry(path.clone()).or_default() += (self.weigh)(entry.stat);
            let Some(name) = names.next() else { return Ok(true) };
            path.push(&*String::from_utf8_lossy(name));
        }
    }
}

/// The innermost file or folder that has over half of all the weight, or else the heavier of the two roots.
pub fn path(weigh: fn(&Stat) -> u64) -> String {
    let mut weights = BTreeMap::new();
    let roots = [WORKSPACE, HOME].map(Path::new);
    for root in roots {
        // A walk that ends early still gives a fair guess.
        let _ = walk(root, &mut Scales { root, layers: Layers::of(root), weigh, weights: &mut weights });
    }
    let total: u64 = roots.iter().filter_map(|root| weights.get(*root)).sum();
    let innermost = weights.iter().rfind(|(_, weight)| **weight * 2 > total);
    innermost.map(|(path, _)| path.display().to_string()).unwrap_or_default()
}
