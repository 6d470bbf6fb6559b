//! Tells a layer that is as it was made from one in which anything has been added, removed or changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::Path;

use skep_proto::{BEFORE, LAYER_LABEL};

use crate::walk::{Entry, Visitor, walk};

/// A sum, so that the order of a walk does not matter, and the numbers of several layers add up.
struct Sum(u64);

impl Visitor for Sum {
    fn skips(&mut self, path: &[u8]) -> bool {
        path == LAYER_LABEL.as_bytes()
    }

    fn visit(&mut self, entry: &Entry<'_>) -> io::Result<bool> {
        let stat = entry.stat;
        let mut hasher = DefaultHasher::new();
        entry.path.hash(&mut hasher);
        // No program can write a file and set its change time back.
        (stat.st_mode, stat.st_size, stat.st_ino, stat.st_ctime, stat.st_ctime_nsec).hash(&mut hasher);
        self.0 = self.0.wrapping_add(hasher.finish());
        Ok(true)
    }
}

/// The layers are mounted by number.
pub fn of_mounted_layers() -> io::Result<u64> {
    let mut sum = Sum(0);
    let layers = (0..).map(|number: u32| Path::new(BEFORE).join(number.to_string()));
    for layer in layers.take_while(|layer| layer.exists()) {
        walk(&layer, &mut sum)?;
    }
    Ok(sum.0)
}
