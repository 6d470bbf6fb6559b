//! `skep peer`: this brain's key, and the keys that it has pinned.

use skep_core::Result;
use skep_core::config::Outline;
use skep_core::error::Context;
use skep_core::home::Home;
use skep_proto::v1::{self, ListPeersRequest, RevokeRequest, TrustRequest};

use crate::arguments::Peer;
use crate::connect::{Remote, fleet, team};
use crate::grid::{Cell, grid};
use crate::output::Output;
use crate::report::local_time;
use crate::server::is_remote;

pub async fn dispatch(home: &Home, command: Peer, output: Output) -> Result<u8> {
    let reply = match command {
        Peer::Id { ssh } => return own(home, ssh, output).await,
        Peer::Ls => fleet(home).await?.list_peers(ListPeersRequest {}).await,
        Peer::Trust { name, key } => fleet(home).await?.trust(TrustRequest { name, key }).await,
        Peer::Revoke { name, key } => fleet(home).await?.revoke(RevokeRequest { name, key }).await,
    };
    let peers = reply.remote()?.into_inner().peers;
    output.result(&peers, || listing(&peers))
}

/// It starts no brain.
async fn own(home: &Home, ssh: bool, output: Output) -> Result<u8> {
    let (name, key) = if is_remote() {
        let whom = team(home).await?.who_am_i(v1::WhoAmIRequest {}).await.remote()?.into_inner();
        (whom.brain, whom.key.parse().context("read the brain's key")?)
    } else {
        (Outline::load(home)?.name(), home.identity()?.public_key())
    };
    let ssh_key = key.to_openssh().context("spell the key")?;
    let key = key.to_string();
    let result = serde_json::json!({ "name": name, "key": key, "ssh_key": ssh_key });
    output.result(&result, || format!("{}\n", if ssh { ssh_key } else { key }))
}

fn listing(peers: &[v1::Peer]) -> String {
    if peers.is_empty() {
        return "No peers yet. `skep fleet sync` finds those in fleet.store; to pin one first: skep peer trust NAME KEY\n".to_owned();
    }
    let row = |peer: &v1::Peer| {
        let published = peer.published.as_deref().map_or_else(|| "-".to_owned(), local_time);
        [&peer.name, &peer.status, &local_time(&peer.since), &published, &peer.key]
            .map(|it| Cell::text(it))
            .into()
    };
    grid(&["NAME", "STATUS", "SINCE", "PUBLISHED", "KEY"], peers.iter().map(row))
}
