//! What a pod starts with: a fresh workspace and home, and the mission's git objects.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use skep_proto::CHUNK_BYTES;
use walkdir::WalkDir;

/// `fresh` has never been in a jail.
pub fn write(fresh: &Path, objects: Option<&Path>, to: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(BufWriter::with_capacity(CHUNK_BYTES, to));
    archive.follow_symlinks(false);
    archive.sparse(false);
    for entry in WalkDir::new(fresh).min_depth(1) {
        let entry = entry?;
        let name = entry.path().strip_prefix(fresh).map_err(io::Error::other)?;
        let target = entry.path_is_symlink().then(|| entry.path().read_link()).transpose()?;
        let mut link = tar::Header::new_gnu();
        // The library would tidy a target such as `a//b`, unless it is too long for the header.
        if target.is_some_and(|it| link.set_link_name_literal(it.as_os_str().as_encoded_bytes()).is_ok()) {
            link.set_metadata(&entry.metadata()?);
            archive.append_data(&mut link, name, io::empty())?;
        } else {
            archive.append_path_with_name(entry.path(), name)?;
        }
    }
    if let Some(objects) = objects {
        for entry in WalkDir::new(objects).min_depth(2) {
            let entry = entry?;
            // Other tasks write here meanwhile, first under names that don't last.
            let name = entry.file_name().as_encoded_bytes();
            if name.starts_with(b"pack-") || name.iter().all(u8::is_ascii_hexdigit) {
                let inner = entry.path().strip_prefix(objects).map_err(io::Error::other)?;
                archive.append_path_with_name(entry.path(), Path::new("objects").join(inner))?;
            }
        }
    }
    archive.into_inner()?.flush()
}
