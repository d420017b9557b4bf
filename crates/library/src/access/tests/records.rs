use lodestate_model::{Rehearsed, SecretText};
use serde_json::{Value, json};

use super::Site;
use crate::Cluster;

fn server(site: &mut Site, name: &str, zone: &str) -> Value {
    let args = json!({"server": "ns.shop.test", "zones": [zone], "tsig": {"name": "key", "secret": "c2VjcmV0"}});
    site.output(name, "dns.rfc2136.v1", args, json!({}), "dnsProvider")
}

fn records(rehearsed: &Rehearsed) -> Vec<String> {
    let outside = rehearsed
        .objects
        .iter()
        .filter(|object| !object.target.is_cluster());
    outside
        .map(|it| {
            format!(
                "{}: {} {}",
                it.target.name,
                it.key(),
                it.body["spec"]["values"]
            )
        })
        .collect()
}

#[test]
fn a_route_publishes_the_most_visible_addresses_at_the_providers_with_the_longest_zone() {
    let mut site = Site::new("envoy");
    let providers = [
        ("wide", "test"),
        ("inner", "shop.test"),
        ("outer", "shop.test"),
    ];
    let providers = providers.map(|(name, zone)| server(&mut site, name, zone));
    let endpoints = json!(["10.0.0.1", "203.0.113.9", "2001:db8::1"]);
    site.rewire(
        json!({"endpoints": endpoints}),
        json!({"dnsProviders": providers}),
    );
    assert_eq!(
        records(&site.route("web", json!({"fqdn": "a.shop.test"})).unwrap()),
        [
            r#"inner: A a.shop.test ["203.0.113.9"]"#,
            r#"inner: AAAA a.shop.test ["2001:db8::1"]"#,
            r#"outer: A a.shop.test ["203.0.113.9"]"#,
            r#"outer: AAAA a.shop.test ["2001:db8::1"]"#,
        ]
    );
    let elsewhere = site.route("web", json!({"fqdn": "shop.example", "insecure": true}));
    assert!(
        elsewhere
            .unwrap_err()
            .to_string()
            .contains("set `dns: false`")
    );
    let unpublished = json!({"fqdn": "shop.example", "insecure": true, "dns": false});
    assert!(records(&site.route("web", unpublished).unwrap()).is_empty());
}

#[test]
fn an_internal_address_is_never_published_for_a_route() {
    let mut site = Site::new("envoy");
    let providers = json!({"dnsProviders": [server(&mut site, "dns", "shop.test")]});
    let endpoints = json!([{"host": "10.96.0.7", "visibility": "internal"}]);
    site.rewire(
        json!({"endpoints": endpoints, "endpointFilter": ["internal"]}),
        providers,
    );
    assert!(
        site.refusal("web", json!({"fqdn": "a.shop.test"}))
            .contains("no address outside the cluster")
    );
}

#[test]
fn only_http_routes_are_proxied() {
    let mut site = Site::new("envoy");
    let args = json!({"apiToken": "token", "zones": ["shop.test"]});
    let provider = site.output(
        "cf",
        "cloudflare.connection.v1",
        args,
        json!({}),
        "dnsProvider",
    );
    site.rewire(
        json!({"proxied": true}),
        json!({"dnsProviders": [provider]}),
    );
    assert!(
        site.refusal("web", json!({"fqdn": "a.shop.test"}))
            .contains("a.shop.test:30443 cannot be reached")
    );
    let plain = site
        .route("plain", json!({"fqdn": "b.shop.test", "insecure": true}))
        .unwrap();
    assert_eq!(
        plain.manifest("A", "b.shop.test")["spec"],
        json!({"values": ["203.0.113.7"], "ttl": 1, "proxied": true})
    );
    let ssh = site
        .route(
            "ssh",
            json!({"type": "tcp", "port": 2222, "fqdn": "git.shop.test"}),
        )
        .unwrap();
    assert_eq!(ssh.manifest("A", "git.shop.test")["spec"]["proxied"], false);
}

#[test]
fn a_cname_stands_alone_and_not_at_the_top_of_a_zone() {
    let mut site = Site::new("envoy");
    let inputs = json!({"dnsProviders": [server(&mut site, "dns", "shop.test")]});
    let mut set = |fqdn, values| {
        site.run(
            "set",
            "dns.record-set.v1",
            json!({"fqdn": fqdn, "values": values}),
            inputs.clone(),
        )
    };
    assert_eq!(
        records(&set("a.shop.test", json!(["LB.example."])).unwrap()),
        [r#"dns: CNAME a.shop.test ["lb.example"]"#]
    );
    for (fqdn, values, says) in [
        (
            "a.shop.test",
            json!(["10.0.0.1", "lb.example"]),
            "the only value",
        ),
        ("a.shop.test", json!(["a.shop.test"]), "only to itself"),
        ("a.shop.test", json!([]), "nothing to lead to"),
        ("shop.test", json!(["lb.example"]), "the top of its zone"),
        ("workshop.test", json!(["10.0.0.1"]), "in no zone"),
    ] {
        let error = set(fqdn, values).unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
}

#[test]
fn cluster_dns_patches_in_one_name_for_each_port_and_protocol() {
    let mut site = Site::new("envoy");
    let mut cluster = Cluster::new("one", "main", SecretText::default());
    cluster.endpoints = ["10.0.0.1", "203.0.113.1"]
        .map(|text| text.parse().unwrap())
        .into();
    cluster.api_endpoints = ["10.0.0.1:6443", "10.0.0.2:6443", "10.0.0.2:443"]
        .map(|text| text.parse().unwrap())
        .into();
    let inputs =
        json!({"k8sCluster": cluster, "dnsProviders": [server(&mut site, "dns", "shop.test")]});
    let args =
        json!({"fqdn": "nodes.shop.test", "apiFqdn": "api.shop.test", "apiPatchMode": "replace"});
    let named = site
        .run("names", "k8s.cluster-dns.v1", args, inputs)
        .unwrap();
    assert_eq!(
        records(&named),
        [
            r#"dns: A nodes.shop.test ["203.0.113.1"]"#,
            r#"dns: A api.shop.test ["10.0.0.1","10.0.0.2"]"#
        ]
    );
    let cluster: Cluster = serde_json::from_value(named.outputs["k8sCluster"].clone()).unwrap();
    let nodes: Vec<_> = cluster.endpoints.iter().map(ToString::to_string).collect();
    let api: Vec<_> = cluster
        .api_endpoints
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(nodes, ["nodes.shop.test", "10.0.0.1", "203.0.113.1"]);
    assert_eq!(api, ["api.shop.test:6443", "api.shop.test:443"]);
}
