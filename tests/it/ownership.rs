//! Whose an object is: renames and moves, adoption, and objects that only look like ours.

use lodestate_testkit::Request;
use serde_json::{Value, json};

use crate::scene::{LOGIN, Scene, VOLUME, after_the_plan, config_map, manifests, map, with};

const KEPT: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}, data: {a: one}}";
const OTHER: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}";

#[test]
fn an_object_keeps_its_uid_when_it_moves_to_another_instance() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&manifests("one", &[KEPT, OTHER])]);
    let uid = scene.uid("ConfigMap", "kept");
    scene
        .reach(&[&manifests("one", &[OTHER]), &manifests("two", &[KEPT])])
        .snapshot("move_between_instances");
    scene.reach(&[&map("three", "name: kept, data: {a: two}")]);
    assert_eq!(
        (scene.uid("ConfigMap", "kept"), scene.data("kept")),
        (uid, json!({"a": "two"}))
    );
    assert!(!scene.has("ConfigMap", "other"));
}

#[test]
fn an_object_keeps_its_uid_when_its_api_version_changes() {
    let Some(scene) = Scene::new(&[]) else { return };
    let scaler = |version: &str| {
        let spec =
            "{maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}";
        let head = format!("apiVersion: autoscaling/{version}, kind: HorizontalPodAutoscaler");
        manifests(
            "scaler",
            &[&format!(
                "{{{head}, metadata: {{name: web}}, spec: {spec}}}"
            )],
        )
    };
    scene.reach(&[&scaler("v1")]);
    let uid = scene.uid("HorizontalPodAutoscaler", "web");
    scene.reach(&[&scaler("v2")]).snapshot("change_api_version");
    assert_eq!(scene.uid("HorizontalPodAutoscaler", "web"), uid);
    scene.reach(&[]);
    assert!(!scene.has("HorizontalPodAutoscaler", "web"));
}

#[test]
fn a_chain_of_renames_keeps_the_objects() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("first", "")]);
    let uid = scene.uid("ConfigMap", "first");
    scene.set(&[&map("second", "")]);
    scene.go("plan").ok().snapshot("plan_undeclared_rename");
    scene
        .reach(&[&with("renamedFrom: first", &map("second", ""))])
        .snapshot("declared_rename");
    scene.reach(&[&with("renamedFrom: first", &map("third", ""))]);
    assert_eq!(scene.uid("ConfigMap", "first"), uid);
    scene.go("destroy --target third").ok();
    assert!(!scene.has("ConfigMap", "first"));
}

#[test]
fn a_first_apply_stores_its_generated_secret() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[LOGIN]).snapshot("first_apply_of_secret");
}

#[test]
fn a_destroyed_instance_is_missing_though_its_data_is_kept() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[VOLUME, LOGIN]);
    scene.go("destroy").ok().snapshot("destroy_keeps_data");
    scene
        .go("status volume")
        .code(3)
        .snapshot("status_after_destroy");
    scene.reach(&[VOLUME, LOGIN]);
}

#[test]
fn renamed_from_is_refused_where_the_instance_never_had_the_old_name() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("new", "")]);
    scene.set(&[&with("renamedFrom: old", &map("new", ""))]);
    scene.go("plan").fails().snapshot("never_had_the_old_name");
}

#[test]
fn a_rename_keeps_the_values_that_a_chart_made_up() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    );
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: made}\nstringData:\n  key: {{ randAlpha 20 }}\n";
    scene.write("chart/templates/secret.yaml", secret);
    let chart = |name: &str| {
        format!("{name}: {{type: k8s.helm-chart.v1, args: {{chart: {{path: chart}}}}}}")
    };
    scene.reach(&[&chart("old")]);
    let before = scene.get("Secret", "made");
    scene.set(&[&chart("new")]);
    scene.go("plan").ok().snapshot("plan_renamed_chart");
    scene.reach(&[&with("renamedFrom: old", &chart("new"))]);
    assert_eq!(scene.get("Secret", "made"), before);
}

#[test]
fn every_clash_is_listed_with_its_owner_and_nothing_is_written() {
    let Some(scene) = Scene::new(&[&map("free", ""), &map("plain", ""), &map("taken", "")]) else {
        return;
    };
    let plain = scene.given_map("plain", &json!({"a": "theirs"}));
    let neighbour = scene.neighbour(&[&map("taken", "")]);
    neighbour.apply();
    scene.go("apply").fails().snapshot("clashes");
    scene
        .go("apply --adopt=plain")
        .fails()
        .snapshot("adopt_one_of_two");
    scene
        .go("apply --adopt=plian")
        .fails()
        .snapshot("adopt_unknown_instance");
    assert_eq!(scene.get("ConfigMap", "plain"), plain);
    assert!(!scene.has("ConfigMap", "free") && !scene.has_state());

    scene.go("apply --adopt").ok().snapshot("adopt_all");
    scene.assert_no_changes();
    neighbour
        .destroy()
        .snapshot("destroy_after_adoption_by_another");
    assert!(scene.has("ConfigMap", "taken"));
}

const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {old: label}},
  spec: {minReadySeconds: 3, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
    spec: {containers: [{name: web, image: web, env: [{name: STAYS, value: a}, {name: GOES, value: b}]}]}}}}";

/// Adopts [`WEB`], as `install` has put it there, without its label and one variable.
fn adopt_from(install: impl Fn(&Scene), tool: &str, also_dropped: &[&str]) {
    let lean = WEB
        .replace(", labels: {old: label}", "")
        .replace(", {name: GOES, value: b}", "");
    let Some(scene) = Scene::new(&[&manifests("web", &[&lean])]) else {
        return;
    };
    scene.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    );
    scene.write("chart/templates/web.yaml", &format!("---\n{WEB}"));
    install(&scene);
    scene.change(
        "Deployment",
        "web",
        &json!({"metadata": {"annotations": {"by": "another"}}}),
    );
    let uid = scene.uid("Deployment", "web");
    scene
        .go("apply")
        .fails()
        .snapshot(&format!("made_by_{tool}"));

    let plan = scene.go("plan --adopt=web --json").ok().json();
    let adoption = plan["changes"].as_array().unwrap().last().unwrap();
    let fields = adoption["fields"].as_array().unwrap();
    let mut paths: Vec<_> = fields
        .iter()
        .map(|field| field["path"].as_str().unwrap())
        .collect();
    let mut dropped = [
        also_dropped,
        &[
            "metadata.labels.old",
            "spec.template.spec.containers[web].env[GOES]",
        ],
    ]
    .concat();
    paths.sort_unstable();
    dropped.sort_unstable();
    assert_eq!(paths, dropped, "{plan:#}");

    scene
        .go("apply --adopt=web")
        .ok()
        .snapshot(&format!("adopt_from_{tool}"));
    scene.assert_no_changes();
    let web = scene.get("Deployment", "web");
    assert_eq!(web["metadata"]["uid"], uid);
    assert_eq!(
        web["metadata"]["labels"],
        json!({"lodestate.dev/project": scene.name})
    );
    assert_eq!(web["metadata"]["annotations"]["by"], "another");
    assert_eq!(
        web["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"],
        Value::Null
    );
    assert_eq!(
        web["spec"]["template"]["spec"]["containers"][0]["env"],
        json!([{"name": "STAYS", "value": "a"}])
    );

    scene.reach(&[&manifests(
        "web",
        &[&lean.replace("minReadySeconds: 3, ", "")],
    )]);
    assert_eq!(
        scene.get("Deployment", "web")["spec"]["minReadySeconds"],
        Value::Null
    );
}

fn kubectl_apply(scene: &Scene, side: &str) {
    let file = scene.dir().join("chart/templates/web.yaml");
    scene
        .cluster
        .kubectl(&[
            "apply",
            side,
            "-n",
            &scene.namespace,
            "-f",
            file.to_str().unwrap(),
        ])
        .ok();
}

#[test]
fn adoption_from_client_side_kubectl_drops_the_fields_that_the_plan_shows() {
    adopt_from(
        |scene| kubectl_apply(scene, "--server-side=false"),
        "client_side_kubectl",
        &[],
    );
}

#[test]
fn adoption_from_server_side_kubectl_drops_the_fields_that_the_plan_shows() {
    adopt_from(
        |scene| kubectl_apply(scene, "--server-side"),
        "server_side_kubectl",
        &[],
    );
}

#[test]
fn adoption_from_helm_drops_the_fields_that_the_plan_shows() {
    let install = |scene: &Scene| {
        let chart = scene.dir().join("chart");
        scene
            .cluster
            .helm(&[
                "install",
                "site",
                chart.to_str().unwrap(),
                "-n",
                &scene.namespace,
            ])
            .ok();
    };
    let marks = [
        r#"metadata.labels["app.kubernetes.io/managed-by"]"#,
        r#"metadata.annotations["meta.helm.sh/release-name"]"#,
        r#"metadata.annotations["meta.helm.sh/release-namespace"]"#,
    ];
    adopt_from(install, "helm", &marks);
}

#[test]
fn an_object_that_appears_after_the_plan_is_not_taken() {
    let Some(scene) = Scene::new(&[&map("late", "data: {a: ours}")]) else {
        return;
    };
    let appear = |cluster: &lodestate_testkit::Cluster, namespace: &str| {
        cluster.create(&config_map(namespace, "late", &json!({"a": "theirs"})));
    };
    scene
        .go_meddling("apply", after_the_plan, appear)
        .fails()
        .snapshot("object_appears_after_plan");
    scene.go("destroy").ok();
    assert_eq!(scene.data("late"), json!({"a": "theirs"}));
}

#[test]
fn objects_that_only_carry_our_marks_or_have_lost_them_are_never_deleted() {
    let names = ["recreated", "relabelled", "overwritten", "ours"];
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(
        &names
            .map(|name| map(name, ""))
            .each_ref()
            .map(String::as_str),
    );
    let marks = scene.get("ConfigMap", "ours")["metadata"].take();
    scene
        .cluster
        .delete("v1", "ConfigMap", &scene.namespace, "recreated");
    for name in ["copy", "recreated"] {
        let mut copy = config_map(&scene.namespace, name, &json!({}));
        copy["metadata"]["labels"] = marks["labels"].clone();
        copy["metadata"]["annotations"] = marks["annotations"].clone();
        scene.cluster.create(&copy);
    }
    scene.change(
        "ConfigMap",
        "relabelled",
        &json!({"metadata": {"labels": {"lodestate.dev/project": "another"}}}),
    );
    let path = format!(
        "/api/v1/namespaces/{}/configmaps/overwritten",
        scene.namespace
    );
    let theirs = config_map(&scene.namespace, "overwritten", &json!({"a": "theirs"}));
    assert_eq!(scene.cluster.request("PUT", &path, Some(&theirs)).0, 200);

    scene.reach(&[]).snapshot("prune_lookalikes");
    let left = ["copy", "recreated", "relabelled", "overwritten", "ours"]
        .map(|name| scene.has("ConfigMap", name));
    assert_eq!(left, [true, true, true, true, false]);
}

#[test]
fn an_object_that_is_swapped_just_before_its_deletion_stays_and_so_does_its_namespace() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[&map("swapped", "")]);
    let at_delete =
        |request: &Request| request.method == "DELETE" && request.path.ends_with("/swapped");
    let output = scene.go_meddling("destroy", at_delete, |cluster, namespace| {
        cluster.delete("v1", "ConfigMap", namespace, "swapped");
        cluster.create(&config_map(namespace, "swapped", &json!({"a": "theirs"})));
    });
    output.ok().snapshot("object_swapped_before_deletion");
    assert_eq!(scene.data("swapped"), json!({"a": "theirs"}));
    assert!(scene.has("Namespace", "$NS"));
}
