//! Servers, and the question by which a unit has a cluster made of some.

use std::{collections::BTreeMap, fmt, net::Ipv4Addr, str::FromStr};

use ipnet::Ipv4Net;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Error, FilePath, Question, SecretText, entity,
    network::{self, Endpoint},
    question::Connected,
};

/// A machine, and the way to log in to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = entity(Server::TYPE, "#009688").includes("endpoint", &[network::L3]))]
#[non_exhaustive]
pub struct Server {
    /// Its name in messages: that of its instance.
    pub name: String,
    /// Where it is reached from outside.
    pub endpoint: Endpoint,
    /// The address by which other servers reach it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Ipv4Addr>,
    /// Its name as a node, if that is not its own host name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// How to log in.
    #[serde(default)]
    pub ssh: Ssh,
}

impl Server {
    /// Its entity type.
    pub const TYPE: &str = "common.server.v1";

    /// A server that `ssh` reaches with no settings of its own.
    pub fn new(name: &str, endpoint: Endpoint) -> Self {
        Self {
            name: name.to_owned(),
            endpoint,
            address: None,
            hostname: None,
            ssh: Ssh::default(),
        }
    }

    /// The host as `ssh` is given it.
    pub fn ssh_host(&self) -> String {
        let own = self.ssh.host.clone();
        own.unwrap_or_else(|| self.endpoint.host.to_string())
    }
}

/// Settings for `ssh`. What is left out comes from its configuration files and its agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Ssh {
    /// The user: root, or one who may use sudo with no password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// A host name, an address, or a `Host` of the configuration. Default: the endpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The file of a private key. One with a passphrase must be in the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_file: Option<FilePath>,
    /// A private key itself, as from a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key: Option<SecretText>,
    /// A jump host, as for `ssh -J`: `user@host:port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jump: Option<String>,
    /// A configuration file to use instead of `~/.ssh/config`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_file: Option<FilePath>,
    /// The server's public key, such as `ssh-ed25519 AAAA…`. Default: the one in the lock file,
    /// or else the one that it shows first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
}

/// Looks at some servers, and connects to the cluster that they are, or are to become.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provision {
    /// The instance that asks.
    pub instance: String,
    /// What its servers are marked with: the project, and the instance's first name.
    pub owner: String,
    /// The servers of the control plane.
    pub masters: Vec<Server>,
    /// The others.
    pub workers: Vec<Server>,
    /// What the cluster is to be like.
    pub settings: Kubeadm,
}

impl Provision {
    /// Whether pods may run on the masters.
    pub fn schedules_on_masters(&self) -> bool {
        match self.settings.schedule_on_masters_policy {
            ScheduleOnMasters::Always => true,
            ScheduleOnMasters::WhenNoWorkers => self.workers.is_empty(),
            ScheduleOnMasters::Never => false,
        }
    }

    /// Where the nodes that run pods are reached from outside.
    pub fn endpoints(&self) -> Vec<Endpoint> {
        let masters = self.masters.iter().filter(|_| self.schedules_on_masters());
        let servers = masters.chain(&self.workers);
        servers.map(|it| it.endpoint.clone()).collect()
    }

    /// The URL of the API server for clients outside the cluster.
    pub fn api_url(&self) -> String {
        let first = self.masters.first().map(|it| &it.endpoint);
        let shared = self.settings.control_plane_endpoint.as_ref();
        let host = match shared.or(first).map(|it| &it.host) {
            Some(network::Host::Address(address)) if address.is_ipv6() => format!("[{address}]"),
            host => host.map(ToString::to_string).unwrap_or_default(),
        };
        let port = shared.and_then(|it| it.port).unwrap_or(Kubeadm::API_PORT);
        format!("https://{host}:{port}")
    }
}

/// The answer to [`Provision`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provisioned {
    /// The cluster. Its kubeconfig is empty if it is `pending`.
    pub connected: Connected,
    /// Whether it does not exist yet.
    pub pending: bool,
    /// As [`Provision::endpoints`]. In a rollback they are today's.
    pub endpoints: Vec<Endpoint>,
}

impl Question for Provision {
    const TOPIC: &'static str = "provision";
    type Answer = Provisioned;
}

/// The settings of a cluster that kubeadm makes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubeadm {
    /// The version of Kubernetes, such as `1.34.3`. A change upgrades the cluster, by one minor
    /// version at most.
    #[schemars(with = "String")]
    pub version: Version,
    /// The addresses of pods. It cannot change later.
    #[serde(default = "pod_subnet")]
    #[schemars(with = "String")]
    pub pod_subnet: Ipv4Net,
    /// The addresses of Services. It cannot change later.
    #[serde(default = "service_subnet")]
    #[schemars(with = "String")]
    pub service_subnet: Ipv4Net,
    /// When pods may run on the masters.
    #[serde(default)]
    pub schedule_on_masters_policy: ScheduleOnMasters,
    /// A load balancer or a DNS name for the API servers, as `host` or `host:port`. It cannot
    /// change later. Default: none, and each node tries the masters in turn.
    #[serde(default)]
    pub control_plane_endpoint: Option<Endpoint>,
    /// What connects the pods. It cannot change later.
    #[serde(default)]
    pub network_plugin: NetworkPlugin,
    /// Lets the project have network policies under `bridge`, which enforces none.
    #[serde(default)]
    pub accept_unenforced_policies: bool,
    /// Whether the storage class `local`, on the nodes' disks, is the default one.
    #[serde(default = "yes")]
    pub default_storage_class: bool,
    /// Where the programs come from.
    #[serde(default)]
    pub programs: Programs,
    /// Where the images come from.
    #[serde(default)]
    pub images: Images,
    /// Settings to merge over those that kubeadm is given.
    #[serde(default)]
    pub kubeadm: Overrides,
    /// Settings to merge over containerd's `config.toml`, which has `version = 2`.
    #[serde(default)]
    pub containerd: Map<String, Value>,
}

impl Kubeadm {
    /// The port of each API server.
    pub const API_PORT: u16 = 6443;
}

fn pod_subnet() -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16)
}

fn service_subnet() -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16)
}

fn yes() -> bool {
    true
}

/// When pods may run on a cluster's masters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ScheduleOnMasters {
    /// Always.
    Always,
    /// While the cluster has no workers.
    #[default]
    WhenNoWorkers,
    /// Never.
    Never,
}

/// What connects the pods of a cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkPlugin {
    /// Flannel over VXLAN, with kube-network-policies to enforce policies.
    #[default]
    Flannel,
    /// The plain bridge plugin, with routes between servers that are on one network.
    Bridge,
    /// None: the project installs one, such as Cilium's chart.
    Custom,
}

/// The sources of a node's programs. In each, `{version}` stands for the version of Kubernetes, and
/// `{arch}` for `amd64` or `arm64`. Beside a URL there must be one that ends in `.sha256`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Programs {
    /// A folder or URL that has `kubeadm`, `kubelet` and `kubectl`. Default: Kubernetes' own downloads.
    pub kubernetes: Option<FilePath>,
    /// A folder that has the CNI plugins `bridge`, `host-local`, `loopback` and `portmap`, or the
    /// file or URL of their `.tgz`. Default: their release 1.7.1.
    pub cni: Option<FilePath>,
}

/// The sources of a node's images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Images {
    /// The registry, with any path, that has the images of Kubernetes and of the network plugin.
    pub repository: Option<String>,
    /// For a registry such as `docker.io`, the URL to pull from in its place. It may be `http://`.
    pub mirrors: BTreeMap<String, String>,
    /// Files or globs of image archives to load into each node, where `{version}` and `{arch}`
    /// are as for `programs`.
    pub archives: Vec<FilePath>,
}

/// kubeadm's own settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Overrides {
    /// Fields of its `ClusterConfiguration`, version `v1beta4`.
    pub cluster_configuration: Map<String, Value>,
    /// Fields of the `KubeletConfiguration`.
    pub kubelet_configuration: Map<String, Value>,
    /// Fields of the `KubeProxyConfiguration`.
    pub kube_proxy_configuration: Map<String, Value>,
    /// Its patches, by a file's name without the extension: `etcd`, or `kube-apiserver+json`.
    pub patches: BTreeMap<String, Value>,
    /// The preflight checks that may fail, such as `NumCPU`.
    pub ignore_preflight_errors: Vec<String>,
}

/// A release of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    /// The 34 of 1.34.3.
    pub minor: u32,
    /// The 3.
    pub patch: u32,
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let rest = text.strip_prefix('v').unwrap_or(text).strip_prefix("1.")?;
            let (minor, patch) = rest.split_once('.')?;
            Some(Self {
                minor: minor.parse().ok()?,
                patch: patch.parse().ok()?,
            })
        };
        parse().ok_or_else(|| {
            Error::new(format!(
                "`{text}` is no release of Kubernetes: write all three numbers, such as 1.34.3"
            ))
        })
    }
}

impl TryFrom<String> for Version {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "1.{}.{}", self.minor, self.patch)
    }
}
