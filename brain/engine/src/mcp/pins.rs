//! What each tool was declared to be when it was first used, or last accepted.

use serde::{Deserialize, Serialize};
use serde_json::json;
use skep_core::Result;
use skep_core::chain::{EventKind, Record};
use skep_core::principal::Principal;

use super::Declared;
use crate::ledger::Entry;

#[derive(Serialize, Deserialize)]
pub struct Pin {
    pub sha256: String,
    pub declaration: String,
}

pub fn find(entry: &Entry<'_>, tool: &str) -> Result<Option<Pin>> {
    entry.document(&format!("tool {tool}"))
}

pub fn put(
    entry: &mut Entry<'_>,
    principal: &Principal,
    kind: EventKind,
    tool: &str,
    declared: Declared,
) -> Result<()> {
    entry.append(Record::new(
        principal,
        kind,
        json!({ "tool": tool, "declaration_sha256": declared.sha256 }),
    ))?;
    entry.put_document(&format!("tool {tool}"), &Pin { sha256: declared.sha256, declaration: declared.text })
}

/// Whether a bee may have the tool. One that has no pin gets one.
pub fn admit(entry: &mut Entry<'_>, principal: &Principal, tool: &str, declared: Declared) -> Result<bool> {
    match find(entry, tool)? {
        Some(pin) => Ok(pin.sha256 == declared.sha256),
        None => put(entry, principal, EventKind::ToolPinned, tool, declared).map(|()| true),
    }
}
