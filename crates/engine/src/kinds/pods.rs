//! What the pods of a workload use.

use std::collections::BTreeSet;

use lodestate_model::{
    Key,
    json::{items, text},
};
use serde_json::Value;

use super::table;
use crate::kube::Resource;

fn spec<'a>(key: &Key, workload: &'a Value) -> &'a Value {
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
    let name = |container: &'a Value| {
        let last = text(&container["image"]).rsplit('/').next()?;
        last.split([':', '@']).next()
    };
    items(&spec(key, workload)["containers"])
        .iter()
        .filter_map(name)
        .collect()
}

/// The names of the Secrets that a pod with this `spec` gets as variables or files.
pub(crate) fn secret_names(spec: &Value) -> BTreeSet<&str> {
    let of_containers = containers(spec).flat_map(|container| {
        let single = items(&container["env"])
            .iter()
            .map(|it| &it["valueFrom"]["secretKeyRef"]);
        let whole = items(&container["envFrom"])
            .iter()
            .map(|it| &it["secretRef"]);
        single.chain(whole).map(|reference| &reference["name"])
    });
    let of_volumes = items(&spec["volumes"]).iter().flat_map(|volume| {
        let projected = items(&volume["projected"]["sources"]).iter();
        projected
            .map(|it| &it["secret"]["name"])
            .chain([&volume["secret"]["secretName"]])
    });
    of_containers
        .chain(of_volumes)
        .filter_map(Value::as_str)
        .collect()
}
