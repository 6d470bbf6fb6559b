//! The `skep.v1` API, and what both ends of a link must agree on.

use std::net::{Ipv4Addr, SocketAddrV4};

pub mod json;
pub mod pipe;

pub mod v1 {
    tonic::include_proto!("skep.v1");
}

/// The API as an encoded `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors"));

/// The checkout, as a bee sees it.
pub const WORKSPACE: &str = "/workspace";
/// A bee's private home.
pub const HOME: &str = "/home/bee";
/// Where every jail has `skep-bee`.
pub const BEE: &str = "/skep/bee";
/// If the workspace and the home are an overlay, its upper layer: what jails have written there.
pub const CHANGED: &str = "/skep/changed";
/// That overlay without its upper layer. Like the upper layer, it holds `workspace` and `home`.
pub const BEFORE: &str = "/skep/before";
/// The folder of a lower layer that `skep-bee probe` renames.
pub const PROBED: &str = "skep-probe";
/// Where a tree appears in the jail that measures or removes it.
pub const SCRATCH: &str = "/scratch";
/// The file that tells such a jail more about its job.
pub const QUESTION: &str = "/skep/question";
/// The file at the top of a cached layer in which the brain describes it.
pub const LAYER_LABEL: &str = "layer.json";
/// Where, beside a new home, an earlier one is put to be moved into it.
pub const EARLIER_HOME: &str = "earlier-home";
/// The one folder that a pod can write. It holds `workspace`, `home` and `objects`.
pub const POD_FOLDER: &str = "/work";
/// The exit status of a bee that could not do its job.
pub const BEE_FAILED: u8 = 125;
/// The model gateway, on the jail's own loopback. All three ports lie above the ephemeral range.
pub const MODEL_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61501);
/// The egress proxy, on the jail's own loopback.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61502);
/// The MCP server of Skep's tools, on the jail's own loopback.
pub const TOOLS_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61503);
/// That server's endpoint.
pub const TOOLS_PATH: &str = "/mcp";
/// The header that names a forwarded connection's port.
pub const VISIT_PORT: &str = "port";
/// How the line begins that a bee adds to a check's output, with the sum of the JUnit XML that the check wrote.
pub const JUNIT_SUMMARY: &str = "skep: the JUnit XML has ";
/// The most data that one message carries.
pub const CHUNK_BYTES: usize = 64 * 1024;
/// The most branches, stashes and worktrees that one round of changes has beside the workspace's files.
pub const MAX_ASIDES: usize = 64;
/// The most commits of one branch that are kept apart. Later ones become one.
pub const MAX_COMMITS: usize = 1000;
/// The most commits that one bee sends, amended and dropped ones included.
pub const MAX_SENT_COMMITS: usize = 20_000;
/// The most that is kept of a commit's message.
pub const MAX_MESSAGE_BYTES: usize = 16 * 1024;
/// The most omissions that a bee announces for one of those.
pub const MAX_OMISSIONS: usize = 1000;
/// The most files that a mission's `changes` lists. Its diff has them all.
pub const MAX_LISTED_CHANGES: usize = 500;

/// The largest file or download that can become knowledge.
pub const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// The most text that one entry holds.
pub const MAX_ENTRY_BYTES: usize = 4 << 20;
