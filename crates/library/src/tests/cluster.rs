use lodestate_model::{
    question::{Connect, List, Listed, Versions},
    unknown,
};

use super::*;

const EXISTING: &str = "k8s.existing-cluster.v1";
const REDUCED: &str = "k8s.reduced-access-cluster.v1";

fn connected() -> Stage {
    let mut stage = Stage::new();
    let node = "{kind: Node, metadata: {name: a}, status: {addresses: [
        {type: InternalIP, address: 10.0.0.1}, {type: InternalIP, address: '2001:db8::1'}, {type: Hostname, address: a}]}}";
    let answer = "{id: uid, name: prod, server: 'https://[fd00::1]/behind', kubeconfig: credentials, has_nodes: true}";
    stage
        .rehearsal
        .live(value(node))
        .answer::<Connect>(value(answer));
    stage
}

#[test]
fn an_existing_cluster_reports_what_it_found() {
    let mut stage = connected();
    stage.rehearsal.answer::<Versions>(["v2"]);
    let found = stage.run(
        "cluster",
        EXISTING,
        "{quirks: {clusterDomain: prod.local}, metadata: {tier: gold}}",
    );
    snapshot(
        "existing-cluster",
        yaml::to_string(&found.outputs["k8sCluster"]),
    );
    assert!(!found.provisional);
    let native = stage.run("cluster", EXISTING, "networkPolicy: native");
    assert!(native.outputs["k8sCluster"]["networkPolicyImplRef"].is_null());
}

#[test]
fn node_addresses_follow_the_policy_and_their_absence_names_it() {
    let mut stage = connected();
    let mut addresses = |args| stage.run("cluster", EXISTING, args).outputs["k8sCluster"].take();
    assert_eq!(
        addresses("internalIpsPolicy: always")["externalIps"],
        json!(["10.0.0.1", "2001:db8::1"])
    );
    assert_eq!(
        addresses("externalIps: [192.0.2.1]")["endpoints"][0]["host"],
        "192.0.2.1"
    );
    stage.cluster = serde_json::from_value(addresses("internalIpsPolicy: never")).unwrap();
    let service = stage.run("web", SERVICE, "{external: true, port: 80}");
    assert!(
        service.warnings[0].contains("`internalIpsPolicy: never`"),
        "{:?}",
        service.warnings
    );
}

#[test]
fn a_user_who_may_not_list_nodes_is_told_what_to_set() {
    let mut stage = connected();
    stage.rehearsal.answer::<List>(Listed::Forbidden);
    assert!(stage.refusal(EXISTING, "{}").contains("set `externalIps`"));
    assert!(
        stage
            .refusal(EXISTING, "externalIps: [nope]")
            .starts_with("externalIps.0: ")
    );
    assert_eq!(
        stage.run("cluster", EXISTING, "externalIps: []").outputs["endpoints"],
        json!([])
    );
}

#[test]
fn a_patch_puts_args_before_inputs_before_what_was_there() {
    let args = value(
        "{endpoints: [edge.test, 203.0.113.1], apiEndpoints: ['api.test:6443'], apiEndpointsPatchMode: replace}",
    );
    let patched = Stage::new()
        .wired(
            "p",
            "k8s.cluster-patch.v1",
            args,
            value("endpoints: ['10.0.0.9:80']"),
        )
        .unwrap();
    assert_eq!(
        listed(&patched.outputs["endpoints"]),
        [
            "edge.test public",
            "203.0.113.1 public",
            "10.0.0.9 external"
        ]
    );
    assert_eq!(
        listed(&patched.outputs["k8sCluster"]["apiEndpoints"]),
        ["api.test:6443 public"]
    );
}

#[test]
fn reduced_access_grants_rules_by_namespace_and_verbs_by_object() {
    let mut stage = Stage::new();
    let admin = "{clusters: [{cluster: {server: 'https://a.test', tls-server-name: b}}], users: [{user: {token: admin}}]}";
    stage.cluster.kubeconfig = SecretText::new(admin);
    let keys = stage.run("keys", SECRET, "namespace: vault").outputs["secret"].take();
    let args = value(
        "{rule: {apiGroups: [''], resources: [pods], verbs: [list]}, extraNamespaces: [other]}",
    );
    let before = stage
        .wired("ci", REDUCED, args.clone(), json!({"resources": [keys]}))
        .unwrap();
    snapshot("reduced-access", before.yaml());
    assert!(before.provisional && unknown::within(&before.outputs["k8sCluster"]["kubeconfig"]));

    stage.rehearsal.live(value(
        "{kind: Secret, data: {token: bGltaXRlZA==},
          metadata: {name: ci-token, namespace: shop, annotations: {kubernetes.io/service-account.uid: account}}}",
    ));
    assert!(
        stage
            .wired("ci", REDUCED, args.clone(), json!({}))
            .unwrap()
            .provisional
    );
    for object in before
        .objects
        .iter()
        .filter(|object| object.key().kind.starts_with("Role"))
    {
        stage.rehearsal.live(object.body.clone());
    }
    let after = stage.wired("ci", REDUCED, args, json!({})).unwrap().outputs["k8sCluster"].take();
    let config = value(after["kubeconfig"].as_str().unwrap());
    assert_eq!(
        config["users"],
        value("[{name: ci, user: {token: limited}}]")
    );
    assert_eq!(
        config["clusters"][0]["cluster"],
        value("{server: 'https://a.test', tls-server-name: b}")
    );
    assert_eq!(
        [&after["id"], &after["connectionId"]],
        ["main-id", "account"]
    );
}

#[test]
fn endpoints_are_named_and_filtered() {
    let mut stage = Stage::new();
    let endpoints = [
        stage.run("a", "network.l3-endpoint.v1", "endpoint: 10.0.0.1"),
        stage.run(
            "b",
            "network.l4-endpoint.v1",
            "{endpoint: 'udp://db:53', visibility: external}",
        ),
        stage.run("c", "network.l7-endpoint.v1", "endpoint: https://a.test/x"),
    ]
    .map(|mut named| named.outputs["endpoint"].take());
    snapshot("endpoints", yaml::to_string(&json!(endpoints)));
    let args = value("endpointFilter: [external]");
    let kept = stage
        .wired(
            "f",
            "network.endpoint-filter.v1",
            args,
            json!({"endpoints": endpoints}),
        )
        .unwrap();
    assert_eq!(
        listed(&kept.outputs["endpoints"]),
        ["10.0.0.1 external", "udp://db:53 external"]
    );
    assert_eq!(
        listed(&kept.outputs["l4Endpoints"]),
        ["udp://db:53 external"]
    );
    assert!(
        stage
            .refusal("network.l4-endpoint.v1", "endpoint: db")
            .contains("needs a port, as in `db:80`")
    );
}

#[test]
fn with_no_cluster_placeholders_are_not_taken_for_secrets() {
    let mut stage = Stage::new();
    stage.rehearsal.answer::<Connect>(
        json!({"id": "a", "name": "a", "kubeconfig": unknown::TEXT, "has_nodes": true}),
    );
    let offline = stage.run("cluster", EXISTING, "{}");
    assert!(offline.provisional && unknown::within(&offline.outputs["endpoints"]));
    let config = stage.wired(
        "config",
        "k8s.config-map.v1",
        json!({"data": {"a": unknown::TEXT}}),
        json!({}),
    );
    assert_eq!(
        config.unwrap().manifest("ConfigMap", "config")["data"]["a"],
        unknown::TEXT
    );
}
