//! Copies one commit's history, and nothing else, out of a repository.
//!
//! The packs for each base commit are kept as a layer, which missions hard-link. A new layer takes
//! over the packs of an ancestor's, and so holds nothing that its own commit can't reach. Layers
//! are only a cache.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use git2::{ErrorCode, ObjectType, OdbLookupFlags, Oid, Repository, Revwalk, Sort};
use tempfile::TempPath;

use super::compact::compact;
use super::pack;
use crate::error::Context;
use crate::ledger::chain::digest;
use crate::{Error, Result};

const KEPT_LAYERS: usize = 16;
/// Past this many files a layer is packed afresh instead of grown.
const MAX_LAYER_FILES: usize = 100;
const COPY: &str = "copy the repository's history";

/// Puts the history of `base` in the empty `store`, and returns the commits at which that history is cut.
pub fn copy(repo: &Repository, base: Oid, cache: &Path, store: &Path) -> Result<Vec<String>> {
    let packs = &store.join("objects/pack");
    // From a linked worktree, libgit2 does not see where a shallow history ends.
    let main = repo.is_worktree().then(|| Repository::open(repo.commondir())).transpose().context(COPY)?;
    let repo = main.as_ref().unwrap_or(repo);
    let listed = |name| fs::read_to_string(repo.commondir().join(name)).unwrap_or_default();
    let shallow = ["shallow", "info/grafts"].map(listed).join("\n");
    let cuts = shallow.lines().filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect();
    // Deepening a shallow clone changes what a commit's history is.
    let key = digest([repo.commondir().as_os_str().as_encoded_bytes(), shallow.as_bytes()].concat());
    let layers = cache.join(&key[..32]);
    let layer = layers.join(base.to_string());
    if layer.exists() && link_all(&layer, packs).is_ok() {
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
            && super::descends(repo, base, commit)
            && fs::read_dir(layer).ok()?.count() < MAX_LAYER_FILES;
        (usable && link_all(layer, packs).is_ok()).then_some(commit)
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
    sync_all(packs).and_then(|()| link_all(packs, fresh.path())).context(COPY)?;
    // Another mission may have got there first, which is as good.
    let _ = fs::rename(fresh.path(), &layer);
    for old in known.iter().rev().skip(KEPT_LAYERS) {
        // It is moved first, so that nobody links half of a layer and takes it for the whole.
        let bin = tempfile::tempdir_in(cache).context(COPY)?;
        let _ = fs::rename(old, bin.path());
    }
    Ok(cuts)
}

/// Gives `to` what it lacks of the history of `tips`. It must have the history of each commit that it has.
pub fn top_up(from: &Repository, mut tips: Vec<Oid>, to: &Repository) -> Result<(), git2::Error> {
    let (held, mut walk, mut seen, mut lacks) = (to.odb()?, from.revwalk()?, HashSet::new(), false);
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
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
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
pub fn copy_alone(repo: &Repository, commit: Oid, packs: &Path) -> Result<()> {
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
fn link_all(from: &Path, to: &Path) -> io::Result<()> {
    let mut links = Vec::new();
    for file in fs::read_dir(from)? {
        let file = file?;
        let link = to.join(file.file_name());
        fs::hard_link(file.path(), &link)?;
        links.push(TempPath::try_from_path(link)?);
    }
    from.metadata()?;
    links.iter_mut().for_each(|link| link.disable_cleanup(true));
    Ok(())
}
