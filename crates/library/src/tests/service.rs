use lodestate_model::network::L4Endpoint;

use super::*;
use crate::{ExternalServiceType, ServiceArgs};

fn live(stage: &mut Stage, fields: &str) {
    let mut service = value(fields);
    crate::merge(
        &mut service,
        value("{kind: Service, metadata: {name: dns, namespace: shop}}"),
    );
    stage.rehearsal.live(service);
}

#[test]
fn every_port_has_its_own_endpoints_and_target() {
    let mut stage = Stage::new();
    let args = "{external: true, selector: {app: dns}, port: {port: 53, targetPort: 5353},
                 ports: [{port: 53, targetPort: dns, protocol: UDP}]}";
    let planned = stage.run("dns", SERVICE, args);
    snapshot("service", planned.yaml());
    assert!(planned.provisional);

    live(
        &mut stage,
        "spec: {clusterIPs: [10.96.0.5, 'fd00::5'], ports: [{port: 53, protocol: UDP, nodePort: 30002}, {port: 53, nodePort: 30001}]}",
    );
    let applied = stage.run("dns", SERVICE, args);
    let endpoints = &applied.outputs["endpoints"];
    assert_eq!(
        listed(endpoints),
        [
            "dns.shop.svc.cluster.local:53 internal",
            "10.96.0.5:53 internal",
            "[fd00::5]:53 internal",
            "203.0.113.1:30001 public",
            "udp://dns.shop.svc.cluster.local:53 internal",
            "udp://10.96.0.5:53 internal",
            "udp://[fd00::5]:53 internal",
            "udp://203.0.113.1:30002 public",
        ]
    );
    let origin = "{clusterId: main-id, clusterName: main, name: dns, namespace: shop, selector: {app: dns}, targetPort: dns}";
    assert_eq!(endpoints[7]["metadata"]["k8s.service"], value(origin));
    assert_eq!(endpoints[0]["metadata"]["k8s.service"]["targetPort"], 5353);
    assert!(!applied.provisional);

    let endpoints: Vec<L4Endpoint> = serde_json::from_value(endpoints.clone()).unwrap();
    assert_eq!(
        stage.cluster.best_endpoint(&endpoints).as_ref(),
        Some(&endpoints[0])
    );
    assert_eq!(
        cluster("far").best_endpoint(&endpoints).as_ref(),
        Some(&endpoints[3])
    );
    assert_eq!(cluster("far").best_endpoint(&endpoints[..3]), None);
}

#[test]
fn the_cluster_decides_how_a_service_is_external() {
    let mut stage = Stage::new();
    stage.cluster.quirks.external_service_type = Some(ExternalServiceType::LoadBalancer);
    stage.cluster.quirks.bind_external_ips = true;
    live(
        &mut stage,
        "{spec: {clusterIP: 10.96.0.5}, status: {loadBalancer: {ingress: [{hostname: lb.test}]}}}",
    );
    let external = stage.run(
        "dns",
        SERVICE,
        "{external: true, port: 22, allocateLoadBalancerNodePorts: false}",
    );
    assert_eq!(
        listed(&external.outputs["endpoints"])[2..],
        ["lb.test:22 public", "203.0.113.1:22 public"]
    );
    assert_eq!(
        stage
            .run("dns", SERVICE, "port: 22")
            .manifest("Service", "dns")["spec"],
        value("{ports: [{port: 22}], type: ClusterIP}")
    );
}

#[test]
fn services_without_an_address_have_only_their_name() {
    for args in [
        "{clusterIP: None, port: 80}",
        "{externalName: far.test, port: 80}",
    ] {
        let service = Stage::new().run("dns", SERVICE, args);
        assert_eq!(
            listed(&service.outputs["endpoints"]),
            ["dns.shop.svc.cluster.local:80 internal"]
        );
        assert!(!service.provisional);
    }
}

#[test]
fn a_service_that_is_read_or_patched_is_described_from_the_cluster() {
    let mut stage = Stage::new();
    assert!(stage.run("dns", SERVICE, "mode: get").provisional);
    live(
        &mut stage,
        "spec: {clusterIP: 10.96.0.5, selector: {app: dns}, ports: [{name: a, port: 53}]}",
    );
    assert_eq!(
        stage.run("dns", SERVICE, "mode: get").outputs["service"]["port"],
        53
    );
    let patched = stage.run("dns", SERVICE, "{mode: patch, port: {name: b, port: 54}}");
    assert_eq!(
        patched.manifest("Service", "dns")["spec"],
        value("ports: [{name: b, port: 54}]")
    );
    assert_eq!(listed(&patched.outputs["endpoints"]).len(), 4);
}

#[test]
fn args_over_a_manifest_keep_its_ports_and_drop_what_its_old_type_needed() {
    let mut manifest = value(
        "spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80, nodePort: 30080}]}",
    );
    let args: ServiceArgs = serde_json::from_value(value("external: false")).unwrap();
    args.apply(&cluster("main"), &mut manifest).unwrap();
    assert_eq!(
        manifest,
        value("spec: {type: ClusterIP, ports: [{port: 80}]}")
    );
}

#[test]
fn bad_names_and_ports_are_refused() {
    Stage::new().assert_refuses(
        SERVICE,
        &[
            (
                "{port: 80, ports: [{port: 80, protocol: TCP}]}",
                "ports.0: port 80/TCP is listed twice",
            ),
            ("port: {nodePort: 30080}", "port: a port needs `port`"),
            (
                "port: {port: 80, protocol: tcp}",
                "port: `tcp` is not a port's protocol",
            ),
            ("{name: 1st, port: 80}", "name: `1st` cannot name a Service"),
            ("selector: {app: a}", ": a Service needs `port`"),
        ],
    );
}
