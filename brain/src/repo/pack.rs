//! Packs whole commits by copying each object as its repository stores it.
//!
//! libgit2 would compress every object anew and search for deltas, which takes ten times as long. A delta is
//! copied only along with its base, so the pack holds no byte of an object that the commits don't reach.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io::BufWriter;
use std::path::Path;

use git2::{Error, ErrorClass, ErrorCode, Indexer, ObjectType, Oid, Repository};
use gix_hash::{Kind::Sha1, ObjectId};
use gix_pack::Find;
use gix_pack::data::entry::Header;
use gix_pack::data::output::bytes::FromEntriesIter;
use gix_pack::data::output::{Count, Entry, entry};
use gix_pack::data::{self, Version};

/// Writes a pack and its index into `folder`. `commits` has none twice.
pub fn write(
    repo: &Repository,
    commits: impl IntoIterator<Item = Result<Oid, Error>>,
    folder: &Path,
) -> Result<(), Error> {
    let mut objects = gix_odb::at(repo.commondir().join("objects"), Sha1).map_err(failed)?;
    objects.prevent_pack_unload();
    let (mut wanted, mut buffer) = (Vec::new(), Vec::new());
    for id in reached(repo, commits)? {
        let id = ObjectId::from_bytes_or_panic(id.as_bytes());
        let location = objects.location_by_oid(&id, &mut buffer).map_err(failed)?;
        if location.is_none() && !objects.contains(&id) {
            return Err(Error::new(ErrorCode::NotFound, ErrorClass::Odb, format!("object not found: {id}")));
        }
        wanted.push(Count::from_data(id, location));
    }
    // In this order, a delta that names its base by an offset comes after it.
    wanted.sort_by_key(|it| it.entry_pack_location.as_ref().map(|at| (at.pack_id, at.pack_offset)));

    // The indexer works out each object's id from its bytes.
    let (mut indexer, mut fault) = (Indexer::new(None, folder, 0o444, false)?, None);
    let pack_of = |it: &Count| it.entry_pack_location.as_ref().map(|at| at.pack_id);
    let packs: HashMap<_, _> = wanted.iter().map(|it| (it.id, pack_of(it))).collect();
    let entries = wanted.iter().map_while(|one| {
        let first = wanted.partition_point(|it| pack_of(it) < pack_of(one));
        let beside = &wanted[first..wanted.partition_point(|it| pack_of(it) <= pack_of(one))];
        let copy = copied(&objects, one, (first, beside), |base| packs.get(base) == Some(&pack_of(one)));
        let entry = copy.transpose().unwrap_or_else(|| compressed(&objects, one, &mut buffer));
        entry.map(|entry| Ok(vec![entry])).map_err(|error| fault = Some(error)).ok()
    });
    let (count, output) = (u32::try_from(wanted.len()).map_err(failed)?, BufWriter::new(&mut indexer));
    let written =
        FromEntriesIter::new(entries, output, count, Version::V2, Sha1).try_for_each(|it| it.map(drop));
    // git2 says only "Write error", and leaves the cause with libgit2.
    fault.map_or(written.map_err(|_| Error::last_error(-1)), Err)?;
    indexer.commit().map(drop)
}

/// The commits, and their folders and files. A submodule's commit belongs to another repository.
fn reached(
    repo: &Repository,
    commits: impl IntoIterator<Item = Result<Oid, Error>>,
) -> Result<Vec<Oid>, Error> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for commit in commits {
        let commit = repo.find_commit(commit?)?;
        all.push(commit.id());
        let mut folders = Vec::from_iter(Some(commit.tree_id()).filter(|id| seen.insert(*id)));
        while let Some(folder) = folders.pop() {
            all.push(folder);
            for entry in &repo.find_tree(folder)? {
                match entry.kind() {
                    Some(ObjectType::Tree) if seen.insert(entry.id()) => folders.push(entry.id()),
                    Some(ObjectType::Blob) if seen.insert(entry.id()) => all.push(entry.id()),
                    _ => {}
                }
            }
        }
    }
    Ok(all)
}

/// `None` if the object is loose, or is a delta whose base is not wanted from the same pack. `beside` is what
/// is wanted from that pack, with the place of its first object among all.
fn copied(
    objects: &impl Find,
    one: &Count,
    (first, beside): (usize, &[Count]),
    is_beside: impl Fn(&ObjectId) -> bool,
) -> Result<Option<Entry>, Error> {
    let Some(mut stored) = one.entry_pack_location.as_ref().and_then(|at| objects.entry_by_location(at))
    else {
        return Ok(None);
    };
    let head = data::Entry::from_bytes(&stored.data, 0, Sha1).map_err(failed)?;
    // libgit2's own packs name each base by its id.
    if let Header::RefDelta { base_id } = head.header {
        return Ok(is_beside(&base_id).then(|| Entry {
            id: one.id,
            kind: entry::Kind::DeltaOid { id: base_id },
            decompressed_size: head.decompressed_size as usize,
            compressed_data: stored.data.split_off(head.data_offset as usize),
        }));
    }
    let no_other_base = None::<fn(_, _) -> _>;
    Entry::from_pack_entry(stored, one, beside, first, no_other_base, Version::V2).transpose().map_err(failed)
}

fn compressed(objects: &impl Find, one: &Count, buffer: &mut Vec<u8>) -> Result<Entry, Error> {
    let found = objects.try_find(&one.id, buffer).map_err(failed)?;
    let (whole, _) = found.ok_or_else(|| failed(format!("the object {} has gone", one.id)))?;
    Entry::from_data(one, &whole, Default::default()).map_err(failed)
}

fn failed(cause: impl Display) -> Error {
    Error::from_str(&cause.to_string())
}
