//! The first process of every jail. The brain starts it; people have no reason to.

use std::process::ExitCode;

fn main() -> ExitCode {
    let removing = std::env::args_os().nth(1).is_some_and(|mode| mode == "remove");
    let status = if removing { skep_bee::remove() } else { skep_bee::work() };
    ExitCode::from(status.unwrap_or_else(|error| {
        eprintln!("skep-bee: {error}");
        skep_proto::BEE_FAILED
    }))
}
