//! The envelope of everything in a store.
//!
//! It is a line `skep-fleet-v1 DOMAIN KEY`, the body's lines, and a line with the Ed25519 signature of
//! all that, in lower-case hex. The signature covers the bytes as they are, so an item has one spelling.

use sha2::{Digest, Sha256};

use crate::{Identity, PublicKey};

const FAMILY: &str = "skep-fleet-v";
const VERSION: &str = "1";
const SIGNATURE_LINE_BYTES: usize = 129;

/// What an item is. A signature made for one is worthless for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Segment,
    Manifest,
    Intents,
}

impl Domain {
    pub fn tag(self) -> &'static str {
        match self {
            Self::Segment => "segment",
            Self::Manifest => "manifest",
            Self::Intents => "intents",
        }
    }

    pub fn max_bytes(self) -> u64 {
        match self {
            Self::Segment => 128 << 20,
            Self::Manifest => 4 << 20,
            Self::Intents => 1 << 20,
        }
    }
}

/// Why an item is dropped. None of these repeats what the item holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("is malformed")]
    Malformed,
    #[error("was written by a newer Skep: upgrade to read it")]
    Newer,
    #[error("has a signature that does not hold: it was forged or altered")]
    Forged,
    #[error("is signed by another brain than the one whose folder it is in")]
    Misplaced,
    #[error("is not the one that the manifest lists: it was altered or replaced")]
    Replaced,
    #[error("is older than one that was seen before: it was replayed, or the store was rolled back")]
    Replayed,
    #[error("is dated in the future: check both brains' clocks")]
    FutureDated,
    #[error("holds a value that its column does not admit")]
    Unlisted,
    #[error("is over its size limit")]
    TooLarge,
}

pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// `body` is whole lines.
pub fn sign(identity: &Identity, domain: Domain, body: &[u8]) -> Vec<u8> {
    let mut item = format!("{FAMILY}{VERSION} {} {}\n", domain.tag(), identity.public_key()).into_bytes();
    item.extend_from_slice(body);
    let signature = hex::encode(identity.sign(&item));
    item.extend_from_slice(signature.as_bytes());
    item.push(b'\n');
    item
}

/// The signer and the body, if the signature holds.
pub fn open(item: &[u8], domain: Domain) -> Result<(PublicKey, &[u8]), Flaw> {
    let (key, body) = peek(item, domain)?;
    let (message, line) = item.split_at(item.len() - SIGNATURE_LINE_BYTES);
    let signature = hex::decode(&line[..SIGNATURE_LINE_BYTES - 1]).unwrap_or_default();
    let is_canonical = format!("{}\n", hex::encode(&signature)).as_bytes() == line;
    if is_canonical && key.verifies(message, &signature) { Ok((key, body)) } else { Err(Flaw::Forged) }
}

/// Like [`open`], for an item that was verified before it was kept.
pub fn peek(item: &[u8], domain: Domain) -> Result<(PublicKey, &[u8]), Flaw> {
    let message = item.len().checked_sub(SIGNATURE_LINE_BYTES).map(|end| &item[..end]);
    let message = message.ok_or(Flaw::Malformed)?;
    let end = message.iter().take(128).position(|byte| *byte == b'\n').ok_or(Flaw::Malformed)?;
    let heading = str::from_utf8(&message[..end]).ok().and_then(|line| line.strip_prefix(FAMILY));
    match heading.unwrap_or_default().split(' ').collect::<Vec<_>>()[..] {
        [VERSION, tag, key] if tag == domain.tag() => {
            Ok((key.parse().map_err(|_| Flaw::Malformed)?, &message[end + 1..]))
        }
        [version, ..] if version.parse::<u32>().is_ok_and(|version| version > 1) => Err(Flaw::Newer),
        _ => Err(Flaw::Malformed),
    }
}
