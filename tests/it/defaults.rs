//! What a workload gets unasked, and what a plan says about it, on a cluster with no node.

use lodestate_testkit::{Action, Proxy};
use serde_json::json;

use crate::scene::{Scene, chart, manifests, map, workload};

fn web(container: &str, args: &str) -> String {
    workload(
        "web",
        &format!("container: {{image: web, {container}}}, {args}"),
    )
}

#[test]
fn a_container_behind_a_service_gets_a_probe_and_time_to_drain() {
    let Some(scene) = Scene::new(&[]) else { return };
    let main = |kind, container, args| {
        scene.reach(&[&web(container, args)]);
        let mut spec = scene.pod_spec(kind, "web");
        assert_eq!(spec["enableServiceLinks"], false);
        spec["containers"][0].take()
    };
    let plain = main("Deployment", "port: 8080", "");
    assert_eq!(plain["readinessProbe"]["tcpSocket"], json!({"port": 8080}));
    assert_eq!(plain["readinessProbe"]["periodSeconds"], 1);
    assert_eq!(
        plain["lifecycle"],
        json!({"preStop": {"sleep": {"seconds": 5}}})
    );

    let hasty = "spec: {template: {spec: {terminationGracePeriodSeconds: 4}}}";
    let declined = main("Deployment", "port: 8080, readinessProbe: false", hasty);
    assert!(declined["readinessProbe"].is_null());
    assert_eq!(declined["lifecycle"]["preStop"]["sleep"]["seconds"], 2);

    let own = main(
        "Deployment",
        "port: 8080, readinessProbe: {exec: {command: [ls]}}",
        "",
    );
    assert!(own["readinessProbe"]["tcpSocket"].is_null());
    let udp = main("Deployment", "port: {containerPort: 53, protocol: UDP}", "");
    assert!(udp["readinessProbe"].is_null());
    let worker = main("Deployment", "", "");
    assert!(worker["readinessProbe"].is_null() && worker["lifecycle"].is_null());

    main("StatefulSet", "port: 8080", "kind: StatefulSet");
    let publishes = |name| scene.get("Service", name)["spec"]["publishNotReadyAddresses"] == true;
    assert_eq!(["web-headless", "web"].map(publishes), [true, false]);
}

#[test]
fn a_changed_file_is_a_new_object_and_is_shown_as_a_diff() {
    let Some(scene) = Scene::new(&[]) else { return };
    let with_file = |level| {
        web(
            "",
            &format!("replicas: 0, files: {{/etc/app.conf: \"a: 1\\nlevel: {level}\\n\"}}"),
        )
    };
    let names = || {
        Vec::from_iter(
            scene
                .derived("ConfigMap", "web-files")
                .iter()
                .map(|it| it["metadata"]["name"].clone()),
        )
    };
    scene.reach(&[&with_file("info")]);
    let first = names();
    scene.set(&[&with_file("debug")]);
    scene.go("plan").ok().snapshot("changed_file");
    scene.apply();
    assert!(names().len() == 1 && names() != first, "{:?}", names());
    scene.assert_no_changes();
}

#[test]
fn pods_roll_for_what_they_use_by_name_whatever_makes_it() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&[
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: charted}, data: {a: {{ .Values.a }} }}",
    ]);
    let user = web(
        "environment: {A: {configMap: typed, key: a}, B: {configMap: charted, key: a}, C: {secret: raw, key: a}}",
        "",
    );
    let template = |[typed, charted, raw, unused]: [&str; 4]| {
        let secret = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: raw}}, stringData: {{a: {raw}}}}}"
        );
        scene.reach(&[
            &user,
            &map("typed", &format!("data: {{a: {typed}}}")),
            &chart(&format!("a: {charted}")),
            &manifests("raw", &[&secret]),
            &map("unused", &format!("data: {{a: {unused}}}")),
        ]);
        scene.get("Deployment", "web")["spec"]["template"].take()
    };
    let steps = [
        ["a", "a", "a", "a"],
        ["b", "a", "a", "a"],
        ["b", "b", "a", "a"],
        ["b", "b", "b", "a"],
        ["b", "b", "b", "b"],
    ];
    let rolls = Vec::from_iter(steps.map(template).windows(2).map(|it| it[0] != it[1]));
    assert_eq!(rolls, [true, true, true, false]);
}

#[test]
fn a_service_selects_by_a_label_that_no_chart_sets() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&web("port: 80", "")]);
    let selector = scene.get("Service", "web")["spec"]["selector"].take();
    let labels = scene.get("Deployment", "web")["spec"]["template"]["metadata"]["labels"].take();
    assert!(selector["lodestate.dev/service"].is_string(), "{selector}");
    assert!(
        selector
            .as_object()
            .unwrap()
            .iter()
            .all(|(name, value)| labels[name] == *value)
    );
}

#[test]
fn what_was_added_by_hand_is_listed_and_goes_with_reset() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&web("port: 80", ""), &map("conf", "data: {a: b}")]);
    let kubectl = |line: &str| {
        let line = format!("-n {} {line}", scene.namespace);
        scene.cluster.kubectl(&Vec::from_iter(line.split(' '))).ok()
    };
    kubectl("set env deployment/web DEBUG=1");
    kubectl("rollout restart deployment/web");
    kubectl("rollout pause deployment/web");
    kubectl("label configmap/conf team=blue");
    kubectl(r#"patch service/web -p {"spec":{"type":"NodePort"}}"#);
    scene
        .go("apply")
        .ok()
        .says("DEBUG")
        .says("spec.paused")
        .never_says("restartedAt")
        .says("kubectl-set")
        .says("--reset");
    assert_eq!(scene.get("Service", "web")["spec"]["type"], "ClusterIP");

    let env = || scene.pod_spec("Deployment", "web")["containers"][0]["env"].take();
    let team = || scene.get("ConfigMap", "conf")["metadata"]["labels"]["team"].take();
    assert_eq!(env(), json!([{"name": "DEBUG", "value": "1"}]));
    scene.go("apply --reset=web").ok();
    assert!(env().is_null() && team() == "blue");
    let spec = scene.get("Deployment", "web")["spec"].take();
    assert!(
        spec["paused"].is_null() && spec.to_string().contains("restartedAt"),
        "{spec}"
    );
    scene.go("apply --reset").ok();
    assert!(team().is_null());
    scene.go("plan").ok().never_says("--reset");
}

#[test]
fn a_first_plan_is_a_line_for_each_object() {
    let Some(scene) = Scene::new(&[&web("port: 80", "")]) else {
        return;
    };
    scene
        .go("plan")
        .ok()
        .says("Deployment")
        .never_says("containerPort");
    scene.go("plan -v").ok().says("containerPort");
}

#[test]
fn status_shows_what_is_stopped_its_image_and_what_is_kept() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&web("", "replicas: 0, storage: {/data: 1Gi}")]);
    scene.reach(&[&web("", "replicas: 0")]);
    scene.apply();
    scene.go("status").ok().snapshot("stopped_and_kept");
}

#[test]
fn what_a_workload_still_names_is_not_deleted() {
    let Some(scene) = Scene::new(&[]) else { return };
    let user = |optional| {
        web(
            &format!("envFrom: [{{configMapRef: {{name: conf, optional: {optional}}}}}]"),
            "",
        )
    };
    scene.reach(&[&user(false), &map("conf", "")]);
    scene.set(&[&user(false)]);
    scene
        .go_without_writing("apply")
        .fails()
        .says("can start without it");
    scene.reach(&[&user(true)]);
    assert!(!scene.has("ConfigMap", "conf"));
}

#[test]
fn a_service_cannot_target_a_port_name_that_no_container_has() {
    let Some(scene) = Scene::new(&[]) else { return };
    let targeting = |name| {
        web(
            "port: {name: http, containerPort: 80}",
            &format!("service: {{port: {{port: 80, targetPort: {name}}}}}"),
        )
    };
    scene.reach(&[&targeting("http")]);
    scene.set(&[&targeting("htpp")]);
    scene
        .go("plan")
        .fails()
        .says("no container has a port named `htpp`");
}

#[test]
fn a_cluster_that_has_no_sleep_action_gets_none() {
    let Some(scene) = Scene::new(&[&web("port: 8080", "")]) else {
        return;
    };
    let proxy = Proxy::new(scene.cluster);
    proxy.rule(|request| match request.path.as_str() {
        "/version" => Action::Reply(
            200,
            json!({"major": "1", "minor": "29", "gitVersion": "v1.29.4"}).to_string(),
        ),
        _ => Action::Pass,
    });
    scene.use_kubeconfig(proxy.kubeconfig());
    scene.go("apply").ok();
    assert!(scene.pod_spec("Deployment", "web")["containers"][0]["lifecycle"].is_null());
}
