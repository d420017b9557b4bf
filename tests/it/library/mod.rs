//! The standard components on real clusters.

mod failures;
mod pods;
mod releases;
mod scripts;
mod sdk;
mod server;

use lodestate_testkit::{BUSYBOX, Cluster, Project};
use serde_json::Value;

/// A project of these instances, in one namespace. `BUSYBOX` stands for the image, and
/// `QUICK` for a `spec` whose pods stop at once.
fn project_of(cluster: &Cluster, instances: &str) -> Project {
    let head = "name: $NAME
namespace: $NS
vars: {word: first}
secrets: {token: {generate: password}}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1, args: {internalIpsPolicy: always}}";
    let quick = "{template: {spec: {terminationGracePeriodSeconds: 0}}}";
    crate::project(
        cluster,
        &format!(
            "{head}{}",
            instances
                .replace("BUSYBOX", BUSYBOX)
                .replace("QUICK", quick)
        ),
    )
}

/// The pods of a workload that are not being deleted.
fn pods_of(cluster: &Cluster, project: &Project, workload: &str) -> Vec<Value> {
    let mut pods = cluster.list("v1", "Pod", &project.namespace);
    pods.retain(|pod| {
        let metadata = &pod["metadata"];
        metadata["labels"]["app.kubernetes.io/name"] == workload
            && metadata["deletionTimestamp"].is_null()
    });
    pods
}

/// The name of a workload's pod, once it has exactly one.
pub(crate) fn pod_of(cluster: &Cluster, project: &Project, workload: &str) -> String {
    lodestate_testkit::wait_for("the pod", || {
        match pods_of(cluster, project, workload).as_slice() {
            [pod] => pod["metadata"]["name"].as_str().map(str::to_owned),
            _ => None,
        }
    })
}
