//! What brains share with each other: allowlisted rows and advisory intents, signed, in a store.
//!
//! A brain is known by its Ed25519 identity. Whatever comes from a store is hostile input.

mod identity;
pub mod lane;
pub mod oracle;
pub mod segment;
pub mod signed;
pub mod value;

pub use identity::{Identity, IdentityError, PublicKey};
pub use lane::{Lane, Row};
