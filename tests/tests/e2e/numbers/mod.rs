//! Figures are true, and what is left out is said to be.

mod counts;
mod cuts;
mod damage;
mod spend;
mod windows;

use skep_tests::World;

/// Changes the ledger as time or a fault would, while no brain runs.
fn alter_ledger(world: &World, sql: &str) {
    world.wait_until_brain_exits();
    rusqlite::Connection::open(world.skep_home.join("ledger.db")).unwrap().execute_batch(sql).unwrap();
}
