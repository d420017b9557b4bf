//! What a team brings along: files, kustomizations, SOPS, operators, Compose files and Helm releases.

mod compose;
mod files;
mod helm;
mod kustomize;
mod sops;
mod waiting;
mod workloads;

use lodestate_testkit::{BUSYBOX, Cluster, Project};
use serde_json::Value;

use crate::manifests::HEAD;

/// The YAML of a project with these instances. `BUSYBOX` stands for the image, and `QUICK` for
/// a `spec` whose pods stop at once.
fn yaml(instances: &str) -> String {
    let quick = "{minReadySeconds: 0, template: {spec: {terminationGracePeriodSeconds: 0}}}";
    let instances = instances
        .replace("BUSYBOX", BUSYBOX)
        .replace("QUICK", quick);
    format!("{HEAD}{instances}\n")
}

/// What a shell script prints in a pod of a Deployment.
#[track_caller]
fn in_pod(cluster: &Cluster, project: &Project, workload: &str, script: &str) -> String {
    let pod = crate::library::pod_of(cluster, project, workload);
    cluster
        .exec(&project.namespace, &pod, &["sh", "-c", script])
        .ok()
        .stdout
}

/// The project's objects of a kind, secrets and all.
#[track_caller]
fn rendered(project: &Project, kind: &str) -> Vec<Value> {
    let all = project
        .run(&["render", "--json", "--show-secrets"])
        .ok()
        .json();
    let manifests = all
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["manifest"].clone());
    manifests.filter(|it| it["kind"] == kind).collect()
}
