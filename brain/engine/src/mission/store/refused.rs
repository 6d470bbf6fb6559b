//! Keeps the patch of a refused change, with the secrets that it holds taken out.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use skep_core::Result;
use skep_core::error::Context;
use skep_core::redact::Redactor;
use skep_git::Store;
use skep_proto::CHUNK_BYTES;

const KEEP: &str = "keep the refused change";

fn kept(folder: &Path, commit: &str) -> PathBuf {
    folder.join(format!("{commit}.patch"))
}

pub(crate) fn was_refused(folder: &Path, commit: &str) -> bool {
    kept(folder, commit).exists()
}

/// For a commit that has passed the guards after all. If this fails, `skep jail --from` only skips `setup`.
pub(crate) fn forget_refusal(folder: &Path, commit: &str) {
    if let Err(error) = std::fs::remove_file(kept(folder, commit)) {
        tracing::warn!("could not remove the refused patch of {commit}: {error}");
    }
}

/// A refused change may hold one of the brain's secrets, and a later brain would not know it. So
/// its patch is written now, redacted.
pub(crate) fn keep_redacted(
    folder: &Path,
    store: &Store,
    base: &str,
    commit: &str,
    redactor: &Redactor,
) -> Result<()> {
    let mut file = BufWriter::new(File::create(kept(folder, commit)).context(KEEP)?);
    let mut written = Ok(());
    let printed = print_redacted(store, base, commit, redactor, |bytes| {
        written = file.write_all(&bytes);
        written.is_ok()
    });
    written.and_then(|()| file.flush()).context(KEEP)?;
    printed
}

pub(crate) fn print_redacted(
    store: &Store,
    base: &str,
    commit: &str,
    redactor: &Redactor,
    mut emit: impl FnMut(Vec<u8>) -> bool,
) -> Result<()> {
    let mut stream = redactor.stream();
    store.patch(base, commit, |bytes| emit(stream.push(&bytes)))?;
    emit(stream.finish());
    Ok(())
}

/// Gives `emit` the patch, until it returns false.
pub fn print(folder: &Path, base: &str, commit: &str, mut emit: impl FnMut(Vec<u8>) -> bool) -> Result<()> {
    let Ok(file) = File::open(kept(folder, commit)) else {
        return super::open_git(folder)?.patch(base, commit, emit);
    };
    loop {
        let mut chunk = Vec::new();
        if (&file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk).context("read the refused change")? == 0
            || !emit(chunk)
        {
            return Ok(());
        }
    }
}
