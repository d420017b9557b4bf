//! What a route of the Gateway API refers to, and what it serves.

use std::collections::BTreeSet;

use lodestate_model::{
    Key,
    json::{items, text},
    listeners::{CLOSING, GROUP},
};
use serde_json::Value;

pub(crate) fn is_route(key: &Key) -> bool {
    key.group == GROUP && key.kind.ends_with("Route")
}

/// The names of the Secrets in its namespace that `live` gives a Gateway as certificates: as the
/// Secret, as what renews that, or as the grant to refer to it.
pub(crate) fn certificates<'a>(key: &'a Key, live: &'a Value) -> Vec<&'a str> {
    if key.is("", "Secret") && live["type"] == "kubernetes.io/tls" {
        vec![&key.name]
    } else if key.is("cert-manager.io", "Certificate") {
        vec![text(&live["spec"]["secretName"])]
    } else if key.is(GROUP, "ReferenceGrant") {
        let granted = items(&live["spec"]["to"]).iter();
        let secrets = granted.filter(|it| it["kind"] == "Secret");
        secrets.map(|it| text(&it["name"])).collect()
    } else {
        Vec::new()
    }
}

/// Whether `object` is a route that serves nothing, and keeps a guarded path from wider routes.
pub(crate) fn is_closing(object: &Value) -> bool {
    !object["metadata"]["labels"][CLOSING].is_null()
}

pub(crate) fn is_gateway(key: &Key) -> bool {
    key.is(GROUP, "Gateway")
}

fn referred(route: &Key, reference: &Value, (group, kind): (&str, &str)) -> Key {
    let or = |field: &str, default: &str| reference[field].as_str().unwrap_or(default).to_owned();
    Key {
        target: route.target.clone(),
        group: or("group", group),
        kind: or("kind", kind),
        namespace: or("namespace", &route.namespace),
        name: or("name", ""),
    }
}

/// The objects that the filters of `route` name. Traefik's `name@provider` is no object.
pub(crate) fn named_by_filters(key: &Key, route: &Value) -> BTreeSet<Key> {
    let rules = items(&route["spec"]["rules"])
        .iter()
        .filter(|_| is_route(key));
    let filters = rules
        .flat_map(|rule| items(&rule["backendRefs"]).iter().chain([rule]))
        .flat_map(|holder| items(&holder["filters"]));
    let references = filters.flat_map(|filter| {
        [
            &filter["extensionRef"],
            &filter["requestMirror"]["backendRef"],
            &filter["externalAuth"]["backendRef"],
        ]
    });
    references
        .filter(|it| it.is_object() && !text(&it["name"]).contains('@'))
        .map(|reference| referred(key, reference, ("", "Service")))
        .collect()
}

/// The Gateways of `route`, each with the reference to it, unless they have rejected it.
pub(crate) fn parents<'a>(key: &Key, route: &'a Value) -> Vec<(Key, &'a Value)> {
    let is_rejected = |parent: &Value| {
        let statuses = items(&route["status"]["parents"]).iter();
        let mut conditions = statuses
            .filter(|status| status["parentRef"] == *parent)
            .flat_map(|status| items(&status["conditions"]));
        conditions.any(|it| it["type"] == "Accepted" && it["status"] == "False")
    };
    let parents = items(&route["spec"]["parentRefs"]).iter();
    parents
        .filter(|parent| !is_rejected(parent))
        .map(|parent| (referred(key, parent, (GROUP, "Gateway")), parent))
        .filter(|(gateway, _)| is_gateway(gateway))
        .collect()
}

/// The requests that an HTTPRoute takes, each as a host and a path, followed by any
/// further conditions. Of two routes with the same one, only one gets traffic.
pub(crate) fn places(route: &Value) -> BTreeSet<String> {
    let describe = |matcher: &Value| {
        let path = matcher["path"]["value"].as_str().unwrap_or("/");
        let mut place = match matcher["path"]["type"].as_str() {
            None | Some("PathPrefix") => format!("/{}", path.trim_matches('/')),
            Some(sort) => format!("{path} ({sort})"),
        };
        place.extend(matcher["method"].as_str().map(|it| format!(" by {it}")));
        for pair in ["headers", "queryParams"]
            .iter()
            .flat_map(|it| items(&matcher[it]))
        {
            place += &format!(" with {}={}", text(&pair["name"]), text(&pair["value"]));
        }
        place
    };
    let rules = items(&route["spec"]["rules"]).iter();
    let serving = rules.filter(|_| !is_closing(route));
    let matchers = serving.flat_map(|rule| match items(&rule["matches"]) {
        [] => &[Value::Null],
        matchers => matchers,
    });
    let hosts = items(&route["spec"]["hostnames"]);
    matchers
        .map(describe)
        .flat_map(|path| {
            hosts
                .iter()
                .map(move |host| format!("{}{path}", text(host)))
        })
        .collect()
}
