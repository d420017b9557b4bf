//! The route that `redirectFrom` stands for.

use lodestate_model::{Error, Result};
use serde_json::{Map, json};

use super::{Route, RouteArgs, RouteRule};
use crate::native::lean;

/// The args of the route that leads from the other hosts of `route` to its first, if it has any.
pub(super) fn args(route: &Route<'_>) -> Result<Option<RouteArgs>> {
    let args = route.args;
    if args.redirect_from.is_empty() {
        return Ok(None);
    }
    let refuse = |message: String| Error::new(message).at("redirectFrom");
    if let Some(host) = args
        .redirect_from
        .iter()
        .find(|it| route.hosts.contains(it))
    {
        return Err(refuse(format!(
            "{host} would redirect to itself: list it only once"
        )));
    }
    let target = route.hosts.iter().find(|host| !host.is_wildcard());
    let target = target.ok_or_else(|| {
        refuse("a redirect cannot lead to a wildcard: add a plain `fqdn`".to_owned())
    })?;
    let (scheme, usual) = if args.insecure {
        ("http", 80)
    } else {
        ("https", 443)
    };
    let port = Some(route.port.public()).filter(|port| *port != usual);
    let redirect =
        lean(json!({"scheme": scheme, "hostname": target, "port": port, "statusCode": 301}));
    let filter = Map::from_iter([
        ("type".into(), "RequestRedirect".into()),
        ("requestRedirect".into(), redirect),
    ]);
    let matchers = route.matchers(|_| true).into_iter();
    Ok(Some(RouteArgs {
        fqdns: args.redirect_from.clone(),
        insecure: args.insecure,
        dns: args.dns,
        port: args.port,
        rules: vec![RouteRule {
            matches: matchers.filter_map(|it| it.as_object().cloned()).collect(),
            filters: vec![filter],
            ..RouteRule::default()
        }],
        ..RouteArgs::default()
    }))
}
