//! `skep diff`: a mission's patch, the part of it for some paths, or its counts.

use serde::Serialize;
use skep_core::Result;
use skep_core::home::Home;
use skep_core::terminal::inert_line;
use skep_git::{Globs, RepoPath};

use super::request_for;
use crate::arguments::{Diff, Id};
use crate::connect::{Remote, connect, look_up, named};
use crate::order::globs;
use crate::output::{self, Filter, Output};
use crate::report::count;

/// No line of a file's content starts like this in a patch, since each has a sign before it.
const HEADER: &[u8] = b"diff --git ";

/// One file's part of a patch.
#[derive(Serialize)]
struct FilePatch {
    path: String,
    added: u64,
    removed: u64,
    #[serde(skip)]
    text: Vec<u8>,
    #[serde(skip)]
    is_in_hunk: bool,
}

/// The header names the same path twice, as `a/PATH b/PATH`, and may quote each.
fn path_in(names: &[u8]) -> String {
    let first = &names[..names.trim_ascii_end().len() / 2];
    let path =
        gix_quote::ansi_c::undo(first.into()).map_or_else(|_| first.to_vec(), |(path, _)| path.to_vec());
    String::from_utf8_lossy(path.strip_prefix(b"a/").unwrap_or(&path)).into_owned()
}

fn split(patch: &[u8]) -> Vec<FilePatch> {
    let mut files = Vec::new();
    for line in patch.split_inclusive(|byte| *byte == b'\n') {
        if let Some(names) = line.strip_prefix(HEADER) {
            files.push(FilePatch {
                path: path_in(names),
                added: 0,
                removed: 0,
                text: Vec::new(),
                is_in_hunk: false,
            });
        }
        let Some(file) = files.last_mut() else { continue };
        file.added += u64::from(file.is_in_hunk && line.starts_with(b"+"));
        file.removed += u64::from(file.is_in_hunk && line.starts_with(b"-"));
        file.is_in_hunk |= line.starts_with(b"@@ ");
        file.text.extend_from_slice(line);
    }
    files
}

fn counts(files: &[FilePatch]) -> String {
    let width = files.iter().map(|file| file.path.chars().count().min(150)).max().unwrap_or_default();
    let line = |file: &FilePatch| {
        format!("{:width$} | +{} -{}\n", inert_line(&file.path, 150), file.added, file.removed)
    };
    let added: u64 = files.iter().map(|file| file.added).sum();
    let removed: u64 = files.iter().map(|file| file.removed).sum();
    files
        .iter()
        .map(line)
        .chain([format!("{} changed, +{added} -{removed}\n", count(files.len() as u64, "file"))])
        .collect()
}

pub async fn run(home: &Home, asked: Diff, output: Output) -> Result<u8> {
    let Diff { id: Id { id }, paths, after_dashes, stat, round, step } = asked;
    let paths = [paths, after_dashes].concat();
    let mut brain = connect(home).await?;
    // The brain needs the values of `--env` to hide them in work that no scan has seen.
    let known = look_up(&mut brain, &id).await?;
    let mut request = if known.env.is_empty() { named(&known.id) } else { request_for(home, &known)? };
    request.latest_round = round;
    request.step = step;
    // As with git, a bare name is one in this folder.
    let from_here =
        paths.iter().map(|path| if path.contains(['/', '*']) { path.clone() } else { format!("./{path}") });
    let wanted = Globs::new(globs::from_here(None, from_here.collect())?)?;

    let mut chunks = brain.diff(request).await.remote()?.into_inner();
    if paths.is_empty() && !stat {
        return output.stream("diff", chunks).await;
    }
    let mut patch = Vec::new();
    while let Some(chunk) = chunks.message().await.remote()? {
        patch.extend_from_slice(&chunk.data);
    }
    let mut files = split(&patch);
    files.retain(|file| {
        paths.is_empty() || RepoPath::new(file.path.as_bytes(), false).is_ok_and(|path| wanted.covers(&path))
    });
    if stat {
        return output.result(&serde_json::json!({ "files": files }), || counts(&files));
    }
    let patch = Vec::from_iter(files.into_iter().flat_map(|file| file.text));
    if !output.json {
        output::write(&Filter::to(&std::io::stdout()).pass(&patch))?;
    }
    output.result(&serde_json::json!({ "diff": String::from_utf8_lossy(&patch) }), String::new)
}
