//! A Gateway's listeners, which routes patch in.

use std::fmt;

use lodestate_model::{names, network::Protocol};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::crds::GROUP;
use crate::{DnsName, native::lean};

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

    /// Its entry in a Gateway. Routes in any namespace may attach: those of several
    /// projects share it, and a selector has one owner.
    pub(super) fn manifest(&self) -> Value {
        let tls = match &self.secret {
            Some((namespace, name)) => json!({
                "mode": "Terminate",
                "certificateRefs": [{"group": "", "kind": "Secret", "namespace": namespace, "name": name}],
            }),
            None if self.protocol == ListenerProtocol::Tls => json!({"mode": "Passthrough"}),
            None => Value::Null,
        };
        let kinds = json!([{"group": GROUP, "kind": self.protocol.route_kind()}]);
        lean(json!({
            "name": self.name,
            "port": self.port,
            "protocol": self.protocol,
            "hostname": self.hostname,
            "tls": tls,
            "allowedRoutes": {"namespaces": {"from": "All"}, "kinds": kinds},
        }))
    }

    /// Whether a gateway could not tell its traffic from that of `other`.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let by_host = self.protocol == other.protocol
            || (self.protocol.has_sni() && other.protocol.has_sni());
        (self.port, self.protocol.transport()) == (other.port, other.protocol.transport())
            && (!by_host || self.hostname == other.hostname)
    }

    /// Whether it is `other`, and of a sort that several routes can use.
    pub(super) fn is_shared_with(&self, other: &Self) -> bool {
        (&self.name, self.protocol) == (&other.name, other.protocol)
            && self.protocol.route_kind() == "HTTPRoute"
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
