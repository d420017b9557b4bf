//! Help for what someone who comes from Compose, or from plain manifests, writes first.

use crate::shape::{Object, Shapes};

/// Compose's keys, and what a container has for each.
const IN_CONTAINER: &[(&str, &str)] = &[
    (
        "entrypoint",
        "Compose's `entrypoint` is `command` here, and its `command` is `args`. Both are lists",
    ),
    (
        "healthcheck",
        "write `readinessProbe: {exec: {command: [...]}}`, or `readinessProbe: {httpGet: {path: /, port: 8080}}`",
    ),
    (
        "restart",
        "remove it: a workload's containers are always restarted. For one that runs to its end, set `kind: Job`",
    ),
    (
        "user",
        "write `securityContext: {runAsUser: 1000, runAsGroup: 1000}`, with numbers",
    ),
    (
        "build",
        "Lodestate builds no image: push one to a registry, and name it as `image`",
    ),
    (
        "expose",
        "write `port` or `ports`, which stay inside the cluster",
    ),
    ("privileged", "write `securityContext: {privileged: true}`"),
    (
        "cap_add",
        "write `securityContext: {capabilities: {add: [...]}}`",
    ),
    (
        "depends_on",
        "write `dependsOn` beside the instance's `type`",
    ),
];

/// Help for the field `name`, which `object` does not have.
pub(super) fn for_field(name: &str, object: &Object, shapes: &Shapes) -> Option<String> {
    let has = |field: &str| object.fields.contains_key(field);
    let is_container = has("image") && has("volumeMounts") && has("readinessProbe");
    let is_workload = has("container") && has("spec");
    if !is_container && !is_workload {
        return None;
    }
    if let Some((_, help)) = IN_CONTAINER.iter().find(|(key, _)| *key == name) {
        let is_containers = is_workload && !matches!(name, "restart" | "depends_on");
        return Some(format!(
            "{}{help}",
            if is_containers {
                "under `container`: "
            } else {
                ""
            }
        ));
    }
    let inner = |id, field| shapes[id].field(field);
    let in_container = object
        .fields
        .get("container")
        .and_then(|it| inner(*it, name));
    let pod = object
        .fields
        .get("spec")
        .and_then(|it| inner(inner(*it, "template")?, "spec"));
    let is_pods = match pod {
        Some(pod) => inner(pod, name).is_some() && in_container.is_none(),
        None => matches!(
            name,
            "nodeSelector" | "tolerations" | "affinity" | "serviceAccountName" | "hostNetwork"
        ),
    };
    is_pods.then(|| {
        format!("`{name}` is a field of the pod: under `args`, write `spec: {{template: {{spec: {{{name}: ...}}}}}}`")
    })
}

/// Help for `text`, where the field `name` takes a list.
pub(super) fn for_text(name: &str, text: &str) -> Option<&'static str> {
    (matches!(name, "command" | "args") && text.trim().contains(char::is_whitespace)).then_some(
        "no shell splits it: list its words, as in `[npm, start]`, or write `[sh, -c, \"...\"]` to use one",
    )
}
