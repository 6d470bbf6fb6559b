//! Drives a mission through its effects, and makes its attempts.

mod approval;
mod attempt;
mod checkpoint;
mod checks;
mod driver;
mod hearing;
mod learning;
mod opener;
mod outreach;
mod perform;
mod places;
mod purse;
mod ration;
mod salvage;
mod session;
mod shelved;
mod toolbox;
mod vigil;
mod workspace;

pub use self::driver::Driver;
pub(crate) use self::opener::Opener;
pub use self::places::Places;
pub use self::salvage::Workspaces;
pub use self::shelved::{Shelved, only_copy};
