//! A server that has been looked at, with its name and address as a node.

use std::net::{IpAddr, Ipv4Addr};

use lodestate_model::{names, servers::Server};
use serde::{Deserialize, Serialize};

use super::inspection::{Inspection, Stage};
use crate::{
    code::Code,
    error::{Error, Result},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Master,
    Worker,
}

impl Role {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Worker => "worker",
        }
    }
}

pub(crate) struct Machine {
    /// Its settings have the host key that it has shown.
    pub(crate) server: Server,
    /// The one that it is to have.
    pub(crate) role: Role,
    pub(crate) node: String,
    /// The one by which the other nodes reach it.
    pub(crate) address: Ipv4Addr,
    pub(crate) found: Inspection,
}

impl Machine {
    /// A node keeps its name and address, unless the project names others.
    pub(super) fn new(server: Server, role: Role, found: Inspection) -> Result<Self> {
        let fail = |message: String| Err(Error::of(Code::Server, message));
        let marked = |name| found.mark(name).filter(|_| found.stage() != Stage::Bare);
        let node = server.hostname.as_deref().or(marked("node"));
        let node = node.unwrap_or(&found.hostname).to_owned();
        if node == "localhost" || node.len() > 63 || !node.split('.').all(names::is_label) {
            return fail(format!(
                "its host name `{node}` cannot be a node's: set `hostname`"
            ));
        }
        let is_own = |it: &Ipv4Addr| found.addresses.contains(it) && !it.is_loopback();
        let endpoint = match server.endpoint.host.address() {
            Some(IpAddr::V4(address)) => Some(address),
            _ => None,
        };
        let candidates = match server.address {
            Some(declared) => vec![Some(declared)],
            None => vec![
                marked("address").and_then(|it| it.parse().ok()),
                endpoint,
                found.arrival,
            ],
        };
        let Some(address) = candidates.into_iter().flatten().find(is_own) else {
            let own = found.addresses.iter().filter(|it| is_own(it));
            let own = Vec::from_iter(own.map(ToString::to_string)).join(", ");
            return fail(format!(
                "set its `address` to one of its own IPv4 addresses: {own}"
            ));
        };
        Ok(Self {
            server,
            role,
            node,
            address,
            found,
        })
    }

    /// Whether it has the control plane now, whatever it is to be.
    pub(crate) fn has_control_plane(&self) -> bool {
        self.found.stage() == Stage::Member && self.found.mark("role") == Some(Role::Master.word())
    }
}
