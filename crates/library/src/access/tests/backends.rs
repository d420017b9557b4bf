use serde_json::json;

use super::{Site, all, listeners};

#[test]
fn the_backend_port_is_chosen_by_protocol_and_by_number_name_or_target() {
    let mut site = Site::new("envoy");
    let ports = json!([
        {"name": "dns", "port": 53, "protocol": "UDP"},
        {"name": "web", "port": 81, "targetPort": 82},
        {"name": "admin", "port": 82, "targetPort": 9090},
    ]);
    let service = site.output(
        "app",
        "k8s.service.v1",
        json!({"ports": ports}),
        json!({}),
        "service",
    );
    let inputs = json!({"accessPoint": site.point, "service": service});
    let mut route = |args| site.run("raw", "common.route.v1", args, inputs.clone());
    for (args, listener) in [
        (json!({"type": "udp", "port": 4000}), "udp-4000"),
        (json!({"type": "tcp"}), "tcp-81"),
        (json!({"type": "tcp", "targetPort": "admin"}), "tcp-82"),
        (json!({"type": "tcp", "targetPort": 82}), "tcp-82"),
        (json!({"type": "tcp", "targetPort": 9090}), "tcp-82"),
    ] {
        assert_eq!(listeners(&route(args).unwrap())[0]["name"], listener);
    }
    assert_eq!(
        route(json!({"type": "tcp", "targetPort": 53}))
            .unwrap_err()
            .to_string(),
        "no TCP port `53` in Service app/app, only 53/UDP `dns` to 53, 81/TCP `web` to 82, 82/TCP `admin` to 9090"
    );
}

#[test]
fn bare_addresses_get_a_slice_for_each_family_and_more_visible_names_an_alias() {
    let mut site = Site::new("envoy");
    let mut route = |endpoints| {
        site.route(
            "old",
            json!({"fqdn": "a.shop.test", "endpoints": endpoints}),
        )
        .unwrap()
    };
    let addressed = route(json!(["10.0.0.2:80", "[fd00::1]:80", "10.0.0.1:80"]));
    let slices = all(&addressed, "EndpointSlice");
    assert_eq!(slices[0]["endpoints"][1]["addresses"], json!(["10.0.0.2"]));
    assert_eq!(
        (slices.len(), &slices[1]["addressType"]),
        (2, &json!("IPv6"))
    );
    assert!(addressed.manifest("Service", "old-backend")["spec"]["selector"].is_null());

    let named = route(json!(["10.0.0.1:80", "old.example.com:80"]));
    assert_eq!(
        named.manifest("Service", "old-backend")["spec"]["externalName"],
        "old.example.com"
    );
    assert_eq!(
        all(
            &route(json!(["203.0.113.9:80", "old.example.com:80"])),
            "EndpointSlice"
        )
        .len(),
        1
    );
}

#[test]
fn wired_endpoints_of_a_local_service_lead_to_that_service() {
    let mut site = Site::new("envoy");
    let endpoints = site.output(
        "app",
        "k8s.service.v1",
        json!({"port": 8080}),
        json!({}),
        "endpoints",
    );
    let route = site
        .route(
            "front",
            json!({"fqdn": "a.shop.test", "endpoints": endpoints}),
        )
        .unwrap();
    let backend = &route.manifest("HTTPRoute", "front")["spec"]["rules"][0]["backendRefs"][0];
    assert_eq!(
        backend,
        &json!({"name": "app", "namespace": "app", "port": 8080})
    );
    assert!(all(&route, "Service").is_empty());
}

#[test]
fn a_weighted_backend_in_another_namespace_gets_its_grant() {
    let mut site = Site::new("envoy");
    let canary = site.output(
        "canary",
        "k8s.service.v1",
        json!({"port": 8080}),
        json!({}),
        "service",
    );
    let rules = json!([{"backends": [{"weight": 9}, {"service": canary}]}]);
    let route = site
        .route(
            "web",
            json!({"fqdn": "a.shop.test", "insecure": true, "rules": rules}),
        )
        .unwrap();
    assert_eq!(
        route.manifest("HTTPRoute", "web")["spec"]["rules"][0]["backendRefs"],
        json!([
            {"name": "web-backend", "namespace": "web", "port": 80, "weight": 9},
            {"name": "canary", "namespace": "canary", "port": 8080, "weight": 1},
        ])
    );
    let [grant] = all(&route, "ReferenceGrant")[..] else {
        panic!("{}", route.yaml())
    };
    assert_eq!(grant["metadata"]["namespace"], "canary");
    assert_eq!(
        grant["spec"]["to"],
        json!([{"group": "", "kind": "Service", "name": "canary"}])
    );
}

#[test]
fn an_https_backend_is_verified_unless_traefik_is_told_not_to() {
    let args = |tls| json!({"fqdn": "a.shop.test", "endpoints": ["https://old.example.com"], "backendTls": tls});
    let mut standard = Site::new("envoy");
    let route = standard.route("old", args(json!(null))).unwrap();
    assert_eq!(
        route.manifest("BackendTLSPolicy", "old-backend-443")["spec"]["validation"],
        json!({"hostname": "old.example.com", "wellKnownCACertificates": "System"})
    );
    assert!(
        standard
            .refusal("old", args(json!({"insecureSkipVerify": true})))
            .contains("cannot skip")
    );

    let route = Site::new("traefik")
        .route("old", args(json!({"insecureSkipVerify": true})))
        .unwrap();
    assert_eq!(
        route.manifest("ServersTransport", "old-backend-443")["spec"]["insecureSkipVerify"],
        true
    );
    assert_eq!(
        route.manifest("HTTPRoute", "old")["spec"]["rules"][0]["backendRefs"][0]["kind"],
        "TraefikService"
    );
}

#[test]
fn one_route_cannot_switch_off_the_verification_of_anothers_backend() {
    let mut site = Site::new("traefik");
    let routes = json!([
        {"fqdn": "a.shop.test", "backendTls": {}},
        {"fqdn": "b.shop.test", "backendTls": {"insecureSkipVerify": true}},
    ]);
    let args = json!({"container": {"image": "web", "port": 8443}, "routes": routes});
    let error = site
        .run(
            "web",
            "k8s.apps.workload.v1",
            args,
            json!({"accessPoint": site.point}),
        )
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("another `backendTls` for port 8443 of Service web/web"),
        "{error}"
    );
}

#[test]
fn traefik_gets_its_own_kinds_for_udp_and_for_host_names() {
    let mut site = Site::new("traefik");
    let udp = site
        .route(
            "dns",
            json!({"type": "udp", "endpoints": ["udp://10.0.0.1:53"]}),
        )
        .unwrap();
    assert_eq!(
        udp.manifest("IngressRouteUDP", "dns")["spec"]["entryPoints"],
        json!(["dns"])
    );
    assert_eq!(udp.surface.urls, ["udp://203.0.113.7:53"]);
    assert!(listeners(&udp).is_empty());
    let unnamed = site.refusal(
        "ntp",
        json!({"type": "udp", "endpoints": ["udp://10.0.0.1:123"]}),
    );
    assert!(unnamed.contains("entry point"), "{unnamed}");
}
