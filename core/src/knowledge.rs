//! Which documents can become knowledge.

use std::path::Path;

use skep_proto::MAX_DOCUMENT_BYTES;

use crate::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Html,
    Pdf,
}

pub fn format_of(name: &Path) -> Option<Format> {
    match name.extension()?.to_str()?.to_lowercase().as_str() {
        "md" | "markdown" | "mdx" | "txt" | "text" | "rst" | "adoc" => Some(Format::Text),
        "html" | "htm" | "xhtml" => Some(Format::Html),
        "pdf" => Some(Format::Pdf),
        _ => None,
    }
}

/// Whether a file of this name is taken from a folder.
pub fn is_readable(name: &Path) -> bool {
    format_of(name).is_some()
}

pub fn too_large() -> Error {
    Error::usage(format!("it is over the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20))
}
