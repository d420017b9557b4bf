//! Routes through the access point of another project.

use super::outputs::{Pair, confine, grant};
use crate::{
    access::edge::{authority, edge, site},
    dns::knot::Knot,
    project,
};

const WILDCARD: &str = "wildcard: {type: tls.certificate.v1, inputs: {tlsIssuers: [ca]}, args: {dnsNames: ['*.team.shop.test']}}";

#[test]
fn apps_with_rights_to_their_own_namespaces_are_served_under_the_platforms_certificate() {
    let Some((edge, _turn)) = edge() else { return };
    let platform = edge.tenant(&format!(
        "  {WILDCARD}
  shared: {{type: common.access-point.v1, inputs: {{gateway: gateway, tlsIssuers: [ca], certificates: [wildcard]}}}}
outputs: {{edge: shared, domain: team.shop.test}}
"
    ));
    platform.apply();
    let ca = authority(&platform, "ca");
    let gateway = format!(
        "/apis/gateway.networking.k8s.io/v1/namespaces/{}/gateways/traefik",
        edge.platform.namespace
    );
    let outputs = format!(
        "/api/v1/namespaces/lodestate/configmaps/outputs.{}",
        platform.name
    );
    let apps = ["one", "two"].map(|name| {
        let route = format!("route: {{fqdn: '{name}.${{{{ platform.domain }}}}'}}");
        let site = site(name, &route).replace("accessPoint: edge", "accessPoint: platform.edge");
        let app = project(
            edge.cluster,
            &format!(
                "name: $NAME
namespace: $NS
state: {{namespace: $NS}}
defaults: {{k8sCluster: cluster}}
instances:
  cluster: {{type: k8s.existing-cluster.v1, args: {{id: by-hand, externalIps: []}}}}
  platform: {{type: project.outputs.v1, args: {{project: {}}}}}
{site}",
                platform.name
            ),
        );
        edge.cluster.create_namespace(&app.namespace);
        let account = confine(edge.cluster, &app);
        grant(edge.cluster, (&app, &account), &outputs, &["get"]);
        grant(edge.cluster, (&app, &account), &gateway, &["get", "patch"]);
        app.apply();
        app.assert_no_changes();
        edge.assert_serves(&ca, &format!("https://{name}.team.shop.test"), name);
        app
    });
    platform.assert_no_changes();
    let [one, two] = &apps;
    two.run(&["status"]).ok();
    two.edit("'two.", "'one.");
    two.run(&["plan"]).fails().says(&one.name);
    two.edit("'one.", "'deep.two.");
    two.run(&["plan"])
        .fails()
        .says("has certificates only for *.team.shop.test");
    two.destroy();
    platform.edit("*.team.", "*.crew.");
    platform
        .run(&["plan"])
        .fails()
        .says("would no longer be valid for")
        .says(&one.name);
    platform
        .run(&["plan", "--replace=wildcard"])
        .ok()
        .says("until they are applied again");
    platform.edit("'*.crew.", "'*.crew.shop.test', '*.team.");
    platform.run(&["plan"]).ok();
    // The certificate, and the Gateway's right to it, outlast their project while they serve.
    let kept = platform
        .destroy()
        .says(&format!("routes of the project `{}`", one.name));
    kept.says("outputs are withdrawn")
        .says("keep Secret")
        .says("keep ReferenceGrant");
    edge.assert_serves(&ca, "https://one.team.shop.test", "one");
    one.destroy();
    platform.destroy().never_says("keep Secret");
}

#[test]
fn a_route_that_needs_a_record_or_a_copy_of_the_key_is_a_plan_error() {
    let Some(knot) = Knot::start() else { return };
    let provider = knot.provider();
    let mut instances = vec![
        provider.trim(),
        "ca: {type: tls.local-ca.v1}",
        WILDCARD,
        "gateway: {type: k8s.ingress-controller.v1, args: {className: $NS, endpoints: [203.0.113.7]}}",
        "class: {type: k8s.manifests.v1, args: {objects: [{apiVersion: networking.k8s.io/v1, kind: IngressClass, \
         metadata: {name: $NS}, spec: {controller: example.test/none}}]}}",
        "edge: {type: common.access-point.v1, inputs: {gateway: gateway, tlsIssuers: [ca], certificates: [wildcard], dnsProviders: [dns]}}",
    ];
    let Some(pair) = Pair::new("edge: edge", &instances) else {
        return;
    };
    let Pair { platform, .. } = &pair;
    let offered = format!("outputs.{}", platform.name);
    assert!(!platform.has("Secret", &format!("{offered}.edge")));
    let public = platform.get("ConfigMap", &offered).to_string();
    assert!(!public.contains("tsig") && !public.contains("PRIVATE KEY"));

    let route = |args: &str| {
        pair.read(&[&format!(
            "web: {{type: k8s.apps.workload.v1, inputs: {{accessPoint: platform.edge}}, \
             args: {{container: {{image: web, port: 80}}, route: {{fqdn: a.team.shop.test, {args}}}}}}}"
        )]);
        pair.go("plan")
    };
    route("").fails().says("is not copied");
    route("insecure: true")
        .fails()
        .says("`dns.record-set.v1` for `*.team.shop.test`");
    route("insecure: true, dns: false").ok();
    instances.push("all: {type: dns.record-set.v1, inputs: {dnsProviders: [dns], endpoints: edge}, args: {fqdn: '*.team.shop.test'}}");
    pair.offer("edge: edge", &instances);
    route("insecure: true").ok();
    assert_eq!(knot.dig("a.team", "A"), "203.0.113.7");
}
