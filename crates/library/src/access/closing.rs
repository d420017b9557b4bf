//! Keeping a guarded path from a wider route while its own route is not in force.
//!
//! Say that one route serves `/`, and another `/admin` behind a guard. Whenever the second
//! is missing, as before its instance's turn, the first would serve `/admin` to anyone. So
//! the first comes with a *closing* route, which takes `/admin` and has no backend. That is
//! written before it and deleted after it, and the guarded route outranks it.
//!
//! Another project's wider route may come at any time, and knows nothing of the guard. So the
//! guarded route comes with a closing route of its own as well.

use lodestate_model::{
    Context, Error, Fact, Result,
    listeners::CLOSING,
    matcher::{Matcher, Overlap, Reach, hosts_overlap, is_under},
    names,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Backend, Route, RouteRule,
    attachments::{ATTACHMENTS, Attachments, place},
    crds,
};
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
    /// The reference to its own backend.
    backend: Option<Value>,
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
            backend: route.backend.as_ref().map(Backend::reference),
        };
        cx.share(&route.gateway.topic(TOPIC), json!(guarded));
    }
}

/// Declares the closing routes of `route`, which has so many `rules`.
pub(super) fn declare(cx: &mut Context<'_>, route: &Route<'_>, rules: usize) -> Result<()> {
    let matchers = route.matchers(|_| true);
    let reach = Reach {
        hosts: route.hosts.iter().map(DnsName::as_str).collect(),
        matchers: matchers.iter().map(Matcher).collect(),
        rules,
    };
    close(
        cx,
        route,
        &reach.hosts,
        &outermost(&guarded_matchers(route)),
    )?;
    for guarded in &cx.summary::<AllGuarded>(&route.gateway.topic(TOPIC)).0 {
        let hosts = reach.shared_hosts(guarded.hosts.iter().map(DnsName::as_str));
        if hosts.is_empty() || (guarded.instance == cx.instance() && guarded.route == route.name) {
            continue;
        }
        let mut closed = Vec::new();
        for matcher in guarded.matchers.iter().map(Matcher) {
            match reach.overlap(&hosts, matcher) {
                Overlap::Outranks => return Err(outranks(guarded, hosts[0], matcher)),
                Overlap::Wider => closed.push(matcher),
                Overlap::None => {}
            }
        }
        close(cx, route, &hosts, &closed)?;
        if guarded.backend.is_some()
            && guarded.backend == route.backend.as_ref().map(Backend::reference)
        {
            close_aliases(cx, route, &reach, guarded)?;
        }
    }
    Ok(())
}

/// The other hosts of `route`, such as `www.`, lead to the very pages that `guarded` guards. Those
/// are closed there too, unless a route names that place. Under a wildcard that would close the
/// path for other apps' routes as well, so there the user has to choose.
fn close_aliases(
    cx: &mut Context<'_>,
    route: &Route<'_>,
    reach: &Reach<'_>,
    guarded: &Guarded,
) -> Result<()> {
    let attachments = cx.summary::<Attachments>(&route.gateway.topic(ATTACHMENTS));
    let is_guarded = |host: &str| guarded.hosts.iter().any(|it| is_under(host, it.as_str()));
    for alias in reach.hosts.iter().filter(|it| !is_guarded(it)) {
        let is_open = |it: &Matcher<'_>| {
            reach.overlap(&[alias], *it) == Overlap::Wider
                && !attachments.has_place(&place(route, alias, it.path()))
        };
        let open = Vec::from_iter(guarded.matchers.iter().map(Matcher).filter(is_open));
        if let Some(open) = open.first().filter(|_| alias.starts_with('*')) {
            let path = open.path();
            let name = &guarded.route;
            return Err(Error::new(format!(
                "{path} is guarded on {}, and would be open on the other hosts of {alias}. Give the route \
                 `{name}` that wildcard, or to leave it open add a route for {alias} with `path: {path}`",
                guarded.hosts[0]
            )));
        }
        close(cx, route, &[alias], &open)?;
    }
    Ok(())
}

/// The `guarded` matchers that no other of them covers. What disguises those is guarded already.
fn outermost(guarded: &[Value]) -> Vec<Matcher<'_>> {
    let all = || guarded.iter().map(Matcher);
    let covers = |outer: Matcher<'_>, inner: Matcher<'_>| {
        !outer.has_conditions() && inner.sort() != "RegularExpression" && outer.is_wider_than(inner)
    };
    all()
        .filter(|inner| !all().any(|outer| covers(outer, *inner)))
        .collect()
}

/// Closes the paths of `matchers` wherever `route` takes requests for `hosts`.
fn close(
    cx: &mut Context<'_>,
    route: &Route<'_>,
    hosts: &[&str],
    matchers: &[Matcher<'_>],
) -> Result<()> {
    let gateway = route.gateway;
    let listeners = route.listeners.iter().filter(|listener| {
        let own = listener.hostname.as_ref();
        own.is_none_or(|own| hosts.iter().any(|host| hosts_overlap(host, own.as_str())))
    });
    let redirected = route.redirects_to_https().then_some(&gateway.http_listener);
    let names = listeners.map(|listener| &listener.name).chain(redirected);
    let parents = Vec::from_iter(names.map(|name| gateway.parent(name)));
    let with_disguises = |it: &Matcher<'_>| [it.0.clone()].into_iter().chain(it.disguises());
    for matches in Vec::from_iter(matchers.iter().flat_map(with_disguises)).chunks(MOST_MATCHERS) {
        let suffix = format!("-closing-{:.6}", names::digest(&json!([hosts, matches])));
        let fields = json!({
            "metadata": {"labels": {CLOSING: "true"}},
            "spec": {"parentRefs": parents, "hostnames": hosts, "rules": [{"matches": matches}]},
        });
        let kind = crds::served(cx, &gateway.k8s_cluster, "HTTPRoute")?;
        route.slot(kind, &suffix).declare(cx, fields)?;
    }
    Ok(())
}

fn outranks(guarded: &Guarded, host: &str, matcher: Matcher<'_>) -> Error {
    Error::new(format!(
        "the gateway would prefer this route for {host}{}, which the route `{}` of instance `{}` guards. Give \
         each of its hosts, and each rule with conditions, a route of its own with a narrower path",
        matcher.path(),
        guarded.route,
        guarded.instance
    ))
}
