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
    let is_ours = |object: &Value| {
        object["metadata"]["labels"]["lodestate.dev/state"] == project.name.as_str()
    };
    cluster
        .list("v1", kind, "lodestate")
        .into_iter()
        .filter(is_ours)
        .collect()
}

#[test]
fn state_larger_than_a_secret_is_sharded_and_shrinks_again() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let patch = |name| {
        format!(
            "  {name}: {{type: k8s.config-map.v1, args: {{mode: patch, data: {{noise: short}}}}}}\n"
        )
    };
    let project = project(
        cluster,
        &format!("{SECRET}{}{}", patch("one"), patch("two")),
    );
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
        assert!(
            cluster
                .get("v1", "ConfigMap", &project.namespace, name)
                .unwrap()["data"]["noise"]
                == noise
        );
    }
    assert_eq!(shards(cluster, &project, "Secret").len(), 1);
    project.run(&["destroy", "--yes", "--delete-data"]).ok();
    assert!(
        shards(cluster, &project, "Secret").is_empty()
            && shards(cluster, &project, "ConfigMap").is_empty()
    );
}

#[test]
fn a_crd_of_600_kb_and_its_first_object_apply_in_one_run() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let instance =
        |name| format!("  {name}: {{type: k8s.manifests.v1, args: {{sources: [{name}.json]}}}}\n");
    let project = project(
        cluster,
        &format!("{SECRET}{}{}", instance("object"), instance("definition")),
    );
    let group = format!("{}.example.com", project.name);
    let fields: serde_json::Map<_, _> = (0..300)
        .map(|index| {
            (
                format!("f{index}"),
                json!({"type": "string", "description": "x".repeat(2000)}),
            )
        })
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
        .get(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "",
            &format!("bigs.{group}"),
        )
        .unwrap();
    assert!(live["metadata"]["annotations"].to_string().len() < 200);
    project.assert_no_changes();
    project
        .run(&["destroy", "--yes", "--no-wait"])
        .ok()
        .says("deleted CustomResourceDefinition");
}

#[test]
fn state_from_a_newer_version_is_refused() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, SECRET);
    project.apply();
    let newer = json!({"metadata": {"annotations": {"lodestate.dev/format": "3"}}});
    cluster.patch(
        "v1",
        "ConfigMap",
        "lodestate",
        &format!("lodestate-{}", project.name),
        &newer,
    );
    for command in ["apply", "destroy"] {
        project
            .run(&[command, "--yes"])
            .fails()
            .says("written by a newer Lodestate");
    }
    project.write("lodestate.lock", "format: 3\n");
    project
        .run(&["plan"])
        .fails()
        .says("lodestate.lock was written by a newer Lodestate");
}

#[test]
fn lost_generated_values_are_noticed_rather_than_made_anew() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, SECRET);
    project.apply();
    cluster.delete(
        "v1",
        "Secret",
        "lodestate",
        &format!("lodestate-{}", project.name),
    );
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("generated values is missing")
        .says("state import");
}

#[test]
fn a_lost_inventory_is_rebuilt_from_the_objects_with_the_same_secrets() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, SECRET);
    project.apply();
    let before = cluster.get("v1", "Secret", &project.namespace, "keys");
    cluster.delete(
        "v1",
        "ConfigMap",
        "lodestate",
        &format!("lodestate-{}", project.name),
    );
    project.apply().says("taken back into state");
    assert_eq!(
        cluster.get("v1", "Secret", &project.namespace, "keys"),
        before
    );
    project.assert_no_changes();
}

/// The project of `tests/fixtures/state/FOLDER`, with its objects and its state in `cluster`.
fn sample(cluster: &Cluster, folder: &str) -> Project {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/state")
        .join(folder);
    let read = |name: &str| std::fs::read_to_string(sample.join(name)).unwrap();
    let project = project(cluster, &read("lodestate.yaml"));
    for name in [
        "lodestate.lock",
        "chart/Chart.yaml",
        "chart/templates/secret.yaml",
    ] {
        project.write(name, &read(name));
    }
    let objects: Vec<Value> = serde_json::from_str(&read("objects.json")).unwrap();
    for object in &objects {
        let metadata = &object["metadata"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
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
    project
}

#[test]
fn state_of_format_1_opens_whole_and_the_first_change_writes_format_2() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = sample(cluster, "1");
    let formats = || {
        ["ConfigMap", "Secret"].map(|kind| {
            let mut head = cluster
                .get("v1", kind, "format-1-state", "lodestate-format-1")
                .unwrap();
            head["metadata"]["annotations"]["lodestate.dev/format"].take()
        })
    };
    let export = || project.run(&["state", "export"]).ok().json();

    // Only the workload gets other defaults. So the generated token, the checksum's salt
    // and the chart's random password are taken from state.
    project
        .run(&["plan"])
        .ok()
        .says("(in place of web-env)\n  ~ update Deployment format-1/web")
        .says("keep PersistentVolumeClaim format-1/data")
        .says("1 to create, 1 to update, 1 to keep, 3 unchanged");
    let secret = project.run(&["output", "secrets.token"]).fails();
    secret.says("run `lodestate secret get token`");
    let authority = project
        .run(&["output", "ca.caCertificate"])
        .ok()
        .says("MIIBgzCCASmgAwIBAgIQRRNyy7+DDZHuPxCE4QFjuTAK")
        .stdout;
    assert_eq!(
        project
            .run(&["output", "ca.caCertificate", "--show-secrets"])
            .ok()
            .stdout,
        authority
    );
    assert_eq!(formats(), ["1", "1"]);

    let before = export();
    project.apply().says("1 created");
    let after = export();
    assert_eq!(formats(), ["2", "2"]);
    assert_eq!(after["values"]["stored"], before["values"]["stored"]);
    assert!(after["serial"].as_u64() > before["serial"].as_u64());
    let lock_file = project.read("lodestate.lock");
    assert!(
        lock_file.contains("format: 2") && lock_file.contains(after["lineage"].as_str().unwrap())
    );
    project.assert_no_changes();

    project.destroy();
    assert_eq!(
        cluster
            .get("v1", "ConfigMap", "default", "format-1")
            .unwrap()["data"]["color"],
        "theirs"
    );
    assert!(
        cluster
            .get("apps/v1", "Deployment", "format-1", "web")
            .is_none()
    );
    assert!(
        cluster
            .get("v1", "PersistentVolumeClaim", "format-1", "data")
            .is_some()
    );
}

fn forget_cluster(project: &Project) {
    let lock_file = project.read("lodestate.lock");
    let (pins, _) = lock_file.split_once("    fingerprints:").unwrap();
    project.write("lodestate.lock", pins);
}

#[test]
fn revisions_and_groups_of_format_2_open_whole() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = sample(cluster, "2-history");
    forget_cluster(&project);
    project.assert_no_changes();
    let history = project.run(&["history"]).ok();
    history.says("the first").says("edition=two");
    let get = |kind, name| cluster.get("v1", kind, "format-2-history", name).unwrap();
    let secrets = || ["token", "chart-password"].map(|it| get("Secret", it)["data"].take());
    let before = secrets();
    assert_eq!(get("ConfigMap", "page-b")["data"]["edition"], "two");

    project.run(&["rollback", "1", "--yes"]).ok();
    assert_eq!(get("ConfigMap", "page-b")["data"]["edition"], "one");
    assert_eq!(secrets(), before);
    // Only state still knows that each reader depends on every page.
    let yaml = project.read("lodestate.yaml");
    project.set_yaml(yaml.split_once("  reader:").unwrap().0);
    let plan = project.run(&["plan", "--destroy", "-t", "page-a"]).ok();
    plan.says("delete ConfigMap format-2-history/reader-b")
        .never_says("page-b");
}

#[test]
fn state_of_format_2_opens_whole() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = sample(cluster, "2");
    // The lock file knows the cluster that the sample was made on.
    project.run(&["plan"]).fails().says("--repin");
    forget_cluster(&project);
    project
        .run(&["plan"])
        .ok()
        .says("keep PersistentVolumeClaim format-2/data")
        // The sample's pods lack this default.
        .says("+ spec.template.spec.topologySpreadConstraints:")
        .says("1 to update, 1 to keep, 4 unchanged");
    let state = project.run(&["state", "export"]).ok().json();
    assert!(
        project
            .read("lodestate.lock")
            .contains(state["lineage"].as_str().unwrap())
    );

    let retired = &state["values"]["stored"]["secrets"]["former"];
    assert!(retired["retired"].is_object());
    project.edit("secrets:\n", "secrets:\n  former: {generate: hex}\n");
    project.apply().says("it was retired, and comes back");
    assert_eq!(
        project.run(&["secret", "get", "former"]).ok().stdout.trim(),
        retired["value"]
    );

    project.destroy();
    assert_eq!(
        cluster
            .get("v1", "ConfigMap", "default", "format-2")
            .unwrap()["data"]["color"],
        "theirs"
    );
    assert!(
        cluster
            .get("apps/v1", "Deployment", "format-2", "web")
            .is_none()
    );
    assert!(
        cluster
            .get("v1", "PersistentVolumeClaim", "format-2", "data")
            .is_some()
    );
}
