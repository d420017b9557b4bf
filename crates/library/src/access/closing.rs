//! Keeping a guarded path from a wider route while its own route is not in force.
//!
//! Say that one route serves `/`, and another `/admin` behind a guard. Whenever the second
//! is missing, as before its instance's turn, the first would serve `/admin` to anyone. So
//! the first comes with a *closing* route, which takes `/admin` and has no backend. That is
//! written before it and deleted after it, and the guarded route outranks it.

use lodestate_model::{Context, Error, Fact, Result, listeners::CLOSING, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Route, RouteRule, crds, matcher::Matcher};
use crate::DnsName;

const TOPIC: &str = "guarded";
/// The Gateway API's limit for one rule.
const MOST_MATCHERS: usize = 64;

/// What one route guards.
#[derive(Serialize, Deserialize)]
struct Guarded {
    instance: String,
    route: String,
    hosts: Vec<DnsName>,
    matchers: Vec<Value>,
}

struct AllGuarded(Vec<Guarded>);

impl From<&[Fact]> for AllGuarded {
    fn from(facts: &[Fact]) -> Self {
        Self(
            facts
                .iter()
                .filter_map(|fact| Guarded::deserialize(&fact.value).ok())
                .collect(),
        )
    }
}

/// The `matches` of the rules that have a guard. A filter of the controller's own may be one.
pub(super) fn guarded_matchers(route: &Route<'_>) -> Vec<Value> {
    let has_extension = |rule: &RouteRule| {
        rule.filters
            .iter()
            .any(|it| it.contains_key("extensionRef"))
    };
    route.matchers(|rule| route.is_http() && (route.args.guard().is_some() || has_extension(rule)))
}

/// Tells the project's other routes what `route` guards.
pub(super) fn announce(cx: &mut Context<'_>, route: &Route<'_>) {
    let matchers = guarded_matchers(route);
    if !matchers.is_empty() {
        let guarded = Guarded {
            instance: cx.instance().to_owned(),
            route: route.name.clone(),
            hosts: route.hosts.clone(),
            matchers,
        };
        cx.share(&route.gateway.topic(TOPIC), json!(guarded));
    }
}

/// How a controller ranks a matcher of a route that has these hosts and so many rules.
pub(super) type Rank = fn(Matcher<'_>, &[DnsName], usize) -> usize;

/// Declares the closing routes of `route`, which has so many `rules`.
pub(super) fn declare(
    cx: &mut Context<'_>,
    route: &Route<'_>,
    rules: usize,
    rank: Rank,
) -> Result<()> {
    let own = route.matchers(|_| true);
    for guarded in &cx.summary::<AllGuarded>(&route.gateway.topic(TOPIC)).0 {
        let mut hosts = guarded.hosts.clone();
        hosts.retain(|host| {
            route
                .hosts
                .iter()
                .any(|own| is_under(host, own) || is_under(own, host))
        });
        if hosts.is_empty() || (guarded.instance == cx.instance() && guarded.route == route.name) {
            continue;
        }
        let has_wider_host = hosts.iter().any(|host| {
            !route.hosts.contains(host) && route.hosts.iter().any(|own| is_under(host, own))
        });
        let mut closed = Vec::new();
        for matcher in guarded.matchers.iter().map(Matcher) {
            // A route that names the very same place, or one under it, means to serve that.
            let is_wider = |own: &Matcher<'_>| {
                own.is_wider_than(matcher)
                    || (own.has_path_of(matcher)
                        && !own.has_conditions()
                        && (has_wider_host || matcher.has_conditions()))
            };
            let wider = own.iter().map(Matcher).filter(is_wider);
            match wider.map(|own| rank(own, &route.hosts, rules)).max() {
                Some(own) if own > rank(matcher, &hosts, 1) => {
                    return Err(outranks(guarded, &hosts[0], matcher));
                }
                Some(_) => {
                    closed.extend([matcher.0.clone()].into_iter().chain(matcher.disguises()))
                }
                None => {}
            }
        }
        for matchers in closed.chunks(MOST_MATCHERS) {
            close(cx, route, &hosts, matchers)?;
        }
    }
    Ok(())
}

fn close(
    cx: &mut Context<'_>,
    route: &Route<'_>,
    hosts: &[DnsName],
    matchers: &[Value],
) -> Result<()> {
    let gateway = route.gateway;
    let listeners = route.listeners.iter().filter(|listener| {
        let own = listener.hostname.as_ref();
        own.is_none_or(|own| {
            hosts
                .iter()
                .any(|host| is_under(host, own) || is_under(own, host))
        })
    });
    let parents = Vec::from_iter(listeners.map(|listener| gateway.parent(&listener.name)));
    let suffix = format!("-closing-{:.6}", names::digest(&json!([hosts, matchers])));
    let fields = json!({
        "metadata": {"labels": {CLOSING: "true"}},
        "spec": {"parentRefs": parents, "hostnames": hosts, "rules": [{"matches": matchers}]},
    });
    let kind = crds::served(cx, &gateway.k8s_cluster, "HTTPRoute")?;
    route.slot(kind, &suffix).declare(cx, fields).map(drop)
}

fn outranks(guarded: &Guarded, host: &DnsName, matcher: Matcher<'_>) -> Error {
    Error::new(format!(
        "the gateway would prefer this route for {host}{}, which the route `{}` of instance `{}` guards. Give \
         each of its hosts, and each rule with conditions, a route of its own with a narrower path",
        matcher.path(),
        guarded.route,
        guarded.instance
    ))
}

/// To a gateway, a wildcard stands for any number of labels.
fn is_under(host: &DnsName, other: &DnsName) -> bool {
    let end = other.as_str().strip_prefix('*');
    end.map_or(host == other, |end| host.as_str().ends_with(end))
}
