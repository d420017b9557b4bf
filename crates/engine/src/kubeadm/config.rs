//! The settings that kubeadm is given.

use lodestate_model::{
    servers::{Kubeadm, Provision, Version},
    yaml,
};
use serde_json::{Map, Value, json};

use super::machine::{Machine, Role};

/// With no `controlPlaneEndpoint`, this name stands for all the masters in each node's `/etc/hosts`.
/// So any of them can be lost or removed, the first one too.
pub(super) const CONTROL_PLANE: &str = "control-plane.lodestate.internal";
pub(super) const PATCHES: &str = "/etc/lodestate/patches";
const KUBEADM: &str = "kubeadm.k8s.io/v1beta4";
pub(super) const KUBELET_PATCH: &str = "kubeletconfiguration";

/// What lets one node in.
pub(crate) struct JoinCredentials {
    pub(crate) token: String,
    pub(crate) ca_cert_hash: String,
    /// For a master.
    pub(crate) certificate_key: Option<String>,
}

/// As the nodes know it.
fn endpoint(settings: &Kubeadm) -> String {
    let own = settings.control_plane_endpoint.as_ref();
    let host = own.map_or(CONTROL_PLANE.to_owned(), |it| it.host.to_string());
    let port = own.and_then(|it| it.port).unwrap_or(Kubeadm::API_PORT);
    format!("{host}:{port}")
}

/// For `kubeadm init` and its phases on `machine`, in a cluster that has this `version`.
pub(crate) fn init(wanted: &Provision, machine: &Machine, version: Version) -> String {
    let settings = &wanted.settings;
    let own = &settings.kubeadm;
    let mut cluster = json!({
        "apiVersion": KUBEADM, "kind": "ClusterConfiguration",
        "kubernetesVersion": format!("v{version}"),
        "controlPlaneEndpoint": endpoint(settings),
        "networking": {"podSubnet": settings.pod_subnet, "serviceSubnet": settings.service_subnet},
    });
    if let Some(repository) = &settings.images.repository {
        cluster["imageRepository"] = repository.as_str().into();
    }
    let node = json!({
        "apiVersion": KUBEADM, "kind": "InitConfiguration",
        // It always makes one. Each node joins with another.
        "bootstrapTokens": [{"ttl": "1m"}],
        "localAPIEndpoint": {"advertiseAddress": machine.address},
        "nodeRegistration": registration(wanted, machine),
        "patches": {"directory": PATCHES},
    });
    let kubelet =
        json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
    let proxy = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
        // In its nftables mode, a node port would answer only on a node's `address`, not at its `endpoint`.
        "nodePortAddresses": ["0.0.0.0/0"],
    });
    let documents = [
        node,
        merged(cluster, &own.cluster_configuration),
        merged(kubelet, &own.kubelet_configuration),
        merged(proxy, &own.kube_proxy_configuration),
    ];
    documents.map(|it| yaml::to_string(&it)).join("---\n")
}

/// For `kubeadm join`.
pub(crate) fn join(wanted: &Provision, machine: &Machine, invitation: &JoinCredentials) -> String {
    let mut node = json!({
        "apiVersion": KUBEADM, "kind": "JoinConfiguration",
        "discovery": {"bootstrapToken": {
            "apiServerEndpoint": endpoint(&wanted.settings),
            "token": invitation.token,
            "caCertHashes": [invitation.ca_cert_hash],
        }},
        "nodeRegistration": registration(wanted, machine),
        "patches": {"directory": PATCHES},
        "timeouts": {"discovery": "90s"},
    });
    if let Some(key) = &invitation.certificate_key {
        let endpoint = json!({"advertiseAddress": machine.address});
        node["controlPlane"] = json!({"localAPIEndpoint": endpoint, "certificateKey": key});
    }
    yaml::to_string(&node)
}

fn registration(wanted: &Provision, machine: &Machine) -> Value {
    let mut node = json!({
        "name": machine.node,
        "criSocket": "unix:///run/containerd/containerd.sock",
        "kubeletExtraArgs": [
            {"name": "node-ip", "value": machine.address},
            // kubeadm leaves it out if it is the host name, which may change.
            {"name": "hostname-override", "value": machine.node},
        ],
        "ignorePreflightErrors": wanted.settings.kubeadm.ignore_preflight_errors,
    });
    if machine.role == Role::Master && wanted.schedules_on_masters() {
        node["taints"] = json!([]);
    }
    node
}

/// `base` with `own` merged over it.
pub(super) fn merged(mut base: Value, own: &Map<String, Value>) -> Value {
    json_patch::merge(&mut base, &Value::Object(own.clone()));
    base
}

/// The settings that cannot change, as a master's mark `fixed` has them.
pub(crate) fn fixed(settings: &Kubeadm) -> Value {
    let networking = settings.kubeadm.cluster_configuration.get("networking");
    json!({
        "podSubnet": settings.pod_subnet,
        "serviceSubnet": settings.service_subnet,
        "controlPlaneEndpoint": settings.control_plane_endpoint.as_ref().map(|_| endpoint(settings)),
        "networkPlugin": settings.network_plugin,
        "quirks.clusterDomain": networking.map_or(&json!("cluster.local"), |it| &it["dnsDomain"]),
    })
}

/// Those that take an upgrade of the control plane, as its mark `control-plane` has them.
pub(crate) fn of_control_plane(settings: &Kubeadm) -> Value {
    json!({
        "version": settings.version,
        "images": {"repository": settings.images.repository},
        "kubeadm": {
            "clusterConfiguration": settings.kubeadm.cluster_configuration,
            "kubeProxyConfiguration": settings.kubeadm.kube_proxy_configuration,
            "patches": patches(settings, false),
        },
    })
}

/// Those that take a restart of the kubelet, as the mark `kubelet` has them.
pub(crate) fn of_kubelet(settings: &Kubeadm) -> Value {
    json!({
        "version": settings.version,
        "kubeadm": {
            "kubeletConfiguration": settings.kubeadm.kubelet_configuration,
            "patches": patches(settings, true),
        },
    })
}

/// The mark of a step that has begun to change the `settings`. It equals none that could be wanted, so
/// the step is taken again even if the project goes back to them.
pub(crate) fn unfinished(settings: &Value) -> Value {
    let mut mark = settings.clone();
    mark["kubeadm"]["unfinished"] = true.into();
    mark
}

fn patches(settings: &Kubeadm, are_for_kubelet: bool) -> Map<String, Value> {
    let all = settings.kubeadm.patches.clone().into_iter();
    all.filter(|(name, _)| name.starts_with(KUBELET_PATCH) == are_for_kubelet)
        .collect()
}
