//! A mission's receipt: an in-toto statement in a DSSE envelope, signed by the brain.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skep_fleet::{Identity, PublicKey};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:skep:receipt:v1";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Signature {
    /// A hint only. The verifier brings the key.
    #[serde(default)]
    keyid: String,
    sig: String,
}

/// What DSSE signs: the type and the payload, each after its length.
fn signed_bytes(kind: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), payload].concat()
}

/// DSSE has verifiers take either alphabet.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()
}

impl Envelope {
    pub fn sign(identity: &Identity, commit: &str, tree: &str, predicate: Value) -> Self {
        let subject = json!([
            { "name": "commit", "digest": { "gitCommit": commit } },
            { "name": "tree", "digest": { "gitTree": tree } },
        ]);
        let statement = json!({ "_type": STATEMENT_TYPE, "subject": subject, "predicateType": PREDICATE_TYPE, "predicate": predicate });
        let payload = statement.to_string();
        let sig = STANDARD.encode(identity.sign(&signed_bytes(PAYLOAD_TYPE, payload.as_bytes())));
        let signatures = vec![Signature { keyid: identity.public_key().to_string(), sig }];
        Self { payload_type: PAYLOAD_TYPE.to_owned(), payload: STANDARD.encode(payload), signatures }
    }

    /// The statement, if `key` signed it. The error describes the problem.
    pub fn open(&self, key: &PublicKey) -> Result<Value, String> {
        let payload = decode(&self.payload).ok_or("its payload is not base64")?;
        let signed = signed_bytes(&self.payload_type, &payload);
        if !self
            .signatures
            .iter()
            .filter_map(|signature| decode(&signature.sig))
            .any(|sig| key.verifies(&signed, &sig))
        {
            return Err(format!("it was changed, or was not signed by {key}"));
        }
        let statement: Value = serde_json::from_slice(&payload).map_err(|_| "its payload is not JSON")?;
        if self.payload_type != PAYLOAD_TYPE
            || statement["_type"] != STATEMENT_TYPE
            || statement["predicateType"] != PREDICATE_TYPE
        {
            return Err("it is signed, but is not a receipt that this version of Skep can read".to_owned());
        }
        Ok(statement)
    }
}

/// The commit that a statement is about.
pub fn commit_of(statement: &Value) -> &str {
    statement["subject"][0]["digest"]["gitCommit"].as_str().unwrap_or_default()
}
