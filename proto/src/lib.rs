//! The `skep.v1` API, and what both ends of a link must agree on.

use std::net::{Ipv4Addr, SocketAddrV4};

pub mod pipe;

pub mod v1 {
    tonic::include_proto!("skep.v1");
}

/// The checkout, as a bee sees it.
pub const WORKSPACE: &str = "/workspace";
/// A bee's private home.
pub const HOME: &str = "/home/bee";
/// Where a tree that is to be removed appears in the jail that removes it.
pub const SCRATCH: &str = "/scratch";
/// The index of the commit that the workspace was checked out from, read-only.
pub const BASE_INDEX: &str = "/skep/index";
/// The model gateway, on the jail's own loopback. Both ports lie above the ephemeral range.
pub const MODEL_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61501);
/// The egress proxy, on the jail's own loopback.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61502);
/// The most data that one message carries.
pub const CHUNK_BYTES: usize = 64 * 1024;
