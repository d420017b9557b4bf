//! Routes that become Ingresses, through a real Traefik.

use std::process::Command;

use lodestate_testkit::{TRAEFIK, control_plane, eventually, node, program, run};
use serde_json::json;

use super::edge::{authority, site};
use crate::{dns::knot::Knot, manifests::HEAD, offline, project};

const CLASS: &str = "  class:
    type: k8s.manifests.v1
    args: {objects: [{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: $NS}, spec: {controller: traefik.io/ingress-controller}}]}
";

fn edge(args: &str, inputs: &str) -> String {
    format!(
        "{HEAD}  ingress: {{type: k8s.ingress-controller.v1, args: {{className: $NS, {args}}}}}
  ca: {{type: tls.local-ca.v1}}
  edge: {{type: common.access-point.v1, inputs: {{gateway: ingress, tlsIssuers: [ca], {inputs}}}}}
"
    )
}

fn traefik([http, https]: [u16; 2]) -> String {
    format!(
        "  rights:
    type: k8s.manifests.v1
    args:
      objects:
        - {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: traefik}}}}
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata: {{name: $NS}}
          roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
          subjects: [{{kind: ServiceAccount, name: traefik, namespace: $NS}}]
  traefik:
    type: k8s.apps.workload.v1
    dependsOn: [rights, class]
    args:
      container:
        image: '{TRAEFIK}'
        args:
          - --global.checkNewVersion=false
          - --entryPoints.web.address=:8000
          - --entryPoints.websecure.address=:8443
          - --providers.kubernetesingress.ingressClass=$NS
          - --providers.kubernetesingress.ingressEndpoint.ip=192.0.2.7
      service: {{external: true, ports: [{{port: 8000, nodePort: {http}}}, {{port: 8443, nodePort: {https}}}]}}
      spec: {{template: {{spec: {{serviceAccountName: traefik, terminationGracePeriodSeconds: 0}}}}}}
{CLASS}"
    )
}

#[test]
fn routes_carry_traffic_with_their_certificates_and_records() {
    let (Some(cluster), Some(curl), Some(knot)) = (node(), program("curl"), Knot::start()) else {
        return;
    };
    cluster.load_traefik();
    let ports = [cluster.node_port(), cluster.node_port()];
    let [http, https] = ports;
    let yaml = [
        edge(&format!("publicHttpPort: {http}, publicHttpsPort: {https}, annotations: {{team: shop}}"), "dnsProviders: [dns], certificates: [wild]"),
        traefik(ports),
        knot.provider(),
        "  wild: {type: tls.certificate.v1, inputs: {tlsIssuers: [ca]}, args: {dnsNames: ['*.apps.shop.test']}}\n".to_owned(),
        site("web", "routes: [{fqdn: one.shop.test}, {fqdn: plain.shop.test, insecure: true}]"),
        site("api", "namespace: $NS-api\n      routes: [{fqdn: one.shop.test, path: /api}, {fqdn: api.apps.shop.test}]"),
    ];
    let project = project(cluster, &yaml.concat());
    project.edit(
        "ingress-controller.v1,",
        "ingress-controller.v1, dependsOn: traefik,",
    );
    project
        .apply()
        .says(&format!("https://one.shop.test:{https}"));

    let ca = authority(&project, "ca");
    let get = |url: &str| {
        let port = if url.starts_with("https") {
            https
        } else {
            http
        };
        let mut command = Command::new(&curl);
        command
            .args([
                "--silent",
                "--fail",
                "--noproxy",
                "*",
                "--max-time",
                "3",
                "--cacert",
            ])
            .arg(&ca);
        run(command.args([
            "--connect-to",
            &format!("::{}:{port}", cluster.node_ip()),
            url,
        ]))
        .stdout
    };
    for (url, page) in [
        ("https://one.shop.test/", "web"),
        ("https://one.shop.test/api/", "api"),
        ("https://api.apps.shop.test/", "api"),
        ("http://plain.shop.test/", "web"),
    ] {
        eventually(url, || get(url) == page);
    }
    assert_eq!(get("http://one.shop.test/"), "");
    assert_eq!(knot.dig("one", "A"), "192.0.2.7");
    let ingress = cluster
        .get("networking.k8s.io/v1", "Ingress", &project.namespace, "web")
        .unwrap();
    assert_eq!(ingress["metadata"]["annotations"]["team"], "shop");
    project.assert_no_changes();
    project.destroy();
    assert_eq!(knot.dig("one", "A"), "");
}

#[test]
fn a_missing_class_or_address_is_reported_and_a_taken_host_is_refused() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let route = "  web: {type: common.route.v1, timeout: 2s, inputs: {accessPoint: edge}, args: {fqdn: web.shop.test, endpoints: ['192.0.2.1:80']}}\n";
    let project = project(cluster, &(edge("", "") + route));
    project
        .run(&["plan"])
        .fails()
        .says(&project.expand("IngressClass $NS does not exist"));
    project.edit("instances:\n", &format!("instances:\n{CLASS}"));
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("has given it an address")
        .says("`waitForAddress: false`");
    project.edit("className: $NS,", "className: $NS, waitForAddress: false");
    project.apply();

    let backend = json!({"service": {"name": "old", "port": {"number": 80}}});
    let rule = json!({"host": "old.shop.test", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
    cluster.create(&json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "old", "namespace": project.namespace},
        "spec": {"ingressClassName": project.namespace, "rules": [rule]},
    }));
    project.edit("web.shop.test", "old.shop.test");
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("/old already serves old.shop.test/");
    project.run(&["apply", "--yes", "--adopt"]).ok();
}

#[test]
fn what_an_ingress_cannot_express_is_an_error() {
    for route in [
        "type: tcp",
        "type: tls",
        "port: 8443",
        "allowFrom: [192.0.2.0/24]",
        "basicAuth: {me: word}",
        "redirectFrom: [www.shop.test]",
        "backendTls: {}",
        "rules: [{matches: [{method: GET}]}]",
        "rules: [{matches: [{path: {type: RegularExpression, value: a}}]}]",
        "rules: [{filters: [{type: URLRewrite}]}]",
        "rules: [{timeouts: {request: 1s}}]",
        "rules: [{backends: [{weight: 1}, {weight: 2}]}]",
        "rules: [{backendRefs: [{name: a, namespace: other, port: 80}]}]",
    ] {
        let web = site("web", &format!("route: {{fqdn: web.shop.test, {route}}}"));
        offline(&(edge("", "") + &web))
            .run(&["validate"])
            .fails()
            .says("an Ingress cannot express");
    }
}
