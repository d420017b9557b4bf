//! What the components declare, judged by the real CRDs. No controller runs, so nothing
//! is waited for.

use lodestate_testkit::Cluster;

use super::{can_fetch_gateway_api, install_cert_manager_crds};

const EVERYTHING: &str = r#"
name: $NAME
namespace: $NS
secrets:
  key: {generate: hex, length: 32}
defaults: {k8sCluster: cluster, accessPoint: edge}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  crds:
    type: k8s.gateway-api.v1
    args: {RELEASE}
  gateway:
    type: k8s.gateway-controller.v1
    dependsOn: [crds]
    args: {className: acme, namespace: $NS-gateway, endpoints: [203.0.113.7]}
  server:
    type: dns.rfc2136.v1
    args: {server: "127.0.0.1:1", zones: [shop.test], tsig: {name: key, secret: "${{ secrets.key }}"}}
  cloudflare:
    type: cloudflare.connection.v1
    args: {apiToken: "${{ secrets.key }}", zones: [shop.example], baseUrl: "http://127.0.0.1:1"}
  by-server:
    type: k8s.dns01-issuer.v1
    inputs: {dnsProvider: server}
    args: {namespace: $NS, email: admin@shop.test}
  by-cloudflare:
    type: k8s.dns01-issuer.v1
    inputs: {dnsProvider: cloudflare}
    args: {namespace: $NS}
  by-http:
    type: k8s.http01-issuer.v1
    inputs: {gateway: gateway}
  star:
    type: tls.certificate.v1
    inputs: {tlsIssuers: [by-cloudflare]}
    args: {commonName: "*.shop.example", dnsNames: [shop.example], spec: {duration: 1000h}}
  edge:
    type: common.access-point.v1
    inputs: {gateway: gateway, tlsIssuers: [by-server, by-http], certificates: [star]}
  web:
    type: k8s.apps.workload.v1
    args:
      container: {image: web, ports: [8080, {containerPort: 53, protocol: UDP}]}
      routes:
        - {fqdns: [www.shop.test, www.shop.example, other.example], paths: [/, /api]}
        - {fqdn: plain.shop.test, insecure: true, rules: [{timeouts: {request: 10s}}]}
        - {type: tcp}
        - {type: udp}
        - {type: tls, fqdn: db.shop.test, port: 443}
  old:
    type: common.route.v1
    args:
      fqdn: "*.old.shop.test"
      endpoints: ["https://10.0.0.1", "https://[fd00::1]"]
      backendTls: {serverName: old.internal}
"#;

fn everything_is_accepted(release: &str, l4_version: &str) {
    let Some(cluster) = can_fetch_gateway_api().and_then(|()| Cluster::fresh()) else {
        return;
    };
    let project = crate::project(&cluster, &EVERYTHING.replace("RELEASE", release));
    project
        .run(&["plan"])
        .fails()
        .says("clusterissuers.cert-manager.io")
        .says("k8s.cert-manager.v1");
    let Some(()) = install_cert_manager_crds(&cluster) else {
        return;
    };
    project.run(&["apply", "--yes", "--no-wait"]).ok();
    project.assert_no_changes();

    let count = |api_version: &str, kind| cluster.list(api_version, kind, "").len();
    let gateway = "gateway.networking.k8s.io/v1";
    let l4 = format!("gateway.networking.k8s.io/{l4_version}");
    assert_eq!(
        (
            count(&l4, "TCPRoute"),
            count(&l4, "UDPRoute"),
            count(gateway, "TLSRoute")
        ),
        (1, 1, 1)
    );
    assert_eq!(
        (
            count(gateway, "HTTPRoute"),
            count(gateway, "BackendTLSPolicy")
        ),
        (5, 1)
    );
    assert_eq!(
        (
            count("cert-manager.io/v1", "ClusterIssuer"),
            count("cert-manager.io/v1", "Certificate")
        ),
        (3, 4)
    );
    let listeners = cluster.list(gateway, "Gateway", "")[0]["spec"]["listeners"].take();
    let mut names: Vec<_> = listeners
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap())
        .collect();
    names.sort_unstable();
    assert_eq!(
        names.join(" "),
        "http https-other.example https-www.shop.test https.old.shop.test https.shop.example tcp-8080 \
         tls-db.shop.test udp-53"
    );
}

#[test]
fn gateway_api_1_5_experimental_and_cert_manager_accept_everything() {
    everything_is_accepted("version: v1.5.1, channel: experimental", "v1alpha2");
}

#[test]
fn gateway_api_1_6_standard_and_cert_manager_accept_everything() {
    everything_is_accepted("version: v1.6.1, channel: standard", "v1");
}

#[test]
fn a_route_that_clashes_with_the_workload_it_depends_on_is_told_so_with_no_cluster() {
    let project = crate::offline(
        "
name: $NAME
defaults: {k8sCluster: cluster, accessPoint: edge}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  gateway: {type: k8s.gateway-controller.v1, args: {className: acme}}
  edge: {type: common.access-point.v1, inputs: {gateway: gateway}}
  db:
    type: k8s.apps.workload.v1
    args: {container: {image: db, port: 5432}, route: {type: tcp}}
  again: {type: common.route.v1, inputs: {service: db}, args: {type: tcp}}
",
    );
    project.run(&["render"]).fails().snapshot("port_taken");
}
