//! Events, signed heads, and the pure rules that make them a chain.

mod export;
mod kind;
mod record;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skep_fleet::{Identity, PublicKey};
use skep_proto::v1::AuditVerdict;

pub use self::export::verify_export;
pub use self::kind::EventKind;
pub use self::record::Record;
use crate::terminal::inert_line;

pub const FORMAT: u32 = 1;
/// What the first event has for the hash of the one before.
pub const ORIGIN: &str = "0000000000000000000000000000000000000000000000000000000000000000";

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// An event as it is stored, exported and hashed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    pub v: u32,
    pub seq: u64,
    pub time: String,
    pub principal: String,
    pub mission: Option<String>,
    pub kind: String,
    pub data: Value,
    pub prev: String,
    pub hash: String,
}

impl Event {
    /// Gives `None` for a kind that another version wrote. The chain is verified all the same.
    pub fn known_kind(&self) -> Option<EventKind> {
        self.kind.parse().ok()
    }

    /// The SHA-256 of every other field, as compact JSON with sorted keys.
    pub fn computed_hash(&self) -> String {
        let Self { v, seq, time, principal, mission, kind, data, prev, hash: _ } = self;
        let mut covered = json!({
            "v": v, "seq": seq, "time": time, "principal": principal,
            "mission": mission, "kind": kind, "data": data, "prev": prev,
        });
        covered.sort_all_objects();
        digest(covered.to_string())
    }
}

/// A brain's word that its ledger had `events` events, the last with the hash `head`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    pub v: u32,
    pub events: u64,
    pub head: String,
    pub key: String,
    pub signature: String,
}

impl Head {
    pub fn sign(identity: &Identity, events: u64, head: String) -> Self {
        let key = identity.public_key().to_string();
        let unsigned = Self { v: FORMAT, events, head, key, signature: String::new() };
        Self { signature: hex::encode(identity.sign(unsigned.message().as_bytes())), ..unsigned }
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        let signature = hex::decode(&self.signature).unwrap_or_default();
        self.key == key.to_string() && key.verifies(self.message().as_bytes(), &signature)
    }

    fn message(&self) -> String {
        format!("skep-ledger-head-v{} {} {}", self.v, self.events, self.head)
    }
}

pub fn require_known(what: &str, format: u32) -> Result<(), String> {
    if format > FORMAT {
        Err(format!("{what} has format {format}, which needs a newer Skep"))
    } else {
        Ok(())
    }
}

/// Follows a chain from its first event. Each error describes a problem.
pub struct Follower {
    pub events: u64,
    pub head: String,
    /// Hashes that must occur and have not yet.
    awaited: Vec<String>,
}

impl Follower {
    pub fn new(awaited: impl IntoIterator<Item = String>) -> Self {
        let hashes = awaited.into_iter().map(|hash| hash.trim().to_ascii_lowercase());
        Self { events: 0, head: ORIGIN.to_owned(), awaited: hashes.filter(|hash| hash != ORIGIN).collect() }
    }

    pub fn follow(&mut self, event: &Event) -> Result<(), String> {
        let due = self.events + 1;
        require_known(&format!("event {due}"), event.v)?;
        if event.seq != due {
            return Err(format!("event {due} was removed or moved: event {} is in its place", event.seq));
        }
        if event.computed_hash() != event.hash {
            return Err(format!("event {due} was edited: it does not match its hash"));
        }
        if event.prev != self.head {
            return Err(format!("event {due} does not follow the one before it, which was replaced"));
        }
        self.awaited.retain(|hash| *hash != event.hash);
        self.events = due;
        self.head = event.hash.clone();
        Ok(())
    }

    /// Reports how far the chain was followed, and the problem that `result` holds, if any.
    pub fn verdict(self, result: Result<(), String>) -> AuditVerdict {
        let problem = result.err().map(|problem| inert_line(problem, 400));
        AuditVerdict { ok: problem.is_none(), events: self.events, head: self.head, problem }
    }

    pub fn finish(&self, signed: &Head, key: &PublicKey) -> Result<(), String> {
        require_known("the head", signed.v)?;
        if !signed.is_signed_by(key) {
            return Err(format!("the head is not signed by {key}"));
        }
        if signed.events > self.events {
            return Err(format!(
                "the tail was cut: {} events were signed, {} remain",
                signed.events, self.events
            ));
        }
        if (signed.events, &signed.head) != (self.events, &self.head) {
            return Err(format!("the signed head is event {}, not this chain's last", signed.events));
        }
        match self.awaited.first() {
            Some(hash) => {
                Err(format!("no event has the hash {hash}: the tail was cut, or this is another chain"))
            }
            None => Ok(()),
        }
    }
}
