//! What the pods of a workload use.

use std::collections::BTreeSet;

use lodestate_model::{
    Key,
    json::{entries, items, text},
};
use serde_json::Value;

use super::table;
use crate::kube::Resource;

/// The spec of its pods; null if its kind has none.
pub(crate) fn spec<'a>(key: &Key, workload: &'a Value) -> &'a Value {
    let template = table::of(key)
        .pod_template
        .and_then(|it| workload.pointer(it));
    template.map_or(&Value::Null, |template| &template["spec"])
}

/// The containers of a pod's spec, init containers included.
pub(crate) fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["initContainers"])
        .iter()
        .chain(items(&spec["containers"]))
}

/// Whether every container that keeps running has a probe to pass before it counts as ready.
pub(crate) fn are_probed(key: &Key, workload: &Value) -> bool {
    let spec = spec(key, workload);
    let sidecars = items(&spec["initContainers"]).iter();
    let sidecars = sidecars.filter(|it| it["restartPolicy"] == "Always");
    let mut running = sidecars.chain(items(&spec["containers"]));
    spec.is_object()
        && running.all(|it| it["readinessProbe"].is_object() || it["startupProbe"].is_object())
}

/// The PersistentVolumeClaims that they mount. Of those that are made from a template,
/// the first pod's stands for all.
pub(crate) fn pvcs(key: &Key, workload: &Value) -> Vec<Key> {
    let named = items(&spec(key, workload)["volumes"]).iter();
    let named = named.filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
    let first = workload["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    let templated = items(&workload["spec"]["volumeClaimTemplates"]).iter();
    let templated =
        templated.map(|it| format!("{}-{}-{first}", text(&it["metadata"]["name"]), key.name));
    let names = named.map(str::to_owned).chain(templated);
    names
        .map(|name| Resource::pvcs().key(&key.target, &key.namespace, &name))
        .collect()
}

/// The images of their main containers, without registry, tag or digest.
pub(crate) fn image_names<'a>(key: &Key, workload: &'a Value) -> BTreeSet<&'a str> {
    let containers = items(&spec(key, workload)["containers"]).iter();
    containers
        .map(|it| name_and_tag(text(&it["image"])).0)
        .collect()
}

/// The last part of an image's name, and its tag, which may be empty.
pub(super) fn name_and_tag(image: &str) -> (&str, &str) {
    let named = image.split('@').next().unwrap_or_default();
    let last = named.rsplit('/').next().unwrap_or_default();
    last.split_once(':').unwrap_or((last, ""))
}

/// The Secrets and ConfigMaps that they get as variables or files.
pub(crate) fn content(key: &Key, workload: &Value) -> BTreeSet<Key> {
    let uses = lodestate_model::pods::uses(spec(key, workload)).into_iter();
    uses.map(|it| Resource::builtin("v1", it.kind).key(&key.target, &key.namespace, it.name))
        .collect()
}

/// All that they cannot start without.
pub(crate) fn needs(key: &Key, workload: &Value) -> Vec<Key> {
    let account = spec(key, workload)["serviceAccountName"].as_str();
    let accounts = Resource::builtin("v1", "ServiceAccount");
    let account = account.map(|name| accounts.key(&key.target, &key.namespace, name));
    let all = content(key, workload).into_iter().chain(account);
    all.chain(pvcs(key, workload)).collect()
}

/// The label selector of its pods, as far as that is plain labels.
pub(crate) fn selector(workload: &Value) -> String {
    let labels = entries(&workload["spec"]["selector"]["matchLabels"]);
    Vec::from_iter(labels.map(|(name, value)| format!("{name}={}", text(value)))).join(",")
}

/// Whether `object` has the owner with this `uid`.
pub(crate) fn is_owned_by(object: &Value, uid: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"])
        .iter()
        .any(|owner| owner["uid"] == *uid)
}

/// Whether the server has such an `image` pulled always, unless a policy is given.
pub(crate) fn is_latest(image: &Value) -> bool {
    let (_, tag) = name_and_tag(text(image));
    tag == "latest" || (tag.is_empty() && !text(image).contains('@'))
}
