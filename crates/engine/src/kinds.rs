//! What the engine knows about particular kinds, apart from their readiness.

use lodestate_model::Key;
pub(crate) use lodestate_model::json::{items, text};
use serde_json::Value;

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

pub(crate) fn is_definition(key: &Key) -> bool {
    key.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

pub(crate) fn is_claim(key: &Key) -> bool {
    key.is("", "PersistentVolumeClaim")
}

/// Whether deleting the object loses data that the project cannot make again.
pub(crate) fn is_storage(key: &Key) -> bool {
    is_claim(key) || key.is("", "PersistentVolume")
}

/// Whether deleting the object deletes others.
pub(crate) fn is_container(key: &Key) -> bool {
    is_namespace(key) || is_definition(key)
}

pub(crate) fn is_job(key: &Key) -> bool {
    key.is("batch", "Job")
}

pub(crate) fn is_secret(key: &Key) -> bool {
    key.is("", "Secret")
}

/// The key of the namespace that holds `key`.
pub(crate) fn namespace_of(key: &Key) -> Key {
    crate::kube::Resource::namespaces().key(&key.target, "", &key.namespace)
}

/// Objects are written by rising rank, and deleted by falling rank.
pub(crate) fn rank(key: &Key) -> u8 {
    match (key.group.as_str(), key.kind.as_str()) {
        _ if is_container(key) => 0,
        // Someone who is no admin may bind only a role that exists.
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => 2,
        // The token controller deletes a token Secret whose account is missing.
        ("", "Secret") => 2,
        _ if pod_template_pointer(key).is_some() => 3,
        ("autoscaling" | "apiregistration.k8s.io" | "admissionregistration.k8s.io", _)
        | ("networking.k8s.io", "Ingress") => 4,
        ("" | "policy" | "rbac.authorization.k8s.io" | "networking.k8s.io" | "discovery.k8s.io", _) => 1,
        ("storage.k8s.io" | "scheduling.k8s.io" | "node.k8s.io", _) => 1,
        _ => 5,
    }
}

/// Where an object of this kind has its pods' `metadata` and `spec`.
pub(crate) fn pod_template_pointer(key: &Key) -> Option<&'static str> {
    match (key.group.as_str(), key.kind.as_str()) {
        ("", "Pod") => Some(""),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some("/spec/template"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        _ => None,
    }
}

/// Whether the kind is known to need names that are valid in DNS. Roles and a few others take any.
pub(crate) fn has_dns_name(key: &Key) -> bool {
    matches!(key.group.as_str(), "" | "apps" | "batch" | "autoscaling" | "gateway.networking.k8s.io")
        && key.kind != "Event"
}

/// The longest name of an object of this kind, where that is known.
pub(crate) fn name_limit(key: &Key) -> Option<usize> {
    match (key.group.as_str(), key.kind.as_str()) {
        // Their controllers add 11 characters, and the result must fit in a label.
        ("apps", "StatefulSet") | ("batch", "CronJob") => Some(52),
        ("", "Service" | "Namespace") | ("batch", "Job") => Some(63),
        _ => has_dns_name(key).then_some(253),
    }
}

pub(crate) fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(crate) fn uid(object: &Value) -> Option<String> {
    object["metadata"]["uid"].as_str().map(str::to_owned)
}
