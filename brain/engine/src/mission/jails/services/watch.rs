//! What a jail's services printed, and the words for how they failed. All that it hears is a bee's.

use std::time::Duration;

use skep_core::mission::diagnosis::missing_tool;
use skep_core::mission::services::Service;
use skep_core::redact::{RedactedStream, Redactor};
use skep_core::terminal::{Inert, inert_line};
use skep_core::untrusted::Untrusted;
use skep_core::{Error, Result};
use skep_proto::v1::service_news::Part;
use skep_proto::v1::{ServiceFault, ServiceNews};

use crate::jail;
use crate::mission::store::capture::Capture;

const TAIL_BYTES: usize = 8 * 1024;
const TAIL_LINES: usize = 8;

#[derive(Default)]
pub struct Faults {
    /// The failure that ended the program, or kept it from starting.
    pub fatal: Option<Error>,
    /// One line for each of the others.
    pub notes: Vec<String>,
}

pub struct ServiceWatch<'a> {
    each: Vec<Heard<'a>>,
    redactor: &'a Redactor,
    log: Option<Capture>,
    /// The service whose line is unfinished in the log.
    writing: Option<usize>,
}

struct Heard<'a> {
    service: &'a Service,
    output: Tail,
    ready_output: Tail,
    fault: Option<ServiceFault>,
}

/// The end of one stream, which is filtered apart so that no other splits a secret in it.
struct Tail {
    inert: Inert,
    redacted: RedactedStream,
    kept: Vec<u8>,
}

impl Tail {
    /// No bytes are the stream's end. Returns the text as it is kept.
    fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let text = match bytes {
            [] => self.redacted.finish(),
            _ => self.redacted.push(self.inert.push(bytes).as_bytes()),
        };
        self.kept.extend_from_slice(&text);
        self.kept.drain(..self.kept.len().saturating_sub(TAIL_BYTES));
        text
    }

    fn last_lines(&self, count: usize) -> Vec<String> {
        let lines = self.kept.rsplit(|byte| *byte == b'\n').map(|line| inert_line(line, 200));
        let mut last: Vec<String> = lines.filter(|line| !line.is_empty()).take(count).collect();
        last.reverse();
        last
    }
}

impl<'a> ServiceWatch<'a> {
    pub fn new(services: &'a [Service], redactor: &'a Redactor, mut log: Option<Capture>) -> Self {
        if let Some(log) = &mut log {
            for (service, number) in services.iter().zip(1..) {
                log.push(format!("[{number}] $ {}\n", shown(redactor, &service.command)).as_bytes(), false);
            }
        }
        let tail = || Tail { inert: Inert::default(), redacted: redactor.stream(), kept: Vec::new() };
        let heard = |service| Heard { service, output: tail(), ready_output: tail(), fault: None };
        Self { each: services.iter().map(heard).collect(), redactor, log, writing: None }
    }

    /// If the news is of progress, gives the line of the service that is starting, or else none.
    pub fn hear(&mut self, news: ServiceNews) -> Option<Option<&'a str>> {
        let number = news.service as usize;
        let heard = self.each.get_mut(number)?;
        let service: &'a Service = heard.service;
        match news.part? {
            Part::Starting(_) => return Some(Some(&service.command)),
            Part::Begun(_) => return Some(None),
            Part::Fault(fault) => heard.fault = Some(fault),
            Part::ReadyOutput(chunk) => drop(heard.ready_output.push(&chunk.data)),
            Part::Output(chunk) => {
                let text = heard.output.push(&chunk.data);
                self.write(number, &text);
            }
        }
        None
    }

    /// Each line of the log starts with its service's number.
    fn write(&mut self, number: usize, text: &[u8]) {
        let Some(log) = &mut self.log else { return };
        let label = format!("[{}] ", number + 1);
        let mut labelled = Vec::new();
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            if self.writing != Some(number) {
                labelled.extend(self.writing.map(|_| b'\n'));
                labelled.extend_from_slice(label.as_bytes());
            }
            labelled.extend_from_slice(line);
            self.writing = (!line.ends_with(b"\n")).then_some(number);
        }
        log.push(&labelled, false);
    }

    pub fn close(self) -> Result<Faults> {
        self.log.map(Capture::finish).transpose()?;
        let mut faults = Faults::default();
        for heard in &self.each {
            let Some(ServiceFault { status, fatal }) = heard.fault else { continue };
            let (what, hint) = heard.failure(status, self.redactor);
            if fatal {
                let lines = heard.output.last_lines(TAIL_LINES);
                let lead = if lines.is_empty() { "It printed nothing" } else { "Its output ends:" };
                let lines: String = lines.iter().map(|line| format!("\n  {line}")).collect();
                faults.fatal.get_or_insert(Error::failed(format!("{what}. {lead}{lines}")).hint(hint));
            } else {
                let last = heard.output.last_lines(1).pop().map(|line| format!(": {line}"));
                faults.notes.push(what + &last.unwrap_or_default());
            }
        }
        Ok(faults)
    }
}

fn shown(redactor: &Redactor, line: &str) -> String {
    inert_line(redactor.text(line), 120)
}

impl Heard<'_> {
    /// What went wrong, and the remedy.
    fn failure(&self, status: Option<i32>, redactor: &Redactor) -> (String, String) {
        let Service { command, ready, timeout_ms } = self.service;
        let name = format!("the service `{}`", shown(redactor, command));
        let lacking = |line: &str, status, tail: &Tail| {
            let error =
                missing_tool(line, status, &Untrusted::from_bytes(&tail.kept)).map(jail::missing_tool)?;
            Some(format!("{}: {}", error.message, error.hint?))
        };
        if let Some(status) = status {
            let usual = "mend its line or what that runs, which must keep running or exit with 0; \
                         to try it: skep jail --no-services -- bash -c LINE";
            let hint = lacking(command, status, &self.output).unwrap_or_else(|| usual.to_owned());
            return (format!("{name} exited with status {status}"), hint);
        }
        let ready = ready.as_deref().unwrap_or_default();
        let said = self.ready_output.last_lines(1).pop().map(|line| format!(" ({line})")).unwrap_or_default();
        let what = format!(
            "{name} was not ready after {}: `{}` never passed{said}",
            humantime::format_duration(Duration::from_millis(*timeout_ms)),
            shown(redactor, ready),
        );
        let usual = "see that the readiness command asks the port or socket that the service opens; \
                     a slow service needs a longer `timeout`, or --ready-timeout";
        (what, lacking(ready, 127, &self.ready_output).unwrap_or_else(|| usual.to_owned()))
    }
}
