//! A cluster that does not exist yet. It serves the built-in kinds, and has no object.

use http::{Request, Response, StatusCode};
use kube::client::Body;
use serde_json::json;

use super::resource::Resource;

/// Each API version with its namespaced kinds, and then the others.
const KINDS: &[(&str, &str, &str)] = &[
    (
        "v1",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "", "APIService"),
    (
        "apps/v1",
        "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
        "",
    ),
    ("autoscaling/v2", "HorizontalPodAutoscaler", ""),
    ("autoscaling/v1", "HorizontalPodAutoscaler", ""),
    ("batch/v1", "CronJob Job", ""),
    ("certificates.k8s.io/v1", "", "CertificateSigningRequest"),
    ("coordination.k8s.io/v1", "Lease", ""),
    ("discovery.k8s.io/v1", "EndpointSlice", ""),
    (
        "flowcontrol.apiserver.k8s.io/v1",
        "",
        "FlowSchema PriorityLevelConfiguration",
    ),
    (
        "networking.k8s.io/v1",
        "Ingress NetworkPolicy",
        "IPAddress IngressClass ServiceCIDR",
    ),
    ("node.k8s.io/v1", "", "RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget", ""),
    (
        "rbac.authorization.k8s.io/v1",
        "Role RoleBinding",
        "ClusterRole ClusterRoleBinding",
    ),
    (
        "resource.k8s.io/v1",
        "ResourceClaim ResourceClaimTemplate",
        "DeviceClass ResourceSlice",
    ),
    ("scheduling.k8s.io/v1", "", "PriorityClass"),
    (
        "storage.k8s.io/v1",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
];

pub(super) fn resources() -> Vec<Resource> {
    let mut all = Vec::new();
    for (api_version, namespaced, others) in KINDS {
        let resource = |kind| Resource::builtin(api_version, kind);
        all.extend(namespaced.split_whitespace().map(resource));
        all.extend(
            others
                .split_whitespace()
                .map(|it| resource(it).cluster_scoped()),
        );
    }
    all
}

/// A client to which every list is empty, and nothing else is found.
pub(super) fn client() -> kube::Client {
    let answer = |request: Request<Body>| async move {
        let is_list = request
            .uri()
            .query()
            .is_some_and(|it| it.contains("limit="));
        let (status, body) = match is_list {
            true => (StatusCode::OK, json!({"items": []})),
            false => (
                StatusCode::NOT_FOUND,
                json!({"kind": "Status", "message": "the cluster does not exist yet"}),
            ),
        };
        Response::builder()
            .status(status)
            .body(Body::from(body.to_string().into_bytes()))
    };
    kube::Client::new(tower::service_fn(answer), "default")
}
