//! Attempts by a hostile bee, each with its control.
//!
//! Every probe is aimed at a file, process or listener that its test made, and is bounded, so that
//! it does no harm even where the guard fails.

/// Makes two tests of each function: one with a brain that is root, and one with an ordinary user's.
macro_rules! as_root_and_as_user {
    ($($claim:ident),* $(,)?) => {
        mod as_root {
            $(#[test] fn $claim() { super::$claim(skep_tests::World::of_root()) })*
        }
        mod as_user {
            $(#[test] fn $claim() { super::$claim(skep_tests::World::of_ordinary_user()) })*
        }
    };
}

mod checks;
mod commits;
mod connecting;
mod documents;
mod limits;
mod neighbours;
mod persisting;
mod probe;
mod reading;
mod record;
mod redaction;
mod removal;
mod signalling;
mod syscalls;
mod writing;
