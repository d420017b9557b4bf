//! The service entity, and what its endpoints remember of it.

use std::{collections::BTreeMap, ops::Deref};

use lodestate_model::{
    Context, entity,
    network::{Endpoint, L3, L4, L4Endpoint, Protocol, Visibility},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    NameOrNumber, Resource,
    object::{NAMESPACED, RESOURCE},
};

/// A Service, and every way to reach it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = entity("k8s.service.v1", "#00bcd4")
    .extends(&[NAMESPACED, RESOURCE])
    .includes("endpoints", &[L4, L3]))]
#[non_exhaustive]
pub struct Service {
    /// The object.
    #[serde(flatten)]
    pub resource: Resource,
    /// Its DNS name inside the cluster.
    pub host: String,
    /// Its first port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// All its ports.
    #[serde(default)]
    pub ports: Vec<ServicePort>,
    /// The labels of its pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub selector: BTreeMap<String, String>,
    /// For each port: the DNS name, cluster IPs, load balancer addresses, external IPs
    /// and node ports.
    #[serde(default)]
    pub endpoints: Vec<L4Endpoint>,
}

/// A port of a Service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServicePort {
    /// Its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its number on the Service.
    pub port: u16,
    /// Its protocol.
    pub protocol: Protocol,
    /// The pods' port, by number or name.
    pub target_port: NameOrNumber,
    /// Its number on the nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_port: Option<u16>,
    /// What is spoken there, such as `http`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app_protocol: Option<String>,
}

/// What an endpoint remembers of its Service, under the metadata key `k8s.service`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServiceOrigin {
    /// The id of the Service's cluster.
    pub cluster_id: String,
    /// The name of that cluster.
    pub cluster_name: String,
    /// The Service's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// The labels of its pods; empty if it selects none.
    #[serde(default)]
    pub selector: BTreeMap<String, String>,
    /// The pods' port behind this endpoint.
    pub target_port: NameOrNumber,
    /// The host that an ExternalName Service stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_name: Option<String>,
}

impl ServiceOrigin {
    pub(super) const KEY: &str = "k8s.service";

    /// The Service that `endpoint` belongs to, if any.
    pub fn of(endpoint: &Endpoint) -> Option<Self> {
        Self::deserialize(endpoint.metadata.get(Self::KEY)?).ok()
    }
}

impl Service {
    /// Lists the endpoints outside the cluster among the instance's URLs.
    pub(crate) fn advertise(&self, cx: &mut Context<'_>) {
        let outside = self
            .endpoints
            .iter()
            .filter(|endpoint| endpoint.visibility != Visibility::Internal);
        for endpoint in outside {
            let serves = |port: &&ServicePort| {
                port.protocol == endpoint.protocol
                    && [Some(port.port), port.node_port].contains(&endpoint.port)
            };
            let mut shown = Endpoint::clone(endpoint);
            shown.app_protocol = self
                .ports
                .iter()
                .find(serves)
                .and_then(ServicePort::scheme)
                .map(str::to_owned);
            cx.surface().urls.push(shown.to_string());
        }
    }
}

impl ServicePort {
    fn scheme(&self) -> Option<&str> {
        match (
            self.app_protocol.as_deref().or(self.name.as_deref()),
            self.port,
        ) {
            _ if self.protocol != Protocol::Tcp => None,
            (Some("https"), _) => Some("https"),
            (Some("http"), _) | (_, 80) => Some("http"),
            (_, 443) => Some("https"),
            _ => None,
        }
    }
}

impl Deref for Service {
    type Target = Resource;

    fn deref(&self) -> &Resource {
        &self.resource
    }
}

impl AsRef<Resource> for Service {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}
