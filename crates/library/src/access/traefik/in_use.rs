//! Refusing a change of Traefik that would stop it serving a live route or Ingress.

use lodestate_model::{
    Context, Error, Key, Result,
    json::{entries, items, text},
    listeners,
    question::{List, Listed},
};
use serde_json::Value;

use super::{
    Args,
    flags::{EXTERNAL_NAMES, Flags, INGRESSES},
    labels,
    routes::{API_VERSION, WRAPPER},
};
use crate::{ChartRelease, Cluster, Kind, Slot, access::gateway::Layout};

const NETWORKING: &str = "networking.k8s.io/v1";

/// `gateway` is to get this class and layout, and its Traefik to be `release`.
pub(super) fn check(
    cx: &mut Context<'_>,
    gateway: &Slot<'_>,
    args: &Args,
    release: &ChartRelease,
    (class, layout): (&str, &Layout),
) -> Result<()> {
    let cluster = gateway.cluster();
    let running = running(cx, cluster, release);
    let wanted = Flags::of_release(release);
    let stops = |flag| !wanted.is_on(flag) && running.iter().any(|it| Flags::of(it).is_on(flag));
    let refuse = |arg: &str, served: String| {
        let message = format!(
            "Traefik would stop serving {served}. Set `{arg}: true` to go on, or `false` to stop"
        );
        Err(Error::new(message).at(arg))
    };
    if args.ingresses.is_none()
        && stops(INGRESSES)
        && let Some(served) = ingress(cx, cluster)?
    {
        return refuse("ingresses", served);
    }
    if args.external_names.is_none()
        && stops(EXTERNAL_NAMES)
        && let Some(served) = to_external_name(cx, cluster, class)?
    {
        return refuse("externalNames", served);
    }
    let Some(live) = gateway.live(cx) else {
        return Ok(());
    };
    let ports = || {
        [&layout.http, &layout.https]
            .into_iter()
            .chain(&layout.ports)
    };
    let had = Layout::of(&live)
        .map(|it| [vec![it.http, it.https], it.ports].concat())
        .unwrap_or_default();
    for mark in listeners::marks(&live)
        .values()
        .filter(|it| it.project != cx.project())
    {
        let is_its = |port: &&crate::GatewayPort| {
            port.port == mark.port && (port.protocol.native() == "UDP") == (mark.protocol == "UDP")
        };
        let old = had.iter().find(is_its);
        // A route that needs no listener goes by the entry point's name, and by the class.
        let arg = match ports().find(is_its) {
            _ if old.is_none() => continue,
            Some(new) if mark.reserved && old.is_some_and(|old| old.name != new.name) => "ports",
            Some(_) if mark.reserved && live["spec"]["gatewayClassName"] != class => "className",
            Some(_) => continue,
            None => "ports",
        };
        let message = format!(
            "Traefik would stop serving the project `{}` on port {}. Leave `{arg}` as it was until that route has gone",
            mark.project, mark.port
        );
        return Err(Error::new(message).at(arg));
    }
    Ok(())
}

/// The live workloads of `release`, whichever kind they are now.
fn running(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    release: &ChartRelease,
) -> Vec<std::sync::Arc<Value>> {
    let bodies = release.manifests.iter().map(|it| &it.body);
    let mut running = Vec::new();
    for body in bodies.filter(|body| Flags::of(body).has_entry_points()) {
        let own = Slot::wrap(cluster, body, Some(&release.namespace));
        for kind in ["Deployment", "DaemonSet"] {
            running.extend(own.sibling(Kind::new("apps/v1", kind), "").live(cx));
        }
    }
    running
}

/// All objects of a kind; an error in place of them if they may not be listed.
fn list(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    api_version: &str,
    kind: &str,
) -> Result<Result<Vec<Value>, String>> {
    Ok(
        match cx.ask(&List::new(&cluster.target(), api_version, kind, None))? {
            Listed::Items(items) => Ok(items),
            Listed::Forbidden => Err(format!(
                "any {kind} that needs it, and those may not be listed"
            )),
            _ => Ok(Vec::new()),
        },
    )
}

/// An Ingress that a Traefik with that provider serves.
fn ingress(cx: &mut Context<'_>, cluster: &Cluster) -> Result<Option<String>> {
    let classes = list(cx, cluster, NETWORKING, "IngressClass")?.unwrap_or_default();
    let is_served = |ingress: &&Value| match &ingress["spec"]["ingressClassName"] {
        Value::Null => matches!(
            text(&ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"]),
            "" | "traefik"
        ),
        name => classes.iter().any(|it| {
            it["metadata"]["name"] == *name
                && it["spec"]["controller"] == "traefik.io/ingress-controller"
        }),
    };
    Ok(match list(cx, cluster, NETWORKING, "Ingress")? {
        Ok(all) => all
            .iter()
            .find(is_served)
            .map(|it| Key::of("", it).to_string()),
        Err(unknown) => Some(unknown),
    })
}

/// One of Traefik's objects that leads to an ExternalName Service, unless a route of this
/// project has made it. Those say for themselves whether they still need that.
fn to_external_name(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    class: &str,
) -> Result<Option<String>> {
    let mut aliases = match list(cx, cluster, "v1", "Service")? {
        Ok(services) => services,
        Err(unknown) => return Ok(Some(unknown)),
    };
    aliases.retain(|service| service["spec"]["type"] == "ExternalName");
    let own_labels = labels::of(class);
    for kind in [
        "TraefikService",
        "IngressRoute",
        "IngressRouteTCP",
        "IngressRouteUDP",
        "Middleware",
    ] {
        let all = match list(cx, cluster, API_VERSION, kind)? {
            Ok(all) => all,
            Err(unknown) => return Ok(Some(unknown)),
        };
        for object in all {
            let key = Key::of("", &object);
            let metadata = &object["metadata"];
            let given = Vec::from_iter(
                own_labels
                    .iter()
                    .filter_map(|(name, own)| Some(metadata["labels"].get(name)? == own)),
            );
            let is_ours = text(&metadata["annotations"]["lodestate.dev/owner"])
                .ends_with(&format!("/{}", cx.project()));
            let is_derived = !given.is_empty() || key.name.ends_with(WRAPPER);
            let is_skipped = given.contains(&false) || (is_ours && is_derived);
            if !is_skipped && aliases.iter().any(|it| names(&object["spec"], &key, it)) {
                return Ok(Some(format!(
                    "{key}, which leads to an ExternalName Service"
                )));
            }
        }
    }
    Ok(None)
}

/// Whether a part of the object `key` refers to `service`.
fn names(part: &Value, key: &Key, service: &Value) -> bool {
    let metadata = &service["metadata"];
    let namespace = part["namespace"].as_str().unwrap_or(&key.namespace);
    let is_it = part["name"] == metadata["name"] && metadata["namespace"] == namespace;
    let mut parts = entries(part).map(|(_, field)| field).chain(items(part));
    is_it || parts.any(|part| names(part, key, service))
}
