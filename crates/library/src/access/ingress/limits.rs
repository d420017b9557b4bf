//! What a route can say, and an Ingress cannot. None of it may be dropped in silence.

use lodestate_model::{Error, Result, matcher::Matcher};

use crate::access::{RouteArgs, RouteRule, RouteType};

/// Refuses the args that no Ingress expresses.
pub(in crate::access) fn check(args: &RouteArgs) -> Result<()> {
    let given = [
        (
            "type",
            args.r#type != RouteType::Http,
            "any `type` but `http`",
        ),
        ("port", args.port.is_some(), "a `port` of its own"),
        ("allowFrom", args.allow_from.is_some(), "`allowFrom`"),
        ("basicAuth", args.basic_auth.is_some(), "`basicAuth`"),
        (
            "redirectFrom",
            !args.redirect_from.is_empty(),
            "`redirectFrom`",
        ),
        ("backendTls", args.backend_tls.is_some(), "`backendTls`"),
    ];
    refuse_first(&given)?;
    for (index, rule) in args.rules.iter().enumerate() {
        check_rule(rule).map_err(|error| error.at(&format!("rules.{index}")))?;
    }
    Ok(())
}

fn check_rule(rule: &RouteRule) -> Result<()> {
    let is_beyond_path = |matcher: &serde_json::Map<_, _>| {
        let matcher = matcher.clone().into();
        let matcher = Matcher(&matcher);
        matcher.has_conditions() || !matches!(matcher.sort(), "PathPrefix" | "Exact")
    };
    let is_beyond_service = |reference: &serde_json::Map<_, _>| {
        reference.contains_key("filters") || reference.get("kind").is_some_and(|it| it != "Service")
    };
    refuse_first(&[
        (
            "matches",
            rule.matches.iter().any(is_beyond_path),
            "a match on more than a path or a prefix",
        ),
        ("filters", !rule.filters.is_empty(), "`filters`"),
        ("timeouts", rule.timeouts.is_some(), "`timeouts`"),
        ("retry", rule.retry.is_some(), "`retry`"),
        (
            "sessionPersistence",
            rule.session_persistence.is_some(),
            "`sessionPersistence`",
        ),
        (
            "backends",
            rule.backends.len() + rule.backend_refs.len() > 1,
            "several backends for one path",
        ),
        (
            "backends",
            rule.backends.iter().any(|it| it.weight == Some(0)),
            "a weight",
        ),
        (
            "backendRefs",
            rule.backend_refs.iter().any(is_beyond_service),
            "a backend that is more than a Service",
        ),
    ])
}

/// Each has an arg's name, whether it is given, and what to call it.
fn refuse_first(given: &[(&str, bool, &str)]) -> Result<()> {
    let first = given.iter().find(|(_, is_given, _)| *is_given);
    first.map_or(Ok(()), |(arg, _, what)| Err(inexpressible(what).at(arg)))
}

pub(super) fn inexpressible(what: &str) -> Error {
    Error::new(format!(
        "an Ingress cannot express {what}: use a gateway of the Gateway API, or your controller's own \
         annotation under the route's `metadata`"
    ))
}
