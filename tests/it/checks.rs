//! The plan says what the server knows, also where it cannot dry-run.

use serde_json::json;

use crate::scene::{Scene, chart, manifests, workload};

#[test]
fn in_a_new_namespace_objects_are_checked_against_the_schema() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.test},
      spec: {group: $NS.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
        schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, required: [size, mode], properties: {size: {type: integer},
          mode: {type: string, default: a}, free: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}]}}";
    let plan = |kind: &str, rest: &str| {
        let (api_version, kind) = kind.rsplit_once('/').unwrap();
        let object = format!(
            "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: one, labels: {{a: b}}}}, {rest}}}"
        );
        scene.set(&[&manifests("app", &[crd, &object])]);
        scene.go("plan")
    };
    for (kind, rest, says) in [
        (
            "policy/v1/PodDisruptionBudget",
            "spec: {maxUnavailible: 1}",
            "did you mean `maxUnavailable`?",
        ),
        (
            "v1/Service",
            "spec: {ports: [{port: web}]}",
            "`spec.ports[0].port` must be a whole number",
        ),
        (
            "v1/Service",
            "spec: {type: Nodeport, ports: [{port: 80}]}",
            "`spec.type` must be one of",
        ),
        ("v1/ConfigMap", "data: {a: 1}", "`data.a` must be text"),
        (
            "apps/v1/Deployment",
            "spec: {template: {}}",
            "`spec.selector` is missing",
        ),
        (
            "$NS.test/v1/Widget",
            "spec: {size: 1, sise: 1}",
            "no field `spec.sise`",
        ),
        ("$NS.test/v1/Widget", "spec: {}", "`spec.size` is missing"),
        (
            "$NS.test/v2/Widget",
            "spec: {size: 1}",
            "serves no version v2",
        ),
    ] {
        plan(kind, rest).fails().says(says);
    }
    for (kind, rest) in [
        (
            "$NS.test/v1/Widget",
            "spec: {size: 1, free: {any: [thing]}}",
        ),
        (
            "v1/Service",
            "spec: {type: '', ports: [{port: 80, targetPort: web}]}",
        ),
        (
            "v1/ResourceQuota",
            "spec: {hard: {cpu: 1.5, pods: 3, memory: 1Gi}}",
        ),
        (
            "rbac.authorization.k8s.io/v1/RoleBinding",
            "roleRef: {kind: ClusterRole, name: view}",
        ),
    ] {
        plan(kind, rest).ok();
    }
}

#[test]
fn a_hook_is_checked_before_anything_is_written() {
    let hook = |policy: &str| {
        format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{name: migrate, annotations: {{helm.sh/hook: 'post-install,test'}}}},
              spec: {{template: {{spec: {{{policy}, containers: [{{name: a, image: a}}]}}}}}}}}"
        )
    };
    let Some((new, old)) = Scene::bare(&[&chart("")]).zip(Scene::new(&[&chart("")])) else {
        return;
    };
    for scene in [&new, &old] {
        scene.write_chart(&[&hook("restartPolicy: Never")]);
        scene.go("plan").ok().says("post-install hook");
        scene.write_chart(&[&hook("restartPolicy: Never, hostNetwok: true")]);
        scene.go_without_writing("apply").fails().says("hostNetwok");
    }
    old.write_chart(&[&hook("restartPolicy: Always")]);
    old.go_without_writing("apply")
        .fails()
        .says("restartPolicy");
}

#[test]
fn the_servers_warnings_are_shown_once() {
    let app = workload("app", "replicas: 0, container: {image: app}");
    let labels = json!({"pod-security.kubernetes.io/warn": "restricted"});
    let namespace = format!(
        "space: {{type: k8s.namespace.v1, args: {{name: $NS, metadata: {{labels: {labels}}}}}}}"
    );
    let Some(scene) = Scene::bare(&[&namespace, &app]) else {
        return;
    };
    let count = |line: &str| {
        let output = scene.go(line).ok();
        (output.stdout + &output.stderr)
            .matches("would violate PodSecurity")
            .count()
    };
    assert_eq!((count("plan"), count("apply"), count("plan")), (0, 1, 0));
    scene.edit("image: app", "image: other");
    assert_eq!((count("plan"), count("apply")), (1, 1));
}
