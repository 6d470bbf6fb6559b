//! A scratch that is an overlay, and how what `setup` wrote there becomes a layer.
//!
//! From the top, it has: what jails write, any `setup` that was frozen, the step to its own commit, the
//! cached checkouts, and last what `setup` left in those. So whatever an earlier `setup` did to a tracked
//! path lies hidden, and no protected path can have become a link that a mount would follow.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use skep_sandbox::Overlay;

use super::layers::{self, CHECKOUT, LEFT, Layer, Name};
use super::scratch::PREPARE;
use super::{Jailer, Scratch};
use crate::error::Context;
use crate::repo::Size;
use crate::{Result, blocking};

/// A `setup` that ran quicker than this on a seed leaves too little for another layer.
const WORTH_A_LAYER: Duration = Duration::from_secs(1);

pub struct Stack {
    pub commit: String,
    /// The family of its seeds, if it may become one.
    pub seeds: Option<String>,
    /// That family when it was made. A later one for the same commit makes its own needless.
    pub rivals: Vec<Name>,
    /// Topmost first. The last is a whole checkout, and the others are seeds.
    pub layers: Vec<Layer>,
    /// Of the step to its own commit, and anything frozen.
    pub own: Size,
    /// Whether that step is so long that each workspace should not have to write it.
    pub has_drifted: bool,
    pub frozen: Option<Frozen>,
}

pub enum Frozen {
    Cached(Layer),
    Own(Box<Scratch>),
}

impl Stack {
    pub fn size(&self) -> Size {
        layers::size_of(&self.layers).and(self.own)
    }

    /// The commit on which `setup` left the topmost seed.
    pub fn seed(&self) -> Option<&str> {
        self.layers.first().filter(|_| self.layers.len() > 1).map(|layer| layer.name.commit())
    }

    pub fn lower(&self, root: &Path) -> Vec<PathBuf> {
        let own = match &self.frozen {
            None => vec![root.join(CHECKOUT)],
            Some(Frozen::Cached(layer)) => [LEFT, CHECKOUT].map(|part| layer.folder.join(part)).into(),
            Some(Frozen::Own(scratch)) => [LEFT, CHECKOUT].map(|part| scratch.root().join(part)).into(),
        };
        let seeds = &self.layers[..self.layers.len().saturating_sub(1)];
        let checkouts = self.layers.iter().map(|layer| layer.folder.join(CHECKOUT));
        own.into_iter().chain(checkouts).chain(seeds.iter().map(|layer| layer.folder.join(LEFT))).collect()
    }
}

/// Makes an empty layer at `folder`, and gives its workspace.
pub fn make_layer(folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(folder.join("home"))?;
    fs::create_dir(folder.join("workspace")).map(|()| folder.join("workspace"))
}

impl Jailer {
    /// Makes all that has been written to an overlay read-only, so that its upper layer is empty again.
    ///
    /// `pristine` is how long `setup` took, if it passed on a base commit and nothing else has run. Only
    /// then is the result cached.
    pub async fn freeze(&self, mut scratch: Scratch, pristine: Option<Duration>) -> Result<Scratch> {
        let Some(mut stack) = scratch.stack.take() else { return Ok(scratch) };
        let frozen = self.fresh()?;
        frozen.hand_over(frozen.root())?;
        for (from, to) in [(Overlay::UPPER, LEFT), (CHECKOUT, CHECKOUT)] {
            fs::rename(scratch.root().join(from), frozen.root().join(to)).context(PREPARE)?;
        }
        make_layer(&scratch.root().join(Overlay::UPPER)).context(PREPARE)?;
        scratch.hand_over(&scratch.root().join(Overlay::UPPER))?;
        let checkouts = stack.layers.iter().map(|layer| layer.folder.as_path());
        let checkouts = [frozen.root()].into_iter().chain(checkouts).map(|it| it.join(CHECKOUT)).collect();
        let (left, alters_tracked) = self.measure(&frozen.root().join(LEFT), checkouts).await?;
        stack.own = stack.own.and(left);

        let adds = |took| {
            stack
                .seed()
                .is_none_or(|seed| seed != stack.commit && (took >= WORTH_A_LAYER || stack.has_drifted))
        };
        // A seed would keep any note that this was done, and hide the deed.
        let is_kept =
            pristine.is_some_and(adds) && !alters_tracked && stack.size().bytes <= self.cache.size.0;
        let jailer = self.clone();
        blocking(move || {
            static KEEPING: Mutex<()> = Mutex::new(());
            let _turn = crate::lock(&KEEPING);
            let is_new = |name: &Name| name.commit() == stack.commit && !stack.rivals.contains(name);
            let is_first = |family: &&String| !jailer.layers.in_family(family).iter().any(is_new);
            stack.frozen = Some(match stack.seeds.as_ref().filter(|_| is_kept).filter(is_first) {
                Some(family) => {
                    Frozen::Cached(jailer.keep(frozen, (family, &stack.commit), stack.own, &stack.layers)?)
                }
                None => Frozen::Own(Box::new(frozen)),
            });
            scratch.stack = Some(stack);
            Ok(scratch)
        })
        .await
    }
}
