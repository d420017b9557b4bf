//! How objects of the built-in kinds are named and placed, and which ones stand in another's way.

use lodestate_model::{Key, Object};
use serde_json::Value;

use crate::kube::{Resource, fields};

/// The built-in kinds without a namespace, for commands that have no cluster to ask.
const CLUSTER_SCOPED: &[&str] = &[
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterIssuer",
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterTrustBundle",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "GatewayClass",
    "IPAddress",
    "IngressClass",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "RuntimeClass",
    "ServiceCIDR",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
    "VolumeAttributesClass",
];

pub(crate) fn is_cluster_scoped(kind: &str) -> bool {
    CLUSTER_SCOPED.contains(&kind)
}

pub(crate) fn is_namespace(key: &Key) -> bool {
    key.is("", "Namespace")
}

pub(crate) fn is_crd(key: &Key) -> bool {
    key.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

pub(crate) fn is_api_service(key: &Key) -> bool {
    key.is("apiregistration.k8s.io", "APIService")
}

/// Whether `live` is a ClusterRole that the aggregation controller has made by accident. It
/// writes an aggregated role's rules by an apply, which may land after the role's deletion.
pub(crate) fn is_remade_role(live: &Value) -> bool {
    let managers = Vec::from_iter(fields::entries(live).map(fields::manager));
    live["aggregationRule"].is_null() && managers == ["clusterrole-aggregation-controller"]
}

pub(crate) fn is_pvc(key: &Key) -> bool {
    key.is("", "PersistentVolumeClaim")
}

/// Whether it is a Secret or a ConfigMap, whose content pods get.
pub(crate) fn has_content(key: &Key) -> bool {
    key.is("", "Secret") || key.is("", "ConfigMap")
}

/// The key of the namespace that holds `key`.
pub(crate) fn namespace_of(key: &Key) -> Key {
    Resource::namespaces().key(&key.target, "", &key.namespace)
}

/// Whether the server refuses to delete this namespace.
pub(crate) fn is_permanent(key: &Key) -> bool {
    is_namespace(key) && matches!(key.name.as_str(), "default" | "kube-public" | "kube-system")
}

/// Whether Kubernetes, a distribution or a service mesh puts this object into every namespace.
pub(crate) fn is_in_every_namespace(key: &Key) -> bool {
    matches!(
        (key.kind.as_str(), key.name.as_str()),
        ("ServiceAccount", "default")
            | (
                "ConfigMap",
                "kube-root-ca.crt" | "istio-ca-root-cert" | "openshift-service-ca.crt"
            )
    )
}

/// Whether objects of the kind are records of the moment, which nobody misses.
pub(crate) fn is_transient(kind: &str) -> bool {
    matches!(kind, "Event" | "Lease")
}

/// Whether `object` is the Endpoints of a Service. The controller copies the Service's
/// labels, `ours` among them, and sets no owner reference.
pub(crate) fn mirrors_service(key: &Key, object: &Value, ours: &str) -> bool {
    let labels = &object["metadata"]["labels"];
    key.kind == "Endpoints"
        && [ours, "endpoints.kubernetes.io/managed-by"]
            .iter()
            .any(|label| labels[label].is_string())
}

/// The Certificate that cert-manager made this Secret for. It sets no owner reference by default.
pub(crate) fn issued_for(key: &Key, object: &Value) -> Option<Key> {
    let name = object["metadata"]["annotations"]["cert-manager.io/certificate-name"].as_str()?;
    Some(Key {
        group: "cert-manager.io".into(),
        kind: "Certificate".into(),
        name: name.into(),
        ..key.clone()
    })
}

/// The record sets that cannot stand beside `key`, since a CNAME is alone under its name.
pub(crate) fn rival_records(key: &Key) -> Vec<Key> {
    let kinds: &[&str] = match key.kind.as_str() {
        _ if key.group != Object::DNS_GROUP => &[],
        "CNAME" => &["A", "AAAA"],
        _ => &["CNAME"],
    };
    let of_kind = |kind: &&str| Key {
        kind: (*kind).to_owned(),
        ..key.clone()
    };
    kinds.iter().map(of_kind).collect()
}

/// The same key for all objects that must not be written at once: the record sets of one name.
pub(crate) fn exclusive(key: &Key) -> Key {
    let mut key = key.clone();
    if key.group == Object::DNS_GROUP {
        key.kind.clear();
    }
    key
}
