//! Turns a document into an entry's text. PDF and HTML are parsed by `skep-bee`, in a jail with no link.

use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;
use skep_core::knowledge::{Format, format_of, too_large};
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use skep_proto::{MAX_DOCUMENT_BYTES, MAX_ENTRY_BYTES};
use skep_sandbox::cgroup;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use unicode_normalization::UnicodeNormalization;

use super::Knowledge;
use crate::jail::{BEE, Jailer, OneShot, Outcome, View};
use crate::settings::Settings;

const MEMORY_BYTES: u64 = 1 << 30;
const TIMEOUT: Duration = Duration::from_mins(1);
static PARSERS: Semaphore = Semaphore::const_new(4);

/// As a `Content-Type` or a `<meta>` gives it.
static CHARSET: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?i-u)charset\s*=\s*["']?([\w-]+)"#).ok());

pub struct Document {
    format: Format,
    media_type: String,
    bytes: Bytes,
}

impl Document {
    pub(crate) fn of_file(name: &str, bytes: Bytes) -> Self {
        Self::of_download(name, None, bytes)
    }

    pub(crate) fn of_download(name: &str, media_type: Option<String>, bytes: Bytes) -> Self {
        let media_type = media_type.unwrap_or_default().to_lowercase();
        let format = match media_type.split(';').next().unwrap_or_default().trim() {
            _ if bytes.starts_with(b"%PDF-") => Format::Pdf,
            "application/pdf" => Format::Pdf,
            "text/html" | "application/xhtml+xml" => Format::Html,
            _ => format_of(name.as_ref()).unwrap_or(Format::Text),
        };
        Self { format, media_type, bytes }
    }

    fn decoded(&self) -> Result<String> {
        let head = if self.format == Format::Html { &self.bytes[..self.bytes.len().min(1024)] } else { &[] };
        let declared = [self.media_type.as_bytes(), head]
            .into_iter()
            .find_map(|text| Encoding::for_label(CHARSET.as_ref()?.captures(text)?.get(1)?.as_bytes()));
        let (text, encoding, is_flawed) =
            declared.map_or(UTF_8, Encoding::output_encoding).decode(&self.bytes);
        if is_flawed || text.contains('\0') {
            let error = Error::usage(format!("it is not {} text", encoding.name()));
            return Err(error.hint("save it as UTF-8 text, Markdown or HTML, or as PDF"));
        }
        Ok(text.into_owned())
    }
}

impl Knowledge {
    /// An error completes the sentence "could not add FILE: …".
    pub(super) async fn text_of(&self, config: &Settings, document: Document) -> Result<String> {
        let text = match document.format {
            _ if document.bytes.len() > MAX_DOCUMENT_BYTES => return Err(too_large()),
            _ if document.bytes.is_empty() => return Err(Error::usage("it is empty")),
            Format::Text => document.decoded()?,
            Format::Html => self.extract(config, "html", document.decoded()?.as_bytes()).await?,
            Format::Pdf => self.extract(config, "pdf", &document.bytes).await?,
        };
        if text.len() > MAX_ENTRY_BYTES {
            let error = Error::usage(format!("its text is over the limit of {} MiB", MAX_ENTRY_BYTES >> 20));
            return Err(error.hint("split it into several files"));
        }
        match tidy(&text) {
            text if !text.is_empty() => Ok(text),
            _ if document.format == Format::Pdf => {
                Err(Error::usage("it has no text").hint("a scan needs OCR first"))
            }
            _ => Err(Error::usage("it is empty of text")),
        }
    }

    async fn extract(&self, config: &Settings, format: &str, bytes: &[u8]) -> Result<String> {
        let jailer = Jailer::new(&self.instance.home, config, &self.instance.activity)?;
        let _turn = PARSERS.acquire().await;
        let one_shot = OneShot {
            view: View::of_libraries(&self.instance.home, config),
            mounts: vec![jailer.bee_mount()],
            program: BEE,
            arguments: &["extract"],
            limits: cgroup::Limits { memory_bytes: MEMORY_BYTES, processes: 16, cpus: 1.0 },
            address_space: MEMORY_BYTES,
            timeout: TIMEOUT,
            request: [format.as_bytes(), b"\n", bytes].concat(),
            max_reply_bytes: MAX_ENTRY_BYTES as u64 + 64,
        };
        let problem = match jailer.one_shot(one_shot, &CancellationToken::new()).await? {
            Outcome::Replied(reply) => {
                match String::from_utf8_lossy(&reply).split_once('\n').unwrap_or_default() {
                    ("text", text) => return Ok(text.to_owned()),
                    (_, problem) => inert_line(problem, 300),
                }
            }
            Outcome::Stopped => "reading it took over the limit of 1 minute".to_owned(),
            Outcome::OutOfMemory => "reading it took over the limit of 1 GiB of memory".to_owned(),
            Outcome::Died(words) => {
                let error = Error::usage(format!("its reader's jail ended with {words}"));
                return Err(error.hint("if `skep doctor` finds no fault, the document is damaged"));
            }
        };
        Err(Error::usage(problem))
    }
}

/// Without what differs between two saves of one text: line ends, blank space around lines, no-break
/// spaces, soft hyphens, and how an accent is encoded.
pub fn tidy(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace(['\0', '\u{ad}'], "");
    let text = text.replace(['\u{a0}', '\u{2007}', '\u{202f}'], " ");
    let lines: Vec<&str> = text.lines().map(str::trim_end).collect();
    lines.join("\n").trim_matches('\n').nfc().collect()
}
