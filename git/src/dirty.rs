//! A checkout's uncommitted work, as a commit that no ref names. Only objects are written.

mod status;

use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use bytesize::ByteSize;
use git2::{ObjectType, Oid, Signature};
use skep_core::error::Context;
use skep_core::repository::Author;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result, scan};

use self::status::{Entry, Status, Unstaged, as_path, bytes};
use crate::guard::Changed;
use crate::lfs::Pointer;
use crate::{FOLDER, Guard, SUBMODULE, Source, is_file, oid, some_of, tree};

const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;
/// Looking at this many files takes about as long as a jail.
const MAX_GLANCED_FILES: u32 = 4000;
const MAX_NAMED: usize = 30;
const READ: &str = "read the uncommitted work";

pub struct Snapshot {
    /// `None` if nothing is uncommitted.
    pub commit: Option<String>,
    /// These tell the user which untracked files are in it, and what is not.
    pub notes: Vec<String>,
}

fn shown(path: &Path) -> String {
    inert_line(bytes(path), 200)
}

impl Source {
    pub fn has_uncommitted_work(&self) -> Result<bool> {
        if self.repo.is_bare() {
            return Ok(false);
        }
        let index = self.read_index()?;
        if index.entries().iter().any(|entry| entry.stage_raw() != 0) {
            return Ok(true);
        }
        let status = Status::read(self, &index, None)?;
        if !status.unstaged.is_empty() || !status.nested.is_empty() {
            return Ok(true);
        }
        let tree = build(&status, &|folder| Oid::hash_object(ObjectType::Tree, folder))?;
        Ok(tree != self.repo.find_commit(oid(&self.pin(None)?)?).context(READ)?.tree_id())
    }

    /// `None` if it can't be told, or not without making a mission wait.
    pub fn glance_for_uncommitted_work(&self) -> Option<bool> {
        // An index opens with its mark, its version and its number of entries.
        let mut header = [0; 12];
        let index = std::fs::File::open(self.repo.path().join("index"));
        let is_read = index.and_then(|mut index| index.read_exact(&mut header)).is_ok();
        let is_large =
            is_read && header.last_chunk().copied().map(u32::from_be_bytes) > Some(MAX_GLANCED_FILES);
        (!is_large).then(|| self.has_uncommitted_work().ok()).flatten()
    }

    /// What `git add -A && git commit` would make, unless `guard` finds a secret in it. Nothing in `state`,
    /// Skep's own folder, is taken.
    pub fn snapshot(&self, author: &Author, state: &Path, guard: &Guard) -> Result<Snapshot> {
        let head = self.repo.find_commit(oid(&self.pin(None)?)?).context(READ)?;
        let hidden = self.place_of_state(state)?;
        let index = self.read_index()?;
        let mut status = Status::read(self, &index, hidden.as_deref())?;
        let unstaged = std::mem::take(&mut status.unstaged);
        require_small(&unstaged)?;
        unstaged.iter().try_for_each(|file| self.stage(&mut status, file))?;
        if let Some(folder) = &hidden
            && let Ok(committed) = head.tree().context(READ)?.get_path(folder)
            && committed.filemode() == FOLDER
        {
            // What the user has committed there, such as `config.toml`, stays as it was committed.
            status.entries.insert([bytes(folder), b"/"].concat(), Entry { id: committed.id(), mode: FOLDER });
        }
        let odb = self.repo.odb().context(READ)?;
        let tree = build(&status, &|folder| odb.write(ObjectType::Tree, folder))?;
        let notes =
            self.notes(&status, &unstaged).into_iter().map(|it| scan::mask(&guard.redactor, &it)).collect();
        if tree == head.tree_id() {
            return Ok(Snapshot { commit: None, notes });
        }
        self.require_no_secret(guard, head.tree_id(), tree)?;
        let who = Signature::now(&author.name, &author.email).context(READ)?;
        let tree = self.repo.find_tree(tree).context(READ)?;
        let commit =
            self.repo.commit(None, &who, &who, "Uncommitted work\n", &tree, &[&head]).context(READ)?;
        Ok(Snapshot { commit: Some(commit.to_string()), notes })
    }

    /// Gives the path of `state` from the checkout's top, if it lies inside.
    fn place_of_state(&self, state: &Path) -> Result<Option<PathBuf>> {
        let top = self.root().canonicalize().context(READ)?;
        let Ok(state) = state.canonicalize() else { return Ok(None) };
        if state == top {
            return Err(Error::usage("this checkout is Skep's state folder, so --dirty would send its keys")
                .hint("set SKEP_HOME to a folder of its own"));
        }
        Ok(state.strip_prefix(top).ok().map(Path::to_owned))
    }

    fn stage(&self, status: &mut Status<'_>, file: &Unstaged) -> Result<()> {
        let keep = |_: &Pointer, content: &[u8]| self.add_lfs_object(content);
        let stored = status.stored_form(file, keep)?;
        let is_undecoded = stored.is_none();
        let stored = stored.unwrap_or_default();
        if is_file(file.mode)
            && let Some(fault) = status.attributes.conversion(&file.path)?.fault(&stored, is_undecoded)
        {
            let remedy = if is_undecoded { "save it in that encoding" } else { "`git add` it first" };
            return Err(Error::usage(format!("{} {fault}", shown(&file.path))).hint(remedy));
        }
        let id = self.repo.blob(&stored).context(READ)?;
        status.entries.insert(bytes(&file.path).to_vec(), Entry { id, mode: file.mode });
        Ok(())
    }

    fn notes(&self, status: &Status<'_>, unstaged: &[Unstaged]) -> Vec<String> {
        let mut notes = Vec::new();
        let mut untracked = Vec::from_iter(unstaged.iter().filter(|it| it.is_untracked).map(|it| &it.path));
        // A stray file at the top must not be lost behind a new folder's many.
        untracked.sort_by_key(|path| (path.components().count(), *path));
        if !untracked.is_empty() {
            let names = some_of(untracked.into_iter().map(|path| shown(path)), MAX_NAMED);
            notes.push(format!("these untracked files go to the agent and into the branch: {names}"));
        }
        let modules = status.entries.iter().filter(|(_, entry)| entry.mode == SUBMODULE);
        let changed = modules.map(|(path, _)| as_path(path)).filter(|path| {
            let module = Self::open_exactly(&self.root().join(path));
            module.is_ok_and(|module| module.has_uncommitted_work().unwrap_or(true))
        });
        for path in changed.chain(status.nested.iter().map(PathBuf::as_path)) {
            notes.push(format!(
                "{}/ is a repository of its own, so its changes are not included",
                shown(path)
            ));
        }
        notes
    }

    fn require_no_secret(&self, guard: &Guard, old: Oid, new: Oid) -> Result<()> {
        let mut changed = Vec::new();
        for difference in tree::differences(&self.repo, old, new, usize::MAX)?.unwrap_or_default() {
            let [old, new] = [difference.old, difference.new]
                .map(|side| side.filter(|leaf| ![FOLDER, SUBMODULE].contains(&leaf.mode)));
            changed.extend(new.map(|new| Changed { path: new.path, old: old.map(|it| it.id), new: new.id }));
        }
        let objects = self.lfs_objects()?;
        let leaks = guard.leaks(&self.repo, old, &changed, &|pointer| objects.file(pointer))?;
        if leaks.is_empty() {
            return Ok(());
        }
        Err(Error::usage(format!(
            "--dirty would give a secret to the agent and the branch: {}",
            leaks.join("; ")
        ))
        .hint("take it out, or list an untracked file in .git/info/exclude"))
    }
}

fn require_small(files: &[Unstaged]) -> Result<()> {
    let total: u64 = files.iter().map(|file| file.size).sum();
    match files.iter().max_by_key(|file| file.size) {
        Some(largest) if total > MAX_BYTES || files.len() > MAX_FILES => Err(Error::usage(format!(
            "--dirty takes up to {MAX_FILES} files and 256 MiB, and there are {} in {}; the largest is {}, with {}",
            files.len(),
            ByteSize(total),
            shown(&largest.path),
            ByteSize(largest.size),
        ))
        .hint("list what was built or downloaded in .gitignore")),
        _ => Ok(()),
    }
}

/// Takes the content of a tree object, and gives its id.
type Writer<'a> = &'a dyn Fn(&[u8]) -> Result<Oid, git2::Error>;

fn build(status: &Status<'_>, write: Writer<'_>) -> Result<Oid> {
    let entries = Vec::from_iter(status.entries.iter().map(|(path, entry)| (&path[..], *entry)));
    build_folder(&entries, write).context(READ)
}

/// The paths start at this folder. An index has them in the order that a tree wants.
fn build_folder(entries: &[(&[u8], Entry)], write: Writer<'_>) -> Result<Oid, git2::Error> {
    fn first_step(path: &[u8]) -> &[u8] {
        path.find_byte(b'/').map_or(path, |slash| &path[..=slash])
    }
    let mut content = Vec::new();
    for group in entries.chunk_by(|(one, _), (other, _)| first_step(one) == first_step(other)) {
        let (path, mut entry) = group[0];
        let step = first_step(path);
        if step != path {
            let inside = Vec::from_iter(group.iter().map(|(path, entry)| (&path[step.len()..], *entry)));
            entry = Entry { id: build_folder(&inside, write)?, mode: FOLDER };
        }
        let name = step.strip_suffix(b"/").unwrap_or(step);
        content.extend([format!("{:o} ", entry.mode).as_bytes(), name, b"\0", entry.id.as_bytes()].concat());
    }
    write(&content)
}
