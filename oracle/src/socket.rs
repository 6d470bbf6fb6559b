//! One request and one reply, over the socket that is standard input.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::process::ExitCode;

use serde::Deserialize;
use skep_fleet::oracle::{PROTOCOL, Reply, Request};

use crate::Error;

/// Room for a list of some 400,000 segments.
pub const MAX_REQUEST_BYTES: u64 = 64 << 20;

const ABOUT: &str =
    "skep-oracle keeps the fleet's database. A brain starts it, in a jail; it is not run by hand.
To query the fleet, use `skep sql` or `skep ask`.";

pub fn serve(answer: impl FnOnce(&Request) -> Reply) -> ExitCode {
    let Some(socket) = standard_input() else {
        eprintln!("{ABOUT}");
        return ExitCode::from(2);
    };
    let reply = receive(&socket).map_or_else(Reply::from, |request| answer(&request));
    match send(&socket, &reply) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("skep-oracle: the reply could not be sent: {cause}");
            ExitCode::FAILURE
        }
    }
}

fn standard_input() -> Option<File> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    input.metadata().ok()?.file_type().is_socket().then_some(input)
}

/// What a request of any version has.
#[derive(Deserialize)]
struct Versioned {
    protocol: u32,
}

fn receive(socket: &File) -> Result<Request, Error> {
    let mut bytes = Vec::new();
    socket.take(MAX_REQUEST_BYTES + 1).read_to_end(&mut bytes).map_err(unusable)?;
    if bytes.len() as u64 > MAX_REQUEST_BYTES {
        return Err(unusable(format_args!("it is over {MAX_REQUEST_BYTES} bytes")));
    }
    let Versioned { protocol } = serde_json::from_slice(&bytes).map_err(unusable)?;
    if protocol != PROTOCOL {
        return Err(Error::Failed(format!(
            "this skep-oracle speaks protocol {PROTOCOL}, not {protocol}: install the same version as skep"
        )));
    }
    serde_json::from_slice(&bytes).map_err(unusable)
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("the request could not be read: {cause}"))
}

fn send(socket: &File, reply: &Reply) -> io::Result<()> {
    let mut writer = BufWriter::new(socket);
    serde_json::to_writer(&mut writer, reply)?;
    writer.flush()
}
