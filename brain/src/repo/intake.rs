//! Turns a bee's stream of changes into a tree. The stream is hostile input.

use bytesize::ByteSize;
use skep_proto::v1::Entry;
use skep_proto::v1::change::Part;

pub use super::tree::Edited;
use super::tree::{Edits, Leaf};
use super::{LINK, RepoPath, Store};
use crate::Result;
use crate::error::Context;
use crate::jail::Limits;

const MAX_LINK_BYTES: u64 = 4095;
/// Each folder on a changed path takes memory. A change may name this many files and folders for
/// each of `changed_files`, and never fewer than [`MIN_NAMES`].
const NAMES_PER_FILE: u64 = 8;
const MIN_NAMES: u64 = 4096;
const STORE: &str = "store a changed file";

/// What the stream asks for, once each part has been validated.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Delete(RepoPath),
    Put { path: RepoPath, mode: i32, content: Vec<u8> },
    End,
}

/// The pure parser. Each error is the reason for refusing the whole stream.
pub struct Parser {
    limits: Limits,
    files: u64,
    bytes: u64,
    names: u64,
    previous: Option<RepoPath>,
    /// The file being received, and its announced size.
    open: Option<(RepoPath, i32, Vec<u8>, u64)>,
}

impl Parser {
    pub fn new(limits: Limits) -> Self {
        Self { limits, files: 0, bytes: 0, names: 0, previous: None, open: None }
    }

    pub fn push(&mut self, part: Part) -> Result<Option<Step>, String> {
        match (part, &mut self.open) {
            (Part::Data(data), Some((_, _, content, size)))
                if !data.is_empty() && (content.len() + data.len()) as u64 <= *size =>
            {
                content.extend_from_slice(&data);
            }
            (_, Some((path, ..))) => return Err(format!("{path} does not have the size that was announced")),
            (Part::Data(_), None) => return Err("data came without a file".to_owned()),
            (Part::End(_), None) => return Ok(Some(Step::End)),
            (Part::Delete(path), None) => {
                let path = RepoPath::new(&path, false)?;
                self.count(&path, 0)?;
                return Ok(Some(Step::Delete(path)));
            }
            (Part::Put(entry), None) => self.begin(&entry)?,
        }
        match self.open.take_if(|(_, _, content, size)| content.len() as u64 == *size) {
            Some((path, LINK, target, _)) if target.is_empty() || target.contains(&0) => {
                Err(format!("{path} is a link without a valid target"))
            }
            whole => Ok(whole.map(|(path, mode, content, _)| Step::Put { path, mode, content })),
        }
    }

    fn begin(&mut self, entry: &Entry) -> Result<(), String> {
        let mode = entry.mode.cast_signed();
        let path = RepoPath::new(&entry.path, mode == LINK)?;
        if ![0o100_644, 0o100_755, LINK].contains(&mode) || (mode == LINK && entry.size > MAX_LINK_BYTES) {
            return Err(format!("{path} is neither a file nor a link"));
        }
        if ByteSize(entry.size) > self.limits.changed_file {
            return Err(format!("{path} is larger than {} (limits.changed_file)", self.limits.changed_file));
        }
        self.count(&path, entry.size)?;
        self.open = Some((path, mode, Vec::new(), entry.size));
        Ok(())
    }

    fn count(&mut self, path: &RepoPath, bytes: u64) -> Result<(), String> {
        (self.files, self.bytes) = (self.files + 1, self.bytes.saturating_add(bytes));
        let Limits { changed_files, changed_total, .. } = self.limits;
        if self.files > changed_files {
            return Err(format!("over {changed_files} files changed (limits.changed_files)"));
        }
        if ByteSize(self.bytes) > changed_total {
            return Err(format!("the changed files hold over {changed_total} (limits.changed_total)"));
        }
        // Paths come sorted, so a folder that they share counts once.
        let previous = self.previous.replace(path.clone());
        let pairs = previous.iter().flat_map(RepoPath::names).zip(path.names());
        self.names += (path.names().count() - pairs.take_while(|(old, new)| old == new).count()) as u64;
        let most = changed_files.saturating_mul(NAMES_PER_FILE).max(MIN_NAMES);
        if self.names > most {
            return Err(format!(
                "the changed paths name over {most} files and folders (limits.changed_files)"
            ));
        }
        Ok(())
    }
}

pub enum Intake {
    Whole(Edited),
    Refused(String),
    /// The stream stopped before its end. That never counts as no changes.
    Cut,
}

impl Store {
    /// Applies the stream to the tree of the commit `from`.
    pub fn take_in(
        &self,
        from: &str,
        limits: Limits,
        parts: impl IntoIterator<Item = Part>,
    ) -> Result<Intake> {
        let (mut parser, mut edits) = (Parser::new(limits), Edits::default());
        let mut deleted = Vec::new();
        let mut put = Vec::new();
        let root = self.tree_of(from)?;
        for part in parts {
            match parser.push(part) {
                Err(refusal) => return Ok(Intake::Refused(refusal)),
                Ok(None) => {}
                Ok(Some(Step::Delete(path))) => deleted.push(path),
                Ok(Some(Step::Put { path, mode, content })) => {
                    put.push(Leaf { path, mode, id: self.repo.blob(&content).context(STORE)? });
                }
                Ok(Some(Step::End)) => {
                    deleted.iter().for_each(|path| edits.delete(path));
                    self.convert(root, &deleted, put)?.into_iter().for_each(|leaf| edits.put(leaf));
                    return Ok(edits.apply(&self.repo, root)?.map_or_else(Intake::Refused, Intake::Whole));
                }
            }
        }
        Ok(Intake::Cut)
    }
}

#[cfg(test)]
mod tests;
