use serde_json::json;

use super::Site;
use crate::merge;

#[test]
fn a_guard_that_could_not_work_is_refused_at_its_line() {
    let mut site = Site::new("traefik");
    for (guard, at, says) in [
        (json!({"allowFrom": []}), "allowFrom", "nobody could use"),
        (json!({"basicAuth": {}}), "basicAuth", "has no user"),
        (json!({"basicAuth": {"a": ""}}), "basicAuth.a", "is empty"),
        (
            json!({"basicAuth": {"a:b": "secret"}}),
            "basicAuth.a:b",
            "colon",
        ),
        (
            json!({"basicAuth": {"a": "x".repeat(73)}}),
            "basicAuth.a",
            "72 bytes",
        ),
        (
            json!({"type": "tls", "port": 8443, "basicAuth": {"a": "secret"}}),
            "basicAuth",
            "only an `http` route",
        ),
    ] {
        let mut args = json!({"fqdn": "a.shop.test"});
        merge(&mut args, guard);
        let error = site.route("bad", args).unwrap_err();
        assert!(error.to_string().contains(says), "{error}");
        assert_eq!(error.path().join("."), at, "{error}");
    }
}

#[test]
fn a_gateway_that_cannot_enforce_a_guard_is_refused() {
    let mut site = Site::new("envoy");
    for (guard, value) in [
        ("allowFrom", json!(["192.0.2.0/24"])),
        ("basicAuth", json!({"a": "secret"})),
    ] {
        let refusal = site.refusal("web", json!({"fqdn": "a.shop.test", guard: value}));
        assert!(
            refusal.contains(&format!("cannot enforce `{guard}`")),
            "{refusal}"
        );
    }
    let redirected = json!({"fqdn": "a.shop.test", "redirectFrom": ["www.shop.test"]});
    site.route("web", redirected).unwrap();
}

#[test]
fn behind_a_proxy_allow_from_needs_trusted_proxies() {
    let mut site = Site::new("traefik");
    site.rewire(json!({"proxied": true}), json!({}));
    let args = json!({"fqdn": "a.shop.test", "allowFrom": ["192.0.2.0/24"]});
    assert!(
        site.refusal("web", args.clone())
            .contains("`trustedProxies`")
    );

    let gateway = json!({"className": "traefik", "endpoints": ["203.0.113.7"], "trustedProxies": ["198.51.100.0/24"]});
    site.gateway = site.output(
        "proxied",
        "k8s.gateway-controller.v1",
        gateway,
        json!({}),
        "gateway",
    );
    site.rewire(json!({"proxied": true}), json!({}));
    let served = site.route("web", args).unwrap().yaml();
    assert!(served.contains("198.51.100.0/24"), "{served}");
}
