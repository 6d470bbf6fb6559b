//! Tells which user made a connection on loopback, from Linux's tables of sockets.

use std::io;
use std::net::{IpAddr, SocketAddr};

const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
/// A table can skip a line while other sockets come and go.
const READINGS: usize = 3;

/// Whether the connection from `client` to `server` is another ordinary user's. It blocks.
///
/// Root is let in, because it could read the jail's files anyway, and relays such as WSL's run as root. A socket
/// that its program has closed is listed as root's, and nobody can read an answer from it. A system without
/// these tables lets everyone in.
pub fn is_another_users(client: SocketAddr, server: SocketAddr) -> bool {
    let own = rustix::process::geteuid().as_raw();
    for _ in 0..READINGS {
        for (number, path) in TABLES.iter().enumerate() {
            let table = match std::fs::read_to_string(path) {
                Err(error) if number == 0 && error.kind() == io::ErrorKind::NotFound => return false,
                table => table.unwrap_or_default(),
            };
            if let Some(user) = table.lines().find_map(|line| user_of(line, client, server)) {
                return user != own && user != 0;
            }
        }
    }
    true
}

/// The user in a table's line, if that line is the client's end of the connection.
fn user_of(line: &str, client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let mut columns = line.split_whitespace();
    let is_it = is_address(columns.nth(1)?, client) && is_address(columns.next()?, server);
    if is_it { columns.nth(4)?.parse().ok() } else { None }
}

fn is_address(column: &str, wanted: SocketAddr) -> bool {
    let Some((host, port)) = column.split_once(':') else { return false };
    u16::from_str_radix(port, 16) == Ok(wanted.port()) && parse_host(host) == Some(wanted.ip())
}

/// The kernel prints each four bytes of an address as a number in the machine's own byte order.
fn parse_host(digits: &str) -> Option<IpAddr> {
    let word =
        |start: usize| Some(u32::from_str_radix(digits.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    if digits.len() == 8 {
        return word(0).map(IpAddr::from);
    }
    let bytes: [u8; 16] = [word(0)?, word(8)?, word(16)?, word(24)?].concat().try_into().ok()?;
    Some(IpAddr::from(bytes).to_canonical())
}
