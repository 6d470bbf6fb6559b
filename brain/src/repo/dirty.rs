//! A checkout's uncommitted work, as a commit that no ref names. Only objects are written.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use git2::{
    AttrCheckFlags, AttrValue, IndexEntryExtendedFlag, Repository, Signature, StatusOptions, StatusShow,
};

use super::ignored::Ignores;
use super::{Author, Source, oid};
use crate::error::Context;
use crate::terminal::inert_line;
use crate::{Error, Result};

const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;
const READ: &str = "read the uncommitted work";

pub struct Snapshot {
    /// `None` if nothing is uncommitted.
    pub commit: Option<String>,
    /// Repositories inside the checkout whose changes a commit can't hold.
    pub left_out: Vec<String>,
}

fn shown(path: &Path) -> String {
    inert_line(path.as_os_str().as_bytes(), 200)
}

/// libgit2 reads no split index, and what it says of one depends on the entries.
fn explained(repo: &Repository, error: Error) -> Error {
    let mut files = repo.path().read_dir().into_iter().flatten().flatten();
    if !files.any(|file| file.file_name().as_bytes().starts_with(b"sharedindex.")) {
        return error;
    }
    Error::usage(format!("{}; --dirty can't read a split index (core.splitIndex)", error.message))
        .hint("if this is one, run `git config core.splitIndex false && git update-index --no-split-index`")
}

impl Source {
    /// What `git add -A && git commit` would make.
    pub fn snapshot(&self, author: &Author) -> Result<Snapshot> {
        let head = oid(&self.pin(None)?)?;
        let bare = || Error::usage("--dirty needs a checkout, and this repository is bare");
        let top = self.repo.workdir().ok_or_else(bare)?;
        // A handle of its own, whose index changes in memory and is never written.
        let repo = Repository::open(top).context(READ)?;
        let mut index = repo.index().context(READ).map_err(|error| explained(&repo, error))?;
        if index.has_conflicts() {
            return Err(Error::usage("the checkout has unresolved conflicts")
                .hint("resolve them and `git add` the files, or abort the merge"));
        }
        let mut options = StatusOptions::new();
        options
            .show(StatusShow::Workdir)
            .include_untracked(true)
            .recurse_untracked_dirs(true)
            .include_ignored(true);
        let statuses = repo.statuses(Some(&mut options)).context(READ)?;
        let (mut gone, mut changed, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        let mut untracked = Vec::new();
        for entry in statuses.iter() {
            let path = Path::new(OsStr::from_bytes(entry.path_bytes())).to_owned();
            let is_outside_sparse_checkout = index.get_path(&path, 0).is_some_and(|known| {
                IndexEntryExtendedFlag::from_bits_truncate(known.flags_extended).is_skip_worktree()
            });
            match top.join(&path).symlink_metadata() {
                _ if is_outside_sparse_checkout => {}
                _ if entry.status().is_wt_deleted() => gone.push(path),
                _ if entry.status().is_wt_new() || entry.status().is_ignored() => {
                    untracked.push(path.components().collect::<PathBuf>());
                }
                Ok(meta) if meta.is_dir() => left_out.push(shown(&path)),
                meta => changed.push((meta.context(format!("read {}", shown(&path)))?.len(), path)),
            }
        }
        let mut ignores = Ignores::new(&repo, top).context(READ)?;
        // libgit2 lists nothing new in a tracked folder that it takes for ignored.
        let mut folders = std::collections::BTreeSet::new();
        for entry in index.iter() {
            folders.extend(Path::new(OsStr::from_bytes(&entry.path)).ancestors().skip(1).map(Path::to_owned));
        }
        for folder in folders.iter().filter(|folder| !folder.as_os_str().is_empty()) {
            let whole = top.join(folder);
            let is_real = whole.ancestors().take(folder.iter().count()).all(|part| !part.is_symlink());
            if is_real && repo.is_path_ignored(folder).unwrap_or(false) && !ignores.cover(folder, true) {
                let inside = whole.read_dir().into_iter().flatten().flatten();
                let paths = inside.map(|entry| folder.join(entry.file_name()));
                untracked.extend(paths.filter(|it| !folders.contains(it) && index.get_path(it, 0).is_none()));
            }
        }
        while let Some(path) = untracked.pop() {
            let whole = top.join(&path);
            let meta = whole.symlink_metadata();
            if ignores.cover(&path, meta.as_ref().is_ok_and(|meta| meta.is_dir())) {
                continue;
            }
            let step = format!("read {}", shown(&path));
            let meta = meta.context(&step)?;
            if meta.is_file() || meta.is_symlink() {
                changed.push((meta.len(), path));
            } else if whole.join(".git").exists() {
                left_out.push(format!("{}/", shown(&path)));
            } else if meta.is_dir() {
                for entry in whole.read_dir().context(&step)? {
                    untracked.push(path.join(entry.context(&step)?.file_name()));
                }
            }
        }
        let bytes: u64 = changed.iter().map(|(size, _)| size).sum();
        if let Some((size, path)) =
            changed.iter().max().filter(|_| bytes > MAX_BYTES || changed.len() > MAX_FILES)
        {
            return Err(Error::usage(format!(
                "--dirty takes up to {MAX_FILES} files and 256 MiB, and there are {} in {}; the largest is {}, with {}",
                changed.len(),
                ByteSize(bytes),
                shown(path),
                ByteSize(*size),
            ))
            .hint("list what was built or downloaded in .gitignore"));
        }
        for (_, path) in &changed {
            // Unfiltered, a file that git would have encrypted is committed in the clear.
            let filter = repo.get_attr_bytes(path, "filter", AttrCheckFlags::default()).context(READ)?;
            if matches!(AttrValue::from_bytes(filter), AttrValue::String(_) | AttrValue::Bytes(_)) {
                return Err(Error::usage(format!("{} needs a git filter, and Skep runs none", shown(path)))
                    .hint("`git add` it first"));
            }
        }
        gone.iter().try_for_each(|path| index.remove_path(path)).context(READ)?;
        changed
            .iter()
            .try_for_each(|(_, path)| index.add_path(path).context(format!("read {}", shown(path))))?;
        let mut commit = || {
            let (parent, tree) = (repo.find_commit(head)?, repo.find_tree(index.write_tree()?)?);
            let who = Signature::now(&author.name, &author.email)?;
            let is_new = tree.id() != parent.tree_id();
            is_new.then(|| repo.commit(None, &who, &who, "Uncommitted work\n", &tree, &[&parent])).transpose()
        };
        Ok(Snapshot { commit: commit().context(READ)?.map(|id| id.to_string()), left_out })
    }
}
