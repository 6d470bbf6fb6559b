//! Judges the first bytes that a bee sends into a tunnel, before any of them leaves.
//!
//! One address often serves many sites, and it is these bytes that choose among them.

use std::ops::RangeInclusive;

use bstr::ByteSlice;
use rustls::server::Acceptor;
use skep_core::egress::target::{Host, Target, WEB_PORTS};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{HEAD_TIMEOUT, MAX_HEAD_BYTES};

/// Every kind of TLS record, since a server may skip an alert that comes before the hello.
const TLS_RECORDS: RangeInclusive<u8> = 20..=24;
const HTTP_STARTS: [&str; 9] =
    ["GET ", "HEAD ", "POST ", "PUT ", "PATCH ", "DELETE ", "OPTIONS ", "TRACE ", "CONNECT "];
/// Forges offer SSH on port 443.
const SSH_START: &str = "SSH-";
const HTTP_PORT: u16 = 80;

pub(super) enum Greeting {
    /// TLS for the right name, or a protocol that names no host: relay it as it is.
    Opaque,
    Http,
    Refused(String),
}

/// Reads into `first` until it can tell. A bee may be silent for any time, but not stall halfway.
pub(super) async fn read(
    bee: &mut (impl AsyncRead + Unpin),
    first: &mut Vec<u8>,
    target: &Target,
) -> Greeting {
    if !more(bee, first).await {
        return Greeting::Opaque;
    }
    let judged = async {
        if TLS_RECORDS.contains(&first[0]) {
            tls(bee, first, target).await
        } else {
            plain(bee, first, target).await
        }
    };
    let late = |_| Greeting::Refused("the first message in the tunnel was left unfinished".to_owned());
    tokio::time::timeout(HEAD_TIMEOUT, judged).await.unwrap_or_else(late)
}

async fn more(bee: &mut (impl AsyncRead + Unpin), first: &mut Vec<u8>) -> bool {
    let room = (MAX_HEAD_BYTES - first.len()) as u64;
    first.reserve(4096);
    bee.take(room).read_buf(first).await.is_ok_and(|count| count > 0)
}

async fn tls(bee: &mut (impl AsyncRead + Unpin), first: &mut Vec<u8>, target: &Target) -> Greeting {
    let mut acceptor = Acceptor::default();
    let mut fed = 0;
    while fed < first.len() || more(bee, first).await {
        let Ok(count @ 1..) = acceptor.read_tls(&mut &first[fed..]) else { break };
        fed += count;
        match acceptor.accept() {
            Ok(None) => {}
            Ok(Some(accepted)) => return server_name(accepted.client_hello().server_name(), &target.host),
            Err(_) => break,
        }
    }
    Greeting::Refused("the TLS ClientHello could not be read".to_owned())
}

fn server_name(name: Option<&str>, host: &Host) -> Greeting {
    match name.map(Host::parse) {
        Some(Some(named)) if named == *host => Greeting::Opaque,
        Some(Some(named)) => Greeting::Refused(format!("the TLS server name was {named}, not {host}")),
        // Clients send no name for an address, and some send none for a name without a dot.
        None if !matches!(host, Host::Name(name) if name.contains('.')) => Greeting::Opaque,
        _ => Greeting::Refused(format!("the TLS ClientHello did not name {host}")),
    }
}

async fn plain(bee: &mut (impl AsyncRead + Unpin), first: &mut Vec<u8>, target: &Target) -> Greeting {
    if target.port == HTTP_PORT {
        return Greeting::Http;
    }
    let web = WEB_PORTS.contains(&target.port);
    let starts = if web { &[SSH_START][..] } else { &HTTP_STARTS };
    let undecided = |first: &[u8]| {
        starts.iter().any(|start| start.len() > first.len() && start.as_bytes().starts_with(first))
    };
    while undecided(first) && more(bee, first).await {}
    // On a web port all but SSH is held to be HTTP, so that an odd method can't keep its Host header.
    match (web, starts.iter().any(|start| first.starts_with(start.as_bytes()))) {
        (true, false) | (false, true) => Greeting::Http,
        (true, true) => ssh(bee, first).await,
        (false, false) => Greeting::Opaque,
    }
}

/// A web server would take `SSH-2.0-x / HTTP/1.1` for a request, and obey its Host header.
async fn ssh(bee: &mut (impl AsyncRead + Unpin), first: &mut Vec<u8>) -> Greeting {
    while !first.contains(&b'\n') && more(bee, first).await {}
    match first.split_once_str("\n") {
        Some((banner, _)) if !banner.to_ascii_uppercase().contains_str("HTTP/") => Greeting::Opaque,
        _ => Greeting::Refused("the SSH banner was unfinished, or was an HTTP request".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_cannot_pass_as_an_ssh_banner() {
        for (port, rest, expected) in [
            (443, "\r\nkeys HTTP/", "opaque"),
            (443, " / HTTP/1.1\r\n", "refused"),
            (443, "\t/\thttp/1.1\n", "refused"),
            (443, " / HT", "refused"),
            (80, "\r\n", "http"),
            (80, " / HTTP/1.1\r\n", "http"),
        ] {
            let target = Target { host: Host::parse("a.test").unwrap(), port };
            let mut bee = b"SSH-2.0-x".chain(rest.as_bytes());
            let verdict = match read(&mut bee, &mut Vec::new(), &target).await {
                Greeting::Opaque => "opaque",
                Greeting::Http => "http",
                Greeting::Refused(_) => "refused",
            };
            assert_eq!(verdict, expected, "{port} {rest:?}");
        }
    }
}
