//! Packs whole commits, copying what it can from the repository's own packs.
//!
//! libgit2 compresses every object anew and searches for deltas, which takes ten times as long. It gets only
//! what can't be copied, and so it alone says what is missing or damaged. A delta is copied only after its
//! base, so no pack holds a byte of an object that the commits don't reach.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter};
use std::path::Path;

use git2::{Indexer, ObjectType, Oid, PackBuilder, Repository, TreeEntry};
use gix_hash::Kind::Sha1;
use gix_hash::ObjectId;
use gix_odb::store::init::Options;
use gix_pack::Find;
use gix_pack::data::entry::{Header, Location};
use gix_pack::data::output::Entry;
use gix_pack::data::output::bytes::FromEntriesIter;
use gix_pack::data::output::entry::Kind;
use gix_pack::data::{self, Version};
use skep_core::error::Context;
use skep_core::{Error, Result};

const COPY: &str = "copy packed objects";
/// Added in this order and removed in the other, a kill leaves only the small one, which readers pass over.
pub const PARTS: [&str; 2] = ["idx", "pack"];

/// With the name of a file, which helps libgit2 to find deltas.
pub type Reached = (Oid, Option<Box<str>>);

pub fn file(entry: &TreeEntry<'_>) -> Reached {
    (entry.id(), std::str::from_utf8(entry.name_bytes()).ok().map(Box::from))
}

/// Writes up to two packs into `folder`. `commits` has none twice.
pub(crate) fn of_commits(
    repo: &Repository,
    commits: impl IntoIterator<Item = Result<Oid, git2::Error>>,
    folder: &Path,
) -> Result<(), git2::Error> {
    of_reached(repo, reached(repo, commits)?, folder)
}

/// Likewise for objects, with none twice.
pub(crate) fn of_reached(
    repo: &Repository,
    mut rest: Vec<Reached>,
    folder: &Path,
) -> Result<(), git2::Error> {
    match copy(repo, &rest, folder) {
        Ok(copied) => rest.retain(|(id, _)| !copied.contains(&for_gix(id))),
        Err(error) => tracing::debug!("{error}"),
    }
    if rest.is_empty() {
        return Ok(());
    }
    of_objects(repo, &rest, folder)
}

pub(crate) fn of_objects(repo: &Repository, objects: &[Reached], folder: &Path) -> Result<(), git2::Error> {
    build(repo, folder, |pack| {
        objects.iter().try_for_each(|(id, name)| pack.insert_object(*id, name.as_deref()))
    })
}

/// Has libgit2 write a pack of what `fill` inserts.
pub fn build(
    repo: &Repository,
    folder: &Path,
    fill: impl FnOnce(&mut PackBuilder<'_>) -> Result<(), git2::Error>,
) -> Result<(), git2::Error> {
    let mut pack = repo.packbuilder()?;
    pack.set_threads(0);
    fill(&mut pack)?;
    pack.write(folder, 0o444)
}

pub fn remove(pack: &Path) -> io::Result<()> {
    PARTS.iter().rev().try_for_each(|it| std::fs::remove_file(pack.with_extension(it)))
}

/// The commits, and their folders and files. A submodule's commit belongs to another repository.
fn reached(
    repo: &Repository,
    commits: impl IntoIterator<Item = Result<Oid, git2::Error>>,
) -> Result<Vec<Reached>, git2::Error> {
    let mut all = Vec::new();
    let mut seen = HashSet::new();
    for commit in commits {
        let commit = repo.find_commit(commit?)?;
        all.push((commit.id(), None));
        let mut folders = Vec::from_iter(Some(commit.tree_id()).filter(|id| seen.insert(*id)));
        while let Some(folder) = folders.pop() {
            all.push((folder, None));
            for entry in &repo.find_tree(folder)? {
                match entry.kind() {
                    Some(ObjectType::Tree) if seen.insert(entry.id()) => folders.push(entry.id()),
                    Some(ObjectType::Blob) if seen.insert(entry.id()) => all.push(file(&entry)),
                    _ => {}
                }
            }
        }
    }
    Ok(all)
}

fn for_gix(id: &Oid) -> ObjectId {
    ObjectId::from_bytes_or_panic(id.as_bytes())
}

/// Gives the ids in the pack that it writes. After an error there is no pack.
fn copy(repo: &Repository, wanted: &[Reached], folder: &Path) -> Result<HashSet<ObjectId>> {
    let options =
        Options { current_dir: Some("/".into()), use_multi_pack_index: false, ..Options::default() };
    let mut objects =
        gix_odb::at_opts(repo.commondir().join("objects"), Sha1, None, options).context(COPY)?;
    objects.prevent_pack_unload();
    let chosen = choose(&objects, wanted)?;
    if chosen.is_empty() {
        return Ok(HashSet::new());
    }
    let entries = chosen.iter().filter_map(|(id, at, kind)| {
        let (head, compressed_data) = stored(&objects, at)?;
        let decompressed_size = head.decompressed_size as usize;
        Some(Ok(vec![Entry { id: *id, kind: *kind, decompressed_size, compressed_data }]))
    });
    let mut indexer = Indexer::new(None, folder, 0o444, false).context(COPY)?;
    let count = u32::try_from(chosen.len()).context(COPY)?;
    let output = BufWriter::new(&mut indexer);
    FromEntriesIter::new(entries, output, count, Version::V2, Sha1)
        .try_for_each(|it| it.map(drop))
        .context(COPY)?;
    let pack = folder.join(format!("pack-{}.pack", indexer.commit().context(COPY)?));

    // The indexer works out each id from the object's bytes, whereas the repository's own index may be wrong.
    let index = gix_pack::index::File::at(pack.with_extension("idx"), Sha1);
    if !index.is_ok_and(|index| chosen.iter().all(|(id, ..)| index.lookup(id).is_some())) {
        remove(&pack).context(COPY)?;
        return Err(Error::failed("a pack does not hold what its index says"));
    }
    Ok(chosen.into_iter().map(|(id, ..)| id).collect())
}

/// How a delta names its base.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base {
    At(u32, u64),
    Id(ObjectId),
}

/// The packed objects that are whole, or a delta on an earlier one of these.
fn choose(objects: &impl Find, wanted: &[Reached]) -> Result<Vec<(ObjectId, Location, Kind)>> {
    let mut packed = Vec::new();
    let mut buffer = Vec::new();
    for id in wanted.iter().map(|(id, _)| for_gix(id)) {
        packed.extend(objects.location_by_oid(&id, &mut buffer).context(COPY)?.map(|at| (id, at)));
    }
    packed.sort_by_key(|(_, at)| (at.pack_id, at.pack_offset));
    let mut chosen = Vec::new();
    let mut places = HashMap::new();
    let mut waiting = HashMap::<Base, Vec<_>>::new();
    packed.reverse();
    while let Some((id, at)) = packed.pop() {
        let Some((head, _)) = stored(objects, &at) else { continue };
        let base = match head.header {
            Header::OfsDelta { base_distance } => {
                at.pack_offset.checked_sub(base_distance).map(|offset| Base::At(at.pack_id, offset))
            }
            Header::RefDelta { base_id } => Some(Base::Id(base_id)),
            _ => None,
        };
        let delta = base.and_then(|base| places.get(&base)).map(|at| Kind::DeltaRef { object_index: *at });
        if let Some(kind) = delta.or(head.header.as_kind().map(Kind::Base)) {
            for name in [Base::At(at.pack_id, at.pack_offset), Base::Id(id)] {
                places.insert(name, chosen.len());
                packed.extend(waiting.remove(&name).into_iter().flatten());
            }
            chosen.push((id, at, kind));
        } else if let Some(base) = base {
            // In a pack that was fetched thin, a base lies after its deltas.
            waiting.entry(base).or_default().push((id, at));
        }
    }
    Ok(chosen)
}

/// An entry's header and its compressed bytes.
fn stored(objects: &impl Find, at: &Location) -> Option<(data::Entry, Vec<u8>)> {
    let mut bytes = objects.entry_by_location(at)?.data;
    let head = data::Entry::from_bytes(&bytes, 0, Sha1).ok()?;
    bytes.drain(..head.data_offset as usize);
    Some((head, bytes))
}
