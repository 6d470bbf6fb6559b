//! Keeps the head and the tail of a command's output in a file, inert and redacted.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use skep_core::Result;
use skep_core::error::Context;
use skep_core::redact::{RedactedStream, Redactor};
use skep_core::terminal::Inert;
use skep_core::untrusted::Untrusted;

/// How much of the end goes into a report or the next prompt.
const EXCERPT_BYTES: usize = 8 * 1024;
const KEEP: &str = "keep a command's output";

/// Each task has a file of each kind, `log`, `transcript` and `services`. `None` is for what comes after the tasks.
pub fn file(folder: &Path, kind: &str, task: Option<usize>) -> PathBuf {
    folder.join(match task {
        Some(0) => kind.to_owned(),
        Some(task) => format!("{kind}.{task}"),
        None => format!("{kind}.end"),
    })
}

pub struct Capture {
    file: File,
    /// Standard output and standard error are filtered apart, so that neither splits a secret in the other.
    filters: [(Inert, RedactedStream); 2],
    head_left: usize,
    tail: Ring,
    excerpt: Ring,
    written: io::Result<()>,
}

struct Ring {
    bytes: VecDeque<u8>,
    capacity: usize,
    dropped: u64,
}

impl Ring {
    fn new(capacity: usize) -> Self {
        Self { bytes: VecDeque::new(), capacity, dropped: 0 }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(self.capacity);
        self.bytes.drain(..excess);
        self.dropped += excess as u64;
    }

    fn marked(&mut self) -> Vec<u8> {
        let mark = if self.dropped > 0 {
            format!("\n[… {} cut …]\n", ByteSize(self.dropped))
        } else {
            String::new()
        };
        [mark.as_bytes(), self.bytes.make_contiguous()].concat()
    }
}

impl Capture {
    /// Appends to `path`, under a heading.
    pub fn open(path: &Path, heading: &str, limit: ByteSize, redactor: &Redactor) -> Result<Self> {
        let mut file = File::options().append(true).create(true).mode(0o600).open(path).context(KEEP)?;
        writeln!(file, "── {}", redactor.text(heading)).context(KEEP)?;
        let half = usize::try_from(limit.0 / 2).unwrap_or(usize::MAX);
        let filters = [(); 2].map(|()| (Inert::default(), redactor.stream()));
        Ok(Self {
            file,
            filters,
            head_left: half,
            tail: Ring::new(half),
            excerpt: Ring::new(EXCERPT_BYTES),
            written: Ok(()),
        })
    }

    /// Returns the text as it is kept.
    pub fn push(&mut self, bytes: &[u8], stderr: bool) -> Vec<u8> {
        let (inert, redacted) = &mut self.filters[usize::from(stderr)];
        let text = redacted.push(inert.push(bytes).as_bytes());
        self.keep(&text);
        text
    }

    fn keep(&mut self, text: &[u8]) {
        let (head, rest) = text.split_at(text.len().min(self.head_left));
        self.head_left -= head.len();
        if self.written.is_ok() {
            self.written = self.file.write_all(head);
        }
        self.tail.push(rest);
        self.excerpt.push(text);
    }

    /// Returns the end of the output.
    pub fn finish(mut self) -> Result<Untrusted> {
        for held in self.filters.each_mut().map(|(_, redacted)| redacted.finish()) {
            self.keep(&held);
        }
        if self.excerpt.bytes.back().is_some_and(|last| *last != b'\n') {
            self.keep(b"\n");
        }
        self.written.and_then(|()| self.file.write_all(&self.tail.marked())).context(KEEP)?;
        Ok(Untrusted::from_bytes(self.excerpt.marked().trim_ascii()))
    }
}
