//! What brains share with each other. A brain is known by its Ed25519 identity.

mod identity;

pub use identity::{Identity, IdentityError, PublicKey};
