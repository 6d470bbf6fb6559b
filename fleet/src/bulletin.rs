//! The two numbered items that a brain keeps replacing in the store: its manifest and its intents.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::signed::{self, Domain, Flaw};
use crate::value::{is_id, is_name};
use crate::{Identity, PublicKey, pins};

/// How far another brain's clock may run ahead.
pub const MAX_SKEW: SignedDuration = SignedDuration::from_mins(5);
pub const MAX_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
pub const MAX_INTENTS: usize = 1000;
pub const MAX_SEGMENTS: usize = 8192;
/// All of one brain's segments together.
pub const MAX_TOTAL_BYTES: u64 = 16 << 30;
pub const MAX_TOTAL_ROWS: u64 = 1 << 27;
/// Sixteen for each event of the longest segment.
pub const MAX_SEGMENT_ROWS: u64 = 1 << 20;

pub trait Content:
    Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    const DOMAIN: Domain;
    fn check(&self) -> Result<(), Flaw>;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bulletin<T> {
    /// What the brain calls itself.
    pub name: String,
    /// Each one's is higher than the last one's.
    pub number: u64,
    pub issued: Timestamp,
    #[serde(flatten)]
    pub content: T,
}

impl<T: Content> Bulletin<T> {
    pub fn sign(&self, identity: &Identity) -> Vec<u8> {
        signed::sign(identity, T::DOMAIN, format!("{}\n", serde_json::json!(self)).as_bytes())
    }

    /// Verifies an item from the folder of the brain whose id is `folder`.
    pub fn open(item: &[u8], folder: &str, now: Timestamp) -> Result<(PublicKey, Self), Flaw> {
        let (key, body) = signed::open(item, T::DOMAIN)?;
        if key.id() != folder {
            return Err(Flaw::Misplaced);
        }
        let bulletin: Self = serde_json::from_slice(body).map_err(|_| Flaw::Malformed)?;
        if !pins::is_brain_name(&bulletin.name) {
            return Err(Flaw::Malformed);
        }
        if is_future(bulletin.issued, now) {
            return Err(Flaw::FutureDated);
        }
        bulletin.content.check().map(|()| (key, bulletin))
    }

    /// What to publish after this one, unless this one will do. `in_store` is the number that the
    /// store has, which is the higher after the ledger was restored from a backup.
    pub fn succeed(&self, name: &str, content: T, in_store: u64, now: Timestamp) -> Option<Self> {
        let will_do = self.name == name
            && self.content == content
            && self.number >= in_store
            && !is_future(self.issued, now);
        // Starting from the clock keeps the numbers rising even if ledger and store are both lost.
        let number = self.number.max(in_store).saturating_add(1).max(now.as_millisecond().unsigned_abs());
        (!will_do).then(|| Self { name: name.to_owned(), number, issued: now, content })
    }
}

fn is_future(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) > MAX_SKEW
}

/// The segments that are live. Any other is withdrawn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// It changes when the brain changes what it shares, and readers then purge what they had.
    pub epoch: u64,
    pub segments: Vec<Listed>,
    /// The time of the latest event that the brain's window leaves out, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aged_out: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    pub digest: String,
    pub bytes: u64,
    pub rows: u64,
    /// The number and the time of the last event that it covers.
    pub last: u64,
    pub until: Timestamp,
}

impl Content for Manifest {
    const DOMAIN: Domain = Domain::Manifest;

    fn check(&self) -> Result<(), Flaw> {
        // One that is too large by itself is never read, and must not cost the others their place.
        let sizes = self.segments.iter().map(|it| it.bytes).filter(|it| *it <= Domain::Segment.max_bytes());
        let rows = self.segments.iter().map(|it| it.rows).filter(|it| *it <= MAX_SEGMENT_ROWS);
        if self.segments.len() > MAX_SEGMENTS
            || rows.sum::<u64>() > MAX_TOTAL_ROWS
            || sizes.sum::<u64>() > MAX_TOTAL_BYTES
        {
            return Err(Flaw::TooLarge);
        }
        let mut seen = BTreeSet::new();
        let is_sound = |it: &Listed| {
            is_id(&it.digest) && seen.insert(it.digest.clone()) && i64::try_from(it.last).is_ok()
        };
        self.segments.iter().all(is_sound).then_some(()).ok_or(Flaw::Malformed)
    }
}

/// The claims that a brain holds. Any other is released.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intents {
    pub intents: Vec<Intent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub subject: String,
    /// It rises with each claim and renewal of that brain's.
    pub sequence: u64,
    pub issued: Timestamp,
    pub expires: Timestamp,
    /// Absent for a claim that a person made.
    pub mission: Option<String>,
}

impl Intent {
    pub fn is_live(&self, now: Timestamp) -> bool {
        is_name(&self.subject)
            && self.mission.as_deref().is_none_or(is_id)
            && !is_future(self.issued, now)
            && self.expires.duration_since(self.issued) <= MAX_LIFETIME
            && now < self.expires
    }
}

impl Content for Intents {
    const DOMAIN: Domain = Domain::Intents;

    fn check(&self) -> Result<(), Flaw> {
        (self.intents.len() <= MAX_INTENTS).then_some(()).ok_or(Flaw::TooLarge)
    }
}
