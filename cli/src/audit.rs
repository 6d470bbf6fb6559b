//! `skep audit`: lists, exports and verifies the ledger.

use std::io::BufReader;
use std::path::Path;

use serde_json::Value;
use skep_core::chain::verify_export;
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::terminal::{inert, inert_line};
use skep_core::{Error, Result};
use skep_fleet::{Identity, PublicKey};
use skep_proto::v1::{AuditExportRequest, AuditVerdict, AuditVerifyRequest};

use crate::arguments::Audit;
use crate::connect::{Remote, connect};
use crate::output::{self, DONE, FAILED, Filter, Output};

pub async fn dispatch(command: Audit, output: Output) -> Result<u8> {
    let brain = async || connect(&Home::from_environment()?.prepare()?).await;
    let (is_listing, mission) = match command {
        Audit::List { mission } => (true, mission),
        Audit::Export => (false, None),
        Audit::Verify { head: Some(head), .. }
            if head.trim().len() != 64 || !head.trim().bytes().all(|c| c.is_ascii_hexdigit()) =>
        {
            return Err(Error::usage("--head takes the 64 hex digits that `skep audit verify` prints"));
        }
        Audit::Verify { file: Some(file), head, key } => {
            return conclude(&verify_file(&file, head, key)?, output);
        }
        Audit::Verify { head, .. } => {
            return conclude(
                brain().await?.audit_verify(AuditVerifyRequest { head }).await.remote()?.get_ref(),
                output,
            );
        }
    };
    let mut brain = brain().await?;
    let mut lines = brain.audit_export(AuditExportRequest { mission }).await.remote()?.into_inner();
    let mut all = Vec::new();
    let mut filter = Filter::to(&std::io::stdout());
    while let Some(line) = lines.message().await.remote()? {
        let value: Value = serde_json::from_slice(&line.data).context("read an event")?;
        match (is_listing, output.json) {
            (true, _) if value.get("seq").is_none() => {}
            (_, true) => all.push(value),
            (true, false) => output::write(inert(describe(&value)).as_bytes())?,
            (false, false) => output::write(&filter.pass(&line.data))?,
        }
    }
    output.result(&all, String::new)
}

pub fn describe(event: &Value) -> String {
    let field = |name: &str| inert_line(event[name].as_str().unwrap_or("-"), 60);
    let is_brief = |(name, value): &(&String, &Value)| {
        !name.ends_with("_sha256") && !value.is_null() && !value.is_object() && !value.is_array()
    };
    let data = event["data"].as_object().into_iter().flatten().filter(is_brief);
    let data: Vec<String> =
        data.map(|(name, value)| format!("{name}={}", value.to_string().trim_matches('"'))).collect();
    let seq = event["seq"].to_string();
    let data = inert_line(data.join(" "), 300);
    format!(
        "{seq:>5}  {}  {:12}  {:17}  {}  {data}\n",
        field("time"),
        field("mission"),
        field("kind"),
        field("principal")
    )
}

/// It needs no brain, and creates nothing.
fn verify_file(file: &Path, head: Option<String>, key: Option<String>) -> Result<AuditVerdict> {
    let export = std::fs::File::open(file)
        .map_err(|cause| Error::usage(format!("could not read {}: {cause}", file.display())))?;
    Ok(verify_export(BufReader::new(export), key_or_own(key)?.as_ref(), head))
}

/// What `--key` gives, or else this home's key, if it has one.
pub fn key_or_own(key: Option<String>) -> Result<Option<PublicKey>> {
    let given =
        key.map(|key| key.parse().map_err(|cause| Error::usage(format!("--key: {cause}")))).transpose()?;
    Ok(given
        .or_else(|| Some(Identity::load(&Home::from_environment().ok()?.identity_file()).ok()?.public_key())))
}

fn conclude(verdict: &AuditVerdict, output: Output) -> Result<u8> {
    output.result(verdict, || match &verdict.problem {
        None => format!("ok: {} events, signed\nhead: {}\n", verdict.events, verdict.head),
        Some(problem) => format!("not verified: {problem}\n"),
    })?;
    Ok(if verdict.ok { DONE } else { FAILED })
}
