//! The brain's log: one line an event, as text or JSON, inert and without secrets.
//!
//! A thread of its own writes the lines, so a reader that stalls costs lines and never holds the brain up.

use std::fmt::Debug;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use serde_json::{Map, Value};
use skep_core::Result;
use skep_core::error::Context;
use skep_core::redact::Redactor;
use skep_core::scan::mask;
use skep_core::terminal::{inert, inert_line};
use skep_server::config::telemetry::{Level, LogFormat};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{self, Layer};
use tracing_subscriber::prelude::*;

const MAX_WAITING_LINES: usize = 4096;
const MAX_VALUE_CHARS: usize = 2000;
const LAST_LINES: Duration = Duration::from_secs(1);

enum Note {
    Line(String),
    /// Dropped once all before it is written.
    Mark(SyncSender<()>),
}

/// Lines wait until [`Self::open`]. Dropping it waits a moment for the last ones.
pub struct Log {
    queue: SyncSender<Note>,
    unopened: Option<Receiver<Note>>,
}

impl Log {
    pub fn install(format: LogFormat, level: Level, redactor: Redactor) -> Self {
        let level = match level {
            Level::Error => LevelFilter::ERROR,
            Level::Warn => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
        };
        // Libraries' chatter can quote headers. rmcp quotes the requests that it refuses, so a bee could fill the log.
        let targets = Targets::new()
            .with_default(level.min(LevelFilter::WARN))
            .with_target("skep", level)
            .with_target("rmcp", LevelFilter::OFF);
        let (queue, notes) = mpsc::sync_channel(MAX_WAITING_LINES);
        let lines = Lines { format, redactor, queue: queue.clone(), dropped: AtomicU64::new(0) };
        tracing_subscriber::registry().with(lines).with(targets).init();
        Self { queue, unopened: Some(notes) }
    }

    pub fn open(&mut self) -> Result<()> {
        let Some(notes) = self.unopened.take() else { return Ok(()) };
        let write = move || {
            for note in notes {
                match note {
                    // A line that can't be written, as on a full disk, has nowhere to be reported.
                    Note::Line(line) => drop(std::io::stderr().write_all(line.as_bytes())),
                    Note::Mark(reached) => drop(reached),
                }
            }
        };
        std::thread::Builder::new()
            .name("log".into())
            .spawn(write)
            .map(drop)
            .context("start the log's thread")
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let (mark, reached) = mpsc::sync_channel(0);
        if self.unopened.is_none() && self.queue.try_send(Note::Mark(mark)).is_ok() {
            let _ = reached.recv_timeout(LAST_LINES);
        }
    }
}

struct Lines {
    format: LogFormat,
    redactor: Redactor,
    queue: SyncSender<Note>,
    /// Since the last line that found room.
    dropped: AtomicU64,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let mut fields = Fields { redactor: &self.redactor, values: Map::new() };
        event.record(&mut fields);
        let mut values = fields.values;
        let dropped = self.dropped.swap(0, Ordering::Relaxed);
        values.extend((dropped > 0).then(|| ("dropped_lines".to_owned(), dropped.into())));
        let time = format!("{:.3}", jiff::Timestamp::now());
        let level = event.metadata().level().as_str();
        let line = match self.format {
            LogFormat::Json => {
                let own = [("time", &time[..]), ("level", level), ("target", event.metadata().target())];
                values.extend(own.map(|(name, value)| (name.to_owned(), value.into())));
                format!("{}\n", Value::Object(values))
            }
            LogFormat::Text => {
                let message = values.remove("message").unwrap_or_default();
                let rest: String = values
                    .iter()
                    .flat_map(|(name, value)| [format!(" {name}="), value.to_string()])
                    .collect();
                format!("{time} {level:5} {}{rest}\n", message.as_str().unwrap_or_default())
            }
        };
        if self.queue.try_send(Note::Line(line)).is_err() {
            self.dropped.fetch_add(dropped + 1, Ordering::Relaxed);
        }
    }
}

struct Fields<'a> {
    redactor: &'a Redactor,
    values: Map<String, Value>,
}

impl Visit for Fields<'_> {
    fn record_str(&mut self, field: &Field, text: &str) {
        // Masked once it is inert, so that an escape sequence can't split a secret, and before it is cut.
        let line = inert_line(mask(self.redactor, &inert(text)), MAX_VALUE_CHARS);
        self.values.insert(field.name().to_owned(), line.into());
    }

    fn record_u64(&mut self, field: &Field, number: u64) {
        self.values.insert(field.name().to_owned(), number.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_stalls_costs_lines_and_the_next_line_says_how_many() {
        let (queue, notes) = mpsc::sync_channel(1);
        let lines =
            Lines { format: LogFormat::Text, redactor: Redactor::default(), queue, dropped: 0.into() };
        let next = || match notes.try_recv() {
            Ok(Note::Line(line)) => line.split_once(' ').unwrap().1.to_owned(),
            _ => panic!("no line waits"),
        };
        tracing::subscriber::with_default(tracing_subscriber::registry().with(lines), || {
            (1..=3).for_each(|number| tracing::warn!("line {number}"));
            assert_eq!(next(), "WARN  line 1\n");
            tracing::warn!("line 4");
            assert_eq!(next(), "WARN  line 4 dropped_lines=2\n");
        });
    }
}
