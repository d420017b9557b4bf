//! The stored state: its size, its formats, and what happens when it is damaged.

use std::path::Path;

use lodestate_testkit::{Cluster, Project, control_plane};
use serde_json::{Value, json};

use crate::project;

const SECRET: &str = r#"
name: $NAME
namespace: $NS
secrets: {token: {generate: password}}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  keys: {type: k8s.secret.v1, args: {stringData: {token: "${{ secrets.token }}"}}}
"#;

fn shards(cluster: &Cluster, project: &Project, kind: &str) -> Vec<Value> {
    let is_ours =
        |object: &Value| object["metadata"]["labels"]["lodestate.dev/state"] == project.name.as_str();
    cluster.list("v1", kind, "lodestate").into_iter().filter(is_ours).collect()
}

#[test]
fn state_larger_than_a_secret_is_sharded_and_shrinks_again() {
    let Some(cluster) = control_plane() else { return };
    let patch = |name| {
        format!("  {name}: {{type: k8s.config-map.v1, args: {{mode: patch, data: {{noise: short}}}}}}\n")
    };
    let project = project(cluster, &format!("{SECRET}{}{}", patch("one"), patch("two")));
    cluster.create_namespace(&project.namespace);
    // What the patches overwrite goes into state, and does not compress.
    let mut random = fastrand::Rng::with_seed(1);
    let noises = ["one", "two"].map(|name| {
        let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(800_000).collect();
        let metadata = json!({"name": name, "namespace": project.namespace});
        cluster.create(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"noise": noise}}),
        );
        (name, noise)
    });
    project.run(&["apply", "--yes", "--json"]).ok();
    assert_eq!(shards(cluster, &project, "Secret").len(), 2);
    project.assert_no_changes();

    project.set_yaml(SECRET);
    project.run(&["apply", "--yes", "--json"]).ok();
    for (name, noise) in noises {
        assert!(cluster.get("v1", "ConfigMap", &project.namespace, name).unwrap()["data"]["noise"] == noise);
    }
    assert_eq!(shards(cluster, &project, "Secret").len(), 1);
    project.destroy();
    assert!(
        shards(cluster, &project, "Secret").is_empty() && shards(cluster, &project, "ConfigMap").is_empty()
    );
}

#[test]
fn a_definition_of_600_kb_and_its_first_object_apply_in_one_run() {
    let Some(cluster) = control_plane() else { return };
    let instance = |name| format!("  {name}: {{type: k8s.manifests.v1, args: {{sources: [{name}.json]}}}}\n");
    let project = project(cluster, &format!("{SECRET}{}{}", instance("object"), instance("definition")));
    let group = format!("{}.example.com", project.name);
    let fields: serde_json::Map<_, _> = (0..300)
        .map(|index| (format!("f{index}"), json!({"type": "string", "description": "x".repeat(2000)})))
        .collect();
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("bigs.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Big", "plural": "bigs"}, "versions": [
            {"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "properties": fields}}},
        ]},
    });
    project.write("definition.json", &definition.to_string());
    project.write(
        "object.json",
        &json!({"apiVersion": format!("{group}/v1"), "kind": "Big", "metadata": {"name": "a"}, "f1": "b"})
            .to_string(),
    );
    project.apply().says("checked at apply");
    let live = cluster
        .get("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &format!("bigs.{group}"))
        .unwrap();
    assert!(live["metadata"]["annotations"].to_string().len() < 200);
    project.assert_no_changes();
    project.run(&["destroy", "--yes", "--no-wait"]).ok().says("deleted CustomResourceDefinition");
}

#[test]
fn state_from_a_newer_version_is_refused() {
    let Some(cluster) = control_plane() else { return };
    let project = project(cluster, SECRET);
    project.apply();
    let newer = json!({"metadata": {"annotations": {"lodestate.dev/format": "2"}}});
    cluster.patch("v1", "ConfigMap", "lodestate", &format!("lodestate-{}", project.name), &newer);
    for command in ["apply", "destroy"] {
        project.run(&[command, "--yes"]).fails().says("written by a newer Lodestate");
    }
    project.write("lodestate.lock", "format: 2\n");
    project.run(&["plan"]).fails().says("lodestate.lock was written by a newer Lodestate");
}

#[test]
fn lost_generated_values_are_noticed_rather_than_made_anew() {
    let Some(cluster) = control_plane() else { return };
    let project = project(cluster, SECRET);
    project.apply();
    cluster.delete("v1", "Secret", "lodestate", &format!("lodestate-{}", project.name));
    project.run(&["apply", "--yes"]).fails().says("generated values is missing").says("state import");
}

#[test]
fn a_lost_inventory_is_rebuilt_from_the_objects_with_the_same_secrets() {
    let Some(cluster) = control_plane() else { return };
    let project = project(cluster, SECRET);
    project.apply();
    let before = cluster.get("v1", "Secret", &project.namespace, "keys");
    cluster.delete("v1", "ConfigMap", "lodestate", &format!("lodestate-{}", project.name));
    project.apply().says("taken back into state");
    assert_eq!(cluster.get("v1", "Secret", &project.namespace, "keys"), before);
    project.assert_no_changes();
}

#[test]
fn state_of_format_1_opens_whole() {
    let Some(cluster) = control_plane() else { return };
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/state/1");
    let read = |name: &str| std::fs::read_to_string(sample.join(name)).unwrap();
    let project = project(cluster, &read("lodestate.yaml"));
    for name in ["lodestate.lock", "chart/Chart.yaml", "chart/templates/secret.yaml"] {
        project.write(name, &read(name));
    }
    let objects: Vec<Value> = serde_json::from_str(&read("objects.json")).unwrap();
    for object in &objects {
        let (metadata, text) =
            (&object["metadata"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        cluster.create(object);
        // Creating an object makes its creator the manager of its fields.
        let managers = json!({"metadata": {"managedFields": metadata["managedFields"]}});
        cluster.patch(
            &text(&object["apiVersion"]),
            &text(&object["kind"]),
            &text(&metadata["namespace"]),
            &text(&metadata["name"]),
            &managers,
        );
    }

    // An empty plan takes the generated token, the checksum's salt and the chart's random password.
    project.run(&["plan", "--detailed-exitcode"]).ok().says("keep PersistentVolumeClaim format-1/data");
    let authority = project
        .run(&["output", "ca.caCertificate"])
        .ok()
        .says("MIIBgzCCASmgAwIBAgIQRRNyy7+DDZHuPxCE4QFjuTAK")
        .stdout;
    assert_eq!(project.run(&["output", "ca.caCertificate", "--show-secrets"]).ok().stdout, authority);
    project.destroy();
    assert_eq!(cluster.get("v1", "ConfigMap", "default", "format-1").unwrap()["data"]["color"], "theirs");
    assert!(cluster.get("apps/v1", "Deployment", "format-1", "web").is_none());
    assert!(cluster.get("v1", "PersistentVolumeClaim", "format-1", "data").is_some());
}
