//! What `allowFrom` and `basicAuth` need, whatever the gateway.

use std::collections::BTreeMap;

use lodestate_model::{Context, Error, Result, SecretText, unknown};

use super::{AccessPoint, Route, RouteArgs, RouteType, Router};

/// bcrypt ignores the rest.
const LONGEST_PASSWORD: usize = 72;
/// A gateway works a hash out anew for every request.
const COST: u32 = 8;

pub(super) fn check_args(args: &RouteArgs) -> Result<()> {
    let refuse = |at: &str, message: &str| Err(Error::new(message).at(at));
    match &args.allow_from {
        Some(ranges) if ranges.is_empty() => {
            return refuse(
                "allowFrom",
                "`allowFrom` is empty, so nobody could use the route: fill it, or remove the route",
            );
        }
        Some(_) if args.r#type == RouteType::Udp => {
            return refuse(
                "allowFrom",
                "no gateway can enforce `allowFrom` on a `udp` route",
            );
        }
        _ => {}
    }
    if args.basic_auth.as_ref().is_some_and(BTreeMap::is_empty) {
        return refuse(
            "basicAuth",
            "`basicAuth` has no user with a password: add one, or remove the route",
        );
    }
    for (user, password) in args.basic_auth.iter().flatten() {
        let problem = match password.expose().len() {
            _ if user.is_empty() || user.contains(|it: char| it == ':' || it.is_control()) => {
                "a user's name cannot be empty, or have a colon or a line break".to_owned()
            }
            0 => format!("the password of `{user}` is empty"),
            1..=LONGEST_PASSWORD => continue,
            _ => format!(
                "the password of `{user}` is longer than the {LONGEST_PASSWORD} bytes that bcrypt checks"
            ),
        };
        return Err(Error::new(problem).at(user).at("basicAuth"));
    }
    Ok(())
}

/// Refuses a guard that would not be in force, or would judge a proxy in place of the client.
pub(super) fn check_gateway(
    point: &AccessPoint,
    router: &dyn Router,
    route: &Route<'_>,
) -> Result<()> {
    let gateway = route.gateway;
    let name = &gateway.resource;
    if let Some(guard) = route.args.guard().filter(|_| !router.enforces_guards()) {
        return Err(Error::new(format!(
            "{name} cannot enforce `{guard}`, which the Gateway API has no field for: use Traefik, or name your \
             controller's own filter in `rules`"
        ))
        .at(guard));
    }
    let is_proxied = point.proxied && route.is_http();
    let problem = match &route.args.allow_from {
        Some(_) if !gateway.features.sees_clients => format!(
            "{name} does not see its clients' addresses. Apply its Traefik without `replicas`, or give that \
             the value `service.spec.externalTrafficPolicy: Local` and the `endpoints` of the nodes that run it"
        ),
        Some(_) if is_proxied && gateway.features.trusted_proxies.is_empty() => format!(
            "the access point is `proxied`, so {name} sees the proxy's address in place of the client's: give the \
             gateway the proxy's ranges as `trustedProxies`"
        ),
        _ => return Ok(()),
    };
    Err(Error::new(problem).at("allowFrom"))
}

/// The lines of an htpasswd file. Each hash is kept under `name` for as long as its password is the same.
pub(super) fn htpasswd(
    cx: &mut Context<'_>,
    name: &str,
    users: &BTreeMap<String, SecretText>,
) -> Result<String> {
    if users.values().any(|it| it.expose().contains(unknown::TEXT)) {
        return Ok(cx.later_text().to_owned());
    }
    let hashes = cx.remember_disposable(name, |kept: Option<BTreeMap<String, String>>| {
        let mut kept = kept.unwrap_or_default();
        let hash = |(user, password): (&String, &SecretText)| {
            let password = password.expose();
            let old = kept
                .remove(user)
                .filter(|it| bcrypt::verify(password, it).unwrap_or(false));
            let hash = old.map_or_else(|| bcrypt::hash(password, COST), Ok);
            Ok((
                user.clone(),
                hash.map_err(|error| Error::new(error.to_string()))?,
            ))
        };
        users.iter().map(hash).collect()
    })?;
    hashes.values().for_each(|hash| cx.conceal(hash));
    Ok(hashes
        .iter()
        .map(|(user, hash)| format!("{user}:{hash}\n"))
        .collect())
}
