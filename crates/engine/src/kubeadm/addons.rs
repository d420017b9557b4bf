//! What a new cluster gets beside kubeadm's own add-ons: a storage class and a network plugin.
//! Like those, they are the cluster's and not in the project's state, so they stay for as long as it does.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use lodestate_model::{
    Key,
    json::text,
    names,
    servers::{Kubeadm, NetworkPlugin},
};
use serde_json::{Value, json};

use super::volumes::CLASS;
use crate::{
    error::Result,
    kube::{Api, Resource},
};

const DIGEST: &str = "lodestate.dev/digest";
const NAMESPACE: &str = "kube-system";
pub(crate) const FLANNEL: &str = "kube-flannel";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// Each image's usual repository and its name, as Flannel's chart 0.28.9 has them.
const DAEMON: (&str, &str) = ("ghcr.io/flannel-io", "flannel:v0.28.9");
const PLUGIN: (&str, &str) = ("ghcr.io/flannel-io", "flannel-cni-plugin:v1.9.1-flannel3");
const POLICIES: (&str, &str) = ("registry.k8s.io/networking", "kube-network-policies:v1.0.0");

/// Their objects, each annotated with a digest of itself.
pub(crate) fn objects(settings: &Kubeadm) -> Vec<Value> {
    let is_default = settings.default_storage_class.to_string();
    let mut all = vec![json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
        "metadata": {"name": CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": is_default}},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
        "reclaimPolicy": "Retain",
        "allowVolumeExpansion": true,
    })];
    if settings.network_plugin == NetworkPlugin::Flannel {
        all.extend(flannel(settings));
    }
    for object in &mut all {
        object["metadata"]["annotations"][DIGEST] = names::digest(object).into();
    }
    all
}

pub(crate) fn digest_of(object: &Value) -> &str {
    text(&object["metadata"]["annotations"][DIGEST])
}

/// The digests of those of the `wanted` objects that are there.
pub(super) async fn digests(api: &Api, wanted: &[Value]) -> Result<BTreeMap<Key, String>> {
    let mut reads = Vec::new();
    for object in wanted {
        reads.push(async move {
            let key = Key::of("", object);
            let live = api.get(&Resource::of(object), &key).await?;
            Result::<_>::Ok(live.map(|it| (key, digest_of(&it).to_owned())))
        });
    }
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

fn flannel(settings: &Kubeadm) -> [Value; 5] {
    let metadata = json!({"name": FLANNEL, "namespace": NAMESPACE});
    let network = json!({"Network": settings.pod_subnet, "Backend": {"Type": "vxlan"}});
    let reads = ["get", "list", "watch"];
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": FLANNEL}, "rules": [
            {"apiGroups": [""], "resources": ["namespaces", "nodes", "pods"], "verbs": reads},
            {"apiGroups": [""], "resources": ["nodes/status"], "verbs": ["patch"]},
            {"apiGroups": ["networking.k8s.io"], "resources": ["networkpolicies"], "verbs": reads},
        ]}),
        json!({
            "apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": {"name": FLANNEL},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": FLANNEL},
            "subjects": [{"kind": "ServiceAccount", "name": FLANNEL, "namespace": NAMESPACE}],
        }),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"net-conf.json": network.to_string()}}),
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {
            "selector": {"matchLabels": {"k8s-app": FLANNEL}},
            "template": {"metadata": {"labels": {"k8s-app": FLANNEL}}, "spec": flannel_pod(settings)},
        }}),
    ]
}

fn flannel_pod(settings: &Kubeadm) -> Value {
    let image = |(usual, name): (&str, &str)| {
        format!(
            "{}/{name}",
            settings.images.repository.as_deref().unwrap_or(usual)
        )
    };
    let field = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
    let requests = json!({"requests": {"cpu": "100m", "memory": "50Mi"}});
    // The node's address, and not that of its default route. Its probe stays off the public one.
    let daemon = [
        "/opt/bin/flanneld",
        "--ip-masq",
        "--kube-subnet-mgr",
        "--iface=$(NODE_IP)",
        "--healthz-ip=127.0.0.1",
        "--healthz-port=8471",
    ];
    json!({
        "hostNetwork": true,
        "priorityClassName": "system-node-critical",
        "serviceAccountName": FLANNEL,
        "tolerations": [{"operator": "Exists"}],
        "initContainers": [{
            "name": "install-plugin", "image": image(PLUGIN),
            "command": ["cp", "-f", "/flannel", "/opt/cni/bin/flannel"],
            "volumeMounts": [mount("plugins", "/opt/cni/bin")],
        }],
        "containers": [{
            "name": "flannel", "image": image(DAEMON), "command": daemon, "resources": requests,
            "env": [field("POD_NAME", "metadata.name"), field("POD_NAMESPACE", "metadata.namespace"), field("NODE_IP", "status.hostIP")],
            "readinessProbe": {"httpGet": {"host": "127.0.0.1", "port": 8471, "path": "/readyz"}, "periodSeconds": 5},
            "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
            "volumeMounts": [mount("run", "/run/flannel"), mount("settings", "/etc/kube-flannel"), mount("xtables", "/run/xtables.lock")],
        }, {
            "name": "network-policies", "image": image(POLICIES), "resources": requests,
            "command": ["/bin/netpol", "--hostname-override=$(NODE_NAME)", "--fail-open=false", "--metrics-bind-address=127.0.0.1:9080"],
            "env": [field("NODE_NAME", "spec.nodeName")],
            "securityContext": {"privileged": true},
            "volumeMounts": [{"name": "modules", "mountPath": "/lib/modules", "readOnly": true}],
        }],
        "volumes": [
            {"name": "plugins", "hostPath": {"path": "/opt/cni/bin"}},
            {"name": "run", "hostPath": {"path": "/run/flannel"}},
            {"name": "modules", "hostPath": {"path": "/lib/modules"}},
            {"name": "xtables", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
            {"name": "settings", "configMap": {"name": FLANNEL}},
        ],
    })
}
