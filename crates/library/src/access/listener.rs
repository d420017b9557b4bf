//! A Gateway's listeners, which routes patch in.

use std::fmt;

use lodestate_model::{listeners::Mark, names, network::Protocol};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::DnsName;

const NAME_LIMIT: usize = 253;

/// What a listener speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum ListenerProtocol {
    /// Plain HTTP.
    Http,
    /// HTTP inside TLS, which it ends.
    Https,
    /// TLS, which it passes through.
    Tls,
    /// TCP.
    Tcp,
    /// UDP.
    Udp,
}

impl ListenerProtocol {
    /// The kind of the routes that attach to it.
    pub fn route_kind(self) -> &'static str {
        match self {
            Self::Http | Self::Https => "HTTPRoute",
            Self::Tls => "TLSRoute",
            Self::Tcp => "TCPRoute",
            Self::Udp => "UDPRoute",
        }
    }

    pub(super) fn scheme(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Tls => "tls",
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        }
    }

    pub(super) fn transport(self) -> Protocol {
        if self == Self::Udp {
            Protocol::Udp
        } else {
            Protocol::Tcp
        }
    }

    pub(super) fn has_sni(self) -> bool {
        matches!(self, Self::Https | Self::Tls)
    }
}

/// A port of a gateway, for one protocol and at most one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listener {
    /// Its name.
    pub name: String,
    /// Its port.
    pub port: u16,
    /// What it speaks.
    pub protocol: ListenerProtocol,
    /// Its host; none for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hostname: Option<DnsName>,
    /// The namespace and name of the Secret with its certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<(String, String)>,
}

impl Listener {
    pub(super) fn permanent(name: &str, port: u16) -> Self {
        Self {
            name: name.to_owned(),
            port,
            protocol: ListenerProtocol::Http,
            hostname: None,
            secret: None,
        }
    }

    /// Its name follows from the rest, so that all routes that need it, in any project,
    /// mean the same one. It leaves out the gateway's `usual` port.
    pub(super) fn new(
        protocol: ListenerProtocol,
        port: u16,
        usual: Option<u16>,
        hostname: Option<&DnsName>,
    ) -> Self {
        let number = if usual == Some(port) {
            String::new()
        } else {
            format!("-{port}")
        };
        let host = match hostname.map(DnsName::as_str) {
            Some(host) => host
                .strip_prefix('*')
                .map_or_else(|| format!("-{host}"), str::to_owned),
            None => String::new(),
        };
        let name = names::shorten(&format!("{}{number}{host}", protocol.scheme()), NAME_LIMIT);
        Self {
            name,
            port,
            protocol,
            hostname: hostname.cloned(),
            secret: None,
        }
    }

    /// The use of it by `project`, with no routes yet.
    pub(super) fn mark(&self, project: &str) -> Mark {
        Mark {
            project: project.to_owned(),
            name: self.name.clone(),
            port: self.port,
            protocol: self.protocol.scheme().to_uppercase(),
            hostname: self.hostname.as_ref().map(ToString::to_string),
            secret: self.secret.clone(),
            ..Mark::default()
        }
    }

    /// Whether the host that `place` starts with is its own, or under its wildcard.
    pub(super) fn serves(&self, place: &str) -> bool {
        let host = place.split([':', '/']).next().unwrap_or_default();
        let own = self.hostname.as_ref().map_or("*", DnsName::as_str);
        own.strip_prefix('*')
            .map_or(own == host, |end| host.ends_with(end))
    }

    /// Its entry in a Gateway, for routes in any namespace.
    pub(super) fn manifest(&self) -> Value {
        self.mark("").listener(None, None)
    }

    /// Whether a gateway could not tell its traffic from that of `other`, and routes
    /// cannot share them.
    pub(super) fn is_rival_of(&self, other: &Self) -> bool {
        if self.port != other.port {
            return false;
        }
        let [own, other] = [self, other].map(|it| it.mark(""));
        own.overlaps(&other) && !own.is_shared_with(&other)
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} on port {}",
            self.protocol.scheme().to_uppercase(),
            self.port
        )?;
        self.hostname
            .iter()
            .try_for_each(|host| write!(formatter, " for {host}"))
    }
}
