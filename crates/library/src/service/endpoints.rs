//! Works out a Service's ports and endpoints from its manifest and from what the server assigned.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use lodestate_model::{
    Context, Error, Result,
    network::{self, Endpoint, Host, Protocol, Visibility},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Service, ServiceOrigin, ServicePort};
use crate::{
    NameOrNumber, Slot,
    native::{items, protocol},
    selector::{NAME_LABEL, PORT_LABEL},
};

impl Service {
    /// The entity of the Service in `slot`, which has or will have `manifest`; `None` if
    /// that is unknown.
    pub(super) fn observe(
        cx: &mut Context<'_>,
        slot: &Slot<'_>,
        manifest: Option<&Value>,
    ) -> Result<Self> {
        let cluster = slot.cluster();
        let resource = slot.resource();
        let unknown = manifest.is_none().then(|| unknown_spec(cx));
        let spec = manifest
            .map(|manifest| &manifest["spec"])
            .or(unknown.as_ref())
            .unwrap_or(&Value::Null);
        let live = slot.live(cx);
        let live = live.as_deref().unwrap_or(&Value::Null);

        let host = format!(
            "{}.{}.svc.{}",
            resource.name(),
            resource.namespace(),
            cluster.domain()
        );
        let inside =
            [Host::Name(host.clone())]
                .into_iter()
                .chain(cluster_ips(cx, spec, &live["spec"]));
        let mut hosts: Vec<_> = inside
            .map(|host| Endpoint::new(host).visible(Visibility::Internal))
            .collect();
        hosts.extend(
            balancer_hosts(cx, spec, live)
                .into_iter()
                .map(Endpoint::new),
        );
        hosts.extend(
            parse_hosts(items(&spec["externalIPs"]))
                .into_iter()
                .map(Endpoint::new),
        );

        let mut selector =
            BTreeMap::<String, _>::deserialize(&spec["selector"]).unwrap_or_default();
        // A policy must hold for the old pods and the new.
        selector.remove(PORT_LABEL);
        let mut ports = Vec::new();
        let mut endpoints = Vec::new();
        for port in items(&spec["ports"]) {
            let port = read_port(cx, port, spec, &live["spec"]).ok_or_else(|| {
                Error::new(format!("{resource} has a port that is not valid: {port}"))
            })?;
            let origin = ServiceOrigin {
                cluster_id: cluster.id.clone(),
                cluster_name: cluster.name.clone(),
                name: resource.name().to_owned(),
                namespace: resource.namespace().to_owned(),
                selector: selector.clone(),
                target_port: port.target_port.clone(),
                external_name: spec["externalName"].as_str().map(str::to_owned),
            };
            let metadata = Arc::new(Map::from_iter([(
                ServiceOrigin::KEY.to_owned(),
                json!(origin),
            )]));
            let nodes = cluster
                .endpoints
                .iter()
                .filter_map(|node| Some((node, port.node_port?)));
            for (host, number) in hosts.iter().map(|host| (host, port.port)).chain(nodes) {
                let mut host = host.clone();
                host.metadata = Arc::clone(&metadata);
                endpoints.push(host.with_port(number, port.protocol));
            }
            ports.push(port);
        }
        let port = ports.first().map(|first| first.port);
        Ok(Self {
            resource: resource.clone(),
            host,
            port,
            ports,
            selector,
            endpoints: network::distinct(endpoints),
        })
    }
}

/// The placeholder for a port is also a valid label value, which the one for text is not.
fn unknown_spec(cx: &mut Context<'_>) -> Value {
    let later = cx.later_port();
    json!({"selector": {NAME_LABEL: later.to_string()}, "ports": [{"port": later}]})
}

fn parse_hosts<'a>(texts: impl IntoIterator<Item = &'a Value>) -> Vec<Host> {
    texts
        .into_iter()
        .filter_map(|text| text.as_str()?.parse().ok())
        .collect()
}

fn or_later(cx: &mut Context<'_>, hosts: Vec<Host>) -> Vec<Host> {
    if hosts.is_empty() {
        vec![IpAddr::from(cx.later_address()).into()]
    } else {
        hosts
    }
}

fn cluster_ips(cx: &mut Context<'_>, spec: &Value, live: &Value) -> Vec<Host> {
    fn given(spec: &Value) -> impl Iterator<Item = &Value> {
        let all = items(&spec["clusterIPs"]);
        all.iter()
            .chain(spec.get("clusterIP").filter(|_| all.is_empty()))
    }
    if spec["type"] == "ExternalName" || given(spec).any(|address| address == "None") {
        return Vec::new();
    }
    let wanted = parse_hosts(given(spec));
    let assigned = parse_hosts(given(live).filter(|address| *address != "None"));
    // The server adds the second family's address to the one that was asked for.
    or_later(
        cx,
        if assigned.starts_with(&wanted) {
            assigned
        } else {
            wanted
        },
    )
}

fn balancer_hosts(cx: &mut Context<'_>, spec: &Value, live: &Value) -> Vec<Host> {
    if spec["type"] != "LoadBalancer" {
        return Vec::new();
    }
    let ingress = items(&live["status"]["loadBalancer"]["ingress"]);
    or_later(
        cx,
        parse_hosts(
            ingress
                .iter()
                .flat_map(|entry| [&entry["ip"], &entry["hostname"]]),
        ),
    )
}

fn read_port(
    cx: &mut Context<'_>,
    port: &Value,
    spec: &Value,
    live: &Value,
) -> Option<ServicePort> {
    let number = |value: &Value| u16::deserialize(value).ok().filter(|number| *number > 0);
    let text = |value: &Value| {
        value
            .as_str()
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
    };
    let allocated = spec["type"] == "NodePort"
        || (spec["type"] == "LoadBalancer" && spec["allocateLoadBalancerNodePorts"] != false);
    let assigned = || {
        let same =
            |other: &&Value| other["port"] == port["port"] && protocol(other) == protocol(port);
        number(&items(&live["ports"]).iter().find(same)?["nodePort"])
    };
    let node_port = number(&port["nodePort"])
        .or_else(|| allocated.then(|| assigned().unwrap_or_else(|| cx.later_port())));
    let own = number(&port["port"])?;
    let target = number(&port["targetPort"]).unwrap_or(own);
    Some(ServicePort {
        name: text(&port["name"]),
        port: own,
        protocol: Protocol::deserialize(json!(protocol(port))).ok()?,
        target_port: text(&port["targetPort"])
            .map_or(NameOrNumber::Number(target), NameOrNumber::Name),
        node_port,
        app_protocol: text(&port["appProtocol"]),
    })
}
