//! From a route to its Ingress.

use std::{collections::BTreeMap, net::IpAddr};

use lodestate_model::{
    Context, Result, ingress,
    matcher::Matcher,
    names,
    network::{Endpoint, Host},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::limits::inexpressible;
use crate::{
    Certificate, Kind, Secret, Slot,
    access::{Backend, Gateway, Route, Router},
    native::{items, lean},
};

pub(in crate::access) const NAME: &str = "ingress";
/// How controllers were chosen before there were IngressClasses. Some know no other way.
pub(super) const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress");
/// Without it Traefik serves an Ingress that has certificates over plain HTTP. Others ignore
/// it, and who is behind a class is not known before that exists, so each Ingress has it.
const TRAEFIK_TLS: &str = "traefik.ingress.kubernetes.io/router.tls";

/// What a gateway's entity carries for its routes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) awaits_address: bool,
}

pub(in crate::access) struct IngressRoutes;

impl Router for IngressRoutes {
    fn route(&self, cx: &mut Context<'_>, route: &Route<'_>) -> Result<()> {
        let Settings {
            mut annotations,
            awaits_address,
        } = Settings::deserialize(&route.gateway.impl_ref.data)?;
        if let Some(backend) = &route.backend {
            if backend.tls.is_some() {
                return Err(inexpressible("a backend that speaks TLS"));
            }
            if backend.external && route.gateway.class_name.contains("traefik") {
                cx.warn(
                    "Traefik follows a route to a host name only under `allowExternalNameServices`",
                );
            }
        }
        let mut paths = Vec::new();
        for rule in route.rules(cx, route.backend.as_ref().map(Backend::reference).as_ref())? {
            paths.extend(paths_of(&rule, &route.namespace)?);
        }
        let rules = route
            .hosts
            .iter()
            .map(|host| json!({"host": host, "http": {"paths": paths}}));
        let tls = route.listeners.iter().filter_map(|listener| {
            let (_, secret) = listener.secret.as_ref()?;
            let certified = listener.hostname.as_ref()?;
            let hosts = route
                .hosts
                .iter()
                .filter(|it| *it == certified || certified.covers(it));
            Some(json!({"hosts": Vec::from_iter(hosts), "secretName": secret}))
        });
        if !route.args.insecure {
            annotations
                .entry(TRAEFIK_TLS.to_owned())
                .or_insert("true".to_owned());
        }
        let mark = if awaits_address {
            ingress::AWAITS_ADDRESS
        } else {
            ingress::PLAIN
        };
        annotations.insert(ingress::ANNOTATION.to_owned(), mark.to_owned());
        let class =
            Some(&route.gateway.class_name).filter(|_| !annotations.contains_key(CLASS_ANNOTATION));
        let spec = json!({"ingressClassName": class, "tls": Vec::from_iter(tls), "rules": Vec::from_iter(rules)});
        let fields = json!({"metadata": {"annotations": annotations}, "spec": lean(spec)});
        let slot = route.slot(INGRESS, "").with_metadata(&route.args.metadata);
        slot.declare(cx, fields).map(drop)
    }
}

/// An Ingress's paths for a `rule` of the Gateway API, which has one backend.
fn paths_of(rule: &Value, namespace: &str) -> Result<Vec<Value>> {
    let reference = &rule["backendRefs"][0];
    if reference["namespace"]
        .as_str()
        .is_some_and(|it| it != namespace)
    {
        return Err(inexpressible("a backend in another namespace").at("rules"));
    }
    let backend =
        json!({"service": {"name": reference["name"], "port": {"number": reference["port"]}}});
    let path = |matcher: Matcher<'_>| {
        let sort = if matcher.sort() == "Exact" {
            "Exact"
        } else {
            "Prefix"
        };
        json!({"path": matcher.path(), "pathType": sort, "backend": backend})
    };
    Ok(items(&rule["matches"])
        .iter()
        .map(Matcher)
        .map(path)
        .collect())
}

/// The Secret of `certificate` in the namespace of `route`, which is the only one that an
/// Ingress can name. One from elsewhere is copied, and each apply refreshes the copy.
pub(in crate::access) fn secret_for(
    cx: &mut Context<'_>,
    route: &Route<'_>,
    certificate: &Certificate,
) -> Result<Secret> {
    let cluster = &route.gateway.k8s_cluster;
    let secret = &certificate.secret;
    if certificate.k8s_cluster.id == cluster.id && secret.namespace() == route.namespace {
        return Ok(secret.clone());
    }
    let origin = names::digest(&json!([cx.project(), secret.namespace()]));
    let name = Kind::SECRET.fit(&format!("{}-{origin:.6}", secret.name()));
    certificate.copy(
        cx,
        &Slot::new(cluster, Kind::SECRET, Some(&route.namespace), &name),
    )
}

/// Where the controller says that `route` is reached, if its address is waited for.
pub(in crate::access) fn addresses(cx: &mut Context<'_>, route: &Route<'_>) -> Vec<Endpoint> {
    if route.gateway.impl_ref.data["awaitsAddress"] != true {
        return Vec::new();
    }
    let live = route.slot(INGRESS, "").live(cx).unwrap_or_default();
    let host = |it: &Value| {
        it["ip"]
            .as_str()
            .or(it["hostname"].as_str())?
            .parse::<Host>()
            .ok()
    };
    let hosts = items(&live["status"]["loadBalancer"]["ingress"])
        .iter()
        .filter_map(host);
    let known = Vec::from_iter(hosts.map(Endpoint::new));
    match known.is_empty() {
        true => vec![Endpoint::new(IpAddr::from(cx.later_address()))],
        false => known,
    }
}

impl Gateway {
    /// Whether it stands for a controller of Ingresses, and so has no object or listeners of its own.
    pub(in crate::access) fn is_ingress(&self) -> bool {
        self.impl_ref.name == NAME
    }
}
