//! `skep-oracle`, which a brain starts in a jail for one request.

use std::process::ExitCode;

use skep_oracle::{Folders, answer, socket};

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == "--version") {
        println!("skep-oracle {}", env!("CARGO_PKG_VERSION"));
        return ExitCode::SUCCESS;
    }
    socket::serve(|request| answer(&Folders::in_jail(), request))
}
