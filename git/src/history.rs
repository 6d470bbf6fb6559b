//! Copies one commit's history, and nothing else, out of a repository.
//!
//! The packs for each base commit are kept as a layer, which missions hard-link. A new layer takes
//! over the packs of an ancestor's, and so holds nothing that its own commit can't reach. Layers
//! are only a cache, and one that is damaged is made again.

mod mend;
mod mirror;
mod soundness;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use git2::{ErrorCode, ObjectType, OdbLookupFlags, Oid, Repository, Revwalk, Sort};
use skep_core::chain::digest;
use skep_core::error::Context;
use skep_core::{Error, Result};
use tempfile::TempPath;

use self::soundness::{Manifest, QUICK_BYTES};
use crate::compact::compact;
use crate::pack;

const KEPT_LAYERS: usize = 16;
/// Past this many files a layer is packed afresh instead of grown.
const MAX_LAYER_FILES: usize = 100;
/// This file of a layer lists its others.
const MANIFEST: &str = "manifest.json";
const COPY: &str = "copy the repository's history";

/// Puts the history of `base` in the empty `store`, and returns the commits at which that history is cut.
pub fn copy(repo: &Repository, base: Oid, cache: &Path, store: &Path) -> Result<Vec<String>> {
    let packs = &store.join("objects/pack");
    let main = main_of(repo)?;
    let repo = main.as_ref().unwrap_or(repo);
    let shallow = shallow_of(repo);
    let cuts = shallow.lines().filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect();
    let layers = layers_of(repo, cache);
    let layer = layers.join(base.to_string());
    if take_layer(&layer, packs) {
        // Retention goes by this time.
        let _ = fs::File::open(&layer).and_then(|folder| folder.set_modified(SystemTime::now()));
        return Ok(cuts);
    }

    let mut known: Vec<PathBuf> =
        fs::read_dir(&layers).into_iter().flatten().flatten().map(|e| e.path()).collect();
    known.sort_by_cached_key(|layer| {
        layer.metadata().and_then(|meta| meta.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
    });
    let ancestor = known.iter().rev().find_map(|layer| {
        let commit: Oid = layer.file_name()?.to_str()?.parse().ok()?;
        let usable = commit != base
            && crate::descends(repo, base, commit)
            && fs::read_dir(layer).ok()?.count() < MAX_LAYER_FILES;
        (usable && take_layer(layer, packs)).then_some(commit)
    });
    let whole = repo.revwalk().and_then(|mut walk| {
        walk.push(base)?;
        let Some(ancestor) = ancestor else { return pack::of_commits(repo, walk, packs) };
        walk.hide(ancestor)?;
        pack::of_objects(repo, &additions(repo, walk)?, packs)
    });
    match whole {
        Ok(()) => {}
        // A partial clone lacks old files. The base alone will do, as a shallow history.
        Err(error) if is_missing(&error) => {
            return copy_alone(repo, base, packs).map(|()| vec![base.to_string()]);
        }
        Err(error) => return Err(error).context(COPY),
    }

    fs::create_dir_all(&layers).context(COPY)?;
    if ancestor.is_some() {
        compact(store, cache);
    }
    let fresh = tempfile::tempdir_in(cache).context(COPY)?;
    let manifest = Manifest::of(packs).context(COPY)?;
    sync_all(packs).and_then(|()| link_all(&manifest, packs, fresh.path())).context(COPY)?;
    fs::write(fresh.path().join(MANIFEST), serde_json::to_vec(&manifest).context(COPY)?).context(COPY)?;
    // Another mission may have got there first, which is as good.
    let _ = fs::rename(fresh.path(), &layer);
    known.iter().rev().skip(KEPT_LAYERS).try_for_each(|old| discard(old, cache)).map(|()| cuts)
}

/// From a linked worktree, libgit2 does not see where a shallow history ends.
fn main_of(repo: &Repository) -> Result<Option<Repository>> {
    repo.is_worktree().then(|| Repository::open(repo.commondir())).transpose().context(COPY)
}

fn shallow_of(repo: &Repository) -> String {
    let listed = |name| fs::read_to_string(repo.commondir().join(name)).unwrap_or_default();
    ["shallow", "info/grafts"].map(listed).join("\n")
}

/// Gives the folder of a repository's layers.
fn layers_of(repo: &Repository, cache: &Path) -> PathBuf {
    // Deepening a shallow clone changes what a commit's history is.
    let key = digest([repo.commondir().as_os_str().as_encoded_bytes(), shallow_of(repo).as_bytes()].concat());
    cache.join(&key[..32])
}

/// Drops all of a repository's layers, since they share their packs.
fn forget(repo: &Repository, cache: &Path) -> Result<()> {
    discard(&layers_of(main_of(repo)?.as_ref().unwrap_or(repo), cache), cache)
}

/// It is moved first, so that nobody links half of a layer and takes it for the whole.
fn discard(folder: &Path, cache: &Path) -> Result<()> {
    fs::create_dir_all(cache).context(COPY)?;
    let bin = tempfile::tempdir_in(cache).context(COPY)?;
    // Another mission may have removed it already.
    let _ = fs::rename(folder, bin.path());
    Ok(())
}

/// Links a sound layer's packs into `packs`. A layer that is not sound is removed, to make room for a new one.
fn take_layer(layer: &Path, packs: &Path) -> bool {
    if !layer.exists() {
        return false;
    }
    let manifest = fs::read(layer.join(MANIFEST)).ok().and_then(|json| serde_json::from_slice(&json).ok());
    match manifest.filter(|it: &Manifest| it.holds(layer, QUICK_BYTES)) {
        Some(manifest) => link_all(&manifest, layer, packs).is_ok(),
        None => {
            // If it stays, it is passed over again next time.
            let _ = layer.ancestors().nth(2).map(|cache| discard(layer, cache));
            false
        }
    }
}

/// Gives `to` what it lacks of the history of `tips`. It must have the history of each commit that it has.
pub(crate) fn top_up(from: &Repository, mut tips: Vec<Oid>, to: &Repository) -> Result<(), git2::Error> {
    let held = to.odb()?;
    let mut walk = from.revwalk()?;
    let mut seen = HashSet::new();
    let mut lacks = false;
    while let Some(id) = tips.pop() {
        if !seen.insert(id) {
            continue;
        }
        if held.exists_ext(id, OdbLookupFlags::NO_REFRESH) {
            walk.hide(id)?;
        } else {
            lacks = true;
            walk.push(id)?;
            tips.extend(from.find_commit(id)?.parent_ids());
        }
    }
    if lacks {
        pack::build(from, &to.path().join("objects/pack"), |pack| pack.insert_walk(&mut walk))?;
    }
    held.refresh()
}

/// The commits of `walk`, each after what it adds to its parents. Whoever gets them must have the hidden
/// commits whole. `insert_walk` finds the same, but reads every folder of those commits first.
pub fn additions(repo: &Repository, mut walk: Revwalk<'_>) -> Result<Vec<pack::Reached>, git2::Error> {
    // With parents first, a folder that has been seen is whole between these and the hidden commits.
    walk.set_sorting(Sort::TOPOLOGICAL | Sort::REVERSE)?;
    let mut all = Vec::new();
    let mut seen = HashSet::new();
    for id in walk {
        let commit = repo.find_commit(id?)?;
        let mut folders = vec![(commit.tree_id(), Vec::from_iter(commit.parents().map(|it| it.tree_id())))];
        while let Some((id, had)) = folders.pop() {
            if had.contains(&id) || !seen.insert(id) {
                continue;
            }
            all.push((id, None));
            let had = had.iter().map(|id| repo.find_tree(*id)).collect::<Result<Vec<_>, _>>()?;
            for entry in &repo.find_tree(id)? {
                let same_name = had.iter().filter_map(|tree| tree.get_name_bytes(entry.name_bytes()));
                let had = Vec::from_iter(same_name.filter(|it| it.kind() == entry.kind()).map(|it| it.id()));
                match entry.kind() {
                    Some(ObjectType::Tree) => folders.push((entry.id(), had)),
                    Some(ObjectType::Blob) if !had.contains(&entry.id()) => {
                        all.push(pack::file(&entry));
                    }
                    _ => {}
                }
            }
        }
        all.push((commit.id(), None));
    }
    Ok(all)
}

/// Puts one commit and its files in `packs`.
pub(crate) fn copy_alone(repo: &Repository, commit: Oid, packs: &Path) -> Result<()> {
    pack::of_commits(repo, [Ok(commit)], packs).map_err(|error| {
        let missing = is_missing(&error);
        let error = Error::failed(format!("could not {COPY}: {}", error.message()));
        let fetch = format!("a partial clone fetches what it lacks with: git archive {commit} >/dev/null");
        if missing { error.hint(fetch + "; otherwise run `git fsck`") } else { error }
    })
}

/// While it walks a tree, libgit2 keeps the words of this error and loses its code.
pub fn is_missing(error: &git2::Error) -> bool {
    error.code() == ErrorCode::NotFound || error.message().contains("object not found")
}

/// libgit2 leaves a pack's bytes to the page cache, and a layer must outlast a power cut.
fn sync_all(folder: &Path) -> io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|file| fs::File::open(file?.path())?.sync_data())
}

/// All or nothing: a layer may be removed meanwhile.
fn link_all(manifest: &Manifest, from: &Path, to: &Path) -> io::Result<()> {
    let mut links = Vec::new();
    for name in manifest.names() {
        let link = to.join(name);
        fs::hard_link(from.join(name), &link)?;
        links.push(TempPath::try_from_path(link)?);
    }
    links.iter_mut().for_each(|link| link.disable_cleanup(true));
    Ok(())
}
