//! The address that a request counts against.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use http::HeaderMap;
use ipnet::IpNet;

pub(crate) fn is_proxy(address: IpAddr, proxies: &[IpNet]) -> bool {
    proxies.iter().any(|network| network.contains(&address.to_canonical()))
}

/// One subscriber has a whole IPv6 /64.
pub fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        short => short,
    }
}

/// Each listed proxy vouches for the hop before it, and nobody else's word counts.
pub fn of_request(peer: IpAddr, headers: &HeaderMap, proxies: &[IpNet]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map_while(|hop| {
        let hop = str::from_utf8(hop).ok()?.trim();
        hop.parse().or_else(|_| hop.parse::<SocketAddr>().map(|with_port| with_port.ip())).ok()
    });
    let mut address = peer;
    while let Some(before) = hops.next()
        && is_proxy(address, proxies)
    {
        address = before;
    }
    subscriber(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counted(peer: &str, lines: &[&str]) -> String {
        let headers =
            lines.iter().map(|line| ("x-forwarded-for".parse().unwrap(), line.parse().unwrap())).collect();
        of_request(peer.parse().unwrap(), &headers, &["10.0.0.0/24".parse().unwrap()]).to_string()
    }

    #[test]
    fn only_a_listed_proxy_can_name_another_address() {
        assert_eq!(counted("192.0.2.1", &["198.51.100.7"]), "192.0.2.1");
        assert_eq!(counted("10.0.0.1", &["203.0.113.9, 198.51.100.7"]), "198.51.100.7");
        assert_eq!(counted("::ffff:10.0.0.1", &["203.0.113.9", "198.51.100.7:81, 10.0.0.2"]), "198.51.100.7");
        assert_eq!(counted("10.0.0.1", &["198.51.100.7, unknown"]), "10.0.0.1");
        assert_eq!(counted("2001:db8:1:2:3:4:5:6", &[]), "2001:db8:1:2::");
    }
}
