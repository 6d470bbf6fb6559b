//! Verifies an exported ledger, which needs no brain.

use std::io::{BufRead, Read};

use skep_fleet::PublicKey;
use skep_proto::v1::AuditVerdict;

use super::{Event, Follower, Head};

const MAX_LINE_BYTES: u64 = 4 * 1024 * 1024;

/// Without `key`, the export's own key is taken, and `head` must be its last event: anyone can
/// sign a chain, and add to one.
pub fn verify_export(
    mut export: impl BufRead,
    key: Option<&PublicKey>,
    head: Option<String>,
) -> AuditVerdict {
    let mut chain = Follower::new(head.clone());
    let verify = || {
        let mut signed: Option<Head> = None;
        for number in 1.. {
            let mut line = String::new();
            match export.by_ref().take(MAX_LINE_BYTES).read_line(&mut line) {
                Ok(0) => break,
                Ok(_) => {}
                Err(cause) => return Err(format!("could not read line {number}: {cause}")),
            }
            let line = line.trim_start_matches('\u{feff}').trim();
            match (&signed, serde_json::from_str::<Event>(line)) {
                _ if line.is_empty() => {}
                (Some(_), _) => return Err(format!("line {number} comes after the signed head")),
                (None, _) if line.starts_with('[') => {
                    return Err(format!(
                        "line {number} starts an array: export without --json, for one event a line"
                    ));
                }
                (None, Ok(_)) if repeats_a_field(line) => {
                    return Err(format!("line {number} was edited: it repeats a field"));
                }
                (None, Ok(event)) => chain.follow(&event)?,
                (None, Err(cause)) => {
                    let format = serde_json::from_str::<serde_json::Value>(line)
                        .ok()
                        .and_then(|it| it["v"].as_u64()?.try_into().ok());
                    super::require_known(&format!("line {number}"), format.unwrap_or_default())?;
                    let neither =
                        |_| format!("line {number} is neither an event nor the signed head: {cause}");
                    signed = Some(serde_json::from_str(line).map_err(neither)?);
                }
            }
        }
        let signed = signed.ok_or("the tail was cut: the signed head is missing")?;
        let own = signed.key.parse::<PublicKey>().map_err(|_| "the signed head's key is malformed")?;
        chain.finish(&signed, key.unwrap_or(&own)).map_err(|problem| match key {
            Some(key) if *key != own => format!("{problem}; for another brain's export, give its --key"),
            _ => problem,
        })?;
        if key.is_none() && !head.is_some_and(|head| head.trim().eq_ignore_ascii_case(&chain.head)) {
            return Err(format!("the chain is whole, but nothing vouches for its signer {own}: give --key"));
        }
        Ok(())
    };
    let result = { verify }();
    chain.verdict(result)
}

/// A parser keeps the last of two fields with one name, so no hash covers the first, which a reader may believe.
fn repeats_a_field(line: &str) -> bool {
    let fields = |json: &str| {
        let unescaped = json.replace(r"\\", "").replace(r#"\""#, "");
        unescaped.split('"').step_by(2).map(|outside| outside.matches(':').count()).sum::<usize>()
    };
    serde_json::from_str::<serde_json::Value>(line)
        .is_ok_and(|kept| fields(&kept.to_string()) != fields(line))
}
