//! What a manifest says about its pods: whose content they get, and whose network they are in.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Error, Object, Result,
    json::{items, remove},
};

/// The readiness gate of a [one-off](one_off) pod: a condition that nobody sets. The pod has its
/// workload's labels, so that network policies treat it alike, and a Service must still send it nothing.
pub const ONE_OFF_GATE: &str = "lodestate.dev/serves";
/// The label by which a workload's Services select its pods.
pub const SERVICE_LABEL: &str = "lodestate.dev/service";

/// What is of use only to a container that serves.
const SERVING: [&str; 6] = [
    "args",
    "lifecycle",
    "livenessProbe",
    "ports",
    "readinessProbe",
    "startupProbe",
];

/// For each kind: the fields that name one in a variable, in `envFrom`, in a volume, and
/// in a projected volume.
const FIELDS: [(&str, [&str; 4]); 2] = [
    (
        "Secret",
        [
            "secretKeyRef/name",
            "secretRef/name",
            "secret/secretName",
            "secret/name",
        ],
    ),
    (
        "ConfigMap",
        [
            "configMapKeyRef/name",
            "configMapRef/name",
            "configMap/name",
            "configMap/name",
        ],
    ),
];

/// One place that names a Secret or a ConfigMap.
pub struct Use<'a> {
    /// Which of the two.
    pub kind: &'static str,
    /// Its name.
    pub name: &'a str,
    /// The JSON pointer of that name in the spec.
    pub pointer: String,
    /// Whether the pod starts without it.
    pub is_optional: bool,
}

/// The places in a pod's `spec`.
pub fn uses(spec: &Value) -> Vec<Use<'_>> {
    let each = |list: String| {
        let count = spec.pointer(&list).map_or(0, |list| items(list).len());
        (0..count).map(move |index| format!("{list}/{index}"))
    };
    let mut holders = Vec::new();
    for container in each("/initContainers".into()).chain(each("/containers".into())) {
        holders.extend(each(format!("{container}/env")).map(|it| (it + "/valueFrom", 0)));
        holders.extend(each(format!("{container}/envFrom")).map(|it| (it, 1)));
    }
    for volume in each("/volumes".into()) {
        holders.extend(each(format!("{volume}/projected/sources")).map(|it| (it, 3)));
        holders.push((volume, 2));
    }
    let mut uses = Vec::new();
    for (holder, place) in holders {
        if spec.pointer(&holder).is_none() {
            continue;
        }
        for (kind, fields) in FIELDS {
            let pointer = format!("{holder}/{}", fields[place]);
            let name = spec.pointer(&pointer).and_then(Value::as_str);
            let reference = pointer
                .rsplit_once('/')
                .and_then(|(it, _)| spec.pointer(it));
            let is_optional = reference.is_some_and(|it| it["optional"] == true);
            uses.extend(name.map(|name| Use {
                kind,
                name,
                pointer,
                is_optional,
            }));
        }
    }
    uses
}

/// The `metadata` and `spec` of the pods that a manifest runs, if it runs any.
pub fn template(body: &Value) -> Option<&Value> {
    body.pointer(template_pointer(body)?)
}

pub(crate) fn template_mut(body: &mut Value) -> Option<&mut Value> {
    body.pointer_mut(template_pointer(body)?)
}

fn template_pointer(body: &Value) -> Option<&'static str> {
    let own = (body["kind"] == "Pod").then_some("");
    let has_pod = |pointer: &&str| {
        let template = body.pointer(pointer);
        template.is_some_and(|it| it["spec"]["containers"].is_array())
    };
    own.into_iter()
        .chain(["/spec/template", "/spec/jobTemplate/spec/template"])
        .find(has_pod)
}

/// A workload's `template` for a pod that runs `command` once, in the container with this `name`
/// or else the first.
pub fn one_off(template: &Value, name: Option<&str>, command: &[String]) -> Result<Value> {
    let all = items(&template["spec"]["containers"]);
    let meant = all
        .iter()
        .find(|it| name.is_none_or(|name| it["name"] == name));
    let mut container = meant.cloned().ok_or_else(|| {
        let names = Vec::from_iter(all.iter().filter_map(|it| it["name"].as_str()));
        Error::new(format!(
            "the workload has no such container, only `{}`",
            names.join("`, `")
        ))
    })?;
    remove(&mut container, "", &SERVING);
    container["command"] = json!(command);
    let mut pod = template.clone();
    remove(&mut pod, "/spec", &["topologySpreadConstraints"]);
    remove(&mut pod, "/spec/affinity", &["podAntiAffinity"]);
    remove(&mut pod, "/metadata/labels", &[SERVICE_LABEL]);
    let gates = items(&pod["spec"]["readinessGates"]).iter().cloned();
    pod["spec"]["readinessGates"] = gates
        .chain([json!({"conditionType": ONE_OFF_GATE})])
        .collect();
    pod["spec"]["containers"] = json!([container]);
    pod["spec"]["restartPolicy"] = "Never".into();
    Ok(pod)
}

/// The fact that one of the project's objects runs pods in their nodes' network.
#[derive(Serialize, Deserialize)]
pub struct HostPods {
    /// Its kind and name.
    pub workload: String,
    /// Its namespace.
    pub namespace: String,
    /// The pods' labels.
    pub labels: Value,
    /// The ports of their containers.
    pub ports: Vec<Value>,
}

impl HostPods {
    /// The topic for the cluster with this id.
    pub fn topic(cluster: &str) -> String {
        format!("host-pods/{cluster}")
    }

    pub(crate) fn of(object: &Object) -> Option<Self> {
        let template = template(&object.body).filter(|it| it["spec"]["hostNetwork"] == true)?;
        let key = object.key();
        let containers = items(&template["spec"]["containers"]).iter();
        let own = Some(key.namespace).filter(|it| !it.is_empty());
        Some(Self {
            workload: format!("{} {}", key.kind, key.name),
            namespace: own.or(object.default_namespace.clone())?,
            labels: template["metadata"]["labels"].clone(),
            ports: containers
                .flat_map(|it| items(&it["ports"]))
                .cloned()
                .collect(),
        })
    }
}
