//! Routes for Traefik: the Gateway API where Traefik follows it, and its own kinds elsewhere.
//!
//! Its Gateway provider rejects UDP listeners and ExternalName Services, reads TCPRoute
//! only as `v1alpha2`, and cannot skip the check of a backend's certificate.

use lodestate_model::{Context, Error, Result, network::Protocol};
use serde_json::{Value, json};

use super::{guards, labels};
use crate::{
    Cluster, DnsName, Kind,
    access::{Backend, Route, RouteType, Router, crds, standard::authority},
    native::{items, lean},
};

pub(in crate::access) const NAME: &str = "traefik";
pub(in crate::access) const CONTROLLER: &str = "traefik.io/gateway-controller";
pub(super) const API_VERSION: &str = "traefik.io/v1alpha1";
/// Ends the name of the TraefikService around a backend.
pub(super) const WRAPPER: &str = "-wrapper";
/// What routes tell the project's Traefik when they lead to an ExternalName Service.
pub(super) const EXTERNAL_NAMES: &str = "external-names";

pub(in crate::access) struct TraefikRoutes;

impl Router for TraefikRoutes {
    fn route(&self, cx: &mut Context<'_>, route: &Route<'_>) -> Result<()> {
        let backend = route.backend.as_ref();
        let external = backend.is_some_and(|backend| backend.external);
        let gateway = route.gateway;
        if external {
            cx.share(&gateway.topic(EXTERNAL_NAMES), true.into());
            if gateway.features.refuses_external_names {
                return Err(Error::new(format!(
                    "this route leads to a host name, and {} follows none: set `externalNames: true` on its Traefik",
                    gateway.resource
                )));
            }
        }
        // Traefik finds a listener's entry point by its number alone.
        let has_udp_twin = gateway
            .ports
            .iter()
            .any(|it| it.port == route.port.port && it.protocol == Protocol::Udp);
        let is_guarded = route.args.allow_from.is_some();
        let mut own = backend.map(Backend::reference);
        match (route.args.r#type, backend) {
            (RouteType::Http, Some(backend)) if external || backend.tls.is_some() => {
                own = Some(wrap(cx, route, backend)?);
            }
            (RouteType::Udp, _) => return ingress_route(cx, route, own.as_ref()),
            (RouteType::Tcp | RouteType::Tls, _) if external || has_udp_twin || is_guarded => {
                return ingress_route(cx, route, own.as_ref());
            }
            (RouteType::Tcp, _) if !reads_tcp_routes(cx, &route.gateway.k8s_cluster)? => {
                return ingress_route(cx, route, own.as_ref());
            }
            _ => {}
        }
        let mut rules = route.rules(cx, own.as_ref())?;
        if route.is_http() {
            rules = guards::protect(cx, route, rules)?;
        }
        route.declare_rules(cx, &rules)
    }

    fn enforces_guards(&self) -> bool {
        true
    }
}

/// Whether the cluster serves the version of TCPRoute that Traefik reads. Told to read
/// one that is not there, Traefik serves nothing at all.
pub(super) fn reads_tcp_routes(cx: &mut Context<'_>, cluster: &Cluster) -> Result<bool> {
    let versions = cx.api_versions(&cluster.target(), crds::GROUP, "TCPRoute")?;
    Ok(versions.is_none_or(|versions| versions.contains("v1alpha2")))
}

/// Puts `backend` behind a TraefikService, which an HTTPRoute may refer to.
fn wrap(cx: &mut Context<'_>, route: &Route<'_>, backend: &Backend) -> Result<Value> {
    let mut service = json!({"name": backend.name, "port": backend.port, "scheme": "http"});
    if let Some(tls) = &backend.tls {
        let authorities: Vec<_> = authority(cx, route, backend, tls)?
            .iter()
            .map(|ca| json!({"configMap": ca.name()}))
            .collect();
        let spec = lean(json!({
            "serverName": tls.server_name.as_ref().or(backend.host.as_ref()),
            "insecureSkipVerify": tls.insecure_skip_verify,
            "rootCAs": authorities,
        }));
        let slot = backend.slot(route, Kind::new(API_VERSION, "ServersTransport"), "");
        service["serversTransport"] = slot.declare(cx, json!({"spec": spec}))?.name().into();
        service["scheme"] = "https".into();
    }
    // Traefik itself names the port `SERVICE-PORT`, so without a suffix this would wrap itself.
    let slot = backend.slot(route, Kind::new(API_VERSION, "TraefikService"), WRAPPER);
    let wrapper = slot.declare(cx, json!({"spec": {"weighted": {"services": [service]}}}))?;
    Ok(json!({"group": "traefik.io", "kind": wrapper.kind, "name": wrapper.name()}))
}

/// Declares an IngressRouteTCP or IngressRouteUDP. It takes an entry point, and needs no listener.
fn ingress_route(cx: &mut Context<'_>, route: &Route<'_>, own: Option<&Value>) -> Result<()> {
    let entry_point = route.port.name.as_deref().ok_or_else(|| {
        Error::new(format!(
            "this route needs the name of Traefik's entry point: add `{{port: {}, protocol: {}, name: NAME}}` to \
             the gateway's `ports`",
            route.port.port,
            route.port.protocol.native()
        ))
    })?;
    let mut services = Vec::new();
    for backend in route
        .rules(cx, own)?
        .iter()
        .flat_map(|rule| items(&rule["backendRefs"]))
    {
        // Traefik would drop the route with no more than a line in its log.
        if backend["namespace"]
            .as_str()
            .is_some_and(|namespace| namespace != route.namespace)
        {
            let message = format!(
                "Traefik needs all backends of this route in the namespace {}",
                route.namespace
            );
            return Err(Error::new(message).at("rules"));
        }
        services.push(lean(
            json!({"name": backend["name"], "port": backend["port"], "weight": backend["weight"]}),
        ));
    }
    let (kind, mut spec) = match route.args.r#type {
        RouteType::Udp => (
            "IngressRouteUDP",
            json!({"routes": [{"services": services}]}),
        ),
        RouteType::Tls => {
            let rule = route
                .hosts
                .iter()
                .map(server_name_rule)
                .collect::<Vec<_>>()
                .join(" || ");
            (
                "IngressRouteTCP",
                json!({"routes": [{"match": rule, "services": services}], "tls": {"passthrough": true}}),
            )
        }
        _ => (
            "IngressRouteTCP",
            json!({"routes": [{"match": "HostSNI(`*`)", "services": services}]}),
        ),
    };
    spec["entryPoints"] = json!([entry_point]);
    let middlewares = guards::for_tcp(cx, route)?;
    if !middlewares.is_empty() {
        spec["routes"][0]["middlewares"] = middlewares.into();
    }
    let slot = route
        .slot(Kind::new(API_VERSION, kind), "")
        .with_metadata(&route.args.metadata);
    let labels = labels::of(&route.gateway.class_name);
    slot.declare(cx, json!({"metadata": {"labels": labels}, "spec": spec}))
        .map(drop)
}

fn server_name_rule(host: &DnsName) -> String {
    match host.as_str().strip_prefix('*') {
        Some(parent) => format!("HostSNIRegexp(`^.+{}$`)", parent.replace('.', r"\.")),
        None => format!("HostSNI(`{host}`)"),
    }
}
