//! The commands that query the fleet: `skep sql`, `skep ask` and `skep stats`.

mod ask;
mod csv;
mod input;
mod sql;
mod stats;
mod table;

pub use self::ask::ask;
pub use self::sql::sql;
pub use self::stats::stats;
