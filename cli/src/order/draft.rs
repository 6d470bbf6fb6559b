//! The `.skep.toml` in the caller's checkout, for a base commit that may not have one yet.

use std::fs::File;
use std::path::Path;

use skep_core::error::Context;
use skep_core::{Result, document};
use skep_git::Source;
use skep_proto::v1::Order;

const FILE: &str = ".skep.toml";

/// `None` unless the order starts from a checkout's own commit. The file counts even if git ignores it.
pub fn read(order: &Order) -> Result<Option<String>> {
    let folder = Path::new(order.repo.as_deref().unwrap_or("."));
    if order.base.as_deref().is_some_and(|base| base != "HEAD") || !folder.exists() {
        return Ok(None);
    }
    // The brain reports on a repository that can't be opened.
    let source = Source::find(folder).ok().flatten().filter(Source::has_checkout);
    let Some(top) = source.and_then(|source| source.root().canonicalize().ok()) else { return Ok(None) };
    // A link is followed within the checkout, and never out of it.
    let is_own =
        |real: &Path| real.is_file() && real.starts_with(&top) && !real.starts_with(top.join(".git"));
    let Some(file) = top.join(FILE).canonicalize().ok().filter(|real| is_own(real)) else { return Ok(None) };
    document::text(FILE, File::open(file).context(format!("read {FILE}"))?).map(Some)
}
