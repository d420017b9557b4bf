//! The table of kinds: all that a plan or an apply does differently for one kind than for another.

use lodestate_model::names::api_group;
use lodestate_model::{
    Key, Object,
    json::{items, text},
    project::WaitFor,
};
use serde_json::Value;

use super::{
    controlled, nodeless,
    preparation::{self, Preparation},
    readiness::{
        conditions::{Readiness, affirmed, conventional},
        gateway, operators, resources, rules, workloads,
    },
    service, volumes,
};
use crate::object::is_terminating;

/// One row of the table.
pub(crate) struct Kind {
    /// Objects are written by rising rank, and deleted by falling rank.
    pub(crate) rank: u8,
    /// The longest name, if names must be valid in DNS. Roles and a few other kinds take any.
    pub(crate) name_limit: Option<usize>,
    /// What is lost along with the object.
    pub(crate) holds: Holds,
    /// Whether the object stays, or runs and ends.
    pub(crate) lifetime: Lifetime,
    /// The pointer at which it has its pods' `metadata` and `spec`.
    pub(crate) pod_template: Option<&'static str>,
    /// Judges the live object. The second is our part of it, where others add parts of their own.
    pub(crate) readiness: fn(&Value, &Value) -> Readiness,
    /// What its readiness depends on.
    pub(crate) ready_by: ReadyBy,
    /// Whether its `data` is secret.
    pub(crate) is_secret: bool,
    /// Whether it sets the replicas of another object.
    pub(crate) is_autoscaler: bool,
    /// Gives the fields of a manifest that are left to controllers their live values.
    pub(crate) keep_controlled: fn(&Value, &mut Value),
    /// The pointer of a size that others may grow.
    pub(crate) size: Option<&'static str>,
    /// What it takes, beside one apply, to turn the live object into the manifest.
    pub(crate) preparations: fn(&Value, &Value) -> Vec<Preparation>,
    /// For a kind whose errors blame the whole `spec`, the fields that can change in place.
    pub(crate) mutable_fields: &'static [&'static str],
    /// For a plan with no dry run, the fields that are known not to.
    pub(crate) immutable_fields: &'static [&'static str],
    /// The pointer of a field that the live object has, and that the server would keep though the
    /// manifest lacks it.
    pub(crate) sticky_field: fn(&Value, &Value) -> Option<&'static str>,
    /// A field of a manifest's `spec` that goes back to its default only if that is spelt out.
    pub(crate) sticky_default: fn(&Value) -> Option<(&'static str, &'static str)>,
    /// All that the server, or its admission, may allow to only one object of the kind.
    pub(crate) claims: fn(&Value) -> Vec<String>,
    /// The numbers that no two objects of the kind can hold at once.
    pub(crate) allocated: fn(&Value) -> Vec<u64>,
    /// Given the live object and the manifest, marks as unknown what a dry run has made up.
    pub(crate) mark_made_up: fn(&Value, &Value, &mut Value),
    /// Fits a manifest to a cluster with no nodes. False if it must not be applied there at all.
    pub(crate) fit_without_nodes: fn(&mut Value) -> bool,
    /// Gives a live object placeholders for what only a controller in a pod would assign.
    pub(crate) assign_without_nodes: fn(&mut Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holds {
    Nothing,
    /// Data that the project cannot make again.
    Data,
    /// PersistentVolumeClaims that its controller makes from its templates.
    TemplatedVolumes,
    /// Whatever its operator has made for it, which may include PersistentVolumeClaims.
    OwnedVolumes,
    /// The routes that go through it: it is a Gateway, or the class of some.
    Routes,
    /// The objects in it: it is a Namespace.
    NamespacedObjects,
    /// The objects of the kind that it defines: it is a CustomResourceDefinition.
    CustomResources,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Persistent,
    /// It runs to completion. Replacing it runs it again and loses nothing.
    Job,
    /// As a hook it runs to completion, and otherwise it lasts.
    Pod,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadyBy {
    /// Its own controller.
    Controller,
    /// The control plane, at once and with no node, so that it is waited for whatever the settings.
    ControlPlane,
    /// A rollout of pods, which can look finished just before they crash.
    Rollout,
    /// The pods that its `spec.selector` picks.
    SelectedPods,
    /// A pod that mounts it.
    MountingPod,
    /// An issuer. Until it is ready, the objects that need its Secret look broken.
    Issuer,
}

const OTHER: Kind = Kind {
    rank: 5,
    name_limit: None,
    holds: Holds::Nothing,
    lifetime: Lifetime::Persistent,
    pod_template: None,
    readiness: |live, _| conventional(live),
    ready_by: ReadyBy::Controller,
    is_secret: false,
    is_autoscaler: false,
    keep_controlled: controlled::ca_bundles,
    size: None,
    preparations: |_, _| Vec::new(),
    mutable_fields: &[],
    immutable_fields: &[],
    sticky_field: |_, _| None,
    sticky_default: |_| None,
    claims: |_| Vec::new(),
    allocated: |_| Vec::new(),
    mark_made_up: |_, _, _| {},
    fit_without_nodes: |_| true,
    assign_without_nodes: |_| {},
};
const CUSTOM: Kind = Kind {
    holds: Holds::OwnedVolumes,
    readiness: |live, _| operators::custom(live),
    ..OTHER
};
/// What pods need before they start.
const SETTING: Kind = Kind { rank: 1, ..OTHER };
/// What refers to workloads.
const FRONT: Kind = Kind { rank: 4, ..OTHER };
const CORE: Kind = Kind {
    name_limit: Some(253),
    ..SETTING
};
const PODS: Kind = Kind {
    rank: 3,
    pod_template: Some("/spec/template"),
    ..CORE
};
const ROLLOUT: Kind = Kind {
    ready_by: ReadyBy::Rollout,
    immutable_fields: &["spec.selector"],
    ..PODS
};
const GATEWAY_API: Kind = Kind {
    name_limit: Some(253),
    ..OTHER
};
/// A route comes after its filters and its listeners, and goes before them.
const ROUTE_RANK: u8 = 8;

const STATEFUL_SET_MUTABLE: &[&str] = &[
    "spec.minReadySeconds",
    "spec.ordinals",
    "spec.persistentVolumeClaimRetentionPolicy",
    "spec.replicas",
    "spec.revisionHistoryLimit",
    "spec.template",
    "spec.updateStrategy",
];

/// The row for a kind.
fn row(group: &str, kind: &str) -> &'static Kind {
    match (group, kind) {
        ("", "Namespace") => &Kind {
            rank: 0,
            name_limit: Some(63),
            holds: Holds::NamespacedObjects,
            ..CORE
        },
        ("", "Node") => &Kind {
            readiness: |live, _| resources::node(live),
            ..CORE
        },
        ("", "PersistentVolume") => &Kind {
            holds: Holds::Data,
            keep_controlled: volumes::keep_claim_ref,
            size: Some(volumes::CAPACITY),
            ..CORE
        },
        ("", "PersistentVolumeClaim") => &Kind {
            holds: Holds::Data,
            readiness: |live, _| resources::pvc(live),
            ready_by: ReadyBy::MountingPod,
            keep_controlled: volumes::keep_binding,
            size: Some(volumes::REQUESTED_SIZE),
            immutable_fields: &[
                "spec.accessModes",
                "spec.storageClassName",
                "spec.volumeMode",
            ],
            ..CORE
        },
        // The token controller deletes a token Secret whose account is missing, so
        // accounts come first.
        ("", "Secret") => &Kind {
            rank: 2,
            is_secret: true,
            immutable_fields: &["type"],
            readiness: |live, _| resources::secret(live),
            ready_by: ReadyBy::ControlPlane,
            ..CORE
        },
        ("", "Service") => &Kind {
            name_limit: Some(63),
            readiness: |live, _| resources::service(live),
            ready_by: ReadyBy::SelectedPods,
            sticky_default: service::family_policy,
            sticky_field: service::headlessness,
            claims: service::claims,
            allocated: service::node_ports,
            mark_made_up: service::mark_made_up,
            assign_without_nodes: nodeless::address_load_balancer,
            ..CORE
        },
        ("", "Pod") => &Kind {
            lifetime: Lifetime::Pod,
            pod_template: Some(""),
            readiness: |live, wanted| match wanted["metadata"]["annotations"]["helm.sh/hook"] {
                Value::String(_) => workloads::hook_pod(live),
                _ => workloads::pod(live),
            },
            ..PODS
        },
        ("", "ReplicationController") => &Kind {
            readiness: |live, _| workloads::replica_set(live),
            ..PODS
        },
        ("", "Event") => &SETTING,
        ("", _) => &CORE,

        ("apps", "Deployment") => &Kind {
            readiness: workloads::deployment,
            ..ROLLOUT
        },
        ("apps", "DaemonSet") => &Kind {
            readiness: |live, _| workloads::daemon_set(live),
            ..ROLLOUT
        },
        ("apps", "ReplicaSet") => &Kind {
            readiness: |live, _| workloads::replica_set(live),
            ..ROLLOUT
        },
        // Its controller adds 11 characters to the name, as a CronJob's does, and that
        // must fit in a label.
        ("apps", "StatefulSet") => &Kind {
            name_limit: Some(52),
            holds: Holds::TemplatedVolumes,
            readiness: |live, _| workloads::stateful_set(live),
            preparations: preparation::of_stateful_set,
            mutable_fields: STATEFUL_SET_MUTABLE,
            ..ROLLOUT
        },
        ("batch", "CronJob") => &Kind {
            name_limit: Some(52),
            pod_template: Some("/spec/jobTemplate/spec/template"),
            ..PODS
        },
        ("batch", "Job") => &Kind {
            name_limit: Some(63),
            lifetime: Lifetime::Job,
            readiness: workloads::job,
            immutable_fields: &["spec.completionMode", "spec.selector", "spec.template"],
            ..PODS
        },
        ("autoscaling", _) => &Kind {
            name_limit: Some(253),
            is_autoscaler: true,
            ..FRONT
        },

        ("apiextensions.k8s.io", "CustomResourceDefinition") => &Kind {
            rank: 0,
            holds: Holds::CustomResources,
            readiness: |live, _| resources::crd(live),
            fit_without_nodes: nodeless::drop_conversion,
            ..OTHER
        },
        ("apiregistration.k8s.io", _) => &Kind {
            readiness: |live, _| affirmed(live, "Available"),
            fit_without_nodes: nodeless::is_served_locally,
            ..FRONT
        },
        (
            "admissionregistration.k8s.io",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => &Kind {
            keep_controlled: controlled::webhooks,
            fit_without_nodes: nodeless::drop_webhooks,
            ..FRONT
        },
        ("admissionregistration.k8s.io", _) => &FRONT,
        ("networking.k8s.io", "Ingress") => &Kind {
            readiness: |live, _| resources::ingress(live),
            claims: |it| {
                Vec::from_iter(
                    items(&it["spec"]["rules"])
                        .iter()
                        .map(|rule| text(&rule["host"]).to_owned()),
                )
            },
            ..FRONT
        },
        // One that is only read stands for a controller, which no cluster without nodes has.
        ("networking.k8s.io", "IngressClass") => &Kind {
            fit_without_nodes: |it| it["spec"].is_object(),
            ..SETTING
        },
        // Someone who is no admin may bind only a role that exists.
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => &Kind {
            rank: 2,
            immutable_fields: &["roleRef"],
            ..OTHER
        },
        ("rbac.authorization.k8s.io", _) => &Kind {
            keep_controlled: controlled::aggregated_rules,
            ..SETTING
        },
        ("policy" | "networking.k8s.io" | "discovery.k8s.io", _)
        | ("storage.k8s.io" | "scheduling.k8s.io" | "node.k8s.io", _) => &SETTING,

        ("gateway.networking.k8s.io", "Gateway") => &Kind {
            rank: 6,
            holds: Holds::Routes,
            readiness: gateway::gateway,
            assign_without_nodes: nodeless::address_gateway,
            ..GATEWAY_API
        },
        ("gateway.networking.k8s.io", kind) if kind.ends_with("Route") => &Kind {
            rank: ROUTE_RANK,
            readiness: |live, _| gateway::route(live),
            ..GATEWAY_API
        },
        ("gateway.networking.k8s.io", "GatewayClass") => &Kind {
            holds: Holds::Routes,
            ..GATEWAY_API
        },
        ("traefik.io", kind) if kind.starts_with("IngressRoute") => &Kind {
            rank: ROUTE_RANK,
            ..OTHER
        },
        ("traefik.io", _) => &OTHER,
        ("cilium.io", "CiliumNetworkPolicy" | "CiliumClusterwideNetworkPolicy") => &SETTING,
        ("gateway.networking.k8s.io", _) => &GATEWAY_API,
        ("cert-manager.io", "Certificate") => &Kind {
            readiness: |live, _| resources::certificate(live),
            ready_by: ReadyBy::Issuer,
            ..OTHER
        },
        ("cert-manager.io", "Issuer" | "ClusterIssuer") => &Kind {
            readiness: |live, _| affirmed(live, "Ready"),
            ..OTHER
        },
        ("keda.sh", "ScaledObject") => &Kind {
            readiness: |live, _| operators::custom(live),
            is_autoscaler: true,
            ..OTHER
        },
        (Object::DNS_GROUP, _) => &OTHER,
        _ if is_custom(group) => &CUSTOM,
        _ => &OTHER,
    }
}

fn is_custom(group: &str) -> bool {
    group.contains('.') && !group.ends_with(".k8s.io")
}

/// The row for the kind of `key`.
pub(crate) fn of(key: &Key) -> &'static Kind {
    row(&key.group, &key.kind)
}

/// The rank of one object. A route that closes a path is there for as long as any that
/// could open it.
pub(crate) fn rank(key: &Key, object: &Value) -> u8 {
    match super::routes::is_closing(object) {
        // A role that goes after its parts would have its controller writing to it.
        false => of(key).rank + u8::from(object["aggregationRule"].is_object()),
        true => ROUTE_RANK - 1,
    }
}

impl Kind {
    /// Whether deleting the object deletes all the objects in it, or of it.
    pub(crate) fn is_container(&self) -> bool {
        matches!(
            self.holds,
            Holds::NamespacedObjects | Holds::CustomResources
        )
    }

    /// Whether a hook of this kind does its work by running, rather than by being there.
    pub(crate) fn runs_as_hook(&self) -> bool {
        self.lifetime != Lifetime::Persistent
    }
}

/// Judges `live`. `wanted` is our part of it, where others add parts that are not our concern.
pub(crate) fn assess(live: &Value, wanted: &Value) -> Readiness {
    let group = api_group(text(&live["apiVersion"]));
    let kind = row(group, text(&live["kind"]));
    // A Job with a time to live is deleted the moment that it ends.
    if is_terminating(live) && kind.lifetime != Lifetime::Job {
        return Readiness::Waiting("it is being deleted".into());
    }
    (kind.readiness)(live, wanted)
}

/// The same for an object that an instance has these `rules` about. They are all that counts
/// for a custom resource, and come on top for Kubernetes' own kinds.
pub(crate) fn assess_by(live: &Value, wanted: &Value, rules: &[WaitFor]) -> Readiness {
    let usual = assess(live, wanted);
    let is_replaced = is_custom(&Key::of("", live).group) && !is_terminating(live);
    match !rules.is_empty() && (is_replaced || usual == Readiness::Ready) {
        true => rules::judge(live, rules),
        false => usual,
    }
}
