//! Secrets and unknown values affect only the instances that they reach.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{Action, Proxy};
use serde_json::json;

use crate::scene::{Scene, chart};

#[test]
fn text_that_equals_a_secret_by_chance_is_deployed_and_stored_as_it_is() {
    let instances = [
        "auth: {type: k8s.secret.v1, args: {stringData: {user: '${{ secrets.user }}'}}}",
        "db: {type: k8s.service.v1, dependsOn: [auth], args: {name: postgres, port: 5432, selector: {a: b}}}",
        "app: {type: k8s.apps.workload.v1, args: {container: {image: a, environment: {
           HOST: '${{ db.service.host }}'}}}}",
    ];
    let Some(scene) = Scene::new(&instances) else {
        return;
    };
    scene.edit("secrets: {}", "secrets: {user: {env: DB_USER}}");
    scene.set_env("DB_USER", "postgres");
    scene.go("apply").ok();

    let host = scene.expand("postgres.$NS.svc.cluster.local");
    assert_eq!(scene.go("output db.service.host").ok().stdout.trim(), host);
    let pod = &scene.get("Deployment", "app")["spec"]["template"]["spec"];
    assert_eq!(
        pod["containers"][0]["env"],
        json!([{"name": "HOST", "value": host}])
    );
}

#[test]
fn a_dependency_on_all_members_of_a_for_each_is_one_edge_that_targets_and_failures_follow() {
    let each = |name: &str, more: &str| {
        format!(
            "{name}: {{type: k8s.config-map.v1, forEach: [a, b, c], {more} args: {{data: {{word: fine}}}}}}"
        )
    };
    let instances = [each("second", "dependsOn: [first],"), each("first", "")];
    let Some(scene) = Scene::new(&[&instances[0], &instances[1]]) else {
        return;
    };
    let exist = |names: &[&str]| {
        let mut all = scene.cluster.list("v1", "ConfigMap", &scene.namespace);
        all.retain(|it| it["data"]["word"].is_string());
        assert_eq!(
            Vec::from_iter(all.iter().map(|it| it["metadata"]["name"].clone())),
            names
        );
    };
    scene
        .go("graph")
        .ok()
        .says("n4 -.->|\"after\"| n1")
        .says("n6 -.->|\"after\"| n3");
    scene.go("apply --target second-b").ok();
    exist(&["first-a", "first-b", "first-c", "second-b"]);
    let record = &scene.state()["inventory"]["instances"]["second-b"];
    assert_eq!(record["dependencies"], json!(["cluster", "first"]));
    assert_eq!(record["depth"], 2);
    scene.go("destroy --target first-c").ok();
    exist(&["first-a", "first-b"]);

    let proxy = Proxy::new(scene.cluster);
    proxy.rule(|it| match it.is_write() && it.path.ends_with("/first-c") {
        true => Action::Status(403),
        false => Action::Pass,
    });
    scene.use_kubeconfig(proxy.kubeconfig());
    scene.go("apply").fails().says("`first-c` failed");
    exist(&["first-a", "first-b"]);
}

#[test]
fn the_inventory_omits_the_outputs_that_hold_a_secret() {
    let url = "url: {type: network.l7-endpoint.v1, args: {endpoint: 'https://a.test/${{ secrets.password }}'}}";
    let Some(scene) = Scene::new(&[url]) else {
        return;
    };
    scene.go("apply").ok();
    let password = scene
        .go("secret get password")
        .ok()
        .stdout
        .trim()
        .to_owned();
    let inventory = scene.state()["inventory"].take();
    assert!(!inventory.to_string().contains(&password));
    assert_eq!(
        inventory["instances"]["url"]["outputs"]["secretPaths"],
        json!(["/endpoint/path"])
    );
    assert_eq!(
        scene.go("output url.endpoint.path").ok().stdout.trim(),
        "/(secret)"
    );
}

#[test]
fn an_unknown_value_that_a_chart_encodes_never_reaches_the_cluster() {
    let instances = [
        "balancer: {type: k8s.service.v1, args: {type: LoadBalancer, external: true, port: 80, selector: {a: b}}}",
        "public: {type: network.endpoint-filter.v1, inputs: {endpoints: [balancer.endpoints]}}",
        &chart("host: '${{ public.endpoints[0].host }}'"),
    ];
    let Some(scene) = Scene::new(&instances) else {
        return;
    };
    // A key that is partly random is kept from one render to the next.
    scene.write_chart(&["{apiVersion: v1, kind: Secret, metadata: {name: app}, data: {
        host: '{{ .Values.host | b64enc }}', url: '{{ print .Values.host (randAlpha 8) | b64enc }}'}}"]);
    scene.go("apply --timeout 3s").fails();
    assert!(!scene.has("Secret", "app"));

    let path = format!(
        "/api/v1/namespaces/{}/services/balancer/status",
        scene.namespace
    );
    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.7"}]}}});
    assert_eq!(scene.cluster.request("PATCH", &path, Some(&status)).0, 200);
    scene.go("apply").ok();
    for key in ["host", "url"] {
        let value = STANDARD
            .decode(scene.get("Secret", "app")["data"][key].as_str().unwrap())
            .unwrap();
        assert!(
            value.starts_with(b"203.0.113.7"),
            "{key}: {}",
            value.escape_ascii()
        );
    }
    scene.assert_no_changes();
}
