//! The operator's word on which brains are heard.

use jiff::Timestamp;
use serde_json::json;
use skep_core::chain::{EventKind, Record};
use skep_core::principal::Principal;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use skep_engine::ledger::Entry;
use skep_fleet::PublicKey;
use skep_fleet::bulletin::{Bulletin, Content, Intents, Manifest};
use skep_fleet::pins::{self, Peer, Pins, Refusal, Standing};
use skep_proto::v1;

use super::Fleet;
use super::exchange::document;

pub(crate) const PINS: &str = "pins";

pub fn find(pins: &Pins, key: &PublicKey) -> Option<Peer> {
    pins.all().iter().find(|peer| peer.key == *key).cloned()
}

/// Each peer that is heard, with its latest bulletin of a kind.
pub fn bulletins<T: Content>(entry: &Entry<'_>) -> Result<Vec<(Peer, Bulletin<T>)>> {
    let with_bulletin = |peer: &Peer| Ok((peer.clone(), entry.document(&document::<T>(&peer.key))?));
    entry.document::<Pins>(PINS)?.heard().map(with_bulletin).collect()
}

/// The number stays, so that nothing older is accepted if the key is trusted again.
fn forget<T: Content>(entry: &mut Entry<'_>, key: &PublicKey) -> Result<()> {
    let kept: Bulletin<T> = entry.document(&document::<T>(key))?;
    entry.put_document(&document::<T>(key), &Bulletin { content: T::default(), ..kept })
}

fn present(entry: &Entry<'_>, peers: &[Peer]) -> Result<v1::PeerList> {
    let present = |peer: &Peer| {
        let manifest: Bulletin<Manifest> = entry.document(&document::<Manifest>(&peer.key))?;
        Ok(v1::Peer {
            name: peer.name.clone(),
            key: peer.key.to_string(),
            status: peer.standing.name().to_owned(),
            since: format!("{:.3}", peer.since),
            published: (manifest.number > 0).then(|| format!("{:.3}", manifest.issued)),
        })
    };
    let mut peers = peers.iter().map(present).collect::<Result<Vec<_>>>()?;
    peers.sort_by(|a, b| (&a.name, &a.since).cmp(&(&b.name, &b.since)));
    Ok(v1::PeerList { peers })
}

fn parse_key(text: &str) -> Result<PublicKey> {
    text.parse().map_err(|cause| Error::usage(format!("{cause}")))
}

fn record(principal: &Principal, kind: EventKind, peer: &Peer) -> Record {
    Record::new(principal, kind, json!({ "peer": peer.name, "key": peer.key }))
}

impl Fleet {
    pub(super) async fn pins(&self) -> Result<Pins> {
        self.instance.ledger.transact(|entry| entry.document(PINS)).await
    }

    pub async fn peers(&self) -> Result<v1::PeerList> {
        self.instance.ledger.transact(|entry| present(entry, entry.document::<Pins>(PINS)?.all())).await
    }

    /// Gives the peer as it is now pinned.
    pub async fn trust(&self, principal: Principal, name: &str, key: &str) -> Result<v1::PeerList> {
        let name = name.trim().to_owned();
        if !pins::is_brain_name(&name) {
            return Err(Error::usage(format!("a brain's name is {}", pins::NAME_RULE)));
        }
        let key = parse_key(key)?;
        if key == self.instance.identity.public_key() || name.eq_ignore_ascii_case(&self.config.get()?.name())
        {
            return Err(Error::usage(format!("{name} can't be trusted: {}", Refusal::Own)));
        }
        let peer = Peer { name, key, standing: Standing::Trusted, since: Timestamp::now() };
        let trust = move |entry: &mut Entry<'_>| {
            let mut pins: Pins = entry.document(PINS)?;
            pins.trust(peer.clone())
                .map_err(|why| Error::failed(format!("{} can't be trusted: {why}", peer.name)))?;
            entry.put_document(PINS, &pins)?;
            entry.append(record(&principal, EventKind::PeerTrusted, &peer))?;
            present(entry, &[peer])
        };
        self.instance.ledger.transact(trust).await
    }

    /// Gives the keys that were revoked, once their rows and intents are gone from this brain.
    pub async fn revoke(&self, principal: Principal, name: &str, key: Option<&str>) -> Result<v1::PeerList> {
        let name = name.trim().to_owned();
        let key = key.map(parse_key).transpose()?;
        let revoke = move |entry: &mut Entry<'_>| {
            let mut pins: Pins = entry.document(PINS)?;
            let revoked = match &key {
                Some(key) => pins.revoke_key(&name, key, Timestamp::now()),
                None => pins.revoke(&name, Timestamp::now()),
            };
            if revoked.is_empty() {
                let with_key = if key.is_some() { " with that key" } else { "" };
                let unknown = format!("there is no peer named {}{with_key}", inert_line(&name, 80));
                return Err(Error::usage(unknown).hint("`skep peer ls` lists them"));
            }
            entry.put_document(PINS, &pins)?;
            for peer in &revoked {
                forget::<Manifest>(entry, &peer.key)?;
                forget::<Intents>(entry, &peer.key)?;
                entry.append(record(&principal, EventKind::PeerRevoked, peer))?;
            }
            present(entry, &revoked)
        };
        let revoked = self.instance.ledger.transact(revoke).await?;
        self.turns.revoked.notify_waiters();
        self.purge().await.map(|()| revoked)
    }
}
