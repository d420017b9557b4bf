//! Guards as Traefik's Middlewares.
//!
//! Traefik drops a rule whose Middleware it has not loaded, and a wider rule then gets its
//! requests. So a guarded route ends in a rule with the same matches and no backend, which
//! answers 503 in that case.

use lodestate_model::{Context, Error, Result, names};
use serde_json::{Value, json};

use super::routes::API_VERSION;
use crate::{
    Content, Kind, Secret, Slot,
    access::{Route, closing, guards::htpasswd},
    native::items,
};

/// The Gateway API's limit.
const MOST_RULES: usize = 16;

/// Puts the guards of an HTTP `route` into its `rules`, and declares what those name.
pub(super) fn protect(
    cx: &mut Context<'_>,
    route: &Route<'_>,
    rules: Vec<Value>,
) -> Result<Vec<Value>> {
    let args = route.args;
    let login = match &args.basic_auth {
        Some(users) => {
            let slot = slot(route, Kind::SECRET, "users");
            let name = format!(
                "htpasswd of {} in {}",
                slot.resource(),
                route.gateway.k8s_cluster.id
            );
            let content = Content::text([("users", htpasswd(cx, &name, users)?)]);
            let secret = Secret::declare(cx, &slot, &content)?;
            let spec = json!({"basicAuth": {"secret": secret.name(), "removeHeader": true}});
            Some(filter(cx, route, "login", &spec)?)
        }
        None => None,
    };
    let proxies = &route.gateway.features.trusted_proxies;
    let mut guarded = Vec::new();
    let mut direct = None;
    if let Some(ranges) = &args.allow_from {
        let mut spec = json!({"ipAllowList": {"sourceRange": ranges}});
        direct = Some(filter(cx, route, "allow", &spec)?);
        // A Middleware goes either by the connection or by `X-Forwarded-For`. Traefik
        // removes that header unless a trusted proxy has sent it.
        if !proxies.is_empty() {
            spec["ipAllowList"]["ipStrategy"] = json!({"excludedIPs": proxies});
            let forwarded = Some(filter(cx, route, "allow-forwarded", &spec)?);
            guarded.extend(
                rules
                    .iter()
                    .map(|rule| behind([&forwarded, &login], when_forwarded(rule))),
            );
        }
    }
    guarded.extend(
        rules
            .into_iter()
            .map(|rule| behind([&direct, &login], rule)),
    );
    let matchers = closing::guarded_matchers(route);
    if !matchers.is_empty() {
        guarded.push(json!({"matches": matchers}));
        if guarded.len() > MOST_RULES {
            let message = format!(
                "with its guards this route would have {} rules, and {MOST_RULES} is the limit: split it",
                guarded.len()
            );
            return Err(Error::new(message).at("rules"));
        }
    }
    closing::declare(cx, route, guarded.len())?;
    Ok(guarded)
}

/// The `middlewares` of an IngressRouteTCP.
pub(super) fn for_tcp(cx: &mut Context<'_>, route: &Route<'_>) -> Result<Vec<Value>> {
    let Some(ranges) = &route.args.allow_from else {
        return Ok(Vec::new());
    };
    let slot = slot(route, Kind::new(API_VERSION, "MiddlewareTCP"), "allow");
    let middleware = slot.declare(
        cx,
        json!({"spec": {"ipAllowList": {"sourceRange": ranges}}}),
    )?;
    Ok(vec![json!({"name": middleware.name()})])
}

/// An object of a guard. It is named after the place that it guards, so that routes which
/// swap their names never have each other's guards.
fn slot<'a>(route: &Route<'a>, kind: Kind, purpose: &str) -> Slot<'a> {
    let place = json!([route.hosts, route.args.port, route.matchers(|_| true)]);
    route.slot(kind, &format!("-{purpose}-{:.6}", names::digest(&place)))
}

fn filter(cx: &mut Context<'_>, route: &Route<'_>, purpose: &str, spec: &Value) -> Result<Value> {
    let middleware = slot(route, Kind::new(API_VERSION, "Middleware"), purpose)
        .declare(cx, json!({"spec": spec}))?;
    let reference =
        json!({"group": "traefik.io", "kind": middleware.kind, "name": middleware.name()});
    Ok(json!({"type": "ExtensionRef", "extensionRef": reference}))
}

/// `rule` with `guards` before its own filters.
fn behind(guards: [&Option<Value>; 2], mut rule: Value) -> Value {
    if guards.iter().any(|guard| guard.is_some()) {
        let filters = guards.into_iter().flatten().chain(items(&rule["filters"]));
        rule["filters"] = filters.cloned().collect();
    }
    rule
}

fn when_forwarded(rule: &Value) -> Value {
    let header = json!({"type": "RegularExpression", "name": "X-Forwarded-For", "value": ".+"});
    let mut rule = rule.clone();
    for matcher in rule["matches"].as_array_mut().into_iter().flatten() {
        matcher["headers"] = items(&matcher["headers"])
            .iter()
            .chain([&header])
            .cloned()
            .collect();
    }
    if let Some(Value::String(name)) = rule.get_mut("name") {
        name.push_str("-forwarded");
    }
    rule
}
