//! Makes the workspace of a commit: an overlay on cached layers where that pays, and else a plain copy.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Deserialize;
use skep_proto::PROBED;
use skep_sandbox::Overlay;

use super::layers::{self, CHECKOUT, Layer, Name};
use super::scratch::PREPARE;
use super::stack::{Stack, make_layer};
use super::{Jailer, Scratch};
use crate::error::Context;
use crate::repo::{Delta, Store};
use crate::{Error, Result, blocking};

/// The caller's variable that outranks `jail.workspace`.
pub const VARIABLE: &str = "SKEP_WORKSPACE";
/// With fewer files and folders, a copy takes about as long as a jail.
const MIN_ENTRIES: usize = 1000;
/// A base that is further than this many paths from its checkout gets a new one in the background, or a new seed.
const MAX_DRIFT: usize = 200;
/// Each seed slows the look-up of a path a little. At this many, `setup` starts from nothing again.
const MAX_SEEDS: usize = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Auto,
    Copy,
    Overlay,
}

impl std::str::FromStr for Mode {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        serde_json::from_value(word.into())
            .map_err(|_| Error::usage(format!("{VARIABLE} must be auto, copy or overlay")))
    }
}

#[derive(Clone)]
pub struct Checkout {
    /// The repository that has the commit.
    pub store: PathBuf,
    pub commit: String,
    /// The commit or an ancestor, which later work is likely to start from too.
    pub anchor: String,
    pub seeding: Option<Seeding>,
}

#[derive(Clone)]
pub struct Seeding {
    /// All that decides what `setup` may see and do, apart from the commit.
    pub key: String,
    /// Whether to start from what an earlier `setup` left.
    pub reuses: bool,
    /// Whether this one may be cached.
    pub is_on_base: bool,
}

impl Jailer {
    pub async fn workspace(&self, mut wanted: Checkout) -> Result<Scratch> {
        wanted.seeding.take_if(|_| !self.cache.setup);
        if self.mode != Mode::Copy && self.cluster.is_none() && self.cache.size.0 > 0 {
            let (store, commit) = (wanted.store.clone(), wanted.commit.clone());
            let (entries, outline) = blocking(move || Store::open(&store)?.outline(&commit)).await?;
            let pays = self.mode == Mode::Overlay || entries >= MIN_ENTRIES || wanted.seeding.is_some();
            let works = if pays { self.probe().await.map(|()| true) } else { Ok(false) };
            if works.or_else(|error| if self.mode == Mode::Overlay { Err(error) } else { Ok(false) })? {
                let (jailer, wanted) = (self.clone(), wanted.clone());
                if let Some(scratch) = blocking(move || jailer.layered(&wanted, &outline)).await? {
                    return Ok(scratch);
                }
            }
        }
        let (limits, objects) = (self.limits, Some(wanted.store.join("objects")));
        self.filled(move |to| Store::open(&wanted.store)?.check_out(&wanted.commit, to, &limits), objects)
            .await
    }

    /// Whether this machine can mount an overlay in the state folder, and rename folders on it.
    pub async fn probe(&self) -> Result<()> {
        static WORKS: AtomicBool = AtomicBool::new(false);
        if WORKS.load(Ordering::Relaxed) {
            return Ok(());
        }
        let scratch = self.fresh()?;
        let layers = [Overlay::UPPER, "one", "other"].map(|name| scratch.root().join(name));
        for layer in &layers {
            make_layer(layer).context(PREPARE)?;
        }
        fs::create_dir(layers[1].join("workspace").join(PROBED)).context(PREPARE)?;
        scratch.hand_over(scratch.root())?;
        let (overlay, mounts) = (scratch.overlay_of(layers[1..].into()), scratch.layer_mounts());
        self.chore("probe", mounts, Some(overlay)).await.map_err(|error| {
            // Then no jail can start at all. The kernel reports too many namespaces as it does a full disk.
            if error.message.starts_with("bwrap:") || error.message.contains("namespaces: No space left") {
                return super::diagnose::of_bwrap(&error.message);
            }
            Error::failed(format!("an overlay does not work here: {}", error.message)).hint(
                "keep the state folder on a local disk, or set jail.workspace = \"copy\" in config.toml",
            )
        })?;
        WORKS.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// `None` if no cached checkout can lie under this commit.
    fn layered(&self, wanted: &Checkout, outline: &str) -> Result<Option<Scratch>> {
        let (store, Checkout { commit, anchor, .. }) = (Store::open(&wanted.store)?, wanted);
        let family = layers::family(outline);
        let seeds = wanted.seeding.as_ref().map(|it| layers::family(&format!("{outline} {}", it.key)));
        let reach = |name: &Name| -> Option<(Delta, Vec<Layer>)> {
            let (delta, layers) = (store.delta(name.commit(), commit).ok()??, self.layers.hold(name)?);
            layers::size_of(&layers).is_within(&self.limits).then_some((delta, layers))
        };
        let seeded = || {
            let seeding = wanted.seeding.as_ref().filter(|seeding| seeding.reuses)?;
            let names = self.layers.in_family(seeds.as_ref()?);
            let found = names.iter().filter(|name| store.descends(commit, name.commit())).find_map(reach);
            found.filter(|(delta, layers)| {
                // What was built from a deleted file would outlive it, and might pass a check.
                let is_sound = !delta.deletes();
                // Seeds count in full against the limits, even where one covers another.
                let size = layers::size_of(layers);
                let is_full = layers.len() > MAX_SEEDS || !size.and(size).is_within(&self.limits);
                is_sound && !(is_full && seeding.is_on_base && delta.paths() > 0)
            })
        };
        let plain = || {
            let mut names = self.layers.in_family(&family);
            names.sort_by_key(|name| name.commit() != anchor);
            // A deletion in a cached layer would hide what `setup` leaves at the same path.
            let may_be_cached = wanted.seeding.as_ref().is_some_and(|it| it.is_on_base) && commit == anchor;
            names.iter().filter_map(reach).find(|(delta, _)| !(may_be_cached && delta.deletes()))
        };
        let mut found = seeded().or_else(plain);
        if found.is_none() && store.delta(anchor, commit)?.is_some() {
            let _held = self.flatten(&store, &family, anchor)?;
            found = plain();
        }
        let Some((delta, layers)) = found else { return Ok(None) };
        let has_drifted = delta.paths() > MAX_DRIFT;
        if commit == anchor && layers.len() == 1 && has_drifted {
            let (jailer, wanted, busy) = (self.clone(), wanted.clone(), self.activity.begin());
            tokio::task::spawn_blocking(move || {
                let made =
                    Store::open(&wanted.store).and_then(|it| jailer.flatten(&it, &family, &wanted.anchor));
                made.err().inspect(|error| tracing::debug!("no new layer: {error}"));
                drop(busy);
            });
        }

        let stack = Stack {
            commit: commit.clone(),
            rivals: seeds.iter().flat_map(|family| self.layers.in_family(family)).collect(),
            seeds: seeds.filter(|_| !delta.deletes()),
            own: store.size_of_delta(&delta)?,
            has_drifted,
            layers,
            frozen: None,
        };
        let mut indexes = stack.layers.iter().map(|it| it.folder.join(CHECKOUT).join("workspace/.git/index"));
        let Some(index) = indexes.find(|it| it.exists()).filter(|_| stack.size().is_within(&self.limits))
        else {
            return Ok(None);
        };
        let mut scratch = self.fresh()?;
        make_layer(&scratch.root().join(Overlay::UPPER)).context(PREPARE)?;
        store.write_delta(&delta, &make_layer(&scratch.root().join(CHECKOUT)).context(PREPARE)?, &index)?;
        scratch.hand_over(scratch.root())?;
        scratch.stack = Some(Box::new(stack));
        Ok(Some(scratch))
    }

    /// Caches a whole checkout, unless there is one or it would not fit.
    fn flatten(&self, store: &Store, family: &str, commit: &str) -> Result<Option<Layer>> {
        // Tasks that start together wait for one of them, and other commits seldom do.
        static TURNS: [Mutex<()>; 16] = [const { Mutex::new(()) }; 16];
        let turn = &TURNS[commit.bytes().map(usize::from).sum::<usize>() % TURNS.len()];
        let _turn = crate::lock(turn);
        let known = self.layers.in_family(family).into_iter().filter(|name| name.commit() == commit);
        if let Some(layer) = known.filter_map(|name| self.layers.hold(&name)?.pop()).next() {
            return Ok(Some(layer));
        }
        // The commit that is wanted may be within the limits where this one is not.
        let Some(size) = store.size_of(commit, &self.limits).ok().filter(|it| it.bytes <= self.cache.size.0)
        else {
            return Ok(None);
        };
        let made = self.fresh()?;
        store.write_checkout(commit, &make_layer(&made.root().join(CHECKOUT)).context(PREPARE)?)?;
        made.hand_over(made.root())?;
        self.keep(made, (family, commit), size, &[]).map(Some)
    }
}
