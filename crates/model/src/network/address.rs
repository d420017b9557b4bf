//! Hosts and subnets.

use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Whether `address` is out of the internet's reach: RFC 1918, loopback, link-local,
/// 100.64.0.0/10, fc00::/7, or the IPv4-mapped form of one of these.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let shared = matches!(address.octets(), [100, 64..128, ..]);
            address.is_private() || address.is_loopback() || address.is_link_local() || shared
        }
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unique_local() || address.is_unicast_link_local()
        }
    }
}

/// A host name in lower case, or an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    /// A name that DNS resolves.
    Name(String),
    /// An IPv4 or IPv6 address.
    Address(IpAddr),
}

/// How a host is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HostType {
    /// By a DNS name.
    Hostname,
    /// By an IPv4 address.
    Ipv4,
    /// By an IPv6 address.
    Ipv6,
}

impl Host {
    /// How it is named.
    pub fn host_type(&self) -> HostType {
        match self {
            Self::Name(_) => HostType::Hostname,
            Self::Address(IpAddr::V4(_)) => HostType::Ipv4,
            Self::Address(IpAddr::V6(_)) => HostType::Ipv6,
        }
    }

    /// Its address, unless it is a name.
    pub fn address(&self) -> Option<IpAddr> {
        match self {
            Self::Name(_) => None,
            Self::Address(address) => Some(*address),
        }
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address)
    }
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Ok(address) = text.parse() {
            return Ok(Self::Address(address));
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
                && !label.starts_with('-')
                && !label.ends_with('-')
        };
        // No top-level domain is a number, so `10.0.0.256` is a mistyped address and not a name.
        let numeric = name
            .rsplit('.')
            .next()
            .is_some_and(|last| last.bytes().all(|b| b.is_ascii_digit()));
        if name.len() > 253 || numeric || !name.split('.').all(is_label) {
            return Err(Error::new(format!(
                "`{text}` is neither a host name nor an IP address"
            )));
        }
        Ok(Self::Name(name.to_ascii_lowercase()))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(formatter),
            Self::Address(address) => address.fmt(formatter),
        }
    }
}

/// A range of addresses, such as `10.0.0.0/8` or `fd00::/64`. A bare address is a range of one.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Subnet(IpNet);

impl Subnet {
    /// Whether `address` lies in it.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }
}

impl From<IpAddr> for Subnet {
    fn from(address: IpAddr) -> Self {
        Self(address.into())
    }
}

impl FromStr for Subnet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = text
            .parse::<IpNet>()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        parsed.map(|subnet| Self(subnet.trunc())).map_err(|_| {
            Error::new(format!(
                "`{text}` is not a subnet; write it like `10.0.0.0/8` or `fd00::/64`"
            ))
        })
    }
}

impl TryFrom<String> for Subnet {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Subnet> for String {
    fn from(subnet: Subnet) -> Self {
        subnet.to_string()
    }
}

impl fmt::Display for Subnet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_ranges_end_where_they_should() {
        let private = "10.0.0.1 172.31.255.255 192.168.0.1 127.0.0.1 169.254.1.1 100.64.0.0 100.127.255.255 \
                       ::1 fc00::1 fdff::1 fe80::1 ::ffff:10.0.0.1";
        let public =
            "172.32.0.0 100.63.255.255 100.128.0.0 8.8.8.8 2001:db8::1 fe00::1 ::ffff:8.8.8.8";
        for (addresses, expected) in [(private, true), (public, false)] {
            for address in addresses.split(' ') {
                assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn subnets_are_printed_canonically() {
        for (text, canonical) in [
            ("10.1.2.3/8", "10.0.0.0/8"),
            ("10.1.2.3", "10.1.2.3/32"),
            ("FD00:0:0::1/64", "fd00::/64"),
        ] {
            assert_eq!(text.parse::<Subnet>().unwrap().to_string(), canonical);
        }
        assert!("10.0.0.0/33".parse::<Subnet>().is_err());
    }
}
