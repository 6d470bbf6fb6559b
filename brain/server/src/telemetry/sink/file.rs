//! A sink's file. It is opened once, and its name is never looked up again.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use skep_core::error::Context;
use skep_core::{Error, Result};

use crate::telemetry::lifecycle::{FORMAT, Line};

const MAX_LINE_BYTES: u64 = 64 * 1024;
const OWNER_ONLY: u32 = 0o600;

/// Any change to a file changes this.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    bytes: u64,
    changed: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(meta: Metadata) -> Self {
        Self { inode: meta.ino(), bytes: meta.len(), changed: (meta.ctime(), meta.ctime_nsec()) }
    }
}

/// The last ledger event that a file tells of, and in how many lines.
pub struct Tail {
    pub seq: u64,
    pub time: Timestamp,
    pub lines: usize,
}

pub struct SinkFile {
    file: File,
    path: PathBuf,
    /// The file as it was last left, unless someone else has changed it since it was checked.
    pub checked: Option<Stamp>,
}

impl SinkFile {
    /// Reads all of it, unless it is still as it was `left`.
    pub fn open(path: &Path, left: Option<&Stamp>) -> Result<(Self, Option<Tail>)> {
        let refuse = |why: &str| Error::failed(format!("the sink {} is refused: {why}", path.display()));
        let elsewhere = |why: &str| refuse(why).hint("give telemetry.sinks a plain file of the brain's own");
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC;
        // Opening a pipe or a device must neither wait nor give the brain a terminal.
        let wary = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file =
            File::from(rustix::fs::open(path, flags | wary, Mode::RUSR | Mode::WUSR).map_err(|cause| {
                match cause {
                    rustix::io::Errno::LOOP => elsewhere("it is a symlink"),
                    cause => elsewhere(&cause.to_string()),
                }
            })?);
        let step = format!("read the sink {}", path.display());
        let meta = file.metadata().context(&step)?;
        let rules = [
            (meta.is_file(), "it is not a regular file"),
            (meta.uid() == rustix::process::geteuid().as_raw(), "it belongs to another user"),
            (meta.nlink() == 1, "it has another name, as a hard link"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, why)| Err(elsewhere(why)))?;
        let mut tail = None;
        if left != Some(&Stamp::from(meta)) {
            let mend = "mend the file, or move it away; the events that it lacks wait in the ledger";
            tail = check(BufReader::new(&file)).map_err(|why| refuse(&why).hint(mend))?;
        }
        shut(&file).context(&step)?;
        let checked = Some(file.metadata().context(&step)?.into());
        Ok((Self { file, path: path.to_owned(), checked }, tail))
    }

    /// All of `lines` or none. It waits while another process holds the file's lock, as to rotate it.
    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        let written = self.file.lock().and_then(|()| self.write(lines));
        let _ = self.file.unlock();
        written.context(format!("write to the sink {}", self.path.display()))
    }

    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let before = Stamp::from(self.file.metadata()?);
        let is_whole = self.checked.take().is_some_and(|checked| checked == before) || before.bytes == 0;
        shut(&self.file)?;
        if let Err(cause) = self.file.write_all(lines).and_then(|()| self.file.sync_data()) {
            return self.file.set_len(before.bytes).and(Err(cause));
        }
        self.checked = self.file.metadata().ok().filter(|_| is_whole).map(Stamp::from);
        Ok(())
    }
}

fn shut(file: &File) -> io::Result<()> {
    if file.metadata()?.mode() & 0o7777 == OWNER_ONLY {
        return Ok(());
    }
    file.set_permissions(Permissions::from_mode(OWNER_ONLY))
}

#[derive(Deserialize)]
struct Versioned {
    v: u64,
}

/// The error never quotes the file, which could be anything.
fn check(mut file: impl BufRead) -> Result<Option<Tail>, String> {
    let mut tail = None::<Tail>;
    let mut bytes = Vec::new();
    for number in 1_u64.. {
        bytes.clear();
        let read = file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
        if read.map_err(|cause| cause.to_string())? == 0 {
            break;
        }
        let corrupt = |how: &str| format!("it is corrupt: line {number} {how}");
        // As an editor may have saved a file that was mended.
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let line = serde_json::from_slice::<Line>(text).ok().filter(|line| line.v == FORMAT);
        let Line { seq, time, .. } = match (line, serde_json::from_slice(text)) {
            (Some(line), _) if text.ends_with(b"\n") => line,
            (None, Ok(Versioned { v })) if v != u64::from(FORMAT) => {
                return Err(format!("line {number} has the unknown version {v}"));
            }
            _ if !text.ends_with(b"\n") => return Err(corrupt("has no end")),
            _ => return Err(corrupt("is not a lifecycle event")),
        };
        let before = tail.filter(|tail| (tail.seq, tail.time) == (seq, time)).map_or(0, |tail| tail.lines);
        tail = Some(Tail { seq, time, lines: before + 1 });
    }
    Ok(tail)
}
