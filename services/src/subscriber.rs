//! Whom to count a client's address against.

use std::net::{IpAddr, Ipv6Addr};

/// One subscriber has a whole /64 of IPv6.
pub fn subscriber_of(client: IpAddr) -> IpAddr {
    match client.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}
