//! Several projects on one Gateway, judged by its listeners.

use lodestate_testkit::{Cluster, Project, Proxy};
use serde_json::{Value, json};

use super::plane::{
    EDGE, GATEWAY_API, apply, destroy, listeners, plane, project, route, set, tenant,
};

const GATEWAY: &str = "  gateway: {type: k8s.gateway-controller.v1, args: {className: $NAME, endpoints: [192.0.2.7]}}\n";

fn platform(cluster: &Cluster) -> Project {
    let platform = project(cluster, GATEWAY);
    apply(&platform).ok();
    platform
}

fn tenants_of_one_host(cluster: &Cluster, platform: &Project) -> [Project; 3] {
    ["a", "b", "c"].map(|path| {
        tenant(
            cluster,
            platform,
            &route("web", &format!("fqdn: shop.test, path: /{path}")),
        )
    })
}

fn admitted(listener: &Value) -> &Value {
    &listener["allowedRoutes"]["namespaces"]["selector"]["matchExpressions"][0]["values"]
}

#[test]
fn a_listener_admits_those_who_stay_and_has_a_certificate_of_theirs_in_any_order() {
    let Some(cluster) = plane() else { return };
    let platform = platform(cluster);
    let tenants = tenants_of_one_host(cluster, &platform);
    tenants
        .iter()
        .for_each(|it| cluster.create_namespace(&it.namespace));
    let certificate = || listeners(cluster, &platform)[0]["tls"]["certificateRefs"][0].take();
    for order in [[0, 1, 2], [1, 2, 0], [2, 0, 1]] {
        for tenant in &tenants {
            apply(tenant).ok();
            assert_eq!(certificate()["namespace"], tenants[0].namespace);
        }
        let mut staying = Vec::from_iter(&tenants);
        for leaving in order.map(|index| &tenants[index]) {
            let mut namespaces = Vec::from_iter(staying.iter().map(|it| &it.namespace));
            namespaces.sort();
            assert_eq!(
                *admitted(&listeners(cluster, &platform)[0]),
                json!(namespaces)
            );
            let before = certificate();
            let [namespace, name] = ["namespace", "name"].map(|it| before[it].as_str().unwrap());
            assert!(cluster.get("v1", "Secret", namespace, name).is_some());
            staying.iter().for_each(|it| it.assert_no_changes());

            destroy(leaving).ok();
            staying.retain(|it| it.name != leaving.name);
            assert!(namespace == leaving.namespace || certificate() == before);
        }
        let gateway = cluster.get(GATEWAY_API, "Gateway", &platform.namespace, "gateway");
        assert!(!gateway.unwrap().to_string().contains("shop.test"));
    }
    platform.assert_no_changes();
}

#[test]
fn a_certificate_that_is_gone_is_passed_over_and_a_hand_edit_is_repaired() {
    let Some(cluster) = plane() else { return };
    let platform = platform(cluster);
    let tenants = tenants_of_one_host(cluster, &platform);
    tenants.iter().for_each(|it| drop(apply(it).ok()));
    for (missing, present) in [(1, 2), (2, 1)] {
        let namespace = &tenants[missing].namespace;
        cluster
            .kubectl(&["delete", "secret", "--all", "-n", namespace])
            .ok();
        tenants[0].edit("fqdn: shop.test", "fqdn: other.test");
        apply(&tenants[0]).ok();
        let mut all = listeners(cluster, &platform);
        all.retain(|it| it["hostname"] == "shop.test");
        assert_eq!(
            all[0]["tls"]["certificateRefs"][0]["namespace"],
            tenants[present].namespace
        );
        tenants[1..].iter().for_each(|it| drop(destroy(it).ok()));
        tenants[0].edit("fqdn: other.test", "fqdn: shop.test");
        tenants.iter().for_each(|it| drop(apply(it).ok()));
    }

    let open = r#"[{"op": "replace", "path": "/spec/listeners/1/allowedRoutes/namespaces", "value": {"from": "All"}}]"#;
    cluster
        .kubectl(&[
            "patch",
            "gateway",
            "gateway",
            "-n",
            &platform.namespace,
            "--type=json",
            "-p",
            open,
        ])
        .ok();
    apply(&tenants[1]).ok().says(r#""All" → "Selector""#);
    assert!(admitted(&listeners(cluster, &platform)[0]).is_array());
}

#[test]
fn a_host_and_path_that_another_project_serves_are_refused() {
    let Some(cluster) = plane() else { return };
    let platform = platform(cluster);
    let routes = route("web", "fqdn: shop.test, path: /app")
        + &route("plain", "fqdn: plain.test, insecure: true");
    let first = tenant(cluster, &platform, &routes);
    apply(&first).ok();
    for args in [
        "fqdns: [more.test, shop.test], path: /app/",
        "fqdn: shop.test, insecure: true, rules: [{matches: [{path: {value: /app}}]}]",
        "fqdn: plain.test",
        "fqdn: more.test, redirectFrom: [plain.test]",
    ] {
        let second = tenant(cluster, &platform, &route("web", args));
        second
            .run(&["plan"])
            .fails()
            .says("already serves")
            .says(&first.name);
    }

    // Without the right to list routes, the Gateway's marks tell.
    let second = tenant(
        cluster,
        &platform,
        &route("web", "fqdn: shop.test, path: /app"),
    );
    let rules = json!([
        {"apiGroups": ["", "discovery.k8s.io", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["gateway.networking.k8s.io"], "resources": ["*"], "verbs": ["get", "create", "patch"]},
    ]);
    second.use_kubeconfig(cluster.account("", &rules).kubeconfig());
    let refusal = format!("the project `{}` already serves shop.test/app", first.name);
    second
        .run(&["plan"])
        .fails()
        .says(&refusal)
        .says("--adopt=web");
    second
        .run(&["apply", "--yes", "--no-wait", "--adopt=web"])
        .ok();
    [first, second].iter().for_each(Project::assert_no_changes);
}

#[test]
fn a_protected_guard_reopens_its_old_path() {
    let Some(cluster) = plane() else { return };
    let gateway = GATEWAY.replace("$NAME,", "traefik,");
    let admin = route(
        "admin",
        "fqdn: a.shop.test, path: /admin, basicAuth: {a: hush}",
    )
    .replacen('{', "{protect: true, ", 1);
    let site = project(cluster, &format!("{gateway}{EDGE}{admin}"));
    apply(&site).ok();
    site.edit("/admin", "/staff");
    apply(&site).ok();
    let routes = json!(cluster.list(GATEWAY_API, "HTTPRoute", &site.namespace)).to_string();
    assert!(routes.contains("/staff") && !routes.contains("\"/admin\""));
}

#[test]
fn any_valid_set_of_listeners_replaces_any_other_in_few_writes() {
    let Some(cluster) = plane() else { return };
    let hosts = |prefix: &str, name: &str| {
        let routes = (0..21).map(|index| {
            let hosts = ["a", "b", "c"].map(|it| format!("{it}{index}.{prefix}.test"));
            route(
                &format!("{name}{index}"),
                &format!("fqdns: [{}]", hosts.join(", ")),
            )
        });
        format!("{GATEWAY}{EDGE}{}", String::from_iter(routes))
    };
    let site = project(cluster, "");
    let proxy = Proxy::new(cluster);
    site.use_kubeconfig(proxy.kubeconfig());
    for (prefix, name) in [("old", "r"), ("new", "r"), ("newer", "s")] {
        set(&site, &hosts(prefix, name));
        proxy.clear();
        apply(&site).ok();
        let all = listeners(cluster, &site);
        let is_wanted = |it: &&Value| {
            it["hostname"]
                .as_str()
                .unwrap()
                .ends_with(&format!(".{prefix}.test"))
        };
        assert_eq!((all.len(), all.iter().filter(is_wanted).count()), (63, 63));
        let writes = proxy
            .writes()
            .into_iter()
            .filter(|it| it.path.contains("/gateways/"));
        assert!(writes.count() < 21);
        site.assert_no_changes();
    }

    for (args, protocol) in [
        ("fqdn: a.test", "HTTPS"),
        ("type: tls, fqdn: a.test, port: 443", "TLS"),
    ] {
        set(
            &site,
            &format!("{GATEWAY}{EDGE}{}", route(&protocol.to_lowercase(), args)),
        );
        apply(&site).ok();
        assert_eq!(
            Vec::from_iter(listeners(cluster, &site).iter().map(|it| &it["protocol"])),
            [protocol]
        );
    }
}

#[test]
fn a_gateway_that_carries_the_routes_of_others_is_kept_with_its_controller() {
    let Some(cluster) = plane() else { return };
    let controller = "  controller: {type: k8s.manifests.v1, args: {objects: [
    {apiVersion: v1, kind: ConfigMap, metadata: {name: controller}},
    {apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: $NAME}, spec: {controllerName: acme.test/it}}]}}
  other: {type: k8s.config-map.v1}\n";
    let platform = project(cluster, &format!("{GATEWAY}{controller}"));
    let stands = || {
        let has_gateway = cluster
            .get(GATEWAY_API, "Gateway", &platform.namespace, "gateway")
            .is_some();
        let maps = ["controller", "other"].map(|it| {
            cluster
                .get("v1", "ConfigMap", &platform.namespace, it)
                .is_some()
        });
        (has_gateway, maps)
    };
    cluster.create_namespace(&platform.namespace);
    for args in ["fqdn: shop.test", "fqdn: shop.test, insecure: true"] {
        apply(&platform).ok();
        let shop = tenant(cluster, &platform, &route("web", args));
        apply(&shop).ok();
        platform
            .run(&["destroy", "--yes", "--delete-data"])
            .ok()
            .says(&format!("routes of the project `{}`", shop.name));
        assert_eq!(stands(), (true, [true, false]));
        destroy(&shop).ok();
    }

    cluster.apply_yaml(&platform.expand(
        "{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: theirs, namespace: $NS}, spec: {parentRefs: [{name: gateway}]}}",
    ));
    destroy(&platform).ok().snapshot("kept_for_a_route");
    assert_eq!(stands(), (true, [true, false]));
    platform.run(&["destroy", "--yes", "--delete-data"]).ok();
    assert_eq!(stands(), (false, [false, false]));
}

#[test]
fn a_listener_with_a_mark_of_format_1_stays_open_until_that_has_gone() {
    let Some(cluster) = plane() else { return };
    let platform = platform(cluster);
    let old = platform.expand(r#"{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: gateway, namespace: $NS, annotations: {
      listeners.lodestate.dev/0123456789ab: '{"project":"old","name":"https-shop.test","port":443,"protocol":"HTTPS","hostname":"shop.test","secret":["old","tls"]}'}},
      spec: {listeners: [{name: https-shop.test, port: 443, protocol: HTTPS, hostname: shop.test, allowedRoutes: {namespaces: {from: All}},
        tls: {certificateRefs: [{namespace: old, name: tls}]}}]}}"#);
    cluster
        .as_manager("lodestate:lodestate/old:web")
        .apply_yaml(&old);
    let before = listeners(cluster, &platform)[0]["tls"].take();
    let new = tenant(
        cluster,
        &platform,
        &route("web", "fqdn: shop.test, path: /new"),
    );
    apply(&new).ok();
    let shared = listeners(cluster, &platform).remove(0);
    assert_eq!(
        (&shared["tls"], &shared["allowedRoutes"]["namespaces"]),
        (&before, &json!({"from": "All"}))
    );
    destroy(&new).ok();
    assert_eq!(listeners(cluster, &platform)[0]["tls"], before);
}

#[test]
fn a_filter_must_name_something_that_is_there_after_the_apply() {
    let Some(cluster) = plane() else { return };
    let middleware = "{apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {name: office, namespace: $NS}, spec: {compress: {}}}";
    let guard = format!("  guard: {{type: k8s.manifests.v1, args: {{objects: [{middleware}]}}}}\n");
    let with = |guard: &str, reference: &str| {
        let filter =
            format!("{{type: ExtensionRef, extensionRef: {{group: traefik.io, {reference}}}}}");
        format!(
            "{GATEWAY}{EDGE}{guard}{}",
            route(
                "web",
                &format!("fqdn: shop.test, rules: [{{filters: [{filter}]}}]")
            )
        )
    };
    let right = "kind: Middleware, name: office";
    let site = project(cluster, &with(&guard, right));
    apply(&site).ok();
    let wrong = [
        with(&guard, "kind: Middleware, name: ofice"),
        with(&guard, "kind: Midleware, name: office"),
        with("", right),
    ];
    for (instances, says) in wrong.iter().zip([
        "Did you mean `office`?",
        "neither the project nor the cluster has",
        "would be deleted",
    ]) {
        set(&site, instances);
        site.run(&["plan"]).fails().says(says);
    }
    set(&site, &with(&guard, right));
    site.run(&["forget", "guard", "--yes"]).ok();
    set(&site, &with("", right));
    apply(&site).ok();
    cluster.delete(
        "traefik.io/v1alpha1",
        "Middleware",
        &site.namespace,
        "office",
    );
    site.run(&["status"])
        .code(3)
        .says("a filter names Middleware");
}
