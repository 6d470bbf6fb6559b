//! `skep knowledge add`: reads the files here, and has the brain take each in.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use skep_core::error::Kind;
use skep_core::knowledge::{is_readable, too_large};
use skep_core::terminal::{inert, inert_line};
use skep_core::{Error, Result};
use skep_proto::MAX_DOCUMENT_BYTES;
use skep_proto::v1::{AddEntryRequest, ListEntriesRequest};
use tonic::{Code, Response, Status};
use walkdir::WalkDir;

use crate::connect::{Knowledge, Remote};
use crate::output::{self, DONE, FAILED, Output, note, tell};
use crate::report::count;

const MAX_FILES: usize = 10_000;
/// For one document.
const MAX_WAIT: Duration = Duration::from_mins(15);
/// Not worth a word.
const SHORT_WAIT: Duration = Duration::from_secs(2);

enum Source {
    Url(String),
    File(PathBuf),
    /// With why it can't be read.
    Lost(PathBuf, String),
}

/// `like` holds all but each request's source and content.
pub async fn all(
    brain: &mut Knowledge,
    words: &[String],
    like: &AddEntryRequest,
    output: Output,
) -> Result<u8> {
    let sources = words.iter().map(|word| expand(word)).collect::<Result<Vec<_>>>()?;
    if like.repo.is_some() {
        // A wrong --repo is told once, and not for each file.
        let probe = ListEntriesRequest {
            repo: like.repo.clone(),
            unvetted: true,
            environment: like.environment.clone(),
        };
        patiently(async || brain.list_entries(probe.clone()).await).await?;
    }
    let is_single = words.len() == 1 && !Path::new(&words[0]).is_dir();
    let mut results = Vec::new();
    let mut status = DONE;
    for source in sources.into_iter().flatten() {
        let (name, content) = match source {
            Source::Url(url) => (url, Ok(None)),
            Source::File(path) => (path.display().to_string(), read(&path).map(Some)),
            Source::Lost(path, why) => (path.display().to_string(), Err(Error::usage(why))),
        };
        // What comes before `@` may be a password, and a query may hold a key.
        let shown = match content {
            Ok(None) => inert_line(
                name.split('?').next().and_then(|url| url.rsplit('@').next()).unwrap_or_default(),
                300,
            ),
            _ => inert_line(&name, 300),
        };
        let add = async {
            let request = AddEntryRequest { source: name, content: content?.map(Into::into), ..like.clone() };
            patiently(async || brain.add_entry(request.clone()).await).await
        };
        match add.await {
            Ok(added) => {
                let entry = added.entry.unwrap_or_default();
                if !output.json {
                    let line = format!("{:8}  {}  {:8}  {shown}\n", added.outcome, entry.id, entry.tier);
                    output::write(inert(line).as_bytes())?;
                }
                let mut result = json!(entry);
                result["outcome"] = added.outcome.into();
                results.push(result);
            }
            Err(error) => {
                let error = Error {
                    kind: Kind::Failed,
                    message: format!("could not add {shown}: {}", error.message),
                    ..error
                };
                if is_single {
                    return Err(error);
                }
                status = FAILED;
                Output { json: false }.fail(&error);
                results.push(json!({ "source": shown, "outcome": "failed", "error": error.message, "hint": error.hint }));
            }
        }
    }
    if results.iter().any(|result| result["tier"] == "unvetted") {
        tell("Bees can search an unvetted entry. To let one enter their prompts: skep knowledge vet ID");
    }
    let printed = if is_single { results.pop().unwrap_or_default() } else { Value::from(results) };
    output.result(&printed, String::new).map(|_| status)
}

/// Asks again for as long as the brain says when to, so that a large folder is slowed and not refused.
async fn patiently<T>(mut ask: impl AsyncFnMut() -> Result<Response<T>, Status>) -> Result<T> {
    let mut waited = Duration::ZERO;
    loop {
        let answer = ask().await;
        let wait = answer.as_ref().err().and_then(retry_after);
        let Some(wait) = wait.filter(|wait| waited + *wait <= MAX_WAIT) else {
            return answer.remote().map(Response::into_inner);
        };
        if wait > SHORT_WAIT {
            note(&format!("the brain limits requests: waiting {} s", wait.as_secs()));
        }
        tokio::time::sleep(wait).await;
        waited += wait;
    }
}

fn retry_after(status: &Status) -> Option<Duration> {
    let value = status.metadata().get("retry-after").filter(|_| status.code() == Code::ResourceExhausted)?;
    let seconds: u32 = value.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.max(1).into()))
}

fn expand(word: &str) -> Result<Vec<Source>> {
    if word.contains("://") {
        return Ok(vec![Source::Url(word.trim().split('#').next().unwrap_or_default().to_owned())]);
    }
    let path = Path::new(word)
        .canonicalize()
        .map_err(|cause| Error::usage(format!("could not read {word}: {cause}")))?;
    if !path.is_dir() {
        return Ok(vec![Source::File(path)]);
    }
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules")
    };
    let mut sources = Vec::new();
    let mut others = 0;
    for entry in WalkDir::new(&path).sort_by_file_name().into_iter().filter_entry(is_wanted) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            // A link in a repository can lead to any of the operator's files.
            Ok(entry) if entry.file_type().is_file() && is_readable(entry.path()) => {
                sources.push(Source::File(entry.into_path()))
            }
            Ok(_) => others += 1,
            Err(cause) => sources.push(Source::Lost(
                cause.path().unwrap_or(&path).to_owned(),
                std::io::Error::from(cause).kind().to_string(),
            )),
        }
        if sources.len() > MAX_FILES {
            return Err(Error::usage(format!("{word} holds over the limit of {MAX_FILES} documents"))
                .hint("add its folders one at a time"));
        }
    }
    if others > 0 {
        note(&format!(
            "left out {} of {word}: links, and what is not Markdown, text, HTML or PDF",
            count(others, "file")
        ));
    }
    if sources.is_empty() {
        return Err(Error::failed(format!("{word} holds no Markdown, text, HTML or PDF file")));
    }
    Ok(sources)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let read = File::open(path).and_then(|file| skep_core::bounded::read(file, MAX_DOCUMENT_BYTES as u64));
    read.map_err(|cause| Error::usage(cause.to_string()))?.ok_or_else(too_large)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(code: Code, retry_after: &str) -> Status {
        let mut status = Status::new(code, "too many requests");
        status.metadata_mut().insert("retry-after", retry_after.parse().unwrap());
        status
    }

    /// What comes of a brain that refuses once, and whether a second has passed.
    async fn after(refusal: Status) -> (bool, bool) {
        let began = std::time::Instant::now();
        let mut answers = vec![Ok(Response::new(())), Err(refusal)];
        let is_added = patiently(async || answers.pop().unwrap()).await.is_ok();
        (is_added, answers.is_empty() && began.elapsed() >= Duration::from_secs(1))
    }

    #[tokio::test]
    async fn only_a_refusal_that_names_a_bearable_wait_is_waited_out() {
        assert_eq!(after(refusal(Code::ResourceExhausted, "1")).await, (true, true));
        assert_eq!(after(refusal(Code::ResourceExhausted, "86400")).await, (false, false));
        assert_eq!(after(refusal(Code::PermissionDenied, "1")).await, (false, false));
        assert_eq!(after(Status::resource_exhausted("the quota is spent")).await, (false, false));
    }
}
