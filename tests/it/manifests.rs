//! Projects made of plain objects, which is how most tests of the engine set their scene.

use lodestate_testkit::{Cluster, Project};
use serde_json::Value;

/// A project in the namespace `$NS` with an instance `cluster`. Its other instances follow.
pub(crate) const HEAD: &str = "name: $NAME
namespace: $NS
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1, args: {internalIpsPolicy: always}}
";

/// The YAML of an instance with these `settings`, such as `wait: false`, and objects in flow style.
pub(crate) fn instance(name: &str, settings: &str, objects: &[&str]) -> String {
    let objects = objects.join(", ").replace('\n', " ");
    let comma = if settings.is_empty() { "" } else { ", " };
    format!(
        "  {name}: {{type: k8s.manifests.v1, {settings}{comma}args: {{objects: [{objects}]}}}}\n"
    )
}

/// A project whose instance `app` has these objects.
pub(crate) fn of(cluster: &Cluster, settings: &str, objects: &[&str]) -> Project {
    crate::project(
        cluster,
        &format!("{HEAD}{}", instance("app", settings, objects)),
    )
}

/// An `apps/v1` object with more fields in its `spec` and in its one container.
pub(crate) fn workload(kind: &str, name: &str, spec: &str, container: &str) -> String {
    let image = lodestate_testkit::BUSYBOX;
    let comma = if spec.is_empty() { "" } else { ", " };
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}{comma}
          selector: {{matchLabels: {{app: {name}}}}}, template: {{metadata: {{labels: {{app: {name}}}}},
          spec: {{terminationGracePeriodSeconds: 0, containers: [{{name: main, image: '{image}', {container}}}]}}}}}}}}"
    )
}

/// A namespaced CustomResourceDefinition, at `v1`, whose objects may hold anything.
pub(crate) fn definition(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    serde_json::json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [{
            "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }]},
    })
}
