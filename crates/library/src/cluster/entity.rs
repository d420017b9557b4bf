//! The cluster entity.

use std::net::IpAddr;

use lodestate_model::{
    Error, ImplRef, Result, SecretText, Target, entity,
    network::{self, Endpoint, L4Endpoint, Visibility},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Selector, ServiceOrigin};

/// A Kubernetes cluster, and a way to reach it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = entity("k8s.cluster.v1", "#2196f3"))]
#[non_exhaustive]
pub struct Cluster {
    /// What identifies it whatever its address is: the uid of the namespace `kube-system`.
    pub id: String,
    /// Who connects: the cluster's id, or the service account's uid once access is reduced.
    pub connection_id: String,
    /// Its name in messages.
    pub name: String,
    /// Its version of Kubernetes, such as `v1.34.3`, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Where its nodes are reached from outside.
    #[serde(default)]
    pub endpoints: Vec<Endpoint>,
    /// Where its API server is reached.
    #[serde(default)]
    pub api_endpoints: Vec<L4Endpoint>,
    /// The addresses of its nodes that Services may bind.
    #[serde(default)]
    pub external_ips: Vec<IpAddr>,
    /// Why no node address was found, if none was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address_hint: Option<String>,
    /// How it differs from other clusters.
    #[serde(default)]
    pub quirks: Quirks,
    /// Your own notes about it, for components to read.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    /// Who translates network policies. Without one, they become native NetworkPolicies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policy_impl_ref: Option<ImplRef>,
    /// Whether it only stands in for a cluster, as under `lodestate render`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offline: bool,
    /// Whether it is a control plane on which no pod runs, as under `--sandbox`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nodeless: bool,
    /// Whether it can be reached only after apply, as through an account that has no token yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    /// A kubeconfig for it. Secret, and never stored.
    pub kubeconfig: SecretText,
}

/// How a cluster differs from others.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Quirks {
    /// Where pods really reach the API server, for `allowKubeApiServer`. Default: the
    /// addresses behind the Service `kubernetes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_kube_api_access: Option<ApiAccess>,
    /// Where pods really send DNS queries, for network policies. Default: what is found in
    /// the cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dns_servers: Vec<DnsServer>,
    /// How a container with `enableTun` gets the device. Default: from the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tun_device_policy: Option<TunDevicePolicy>,
    /// The type of an `external` Service. Default: `NodePort`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_service_type: Option<ExternalServiceType>,
    /// The DNS domain of its Services. Default: `cluster.local`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_domain: Option<String>,
    /// Whether an `external` Service also binds the cluster's external IPs. That captures
    /// its ports on the nodes themselves: a Service on port 22 takes over their SSH.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bind_external_ips: bool,
}

/// An address of the API server.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ApiAccess {
    /// Its IP address.
    pub server_ip: IpAddr,
    /// Its port.
    pub server_port: u16,
}

impl ApiAccess {
    /// The API server at this address and port.
    pub fn new(server_ip: IpAddr, server_port: u16) -> Self {
        Self {
            server_ip,
            server_port,
        }
    }
}

/// Something that answers pods' DNS queries: an `address`, or the pods of a `namespace`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct DnsServer {
    /// Its address, such as that of a cache on each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// The namespace of its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Their labels. Default: all pods there.
    #[serde(skip_serializing_if = "Selector::is_empty")]
    pub selector: Selector,
    /// The port that it listens on, for UDP and TCP. Default: 53.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

/// How a container gets `/dev/net/tun`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
#[non_exhaustive]
pub enum TunDevicePolicy {
    /// The node's device is mounted.
    Host,
    /// A device plugin provides it.
    Plugin {
        /// The plugin's resource, such as `squat.ai/tun`.
        resource_name: String,
        /// How much of it to request, such as `1`.
        resource_value: String,
    },
}

/// How a Service is reached from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ExternalServiceType {
    /// On a high port of every node.
    #[default]
    NodePort,
    /// Through a load balancer.
    LoadBalancer,
}

impl Cluster {
    /// A cluster with no known address and no quirks.
    pub fn new(id: &str, name: &str, kubeconfig: SecretText) -> Self {
        let id = id.to_owned();
        let name = name.to_owned();
        Self {
            connection_id: id.clone(),
            id,
            name,
            kubeconfig,
            ..Self::default()
        }
    }

    /// Where its objects live.
    pub fn target(&self) -> Target {
        let mut target = Target::new(
            Target::KUBERNETES,
            &self.id,
            &self.name,
            self.kubeconfig.clone(),
        );
        target.pending = self.pending;
        target
    }

    /// Whether it is known to be older than Kubernetes 1.`minor`.
    pub(crate) fn is_older_than(&self, minor: u32) -> bool {
        let own = self
            .version
            .as_ref()
            .and_then(|it| it.split('.').nth(1)?.parse::<u32>().ok());
        own.is_some_and(|own| own < minor)
    }

    /// The DNS domain of its Services.
    pub fn domain(&self) -> &str {
        self.quirks
            .cluster_domain
            .as_deref()
            .unwrap_or("cluster.local")
    }

    /// Its `endpoints`, or an error that says why it has none.
    pub fn node_endpoints(&self) -> Result<&[Endpoint]> {
        if self.endpoints.is_empty() {
            Err(self.no_address())
        } else {
            Ok(&self.endpoints)
        }
    }

    pub(crate) fn no_address(&self) -> Error {
        let hint = self
            .address_hint
            .as_deref()
            .unwrap_or("set `externalIps` on the cluster");
        Error::new(format!(
            "cluster `{}` has no node address: {hint}",
            self.name
        ))
    }

    /// The endpoint that its pods should use: an internal one of a Service here, else the
    /// first of the most visible. Another cluster's internal endpoints are out of reach.
    pub fn best_endpoint<E: AsRef<Endpoint> + Clone>(&self, endpoints: &[E]) -> Option<E> {
        let internal_to = |endpoint: &E| {
            let endpoint = endpoint.as_ref();
            let origin =
                ServiceOrigin::of(endpoint).filter(|_| endpoint.visibility == Visibility::Internal);
            origin.map(|origin| origin.cluster_id)
        };
        let local = endpoints
            .iter()
            .find(|endpoint| internal_to(endpoint).is_some_and(|id| id == self.id));
        let visible = || {
            network::filter(endpoints, &[], &[])
                .into_iter()
                .find(|e| internal_to(e).is_none())
        };
        local.cloned().or_else(visible)
    }
}
