//! What charts can count on under Helm, they can count on here.

use lodestate_testkit::{BUSYBOX, node};
use serde_json::json;

use super::HEAD;
use crate::scene::{CRD, Scene, WIDGETS, chart};

#[test]
fn a_crd_that_is_someone_elses_is_used_as_it_is() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.given(WIDGETS);
    scene.write_chart(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"]);
    let own = WIDGETS.replace("{type: object}", "{type: object, description: older}");
    scene.write("chart/crds/widgets.yaml", &scene.expand(&own));
    scene.reach(&[&chart("")]).says("stays as it is");
    scene.go("destroy --delete-data").ok();
    assert_eq!(
        scene.get(CRD, "widgets.$NS.test")["metadata"]["generation"],
        1
    );
}

#[test]
fn a_chart_finds_helms_annotations_on_its_own_objects_alone() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.given_map("theirs", &json!({}));
    scene.write_chart(&[r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {round: "{{ .Values.round }}",
        one: '{{ dig "metadata" "annotations" "meta.helm.sh/release-name" "" (lookup "v1" "ConfigMap" .Release.Namespace "own") }}',
        all: '{{ range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}{{ dig "metadata" "annotations" "meta.helm.sh/release-name" "" . }}{{ end }}'} }"#]);
    for round in ["round: 1", "round: 2"] {
        scene.set(&[&chart(round)]);
        scene.go("apply").ok();
    }
    assert_eq!(
        scene.data("own"),
        json!({"round": "2", "one": "app", "all": "app"})
    );
}

#[test]
fn objects_may_share_a_generated_name_and_a_service_keeps_its_type_under_new_metadata() {
    let Some(scene) = Scene::new(&[]) else { return };
    let generated = "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: made-}}";
    let service = "{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {type: NodePort, ports: [{port: 80}]}}";
    scene.write_chart(&[generated, generated, service]);
    for (args, expected) in [
        ("{metadata: {labels: {a: b}}}", "NodePort"),
        ("{}", "ClusterIP"),
    ] {
        scene.reach(&[&chart("").replace("values:", &format!("service: {args}, values:"))]);
        assert_eq!(scene.get("Service", "app")["spec"]["type"], expected);
    }
    assert_eq!(scene.derived("ConfigMap", "made-").len(), 2);
}

#[test]
fn a_misspelt_value_draws_a_suggestion_and_a_missing_chart_is_invalid() {
    let values =
        "replicas: 2, image: {tags: a, digest: b}, labels: {a: b}, db: {pasword: x}, unrelated: 1";
    let Some(scene) = Scene::new(&[&chart(values)]) else {
        return;
    };
    scene.go("validate").fails().says("cannot read the chart");
    scene.write_chart(&[
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}} # {{ .Values.image.digest }}",
    ]);
    scene.write(
        "chart/values.yaml",
        "{replicaCount: 1, image: {tag: a, digests: []}, labels: {}}",
    );
    scene.write(
        "chart/charts/db/Chart.yaml",
        "{apiVersion: v2, name: db, version: 1.0.0}",
    );
    scene.write("chart/charts/db/values.yaml", "password: ''");
    scene.go("validate").ok();
    let plan = scene.go("plan").ok();
    plan.says("`image.tags`: did you mean `image.tag`?")
        .says("`db.pasword`")
        .says("`replicas`");
    plan.never_says("digest")
        .never_says("unrelated")
        .never_says("labels.a");
}

/// A chart whose server is ready once `ready` has passed, with a post hook that runs `hook`.
fn with_post_hook(ready: &str, hook: &str) -> Option<lodestate_testkit::Project> {
    let project = crate::project(
        node()?,
        &format!("{HEAD}  app: {{type: k8s.helm-chart.v1, args: {{chart: {{path: chart}}}}}}"),
    );
    let pod = |script: &str, more: &str| {
        format!(
            "terminationGracePeriodSeconds: 1, containers: [{{name: a, image: '{BUSYBOX}', command: [sh, -c, '{script}'], {more}}}]"
        )
    };
    let server = pod(
        &format!("{ready}; httpd -f -p 80"),
        "readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}",
    );
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: app, version: 1.0.0}",
    );
    let objects = format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: app}}, spec: {{publishNotReadyAddresses: true, selector: {{a: b}}, ports: [{{name: a, port: 80}}, {{name: b, port: 81}}]}} }}
---
{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: app}}, spec: {{selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {{{server}}}}}}}}}
---
{{apiVersion: batch/v1, kind: Job, metadata: {{name: hook, annotations: {{helm.sh/hook: post-install}}}},
  spec: {{backoffLimit: 0, template: {{spec: {{restartPolicy: Never, {}}}}}}}}}",
        pod(hook, "")
    );
    project.write("chart/templates/all.yaml", &objects);
    Some(project)
}

#[test]
fn pods_may_wait_for_a_post_hook() {
    let Some(project) = with_post_hook(
        "nc -l -p 81",
        "until echo go | nc -w 2 app 81; do sleep 1; done",
    ) else {
        return;
    };
    project.apply().says("running its post-install hook");
    project.assert_no_changes();
    project.destroy();
}

#[test]
fn a_post_hook_may_need_pods_that_start_slowly() {
    let Some(project) = with_post_hook("sleep 25", "nc -w 2 app 80 </dev/null") else {
        return;
    };
    project.apply();
    project.assert_no_changes();
    project.destroy();
}
