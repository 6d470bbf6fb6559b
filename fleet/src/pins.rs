//! Which key each peer's name is bound to, and the pure rules for binding one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::PublicKey;

/// Past this many, first sight pins no more.
pub const MAX_FIRST_SIGHTS: usize = 256;
/// Past this many, the oldest refusal is kept and the newest only reported.
const MAX_REFUSED: usize = 64;
pub const NAME_RULE: &str = "1 to 64 ASCII letters, digits, dots, dashes or underscores";

/// Only ASCII, so that no name can pass for another.
pub fn is_brain_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_alphanumeric() || b".-_".contains(&c))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// On first sight.
    Pinned,
    Trusted,
    Revoked,
    /// Seen and turned away. It is kept only so that a person can look at it.
    Refused,
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pinned => "pinned",
            Self::Trusted => "trusted",
            Self::Revoked => "revoked",
            Self::Refused => "refused",
        }
    }

    pub fn is_heard(self) -> bool {
        matches!(self, Self::Pinned | Self::Trusted)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    pub key: PublicKey,
    pub standing: Standing,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("its key was revoked")]
    Revoked,
    #[error("that is this brain's own name or key; give each brain a `name` of its own in config.toml")]
    Own,
    #[error(
        "that name is pinned to another key, {0}; if the brain has a new one, `skep peer revoke` it first"
    )]
    SecondKey(String),
    #[error("it is not trusted yet; compare the key with `skep peer id` there, then `skep peer trust` it")]
    Unknown,
}

/// One entry for each key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pins {
    peers: Vec<Peer>,
    /// A revoked brain could come back with a new key and name, so a revocation ends first sight.
    has_revoked: bool,
}

impl Pins {
    pub fn all(&self) -> &[Peer] {
        &self.peers
    }

    /// Those whose rows and intents count.
    pub fn heard(&self) -> impl Iterator<Item = &Peer> {
        self.peers.iter().filter(|peer| peer.standing.is_heard())
    }

    /// Judges a brain that has signed something under `name`, and notes it if it is new.
    pub fn sight(&mut self, seen: Peer, own_name: &str, strict: bool) -> Result<(), Refusal> {
        let known = self.peers.iter().find(|peer| peer.key == seen.key);
        let refusal = match known {
            Some(peer) if peer.standing == Standing::Revoked => return Err(Refusal::Revoked),
            // Whatever it calls itself now, it is heard under the name that it was pinned with.
            Some(peer) if peer.standing.is_heard() => return Ok(()),
            _ if seen.name.eq_ignore_ascii_case(own_name) => Some(Refusal::Own),
            _ => self.second_key(&seen).or_else(|| {
                let is_full = self.heard().count() >= MAX_FIRST_SIGHTS;
                (strict || self.has_revoked || is_full).then_some(Refusal::Unknown)
            }),
        };
        let Some(refusal) = refusal else {
            self.put(Peer { standing: Standing::Pinned, ..seen });
            return Ok(());
        };
        let refused = self.peers.iter().filter(|peer| peer.standing == Standing::Refused);
        if known.is_none() && refused.count() < MAX_REFUSED {
            self.put(Peer { standing: Standing::Refused, ..seen });
        }
        Err(refusal)
    }

    /// A person's word. It also renames a key, and takes a revocation back.
    pub fn trust(&mut self, peer: Peer) -> Result<(), Refusal> {
        self.second_key(&peer).map_or(Ok(()), Err)?;
        self.put(Peer { standing: Standing::Trusted, ..peer });
        Ok(())
    }

    /// Revokes the key that is pinned to `name`, or else those that were refused under it.
    pub fn revoke(&mut self, name: &str, now: Timestamp) -> Vec<Peer> {
        let is_pinned = self.heard().any(|peer| peer.name.eq_ignore_ascii_case(name));
        self.revoke_where(now, |peer| {
            peer.name.eq_ignore_ascii_case(name) && peer.standing.is_heard() == is_pinned
        })
    }

    /// Revokes this key alone, if it is listed under `name`.
    pub fn revoke_key(&mut self, name: &str, key: &PublicKey, now: Timestamp) -> Vec<Peer> {
        self.revoke_where(now, |peer| peer.name.eq_ignore_ascii_case(name) && peer.key == *key)
    }

    fn revoke_where(&mut self, now: Timestamp, is_meant: impl Fn(&Peer) -> bool) -> Vec<Peer> {
        let named = self.peers.iter_mut().filter(|peer| is_meant(peer));
        let revoke = |peer: &mut Peer| {
            peer.standing = Standing::Revoked;
            peer.since = now;
            peer.clone()
        };
        let revoked: Vec<Peer> = named.map(revoke).collect();
        self.has_revoked |= !revoked.is_empty();
        revoked
    }

    fn second_key(&self, new: &Peer) -> Option<Refusal> {
        let holder =
            self.heard().find(|peer| peer.name.eq_ignore_ascii_case(&new.name) && peer.key != new.key);
        holder.map(|peer| Refusal::SecondKey(peer.key.to_string()))
    }

    fn put(&mut self, peer: Peer) {
        self.peers.retain(|other| other.key != peer.key);
        self.peers.push(peer);
    }
}
