//! Turns a working file into what git would store for it, and back. No filter's program is run.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use bstr::BString;
use git2::{Oid, Tree};
use gix_filter::encoding::Encoding;
use gix_filter::eol::{self, AttributesDigest};
use gix_filter::worktree::encode_to_git::RoundTripCheck;
use gix_filter::{ident, worktree};
use skep_core::chain::digest;
use skep_core::error::Context;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};

pub(super) use crate::attributes::is_attributes;
use crate::attributes::{Attributes, read_from_tree};
use crate::lfs::Pointer;
use crate::tree::Leaf;
use crate::{RepoPath, SUBMODULE, Store, is_file};

const STORE: &str = "store a changed file";
const CONVERT: &str = "convert a file";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    Lfs,
    /// A filter that takes a program, such as git-crypt.
    Foreign(BString),
}

/// What git does to one file on its way in and out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conversion {
    pub filter: Option<Filter>,
    pub encoding: Option<BString>,
    pub line_ends: AttributesDigest,
    pub ident: bool,
}

impl Conversion {
    pub(crate) fn is_lfs(&self) -> bool {
        self.filter == Some(Filter::Lfs)
    }

    /// Gives the name of a filter that Skep can't apply, fit to be shown.
    pub(crate) fn foreign_filter(&self) -> Option<String> {
        match &self.filter {
            Some(Filter::Foreign(name)) => Some(inert_line(name, 40)),
            _ => None,
        }
    }

    pub(crate) fn alters_checkout(&self) -> bool {
        let has_crlf = matches!(self.line_ends, AttributesDigest::TextCrlf | AttributesDigest::TextAutoCrlf);
        self.is_lfs() || self.encoding.is_some() || has_crlf || self.ident
    }

    fn alters_commit(&self) -> bool {
        self.alters_checkout() || self.line_ends != AttributesDigest::Binary
    }

    fn known_encoding(&self) -> Option<Encoding> {
        Encoding::for_label(self.encoding.as_ref()?)
    }

    /// Gives what `git add` stores. It gives `None` for a file that is not in its encoding.
    ///
    /// `keep` takes an LFS object, and `previous` gives what was stored at this path before.
    pub(crate) fn to_git<'a>(
        &self,
        working: &'a [u8],
        keep: impl FnOnce(&Pointer, &[u8]) -> Result<()>,
        previous: impl Fn() -> Option<Vec<u8>>,
    ) -> Result<Option<Cow<'a, [u8]>>> {
        let mut content = Cow::Borrowed(working);
        if self.foreign_filter().is_some() || working.is_empty() {
            return Ok(Some(content));
        }
        if self.is_lfs() && Pointer::parse(working).is_none() {
            let pointer = Pointer::of(working);
            keep(&pointer, working)?;
            return Ok(Some(pointer.to_string().into_bytes().into()));
        }
        let mut buffer = Vec::new();
        if let Some(encoding) = self.known_encoding() {
            if worktree::encode_to_git(&content, encoding, &mut buffer, RoundTripCheck::Skip).is_err() {
                return Ok(None);
            }
            content = std::mem::take(&mut buffer).into();
        }
        let mut read_previous = |into: &mut Vec<u8>| Ok(previous().map(|bytes| *into = bytes));
        let options = eol::convert_to_git::Options::default();
        if eol::convert_to_git(&content, self.line_ends, &mut buffer, &mut read_previous, options)
            .context(CONVERT)?
        {
            content = std::mem::take(&mut buffer).into();
        }
        if self.ident && ident::undo(&content, &mut buffer).context(CONVERT)? {
            content = buffer.into();
        }
        Ok(Some(content))
    }

    /// Gives what a checkout writes, short of any filter.
    pub(crate) fn to_worktree<'a>(&self, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let mut content = Cow::Borrowed(stored);
        let mut buffer = Vec::new();
        if self.ident && ident::apply(&content, gix_hash::Kind::Sha1, &mut buffer).context(CONVERT)? {
            content = std::mem::take(&mut buffer).into();
        }
        let config = eol::Configuration::default();
        if eol::convert_to_worktree(&content, self.line_ends, &mut buffer, config).context(CONVERT)? {
            content = std::mem::take(&mut buffer).into();
        }
        // Like git, it writes what it can't encode as it is stored.
        if let Some(encoding) = self.known_encoding()
            && worktree::encode_to_worktree(&content, encoding, &mut buffer).is_ok()
        {
            content = buffer.into();
        }
        Ok(content)
    }

    /// Says why `stored` is not what git would have stored. The words follow the file's name.
    pub fn fault(&self, stored: &[u8], is_undecoded: bool) -> Option<String> {
        if let Some(name) = self.foreign_filter() {
            return Some(format!("needs the git filter {name}, and Skep runs none"));
        }
        if stored.is_empty() && !is_undecoded {
            return None;
        }
        if self.is_lfs() && Pointer::parse(stored).is_none() {
            return Some("belongs in Git LFS, but was stored before .gitattributes said so".to_owned());
        }
        let name = inert_line(self.encoding.as_ref()?, 40);
        let Some(encoding) = self.known_encoding().filter(|_| !self.is_lfs()) else {
            return Some(format!("has the working-tree-encoding {name}, which Skep can't apply to it"));
        };
        let is_text =
            !is_undecoded && worktree::encode_to_worktree(stored, encoding, &mut Vec::new()).is_ok();
        (!is_text).then(|| format!("is not text in its working-tree-encoding, {name}"))
    }
}

impl Store {
    /// Gives the same paths as `put`, each with the object that `git add` would store. `put` and `deleted`
    /// change the tree `root`, and include every change to a `.gitattributes`.
    ///
    /// A file that can't be converted is kept as it is. The guard refuses to let that out.
    pub(super) fn convert(&self, root: Oid, deleted: &[RepoPath], put: Vec<Leaf>) -> Result<Vec<Leaf>> {
        let tree = self.repo.find_tree(root).context(STORE)?;
        let mut own = Vec::new();
        let mut by_submodule: BTreeMap<(Vec<u8>, Oid), Vec<Leaf>> = BTreeMap::new();
        for leaf in put {
            match submodule_around(&tree, deleted, &leaf.path) {
                Some(submodule) => by_submodule.entry(submodule).or_default().push(leaf),
                None => own.push(leaf),
            }
        }
        let mut stored = self.convert_own(root, deleted, own)?;
        for ((prefix, commit), leaves) in by_submodule {
            stored.extend(self.convert_in_submodule(&prefix, commit, deleted, leaves)?);
        }
        Ok(stored)
    }

    /// A submodule's files follow its own `.gitattributes`, and not those of the repository around it.
    fn convert_in_submodule(
        &self,
        prefix: &[u8],
        commit: Oid,
        deleted: &[RepoPath],
        put: Vec<Leaf>,
    ) -> Result<Vec<Leaf>> {
        let Ok(commit) = self.repo.find_commit(commit) else { return Ok(put) };
        let inside = |path: &RepoPath| RepoPath::new(path.bytes().strip_prefix(prefix)?, false).ok();
        let deleted: Vec<RepoPath> = deleted.iter().filter_map(inside).collect();
        let put: Vec<Leaf> = put
            .iter()
            .filter_map(|it| Some(Leaf { path: inside(&it.path)?, id: it.id, mode: it.mode }))
            .collect();
        let mut stored = self.convert(commit.tree_id(), &deleted, put)?;
        for leaf in &mut stored {
            let whole = [prefix, leaf.path.bytes()].concat();
            leaf.path = RepoPath::new(&whole, false).map_err(Error::failed)?;
        }
        Ok(stored)
    }

    fn convert_own(&self, root: Oid, deleted: &[RepoPath], mut put: Vec<Leaf>) -> Result<Vec<Leaf>> {
        let mut changed: HashMap<_, Option<Oid>> = HashMap::new();
        for path in deleted.iter().filter(|path| is_attributes(path)) {
            changed.insert(path.as_ref().to_owned(), None);
        }
        for leaf in put.iter().filter(|leaf| is_attributes(&leaf.path)) {
            changed.insert(leaf.path.as_ref().to_owned(), is_file(leaf.mode).then_some(leaf.id));
        }
        let read = |path: &Path| match changed.get(path) {
            Some(Some(id)) => Ok(Some(self.repo.find_blob(*id).context(STORE)?.content().to_vec())),
            Some(None) => Ok(None),
            None => read_from_tree(&self.repo, root, path),
        };
        let mut attributes = Attributes::new(&self.settings()?, read)?;
        for leaf in put.iter_mut().filter(|leaf| is_file(leaf.mode)) {
            let conversion = attributes.conversion(&leaf.path)?;
            if !conversion.alters_commit() {
                continue;
            }
            let working = self.repo.find_blob(leaf.id).context(STORE)?;
            let keep = |pointer: &Pointer, content: &[u8]| self.keep_lfs_object(pointer, content);
            let previous = || read_from_tree(&self.repo, root, leaf.path.as_ref()).ok().flatten();
            let stored = conversion.to_git(working.content(), keep, previous)?;
            if let Some(Cow::Owned(stored)) = &stored {
                leaf.id = self.repo.blob(stored).context(STORE)?;
            }
            if conversion.encoding.is_some() {
                self.mark_undecoded(leaf, stored.is_none()).context(STORE)?;
            }
        }
        Ok(put)
    }

    /// A blob does not show whether it was decoded, as the file may have been UTF-8 by mistake.
    fn mark_undecoded(&self, leaf: &Leaf, is_undecoded: bool) -> std::io::Result<()> {
        let note = undecoded_note(&leaf.path, leaf.id);
        match (self.is_undecoded(&leaf.path, leaf.id), is_undecoded) {
            (false, true) => self.write_note(&note, b"").and_then(|()| self.sync_note(&note)),
            (true, false) => std::fs::remove_file(self.notes_folder().join(note)),
            _ => Ok(()),
        }
    }

    /// Whether the file was kept as it was, because it is not in its `working-tree-encoding`.
    pub(super) fn is_undecoded(&self, path: &RepoPath, id: Oid) -> bool {
        self.notes_folder().join(undecoded_note(path, id)).exists()
    }
}

/// Gives the submodule that a path lies in, unless it is deleted: its path with a final slash, and its commit.
fn submodule_around(tree: &Tree<'_>, deleted: &[RepoPath], path: &RepoPath) -> Option<(Vec<u8>, Oid)> {
    let path: &Path = path.as_ref();
    for folder in path.ancestors().skip(1) {
        let name = folder.as_os_str().as_encoded_bytes();
        if !name.is_empty()
            && let Ok(entry) = tree.get_path(folder)
            && entry.filemode() == SUBMODULE
            && !deleted.iter().any(|gone| gone.bytes() == name)
        {
            return Some(([name, b"/"].concat(), entry.id()));
        }
    }
    None
}

fn undecoded_note(path: &RepoPath, id: Oid) -> String {
    format!("undecoded/{}", digest([id.as_bytes(), path.bytes()].concat()))
}
