//! A mission's LFS objects: those of its base, which come from the checkout, and those that it made.
//!
//! Only an object that the brain hashed from a bee's change is scanned, delivered or uploaded. So a
//! pointer that a bee writes by hand moves nothing.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bstr::ByteSlice;
use git2::Oid;
use skep_core::Result;
use skep_core::chain::digest;
use skep_core::error::Context;

use super::{Objects, Pointer};
use crate::attributes::Attributes;
use crate::{RepoPath, Source, Store, is_file, some_of, tree};

const COPY: &str = "copy an LFS object";
const NOTE: &str = "note the LFS objects";
/// This note exists once a base has had an LFS file, and is a digest of the objects that were lacking.
const LACKING: &str = "lfs-lacking";
/// This folder of notes has an empty file for each object that the mission made.
const MADE: &str = "lfs-made";

impl Store {
    /// They lie among git's objects, so that git-lfs in a jail can read them.
    pub(crate) fn lfs_objects(&self) -> Objects {
        Objects(self.objects().join("lfs/objects"))
    }

    /// Takes the objects of a commit that the mission starts from or merges: from `source`, and the rest
    /// from the repository that `download` gives. It gives a note for each way in which a jail's files will
    /// differ from a checkout's.
    pub fn take_lfs_objects(
        &self,
        commit: &str,
        source: Option<&Source>,
        download: impl FnOnce(&[&Pointer]) -> Result<Option<Source>>,
    ) -> Result<Vec<String>> {
        let settings = self.settings()?;
        let mut has_filters = [&settings.global_attributes, &settings.info_attributes]
            .into_iter()
            .any(|lines| lines.contains_str("filter="));
        for id in self.attribute_files(commit)? {
            has_filters |= self.repo.find_blob(id).is_ok_and(|it| it.content().contains_str("filter="));
        }
        if !has_filters {
            return Ok(Vec::new());
        }
        let root = self.tree_of(commit)?;
        let mut attributes = Attributes::of_tree(&settings, &self.repo, root)?;
        let mut in_lfs = Vec::new();
        let mut filtered = BTreeSet::new();
        for leaf in tree::leaves(&self.repo, root)?.into_iter().filter(|leaf| is_file(leaf.mode)) {
            let conversion = attributes.conversion(&leaf.path)?;
            if conversion.is_lfs() {
                in_lfs.extend(Pointer::at(&self.repo, leaf.id)?.map(|pointer| (leaf.path, pointer)));
            } else if conversion.foreign_filter().is_some() {
                filtered.insert(leaf.path);
            }
        }
        let mut notes = Vec::new();
        if !in_lfs.is_empty() {
            notes.extend(self.take_all(in_lfs, source, download)?);
        }
        if !filtered.is_empty() {
            notes.push(format!(
                "Skep runs no git filter, so these are in the jail as git stores them, and can't be changed: {}",
                some_of(filtered, 3)
            ));
        }
        Ok(notes)
    }

    /// Gives a note if some objects can't be had.
    fn take_all(
        &self,
        files: Vec<(RepoPath, Pointer)>,
        source: Option<&Source>,
        download: impl FnOnce(&[&Pointer]) -> Result<Option<Source>>,
    ) -> Result<Option<String>> {
        let mut lacking = BTreeSet::from_iter(files.iter().map(|(_, pointer)| pointer));
        let mut cause = String::new();
        lacking = self.take_from(source, lacking)?;
        if !lacking.is_empty() {
            match download(&Vec::from_iter(lacking.iter().copied())) {
                Ok(mirror) => lacking = self.take_from(mirror.as_ref(), lacking)?,
                Err(error) => cause = format!(" ({})", error.message),
            }
        }
        let earlier = self.lfs_key()?;
        if earlier.is_none() || !lacking.is_empty() {
            let all: String =
                earlier.as_deref().into_iter().chain(lacking.iter().map(|it| &it.oid[..])).collect();
            self.write_note(LACKING, digest(all).as_bytes()).context(NOTE)?;
        }
        let paths =
            BTreeSet::from_iter(files.iter().filter(|(_, it)| lacking.contains(it)).map(|(path, _)| path));
        Ok((!paths.is_empty()).then(|| {
            let names = some_of(paths, 3);
            format!("these LFS files are only pointers in the jail, as the brain lacks their objects: {names}{cause}")
        }))
    }

    /// Gives those of `wanted` that the store still lacks.
    fn take_from<'a>(
        &self,
        source: Option<&Source>,
        wanted: BTreeSet<&'a Pointer>,
    ) -> Result<BTreeSet<&'a Pointer>> {
        let own = self.lfs_objects();
        let theirs =
            source.filter(|it| it.own_git_folder().is_some()).map(Source::lfs_objects).transpose()?;
        let mut lacking = BTreeSet::new();
        for pointer in wanted.into_iter().filter(|pointer| own.file(pointer).is_none()) {
            match theirs.as_ref().and_then(|theirs| theirs.file(pointer)) {
                Some(file) => own.link(pointer, &file).context(COPY)?,
                None => lacking.extend([pointer]),
            }
        }
        Ok(lacking)
    }

    /// Two stores share a cached checkout only if this is the same, so that no mission gets a file whose
    /// object it lacks, nor a pointer for one that it has.
    pub(crate) fn lfs_key(&self) -> Result<Option<String>> {
        Ok(self.read_note(LACKING).context(NOTE)?.map(|key| key.to_str_lossy().into_owned()))
    }

    /// An object that came with a base is no part of the change, even if a bee has copied it.
    pub(crate) fn keep_lfs_object(&self, pointer: &Pointer, content: &[u8]) -> Result<()> {
        let objects = self.lfs_objects();
        if objects.file(pointer).is_none() {
            let mark = format!("{MADE}/{}", pointer.oid);
            self.write_note(&mark, b"").and_then(|()| self.sync_note(&mark)).context(NOTE)?;
            objects.put(pointer, content).context("store an LFS object")?;
        }
        Ok(())
    }

    /// Gives the object's file if the mission made it.
    pub(crate) fn made_lfs_file(&self, pointer: &Pointer) -> Option<PathBuf> {
        let is_made = self.notes_folder().join(MADE).join(&pointer.oid).exists();
        self.lfs_objects().file(pointer).filter(|_| is_made)
    }

    /// Gives the size that the blob `id` may have in a checkout, if that is an object's.
    pub(crate) fn lfs_size(&self, objects: &Objects, id: Oid) -> Result<Option<u64>> {
        Ok(Pointer::at(&self.repo, id)?.filter(|it| objects.file(it).is_some()).map(|it| it.size))
    }

    /// Gives the objects that the mission made, and that the commits after `base` name.
    pub(super) fn made_lfs_objects(&self, base: &str, commit: &str) -> Result<Vec<(Pointer, PathBuf)>> {
        if !self.notes_folder().join(MADE).exists() {
            return Ok(Vec::new());
        }
        let with_file = |pointer: Pointer| self.made_lfs_file(&pointer).map(|file| (pointer, file));
        Ok(Pointer::added(&self.repo, base, commit)?.into_iter().filter_map(with_file).collect())
    }

    pub fn made_lfs_files(&self, base: &str, commit: &str) -> Result<Vec<PathBuf>> {
        Ok(self.made_lfs_objects(base, commit)?.into_iter().map(|(_, file)| file).collect())
    }

    pub(crate) fn deliver_lfs_objects(&self, to: &Source, base: &str, commit: &str) -> Result<()> {
        for (pointer, file) in self.made_lfs_objects(base, commit)? {
            to.lfs_objects()?.link(&pointer, &file).context(COPY)?;
        }
        Ok(())
    }
}
