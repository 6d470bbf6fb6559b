//! `skep receipt`: shows a mission's receipt, and verifies one anywhere, offline.

use std::path::Path;

use serde_json::{Value, json};
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::receipt::{Envelope, commit_of};
use skep_core::terminal::inert;
use skep_core::{Error, Result, document};
use skep_git::Source;

use crate::arguments::Receipt;
use crate::audit::key_or_own;
use crate::connect::{Remote, connect, named};
use crate::output::{FAILED, Output};

pub async fn dispatch(command: Receipt, output: Output) -> Result<u8> {
    match command {
        Receipt::Show(id) => {
            let mut brain = connect(&Home::from_environment()?.prepare()?).await?;
            let id = crate::newest::resolve(&mut brain, id.id).await?;
            let reply = brain.receipt(named(&id)).await.remote()?.into_inner();
            let envelope: Envelope = serde_json::from_str(&reply.envelope).context("read the receipt")?;
            let statement = envelope
                .open(&reply.key.parse().context("read the brain's key")?)
                .context("read the receipt")?;
            output.result(&envelope, || inert(format!("{statement:#}\n")))
        }
        Receipt::Verify { file, key, commit } => verify(&file, key, commit.as_deref(), output),
    }
}

fn verify(file: &Path, key: Option<String>, commit: Option<&str>, output: Output) -> Result<u8> {
    let no_key = || {
        Error::usage("nothing says who must have signed it")
            .hint("give --key, with what `skep peer id` prints on that brain")
    };
    let key = key_or_own(key)?.ok_or_else(no_key)?;
    let name = file.display().to_string();
    let opened =
        std::fs::File::open(file).map_err(|cause| Error::usage(format!("could not read {name}: {cause}")))?;
    let envelope = serde_json::from_str::<Envelope>(&document::text(&name, opened)?);
    let in_hand = commit.map(pin).transpose()?;
    let not_one =
        |cause| format!("it is not the envelope that `skep receipt show ID --json` prints: {cause}");
    let verdict =
        envelope.map_err(not_one).and_then(|envelope| envelope.open(&key)).and_then(
            |statement| match &in_hand {
                Some(commit) if commit != commit_of(&statement) => {
                    Err(format!("it is for the commit {}, not {commit}", commit_of(&statement)))
                }
                _ => Ok(statement),
            },
        );
    match verdict {
        Ok(statement) => {
            let result = json!({ "ok": true, "key": key.to_string(), "commit": commit_of(&statement), "statement": statement });
            output.result(&result, || inert(format!("ok: signed by {key}\n{}", describe(&statement))))
        }
        Err(problem) => output
            .result(&json!({ "ok": false, "problem": problem }), || {
                inert(format!("not verified: {problem}\n"))
            })
            .map(|_| FAILED),
    }
}

/// A whole id needs no repository.
fn pin(commit: &str) -> Result<String> {
    if commit.len() == 40 && commit.bytes().all(|c| c.is_ascii_hexdigit()) {
        return Ok(commit.to_ascii_lowercase());
    }
    let unknown = |_| {
        Error::usage(format!("--commit {commit} is not a commit here")).hint("fetch it, or give its whole id")
    };
    Source::open(Path::new(".")).and_then(|source| source.pin(Some(commit))).map_err(unknown)
}

fn describe(statement: &Value) -> String {
    let about = &statement["predicate"];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let checks = match about["checks"].as_array() {
        Some(checks) if about["checked"] == true => {
            checks.iter().map(|check| format!("passed: {}\n", check["command"])).collect()
        }
        _ => "unchecked: no check ran on this commit\n".to_owned(),
    };
    let sentences =
        ["doubts", "shown"].map(|part| about["proof"][part].as_array()).into_iter().flatten().flatten();
    let tests: String = sentences.map(|sentence| format!("tests: {}\n", text(sentence))).collect();
    let settled =
        |it: &Value| format!("criterion {}: settled by a {}\n", text(&it["id"]), text(&it["settled_by"]));
    let criteria: String = about["criteria"].as_array().into_iter().flatten().map(settled).collect();
    format!(
        "mission: {}\ncommit: {}\nbase: {}\n{checks}{tests}{criteria}",
        text(&about["mission"]),
        commit_of(statement),
        text(&about["base"])
    )
}
