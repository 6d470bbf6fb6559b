//! Puts a mission's objects in the operator's repository, so that a second try finishes what a kill cut short.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{OdbLookupFlags, Oid, Repository};
use rustix::process::geteuid;

use crate::pack;
use crate::pack::Reached;

/// Fewer objects than this go in loose, as with git's `unpackLimit`: each pack slows every later lookup.
const PACKED_FROM: usize = 100;

pub(super) struct Delivery<'a> {
    pub from: &'a Repository,
    pub to: &'a Repository,
    /// The newest, which names the temporary files.
    pub commit: Oid,
}

impl Delivery<'_> {
    /// Each commit of `objects` comes after all that it needs. `spare` is an empty folder.
    pub fn make(&self, objects: &[Reached], spare: &Path) -> io::Result<()> {
        if let Some(ids) = self.loose_ones(objects).map_err(io::Error::other)? {
            return ids.into_iter().try_for_each(|id| self.put_loose(id));
        }
        pack::of_objects(self.from, objects, spare).map_err(io::Error::other)?;
        let packs = objects_of(self.to).join("pack");
        fs::create_dir_all(&packs)?;
        let mut names = fs::read_dir(spare)?.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort_by_key(|name| name.as_encoded_bytes().ends_with(b".idx"));
        names.iter().try_for_each(|name| self.put(&spare.join(name), &packs.join(name), "tmp_pack"))
    }

    /// The objects whose files are to be copied, unless it takes a pack.
    fn loose_ones(&self, objects: &[Reached]) -> Result<Option<Vec<Oid>>, git2::Error> {
        // Another user's git could not write to a folder made here, nor this brain to one of theirs.
        let is_foreign = |folder: &Path| folder.metadata().is_ok_and(|it| it.uid() != geteuid().as_raw());
        if objects.len() >= PACKED_FROM
            || objects.iter().any(|(id, _)| loose(self.to, *id).ancestors().skip(1).take(2).any(is_foreign))
        {
            return Ok(None);
        }
        let from = self.from.odb()?;
        let to = self.to.odb()?;
        let mut ids = Vec::new();
        for &(id, _) in objects {
            if loose(self.from, id).exists() {
                // Reading checks the bytes against the id.
                ids.push(from.read(id)?.id());
            } else if !to.exists_ext(id, OdbLookupFlags::NO_REFRESH) {
                return Ok(None);
            }
        }
        Ok(Some(ids))
    }

    /// A file that is there already is replaced, as it may be damaged, or old enough for `git gc` to take it.
    fn put_loose(&self, id: Oid) -> io::Result<()> {
        let file = loose(self.to, id);
        let objects = objects_of(self.to);
        let folder = file.parent().unwrap_or(&objects);
        fs::create_dir_all(folder)?;
        if folder.read_dir()?.next().is_none() {
            // A repository that is shared with a group stays so.
            fs::set_permissions(folder, objects.metadata()?.permissions())?;
        }
        self.put(&loose(self.from, id), &file, "tmp_obj")
    }

    /// The temporary name is the same each time, so that a second try replaces what a killed brain left, and
    /// has a `prefix` that `git gc` removes.
    fn put(&self, from: &Path, to: &Path, prefix: &str) -> io::Result<()> {
        let mut from = File::open(from)?;
        let temporary = format!("{prefix}_{}", self.commit);
        // If it can't be removed, making it says why.
        let _ = fs::remove_file(to.with_file_name(&temporary));
        let mut builder = tempfile::Builder::new();
        builder.prefix(&temporary).rand_bytes(0).permissions(from.metadata()?.permissions());
        let mut copy = builder.tempfile_in(to.parent().unwrap_or(to))?;
        io::copy(&mut from, copy.as_file_mut())?;
        copy.as_file().sync_data()?;
        copy.persist(to)?;
        Ok(())
    }
}

fn objects_of(repo: &Repository) -> PathBuf {
    repo.commondir().join("objects")
}

fn loose(repo: &Repository, id: Oid) -> PathBuf {
    let id = id.to_string();
    objects_of(repo).join(&id[..2]).join(&id[2..])
}
