//! `--sandbox` is a rehearsal that needs no pod and touches nothing of the user's.

use std::fs;

use lodestate_testkit::{Proxy, control_plane};
use serde_json::json;

use crate::manifests::{HEAD, definition, instance, workload};
use crate::project;

#[test]
fn a_rehearsal_needs_no_pods_and_leaves_the_real_cluster_and_its_pins_alone() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let first = instance(
        "first",
        "",
        &["{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}"],
    );
    let project = project(cluster, &format!("{HEAD}{first}"));
    let proxy = Proxy::new(cluster);
    project.use_kubeconfig(proxy.kubeconfig());
    project.apply();
    let own_files = || {
        (
            project.read("lodestate.lock"),
            fs::read(proxy.kubeconfig()).unwrap(),
        )
    };
    let before = own_files();
    proxy.clear();

    let mut converted = definition("rehearsal.example.test", "Thing");
    let service = json!({"name": "operator", "namespace": project.namespace});
    converted["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}}});
    let operator = instance(
        "operator",
        "",
        &[
            &workload("Deployment", "operator", "", "args: []"),
            &converted.to_string(),
            "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard}, webhooks: [{name: guard.example.test, sideEffects: None, admissionReviewVersions: [v1], failurePolicy: Fail, rules: [{apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*']}], clientConfig: {service: {name: operator, namespace: $NS}}}]}",
            "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.metrics.example.test}, spec: {group: metrics.example.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: operator, namespace: $NS}}}",
        ],
    );
    let user = instance(
        "user",
        "dependsOn: [operator]",
        &[
            "{apiVersion: rehearsal.example.test/v1, kind: Thing, metadata: {name: one}}",
            "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
            "{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}",
        ],
    );
    let door = "  door: {type: k8s.service.v1, args: {type: LoadBalancer, ports: [{port: 80}]}}\n";
    let reader = instance(
        "reader",
        "",
        &[
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: address}, data: {at: 'is ${{ door.endpoints[2] }}'}}",
        ],
    );
    project.set_yaml(&format!("{HEAD}{first}{operator}{user}{door}{reader}"));

    project
        .run(&["apply", "--yes", "--sandbox"])
        .ok()
        .snapshot("rehearsal");
    project
        .run(&["plan", "--sandbox", "--detailed-exitcode"])
        .ok();
    project
        .run(&["output", "door.endpoints", "--sandbox"])
        .ok()
        .never_says("240.255")
        .snapshot("output_of_unassigned_address");
    // An aggregated API that is down would hold the namespace for ever.
    project
        .run(&["destroy", "--yes", "--sandbox", "--delete-data"])
        .ok();

    assert!(proxy.requests().is_empty());
    assert_eq!(own_files(), before);
    assert!(!project.root().join("home/.kube").exists());
}
