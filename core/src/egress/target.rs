//! Hosts and ports, parsed from any spelling into one.

use std::fmt::{self, Display};
use std::net::IpAddr;

/// The ports that a rule without one covers.
pub const WEB_PORTS: [u16; 2] = [80, 443];

const MAX_TEXT_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// It prints as at most 253 characters of `a-z0-9._:[]-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    /// In lower case and Punycode, without a final dot.
    Name(String),
    /// Never an IPv4 address mapped into IPv6.
    Address(IpAddr),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Host {
    /// Whatever a resolver would take for a number, such as `0x7f.1`, becomes that address.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return None;
        }
        let name = match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => return Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => return Some(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => name,
        };
        let name = name.strip_suffix('.').unwrap_or(&name);
        let valid = |label: &str| {
            (1..=MAX_LABEL_BYTES).contains(&label.len())
                && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
        };
        (name.len() <= MAX_NAME_BYTES && name.split('.').all(valid)).then(|| Self::Name(name.to_owned()))
    }

    /// Parses `HOST` or `HOST:PORT`.
    pub fn with_port(text: &str) -> Option<(Self, Option<u16>)> {
        match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            None => Some((Self::parse(text)?, None)),
            Some((host, digits)) => {
                let port = digits.parse().ok().filter(|port| *port != 0 && !digits.starts_with('+'))?;
                Some((Self::parse(host)?, Some(port)))
            }
        }
    }

    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost" || name.ends_with(".localhost"),
            Self::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }
}

impl Target {
    pub fn of_url(url: &url::Url) -> Option<Self> {
        Some(Self { host: Host::parse(url.host_str()?)?, port: url.port_or_known_default()? })
    }

    /// Where a proxy request leads: `CONNECT HOST:PORT`, or any other method with an `http://` URL.
    pub fn of_request(method: &str, target: &str) -> Option<Self> {
        if method == "CONNECT" {
            let (host, port) = Host::with_port(target)?;
            return Some(Self { host, port: port? });
        }
        let (_, rest) = target.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))?;
        let (host, port) = Host::with_port(rest.split(['/', '?', '#']).next()?)?;
        Some(Self { host, port: port.unwrap_or(80) })
    }
}

impl Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_has_one_target_or_none() {
        for (method, text, expected) in [
            ("CONNECT", "A.Test.:443", Some("a.test:443")),
            ("CONNECT", "[::FFFF:7f00:1]:22", Some("127.0.0.1:22")),
            ("CONNECT", "0x7f.1:80", Some("127.0.0.1:80")),
            ("CONNECT", "0177.0.0.1:80", Some("127.0.0.1:80")),
            ("GET", "http://2130706433/", Some("127.0.0.1:80")),
            ("GET", "HTTP://a.test:81?b.test", Some("a.test:81")),
            ("GET", "http://[2001:DB8:0::1]/x", Some("[2001:db8::1]:80")),
            ("GET", "http://a.test@b.test/", None),
            ("GET", "http://a.test:80@b.test/", None),
            ("GET", "http://a.test\\.b.test/", None),
            ("GET", "https://a.test/", None),
            ("GET", "/path", None),
            ("CONNECT", "a.test", None),
            ("CONNECT", "a.test:0", None),
            ("CONNECT", "a.test:65616", None),
            ("CONNECT", "a..test:80", None),
            ("CONNECT", "a%00.test:80", None),
            ("CONNECT", "[fe80::1%25eth0]:80", None),
            ("CONNECT", &format!("{}test:80", "a.".repeat(125)), None),
        ] {
            let found = Target::of_request(method, text).map(|target| target.to_string());
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }
}
