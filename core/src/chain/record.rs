//! An event that is yet to be added to the ledger.

use serde_json::Value;

use super::EventKind;
use crate::principal::Principal;

/// An event before it has its place in the chain.
pub struct Record {
    pub principal: Principal,
    pub mission: Option<String>,
    pub kind: EventKind,
    /// An object, with no free text and no fractions.
    pub data: Value,
    /// Free text. The event holds each one's digest, under `NAME_sha256`.
    pub texts: Vec<(&'static str, String)>,
}

impl Record {
    /// An event of no mission, with no free text.
    pub fn new(principal: &Principal, kind: EventKind, data: Value) -> Self {
        Self { principal: principal.clone(), mission: None, kind, data, texts: Vec::new() }
    }

    #[must_use]
    pub fn with_text(mut self, name: &'static str, text: &str) -> Self {
        self.texts.push((name, text.to_owned()));
        self
    }
}
