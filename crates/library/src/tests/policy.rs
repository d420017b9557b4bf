use lodestate_model::{
    ImplRef,
    question::{List, Listed},
};

use super::*;

const EVERYTHING: &str = "
    selector: {app: web}
    description: Every kind of rule
    allowKubeDns: true
    allowKubeApiServer: true
    allowFqdnFallback: true
    ingressRules:
      - {fromNamespace: edge, fromSelector: {matchExpressions: [{key: tier, operator: Exists}]}, toPort: http}
      - {fromCidr: 10.1.2.3/8, toPorts: [80, 8000-8099]}
    egressRules:
      - {toFqdns: [a.test, '*.b.test'], toPort: 443}
      - {toAll: true, toPort: {range: [1000, 2000], protocol: UDP}}
      - {toSelector: {}}
";

fn egress(stage: &mut Stage, rule: Value) -> Result<Value> {
    let policy = stage.wired("web", POLICY, json!({"egressRule": rule}), json!({}))?;
    Ok(policy.manifest("NetworkPolicy", "web")["spec"]["egress"].clone())
}

#[test]
fn one_policy_has_two_translations() {
    let mut stage = Stage::new();
    snapshot("policy-native", stage.run("web", POLICY, EVERYTHING).yaml());
    stage.cluster.network_policy_impl_ref = Some(ImplRef {
        name: "cilium".into(),
        data: Value::Null,
    });
    snapshot("policy-cilium", stage.run("web", POLICY, EVERYTHING).yaml());

    let closed = stage.run(
        "web",
        POLICY,
        "{isolateIngress: true, egressRule: {toFqdn: a.test}}",
    );
    let spec = &closed.manifest("CiliumNetworkPolicy", "web")["spec"];
    assert_eq!(spec["ingress"], json!([{}]));
    assert_eq!(
        spec["egress"][1]["toPorts"][0]["rules"],
        value(
            "dns: [{matchName: a.test}, {matchPattern: a.test.*}, {matchPattern: a.test.*.*},
                     {matchPattern: a.test.*.*.*}, {matchPattern: a.test.*.*.*.*}]"
        )
    );
}

#[test]
fn to_cilium_a_range_has_all_nodes_or_none() {
    let mut stage = Stage::new();
    stage.cluster.network_policy_impl_ref = Some(ImplRef {
        name: "cilium".into(),
        data: Value::Null,
    });
    let node = |address: &str| json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}});
    let nodes = Listed::Items(vec![node("10.0.0.1"), node("10.0.1.1")]);
    stage.rehearsal.answer::<List>(nodes);
    let mut rules = |range: &str| {
        let args = json!({"egressRule": {"toCidr": range}});
        let policy = stage.wired("web", POLICY, args, json!({}))?;
        Ok::<_, lodestate_model::Error>(
            policy.manifest("CiliumNetworkPolicy", "web")["spec"]["egress"].clone(),
        )
    };
    assert_eq!(
        rules("10.1.0.0/16").unwrap(),
        value("[{toCIDR: [10.1.0.0/16]}]")
    );
    assert_eq!(
        rules("10.0.0.0/16").unwrap(),
        value("[{toCIDR: [10.0.0.0/16]}, {toEntities: [host, remote-node]}]")
    );
    let refusal = rules("10.0.0.0/24").unwrap_err().to_string();
    assert!(
        refusal.contains("has some of the cluster's nodes"),
        "{refusal}"
    );
}

#[test]
fn a_service_is_its_pods_at_home_and_its_outer_addresses_elsewhere() {
    let mut stage = Stage::new();
    let args = "{namespace: back, external: true, selector: {app: api},
                 ports: [{name: http, port: 80, targetPort: 8080, nodePort: 30080}, {port: 90, nodePort: 30090}]}";
    let api = stage.run("api", SERVICE, args).outputs;
    let pods = value(
        "- to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: back}}, podSelector: {matchLabels: {app: api}}}]\n  \
           ports: [{port: 8080, protocol: TCP}]",
    );
    for port in [json!(80), json!(8080), json!("http")] {
        assert_eq!(
            egress(
                &mut stage,
                json!({"toService": api["service"], "toPort": port})
            )
            .unwrap(),
            pods
        );
    }
    let mismatch = egress(
        &mut stage,
        json!({"toService": api["service"], "toPort": 22}),
    )
    .unwrap_err();
    assert!(
        mismatch
            .to_string()
            .contains("include none of api.back.svc.cluster.local:80")
    );

    stage.cluster = cluster("far");
    let outer = egress(&mut stage, json!({"toEndpoints": api["endpoints"]})).unwrap();
    assert_eq!(
        outer[0],
        value("{to: [{ipBlock: {cidr: 203.0.113.1/32}}], ports: [{port: 30080, protocol: TCP}]}")
    );
    assert_eq!(outer.as_array().unwrap().len(), 2);
    let hidden = egress(&mut stage, json!({"toEndpoint": api["endpoints"][0]})).unwrap_err();
    assert!(hidden.to_string().contains("internal to cluster `main`"));
}

#[test]
fn a_service_without_a_selector_never_means_every_pod() {
    let mut stage = Stage::new();
    let bare = stage.run("db", SERVICE, "port: 5432").outputs;
    let error = egress(&mut stage, json!({"toService": bare["service"]})).unwrap_err();
    assert!(error.to_string().contains("has no selector"));
}

#[test]
fn the_api_server_is_where_the_quirk_says() {
    let mut stage = Stage::new();
    stage.cluster.api_endpoints = vec!["api.test:443".parse().unwrap()];
    assert!(
        stage
            .refusal(POLICY, "allowKubeApiServer: true")
            .contains("`fallbackKubeApiAccess`")
    );
    stage.cluster.quirks = serde_json::from_value(value(
        "fallbackKubeApiAccess: {serverIp: 10.0.0.1, serverPort: 6443}",
    ))
    .unwrap();
    let policy = stage.run("web", POLICY, "allowKubeApiServer: true");
    let expected =
        value("[{to: [{ipBlock: {cidr: 10.0.0.1/32}}], ports: [{port: 6443, protocol: TCP}]}]");
    assert_eq!(
        policy.manifest("NetworkPolicy", "web")["spec"]["egress"],
        expected
    );
}

#[test]
fn what_would_allow_more_than_was_written_is_refused() {
    Stage::new().assert_refuses(
        POLICY,
        &[
            (
                "egressRules: [{toCidr: 10.0.0.0/40}]",
                "egressRules.0.toCidr: `10.0.0.0/40` is not a subnet",
            ),
            (
                "egressRule: {toPort: 80}",
                "egressRule: this rule names no peer",
            ),
            (
                "ingressRules: [{fromEndpoints: []}]",
                "ingressRules.0: this rule names no peer",
            ),
            (
                "egressRule: {toNamespace: a, toSelectors: []}",
                "egressRule.toSelectors: `toSelectors` is empty",
            ),
            (
                "egressRule: {toAll: true, toPorts: []}",
                "egressRule.toPorts: `toPorts` is empty",
            ),
            (
                "egressRule: {toAll: true, toPort: 0}",
                "egressRule.toPort: `0` is not a port",
            ),
            (
                "egressRule: {toAll: true, toPorts: [90-80]}",
                "egressRule.toPorts.0: `90-80` is not a port",
            ),
            (
                "egressRule: {toFqdn: a.test}",
                "egressRule: a native NetworkPolicy cannot name the host `a.test`",
            ),
            (
                "{allowFqdnFallback: true, ingressRule: {fromEndpoint: a.test}}",
                "ingressRule: no policy can tell",
            ),
            ("selector: {app: a}", ": this network policy does nothing"),
        ],
    );
}
