//! An event that is yet to be added to the ledger.

use serde_json::Value;

/// An event before it has its place in the chain.
pub struct Record {
    pub principal: String,
    pub mission: Option<String>,
    pub kind: &'static str,
    /// An object, with no free text and no fractions.
    pub data: Value,
    /// Free text. The event holds each one's digest, under `NAME_sha256`.
    pub texts: Vec<(&'static str, String)>,
}

impl Record {
    /// An event of no mission, with no free text.
    pub fn new(principal: &str, kind: &'static str, data: Value) -> Self {
        Self { principal: principal.to_owned(), mission: None, kind, data, texts: Vec::new() }
    }

    #[must_use]
    pub fn with_text(mut self, name: &'static str, text: &str) -> Self {
        self.texts.push((name, text.to_owned()));
        self
    }
}
