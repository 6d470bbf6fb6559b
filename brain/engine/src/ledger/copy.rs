//! A whole copy of a ledger that is being written.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use skep_core::Result;
use skep_core::error::Context;
use skep_core::home::Home;

use super::{Snapshot, store};

const COPY: &str = "copy the ledger";

impl Snapshot {
    /// Gives `to` the database of `from` as it is at one moment, and the head that was signed then.
    pub fn copy(from: &Home, to: &Home) -> Result<()> {
        let private =
            |path: &Path| File::options().write(true).create_new(true).mode(0o600).open(path).context(COPY);
        let (db_path, head_path) = store::files(to);
        let Self(live) = Self::take(from)?;
        private(&db_path)?;
        // It reads in a transaction of its own.
        live.execute_batch("COMMIT").context(COPY)?;
        live.execute("VACUUM INTO ?", [db_path.to_string_lossy()]).context(COPY)?;
        store::write_head(&private(&head_path)?, &store::checkpoint(&Self::take(to)?.0).context(COPY)?)
    }
}
