//! Keeps one file of lifecycle events in step with the ledger. The ledger is its queue, so a sink that is
//! slow, full or refused loses nothing and stalls nobody.

mod file;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_core::chain::digest;
use skep_core::error::Context;
use skep_core::redact::Redactor;
use skep_core::{Result, blocking};
use skep_engine::instance::Instance;
use skep_engine::ledger::Snapshot;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use self::file::{SinkFile, Stamp, Tail};
use super::lifecycle::Screen;
use super::{STRIDE, Telemetry, Wakeup};
use crate::config::telemetry::SinkConfig;

/// A file that takes longer to open and check is refused in the log alone.
const OPENING: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(2);

/// How far a sink has come. It is stored after the lines are on disk, so the file may be further.
#[derive(Clone, Serialize, Deserialize)]
struct Cursor {
    v: u32,
    /// The last ledger event whose lines are all written.
    seq: u64,
    /// The file as it was left then. One that is still so need not be checked again.
    left: Option<Stamp>,
}

struct Sink {
    instance: Arc<Instance>,
    telemetry: Telemetry,
    number: usize,
    document: String,
    screen: Screen,
    file: SinkFile,
    cursor: Cursor,
    /// How many lines of the event after the cursor the file has already.
    skip: usize,
}

/// A sink that is new begins after event `head`.
pub async fn start(
    instance: &Arc<Instance>,
    telemetry: &Telemetry,
    config: SinkConfig,
    head: u64,
    redactor: &Redactor,
    wakeup: Wakeup,
) -> Result<AbortOnDropHandle<()>> {
    let document = format!("sink {}", digest(config.file.as_os_str().as_encoded_bytes()));
    let name = document.clone();
    let cursor = instance.ledger.transact(move |entry| match entry.document::<Option<Cursor>>(&name)? {
        Some(cursor) => Ok(cursor),
        None => {
            let cursor = Cursor { v: 1, seq: head, left: None };
            entry.put_document(&name, &cursor).map(|()| cursor)
        }
    });
    let cursor = cursor.await?;
    let instance = Arc::clone(instance);
    let telemetry = telemetry.clone();
    let number = telemetry.add_sink(cursor.seq);
    let screen = Screen { ceiling: config.ceiling, redactor: redactor.clone() };
    let open = blocking(move || {
        let (file, tail) = SinkFile::open(&config.file, cursor.left.as_ref())?;
        Sink { instance, telemetry, number, document, screen, file, cursor, skip: 0 }.resumed(tail)
    });
    let (judged, verdict) = oneshot::channel();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        match open.await {
            Ok(sink) => {
                drop(judged);
                sink.follow(wakeup).await;
            }
            Err(error) => judged.send(error).unwrap_or_else(|unheard| tracing::error!("{unheard}")),
        }
    }));
    match tokio::time::timeout(OPENING, verdict).await {
        Ok(Ok(refusal)) => Err(refusal),
        _ => Ok(task),
    }
}

impl Sink {
    /// Goes on from the file's end, if a brain that died wrote it from this ledger.
    fn resumed(mut self, tail: Option<Tail>) -> Result<Self> {
        if let Some(Tail { seq, time, lines }) = tail.filter(|tail| tail.seq > self.cursor.seq) {
            let own = self.screen.lines(&Snapshot::take(&self.instance.home)?, &(seq..=seq))?;
            if own.first().is_some_and(|line| line.time == time) {
                self.cursor.seq = seq - 1;
                self.skip = lines;
            }
        }
        Ok(self)
    }

    async fn follow(mut self, mut wakeup: Wakeup) {
        let mut fault = None;
        loop {
            let write = move || {
                let done = self.catch_up();
                Ok((self, done))
            };
            let Ok((sink, done)) = blocking(write).await else { return };
            self = sink;
            self.telemetry.set_sink(self.number, self.cursor.seq, done.is_ok());
            if let Some(error) = done.as_ref().err().filter(|error| fault.as_ref() != Some(*error)) {
                tracing::error!("{error}");
            }
            fault = done.err();
            if !wakeup.ring(if fault.is_some() { RETRY } else { Duration::MAX }).await {
                return;
            }
        }
    }

    fn catch_up(&mut self) -> Result<()> {
        loop {
            // No snapshot is held while the file is written: it would keep the ledger's log from being cut.
            let (lines, last) = {
                let ledger = Snapshot::take(&self.instance.home)?;
                let last = ledger.last_but(&[])?.min(self.cursor.seq + STRIDE);
                (self.screen.lines(&ledger, &(self.cursor.seq + 1..=last))?, last)
            };
            let mut bytes = Vec::new();
            for line in lines.iter().skip(self.skip) {
                serde_json::to_writer(&mut bytes, line).context("write a lifecycle event")?;
                bytes.push(b'\n');
            }
            if !bytes.is_empty() {
                self.file.append(&bytes)?;
            }
            let is_at_end = last < self.cursor.seq + STRIDE;
            self.cursor.seq = last.max(self.cursor.seq);
            self.skip = 0;
            self.telemetry.set_sink(self.number, self.cursor.seq, true);
            if !bytes.is_empty() || self.cursor.left != self.file.checked {
                self.save()?;
            }
            if is_at_end {
                return Ok(());
            }
        }
    }

    fn save(&mut self) -> Result<()> {
        let cursor = Cursor { left: self.file.checked.clone(), ..self.cursor.clone() };
        let name = self.document.clone();
        let stored = cursor.clone();
        Handle::current()
            .block_on(self.instance.ledger.transact(move |entry| entry.put_document(&name, &stored)))?;
        self.cursor = cursor;
        Ok(())
    }
}
