//! Adds up the JUnit XML that a check has written. The brain opens no file of a workspace, so it is told in a line.

use std::os::unix::fs::MetadataExt;

use bstr::ByteSlice;
use rustix::time::{ClockId, clock_gettime};
use skep_proto::{JUNIT_SUMMARY, WORKSPACE};
use walkdir::{DirEntry, WalkDir};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// The reports that are written from one moment on.
#[derive(Clone, Copy)]
pub struct Reports {
    since: (i64, i64),
}

impl Reports {
    pub fn from_now() -> Self {
        // A file's times come from this clock.
        let now = clock_gettime(ClockId::RealtimeCoarse);
        Self { since: (now.tv_sec, now.tv_nsec) }
    }

    /// Gives `None` if no report has a test.
    pub fn summary(self) -> Option<String> {
        let is_searched =
            |entry: &DirEntry| ![".git", "node_modules", ".venv"].iter().any(|it| entry.file_name() == *it);
        let is_new = |entry: &DirEntry| {
            let fits = |it: std::fs::Metadata| {
                (it.mtime(), it.mtime_nsec()) >= self.since && it.len() <= MAX_FILE_BYTES
            };
            entry.file_type().is_file()
                && entry.path().extension().is_some_and(|it| it == "xml")
                && entry.metadata().is_ok_and(fits)
        };
        let [mut passed, mut failed, mut skipped] = [0_u64; 3];
        for entry in WalkDir::new(WORKSPACE).into_iter().filter_entry(is_searched).flatten().filter(is_new) {
            let xml = std::fs::read(entry.path()).unwrap_or_default();
            for case in xml.split_str("<testcase").skip(1) {
                match (
                    case.contains_str("<skipped"),
                    case.contains_str("<failure") || case.contains_str("<error"),
                ) {
                    (_, true) => failed += 1,
                    (true, false) => skipped += 1,
                    (false, false) => passed += 1,
                }
            }
        }
        (passed + failed + skipped > 0)
            .then(|| format!("\n{JUNIT_SUMMARY}{passed} passed, {failed} failed, {skipped} skipped\n"))
    }
}
