//! The cluster's own Services that a policy can allow: DNS and the API server.

use std::net::IpAddr;

use lodestate_model::{
    Context, Error, Result,
    json::{items, text},
    network::{Endpoint, Host, L4Endpoint, Protocol},
    question::{List, Listed},
};
use serde::Deserialize;
use serde_json::Value;

use super::{Peer, PortRange, Rule};
use crate::{Cluster, DnsServer, NameOrNumber, Selector, native::protocol};

const SYSTEM: &str = "kube-system";
/// The namespaces and names under which distributions have the Service of their DNS.
const DNS_SERVICES: [(&str, &str); 3] = [
    (SYSTEM, "kube-dns"),
    (SYSTEM, "coredns"),
    ("openshift-dns", "dns-default"),
];
/// The names of the DaemonSet of NodeLocal DNSCache: its own, and Kubespray's.
const CACHES: [&str; 2] = ["node-local-dns", "nodelocaldns"];

/// The object, if it exists and may be read.
fn find(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    (api_version, kind): (&str, &str),
    namespace: &str,
    name: &str,
) -> Result<Option<Value>> {
    let question = List::new(&cluster.target(), api_version, kind, Some(namespace)).named(name);
    Ok(match cx.ask(&question)? {
        Listed::Items(mut items) => items.pop(),
        _ => None,
    })
}

pub(super) fn dns_ports(port: u16) -> Vec<PortRange> {
    [Protocol::Udp, Protocol::Tcp]
        .map(|protocol| PortRange::single(NameOrNumber::Number(port), protocol))
        .into()
}

fn dns_rule(peer: Peer, ports: Vec<PortRange>) -> Rule {
    Rule {
        peer,
        ports,
        argument: "allowKubeDns".to_owned(),
    }
}

fn pods(namespace: &str, selector: Selector) -> Peer {
    Peer::Pods {
        namespace: Some(namespace.to_owned()),
        selector,
    }
}

/// Where a pod's DNS queries end up.
pub(super) fn dns_servers(cx: &mut Context<'_>, cluster: &Cluster) -> Result<Vec<Rule>> {
    if !cluster.quirks.dns_servers.is_empty() {
        return cluster.quirks.dns_servers.iter().map(given).collect();
    }
    // All are asked for before any answer is needed, so that they are fetched at once.
    let services =
        DNS_SERVICES.map(|(namespace, name)| find(cx, cluster, ("v1", "Service"), namespace, name));
    let caches = CACHES.map(|name| find(cx, cluster, ("apps/v1", "DaemonSet"), SYSTEM, name));
    let mut rules = Vec::new();
    for service in services {
        rules.extend(service?.as_ref().and_then(behind_service));
    }
    if rules.is_empty() {
        let conventional = Selector::labels([("k8s-app", "kube-dns")]);
        rules.push(dns_rule(pods(SYSTEM, conventional), dns_ports(53)));
    }
    for cache in caches {
        let peers = cache?.as_ref().map(of_cache).unwrap_or_default();
        rules.extend(peers.into_iter().map(|peer| dns_rule(peer, dns_ports(53))));
    }
    rules.dedup_by(|one, other| one.peer == other.peer && one.ports == other.ports);
    Ok(rules)
}

fn given(server: &DnsServer) -> Result<Rule> {
    let peer = match (server.address, &server.namespace) {
        (Some(address), None) if server.selector.is_empty() => Peer::Subnet(address.into()),
        (None, Some(namespace)) => pods(namespace, server.selector.clone()),
        _ => {
            return Err(Error::new(
                "each of the cluster's quirk `dnsServers` needs either an `address`, or a `namespace` with its `selector`",
            ));
        }
    };
    Ok(dns_rule(peer, dns_ports(server.port.unwrap_or(53))))
}

fn behind_service(service: &Value) -> Option<Rule> {
    let spec = &service["spec"];
    let selector = Selector::deserialize(&spec["selector"]).unwrap_or_default();
    if selector.is_empty() {
        let address = IpAddr::deserialize(&spec["clusterIP"]).ok()?;
        return Some(dns_rule(Peer::Subnet(address.into()), dns_ports(53)));
    }
    let target = |wanted: Protocol| {
        let mut ports = items(&spec["ports"]).iter();
        let port = ports.find(|it| it["port"] == 53 && protocol(it) == wanted.native())?;
        let target =
            NameOrNumber::deserialize(&port["targetPort"]).unwrap_or(NameOrNumber::Number(53));
        Some(PortRange::single(target, wanted))
    };
    let ports = Vec::from_iter(
        [Protocol::Udp, Protocol::Tcp]
            .into_iter()
            .filter_map(target),
    );
    let peer = pods(text(&service["metadata"]["namespace"]), selector);
    (!ports.is_empty()).then(|| dns_rule(peer, ports))
}

/// A cache in the node's network listens on the addresses of its `-localip`. Any other gets
/// the queries as a pod.
fn of_cache(daemon_set: &Value) -> Vec<Peer> {
    let pod = &daemon_set["spec"]["template"]["spec"];
    if pod["hostNetwork"] != true {
        let selector = Selector::deserialize(&daemon_set["spec"]["selector"]).ok();
        return Vec::from_iter(selector.map(|selector| pods(SYSTEM, selector)));
    }
    let args = items(&pod["containers"])
        .iter()
        .flat_map(|it| items(&it["args"]))
        .map(text);
    let mut words = args
        .flat_map(|arg| arg.split('='))
        .skip_while(|word| word.trim_start_matches('-') != "localip");
    let addresses = words.nth(1).unwrap_or_default().split(',');
    addresses
        .filter_map(|it| Some(Peer::Subnet(it.trim().parse::<IpAddr>().ok()?.into())))
        .collect()
}

/// The rules for the API server, which `argument` asks for.
pub(super) fn api_server(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    argument: &str,
) -> Result<Vec<Rule>> {
    let mut endpoints = match &cluster.quirks.fallback_kube_api_access {
        Some(access) => {
            vec![Endpoint::new(access.server_ip).with_port(access.server_port, Protocol::Tcp)]
        }
        None => behind_kubernetes(cx, cluster)?,
    };
    if endpoints.is_empty() {
        endpoints.clone_from(&cluster.api_endpoints);
        // To a pod, that would be the pod itself.
        endpoints.retain(|it| {
            !it.host.address().is_some_and(|it| it.is_loopback())
                && it.host != Host::Name("localhost".into())
        });
    }
    if endpoints.is_empty() && cluster.nodeless {
        endpoints.push(
            Endpoint::new(IpAddr::from(cx.later_address()))
                .with_port(cx.later_port(), Protocol::Tcp),
        );
    }
    // Names only matter when there is no address, since not every policy can hold them.
    if endpoints
        .iter()
        .any(|endpoint| endpoint.host.address().is_some())
    {
        endpoints.retain(|endpoint| endpoint.host.address().is_some());
    }
    if endpoints.is_empty() {
        let message = format!(
            "it cannot be found out where pods reach the API server of cluster `{}`: set its quirk \
             `fallbackKubeApiAccess`, or grant `list` on the EndpointSlice default/kubernetes",
            cluster.name
        );
        return Err(Error::new(message).at(argument));
    }
    let rule = |endpoint: L4Endpoint| Rule {
        ports: vec![PortRange::single(
            NameOrNumber::Number(endpoint.port()),
            endpoint.protocol,
        )],
        peer: Peer::ApiServer(endpoint),
        argument: argument.to_owned(),
    };
    Ok(endpoints.into_iter().map(rule).collect())
}

fn behind_kubernetes(cx: &mut Context<'_>, cluster: &Cluster) -> Result<Vec<L4Endpoint>> {
    let slice = find(
        cx,
        cluster,
        ("discovery.k8s.io/v1", "EndpointSlice"),
        "default",
        "kubernetes",
    )?
    .unwrap_or_default();
    let Ok(port) = u16::deserialize(&slice["ports"][0]["port"]) else {
        return Ok(Vec::new());
    };
    let addresses = items(&slice["endpoints"])
        .iter()
        .flat_map(|it| items(&it["addresses"]));
    let mut addresses = Vec::from_iter(addresses.filter_map(|it| IpAddr::deserialize(it).ok()));
    addresses.retain(|address| !address.is_loopback());
    addresses.sort();
    Ok(addresses
        .into_iter()
        .map(|it| Endpoint::new(it).with_port(port, Protocol::Tcp))
        .collect())
}

/// Fails if `rule` names a Service by its host name. A policy sees a connection only once the
/// Service has passed it on to a pod.
pub(super) fn refuse_their_names(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    namespace: &str,
    rule: &Rule,
) -> Result<()> {
    let Peer::Fqdn(name) = &rule.peer else {
        return Ok(());
    };
    let is_service = match name.split('.').collect::<Vec<_>>()[..] {
        [only] => only != "*",
        [.., "svc"] => true,
        [_, home] if home == namespace => true,
        [service, home] if !name.contains('*') => {
            find(cx, cluster, ("v1", "Service"), home, service)?.is_some()
        }
        _ => name.ends_with(&format!(".{}", cluster.domain())),
    };
    if is_service {
        return Err(Error::new(format!(
            "`{name}` is a name inside the cluster, which no rule for a host can match. Wire the `endpoints` of its \
             instance, or of a `k8s.service.v1` with `mode: get`"
        ))
        .at(&rule.argument));
    }
    Ok(())
}
