//! One module a page.

pub mod audit;
mod decisions;
pub mod inbox;
pub mod knowledge;
pub mod launch;
pub mod mission;
pub mod missions;
pub mod oracle;
pub mod peers;
