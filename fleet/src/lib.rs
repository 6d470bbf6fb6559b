//! What brains share with each other: allowlisted rows and advisory intents, signed, in a store.
//!
//! A brain is known by its Ed25519 identity. Whatever comes from a store is hostile input.

pub mod blocks;
pub mod bulletin;
mod identity;
pub mod lane;
pub mod oracle;
pub mod pins;
pub mod segment;
pub mod signed;
#[cfg(feature = "store")]
pub mod store;
pub mod value;

pub use identity::{Identity, IdentityError, PublicKey};
pub use lane::{Lane, Row};
