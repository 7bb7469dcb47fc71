//! Which addresses an app may connect to. It judges what a name resolved to, never the name alone.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;
use serde::Deserialize;

use crate::error::quoted;

/// From IANA's registries of special-purpose addresses, with multicast, the tunnels that embed
/// another address, and the one public address at which Azure serves its guests.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 \
     192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 \
     203.0.113.0/24 224.0.0.0/3 ::/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20 4000::/2 8000::/1"
        .split(' ')
        .map(|network| network.parse().expect("it is a network"))
        .collect()
});
const NAT64_PREFIX: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

/// What the operator lets apps reach, though it is not public.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Exception {
    Network(IpNet),
    Socket(SocketAddr),
    Name(String, Option<u16>),
}

impl Exception {
    pub fn loopback() -> [Self; 2] {
        ["127.0.0.0/8", "::1/128"].map(|network| Self::Network(network.parse().expect("it is a network")))
    }

    fn covers(&self, host: &str, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        match self {
            Self::Network(network) => network.contains(&ip),
            Self::Socket(socket) => (socket.ip(), socket.port()) == (ip, address.port()),
            Self::Name(name, port) => {
                name.eq_ignore_ascii_case(host.trim_end_matches('.'))
                    && port.is_none_or(|port| port == address.port())
            }
        }
    }
}

impl TryFrom<String> for Exception {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let name = || {
            let (name, port) = match text.split_once(':') {
                Some((name, port)) => (name, Some(port.parse().ok()?)),
                None => (text, None),
            };
            let is_name = name.bytes().any(|byte| byte.is_ascii_alphabetic())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
            is_name.then(|| Self::Name(name.trim_end_matches('.').into(), port))
        };
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        (network.ok().map(Self::Network))
            .or_else(|| text.parse().ok().map(Self::Socket))
            .or_else(name)
            .ok_or_else(|| {
                format!(
                    "{} is not like 10.1.0.0/16, 10.1.2.3, 10.1.2.3:9200 or search.internal:9200",
                    quoted(text)
                )
            })
    }
}

/// `own` has this machine's addresses, at which the node's other ports may listen.
pub(super) fn allows(exceptions: &[Exception], own: &[IpAddr], host: &str, address: SocketAddr) -> bool {
    let ip = address.ip().to_canonical();
    exceptions.iter().any(|exception| exception.covers(host, address))
        || (is_public(ip) && !own.contains(&ip))
}

/// App Engine's ports. They leave out mail, SSH and the like.
pub(super) fn is_web_port(port: u16) -> bool {
    matches!(port, 80..=90 | 440..=450 | 1024..)
}

fn is_public(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V6(ip) if ip.segments().starts_with(&NAT64_PREFIX) => {
            is_public(Ipv4Addr::from_bits(ip.to_bits() as u32).into())
        }
        _ => !NOT_PUBLIC.iter().any(|network| network.contains(&ip)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(exceptions: &[&str], host: &str, ip: &str, port: u16) -> bool {
        let exceptions: Vec<_> = exceptions.iter().map(|text| text.to_string().try_into().unwrap()).collect();
        allows(&exceptions, &["9.9.9.8".parse().unwrap()], host, SocketAddr::new(ip.parse().unwrap(), port))
    }

    #[test]
    fn only_public_addresses_of_other_machines_are_allowed() {
        let refused = "0.0.0.0 10.1.2.3 100.100.100.200 127.9.9.9 169.254.169.254 172.31.255.255 192.168.0.1 \
            168.63.129.16 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 \
            2002:7f00:1:: 2001::1 fd00:ec2::254 fe80::1 ff02::1 9.9.9.8 ::ffff:9.9.9.8";
        for ip in refused.split(' ') {
            assert!(!is_allowed(&[], "a.example", ip, 80), "{ip}");
        }
        for ip in "9.9.9.9 172.32.0.1 100.128.0.1 ::ffff:9.9.9.9 64:ff9b::909:909 2620:fe::fe 2001:4860::1"
            .split(' ')
        {
            assert!(is_allowed(&[], "a.example", ip, 80), "{ip}");
        }
    }

    #[test]
    fn an_exception_opens_what_it_names_and_no_more() {
        let exceptions = ["10.1.0.0/16", "10.2.0.1", "[::1]:9000", "Search.internal:9200"];
        let cases = [
            ("a.example", "10.1.9.9", 80, true),
            ("a.example", "10.2.0.1", 80, true),
            ("a.example", "10.2.0.2", 80, false),
            ("a.example", "::1", 9000, true),
            ("a.example", "::1", 8000, false),
            ("search.internal", "10.3.0.1", 9200, true),
            ("search.internal", "10.3.0.1", 9300, false),
            ("a.search.internal", "10.3.0.1", 9200, false),
        ];
        for (host, ip, port, expected) in cases {
            assert_eq!(is_allowed(&exceptions, host, ip, port), expected, "{host} {ip} {port}");
        }
        for mistake in ["10.0.0.0/33", "10.0.0", "http://a.internal", "*.internal", ""] {
            assert!(Exception::try_from(mistake.to_owned()).is_err(), "{mistake}");
        }
    }
}
