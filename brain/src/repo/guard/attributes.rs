//! Finds the protected files that other attributes would check out differently.

use bstr::ByteSlice;
use git2::{AttrCheckFlags, AttrValue, Index, Oid, Repository};

use crate::Result;
use crate::error::Context;
use crate::repo::tree::{self, Leaf};
use crate::repo::{LINK, Protection, RepoPath, SUBMODULE, Store};

const READ: &str = "read .gitattributes";

/// What a file's attributes make a checkout do.
#[derive(PartialEq)]
struct Conversion {
    line_ends: LineEnds,
    ident: bool,
    /// Skep applies neither `filter` nor `working-tree-encoding`, but git does once this is published.
    foreign: [Option<Vec<u8>>; 2],
}

#[derive(PartialEq)]
enum LineEnds {
    Kept,
    Crlf,
    /// Unless the file is binary, or has a carriage return.
    CrlfIfPlain,
}

/// The first `most` protected files of `new` that its attributes convert otherwise than `old`'s do.
pub(super) fn altered(
    store: &Store,
    protection: &Protection,
    [old, new]: [Oid; 2],
    most: usize,
) -> Result<Vec<RepoPath>> {
    let (before, after) = (with_attributes(store, old)?, with_attributes(store, new)?);
    let mut altered = Vec::new();
    for leaf in tree::leaves(&store.repo, new)? {
        if altered.len() < most
            && ![LINK, SUBMODULE].contains(&leaf.mode)
            && protection.covers(&leaf.path)
            && differs(&before, &after, &leaf).context(READ)?
        {
            altered.push(leaf.path);
        }
    }
    Ok(altered)
}

/// Each tree gets a handle of its own, because a handle remembers macros.
fn with_attributes(store: &Store, root: Oid) -> Result<Repository> {
    let (repo, mut index) = (Store::open(store.repo.path())?.repo, Index::new().context(READ)?);
    index.read_tree(&repo.find_tree(root).context(READ)?).context(READ)?;
    repo.set_index(&mut index).context(READ)?;
    Ok(repo)
}

fn differs(before: &Repository, after: &Repository, leaf: &Leaf) -> Result<bool, git2::Error> {
    let (old, new) = (Conversion::of(before, &leaf.path)?, Conversion::of(after, &leaf.path)?);
    if old == new {
        return Ok(false);
    }
    let blob = after.find_blob(leaf.id)?;
    let content = blob.content();
    let has_bare_line_end = content.find_iter("\n").any(|at| !content[..at].ends_with(b"\r"));
    let is_never_plain = content.find_byteset(b"\r\0").is_some();
    let kept = |ends: &LineEnds| {
        *ends == LineEnds::Kept || !has_bare_line_end || (*ends == LineEnds::CrlfIfPlain && is_never_plain)
    };
    // A file with no control character of a binary's is plain for certain.
    let is_plain = !content.iter().any(|byte| byte.is_ascii_control() && !b"\n\t".contains(byte));
    let same_ends = match (kept(&old.line_ends), kept(&new.line_ends)) {
        (false, false) => old.line_ends == new.line_ends || is_plain,
        (old, new) => old == new,
    };
    Ok(!same_ends || old.foreign != new.foreign || (old.ident != new.ident && content.contains_str("$Id")))
}

impl Conversion {
    fn of(repo: &Repository, path: &RepoPath) -> Result<Self, git2::Error> {
        use AttrValue::{Bytes, False, True};
        let get = |name| {
            repo.get_attr_bytes(path.as_ref(), name, AttrCheckFlags::INDEX_ONLY).map(AttrValue::always_bytes)
        };
        let named =
            |name| get(name).map(|it| if let Bytes(value) = it { Some(value.to_vec()) } else { None });
        // `crlf` is the older name of `text`.
        let text = match get("text")? {
            known @ (True | False | Bytes(b"auto" | b"input")) => known,
            _ => get("crlf")?,
        };
        // A store's `core.eol` is `lf`, so only `eol=crlf` converts on the way out.
        let line_ends = match (text, get("eol")?) {
            (False, _) => LineEnds::Kept,
            (Bytes(b"auto"), Bytes(b"crlf")) => LineEnds::CrlfIfPlain,
            (_, Bytes(b"crlf")) => LineEnds::Crlf,
            _ => LineEnds::Kept,
        };
        let foreign = [named("filter")?, named("working-tree-encoding")?];
        Ok(Self { line_ends, ident: matches!(get("ident")?, True), foreign })
    }
}
