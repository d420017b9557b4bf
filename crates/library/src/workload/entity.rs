//! The entities of workloads.

use std::ops::Deref;

use lodestate_model::{
    EntityType, entity,
    network::{L3, L4, L4Endpoint},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::WorkloadKind;
use crate::{
    Cluster, Handle, Marker, Resource, Selector, Service, Slot,
    object::{NAMESPACED, RESOURCE},
};

const WORKLOAD: &str = "k8s.workload.v1";
const EXPOSABLE: &str = "k8s.exposable-workload.v1";

fn workload_entity(id: &str, extends: &[&str]) -> EntityType {
    let own = entity(id, "#4caf50")
        .extends(extends)
        .extends(&[NAMESPACED, RESOURCE]);
    own.includes("service", &["k8s.service.v1"])
        .includes("endpoints", &[L4, L3])
}

/// A Deployment, StatefulSet, DaemonSet, Job or CronJob. It is accepted where one of
/// these is wanted, and its kind is then checked.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = workload_entity(WORKLOAD, NARROWER))]
#[non_exhaustive]
pub struct Workload {
    /// The object.
    #[serde(flatten)]
    pub resource: Resource,
    /// What selects its pods.
    #[serde(default)]
    pub selector: Selector,
    /// The Service of a Deployment or StatefulSet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<Service>,
    /// The endpoints of that Service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<L4Endpoint>,
}

impl Workload {
    /// The entity of a workload that something else, such as a chart, declares; `None`
    /// for any other kind of object. It is in `namespace` unless it names its own.
    pub fn wrap(cluster: &Cluster, manifest: &Value, namespace: &str) -> Option<Self> {
        let resource = Slot::wrap(cluster, manifest, Some(namespace))
            .resource()
            .clone();
        let selector = selector_of(WorkloadKind::of(&resource)?, &manifest["spec"]);
        Some(Self {
            resource,
            selector,
            service: None,
            endpoints: Vec::new(),
        })
    }
}

pub(super) fn selector_of(kind: WorkloadKind, spec: &Value) -> Selector {
    let labels = || Selector::deserialize(&kind.template(spec)["metadata"]["labels"]);
    Selector::deserialize(&spec["selector"])
        .or_else(|_| labels())
        .unwrap_or_default()
}

impl Deref for Workload {
    type Target = Resource;

    fn deref(&self) -> &Resource {
        &self.resource
    }
}

impl AsRef<Resource> for Workload {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}

macro_rules! narrower {
    ($($name:ident: $kinds:expr, $id:expr, $extends:expr, $description:literal;)*) => {
        /// A component's `kind` is an argument, so its output must be accepted as any of these.
        const NARROWER: &[&str] = &[$($id),*];

        pub(crate) mod marker {$(
            #[doc = $description]
            pub enum $name {}
        )*}

        $(
            #[doc = $description]
            pub type $name = Handle<marker::$name>;

            impl Marker for marker::$name {
                type Base = Workload;
                const KINDS: &'static [&'static str] = &$kinds;
                const DESCRIPTION: &'static str = $description;

                fn entity() -> EntityType {
                    workload_entity($id, &$extends)
                }
            }
        )*
    };
}

narrower! {
    ExposableWorkload: ["Deployment", "StatefulSet"], EXPOSABLE, [WORKLOAD],
        "A Deployment or StatefulSet, with its Service.";
    Deployment: ["Deployment"], "k8s.deployment.v1", [EXPOSABLE, WORKLOAD], "A Deployment.";
    StatefulSet: ["StatefulSet"], "k8s.stateful-set.v1", [EXPOSABLE, WORKLOAD], "A StatefulSet.";
    DaemonSet: ["DaemonSet"], "k8s.daemon-set.v1", [WORKLOAD], "A DaemonSet.";
    Job: ["Job"], "k8s.job.v1", [WORKLOAD], "A Job.";
    CronJob: ["CronJob"], "k8s.cron-job.v1", [WORKLOAD], "A CronJob.";
}

/// A network interface in a workload's pods, such as the one that a VPN container makes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = entity("k8s.network-interface.v1", "#3f51b5"))]
#[non_exhaustive]
pub struct NetworkInterface {
    /// The interface's name.
    pub name: String,
    /// The workload, without its Service.
    pub workload: Workload,
}

impl NetworkInterface {
    /// The interface `name` in the pods of `workload`.
    pub fn new(name: &str, workload: &Workload) -> Self {
        let resource = workload.resource.clone();
        let selector = workload.selector.clone();
        Self {
            name: name.to_owned(),
            workload: Workload {
                resource,
                selector,
                service: None,
                endpoints: Vec::new(),
            },
        }
    }
}
