//! A Traefik's ports and features, read off its rendered chart, since `values` may change
//! any of them.

use lodestate_model::{
    Error, Result,
    network::{self, Endpoint, Protocol, Visibility},
};
use serde::Deserialize;
use serde_json::json;

use super::{flags::Flags, routes};
use crate::{
    ChartRelease, Service, ServicePort,
    access::{GatewayFeatures, GatewayPort, gateway::Layout},
};

/// The chart's entry points for the dashboard and for Prometheus.
const OWN_ENTRY_POINTS: [&str; 2] = ["traefik", "metrics"];

pub(super) fn of(
    release: &ChartRelease,
    services: &[Service],
    main: Option<&Service>,
) -> Result<Layout> {
    let (endpoints, on_nodes) = main.map(reach).unwrap_or_default();
    let flags = Flags::of_release(release);
    let mut ports: Vec<_> = flags.0.iter().copied().filter_map(entry_point).collect();
    for (index, port) in ports.iter().enumerate() {
        if let Some(other) = ports[..index]
            .iter()
            .find(|it| (it.port, it.protocol) == (port.port, port.protocol))
        {
            let [one, other] = [port, other].map(|port| port.name.as_deref().unwrap_or_default());
            let message = format!(
                "the entry points `{one}` and `{other}` both have the port {}: move one",
                port.port
            );
            return Err(Error::new(message).at("ports"));
        }
    }
    ports.retain(|port| !OWN_ENTRY_POINTS.contains(&port.name.as_deref().unwrap_or_default()));
    for port in &mut ports {
        let name = port.name.as_deref().unwrap_or_default();
        if let Some(exposed) = services.iter().find_map(|service| exposing(service, name)) {
            port.service_port = Some(exposed.port);
            port.public_port = exposed.node_port.filter(|_| on_nodes);
        }
    }
    let mut take = |name: &str| {
        let index = ports
            .iter()
            .position(|port| port.name.as_deref() == Some(name));
        let missing =
            || Error::new(format!("the gateway needs Traefik's entry point `{name}`")).at("values");
        index.map(|index| ports.remove(index)).ok_or_else(missing)
    };
    let http = take("web")?;
    let https = take("websecure")?;
    Ok(Layout {
        router: routes::NAME.to_owned(),
        http,
        https,
        ports,
        fixed_ports: true,
        features: features(release, &flags, main),
        endpoints,
    })
}

fn features(release: &ChartRelease, flags: &Flags<'_>, main: Option<&Service>) -> GatewayFeatures {
    let mut bodies = release.manifests.iter().map(|it| &it.body);
    let service = bodies.find(|it| {
        it["kind"] == "Service" && main.is_some_and(|main| it["metadata"]["name"] == main.name())
    });
    // A node that passes a connection on to another gives it its own address.
    let is_masqueraded = service.map(|it| &it["spec"]).is_some_and(|spec| {
        let is_exposed = spec["type"] == "NodePort"
            || spec["type"] == "LoadBalancer"
            || spec["externalIPs"].is_array();
        is_exposed && spec["externalTrafficPolicy"] != "Local"
    });
    // Where anyone's `X-Forwarded-For` is believed, no guard may go by it.
    let believes_all = ["web", "websecure"]
        .iter()
        .any(|it| flags.is_on(&format!("entryPoints.{it}.forwardedHeaders.insecure")));
    let trusted = flags
        .value("entryPoints.websecure.forwardedHeaders.trustedIPs")
        .filter(|_| !believes_all);
    GatewayFeatures {
        sees_clients: !is_masqueraded,
        trusted_proxies: trusted
            .iter()
            .flat_map(|it| it.split(','))
            .filter_map(|it| it.parse().ok())
            .collect(),
        refuses_external_names: !flags.is_on(super::flags::EXTERNAL_NAMES),
    }
}

/// Reads `--entryPoints.NAME.address=HOST:PORT/PROTOCOL`.
fn entry_point(argument: &str) -> Option<GatewayPort> {
    let (flag, address) = argument.split_once('=')?;
    let (section, name) = flag.strip_suffix(".address")?.split_once('.')?;
    let (address, protocol) = address.split_once('/').unwrap_or((address, "tcp"));
    let port = GatewayPort::new(
        address.rsplit(':').next()?.parse().ok()?,
        Protocol::deserialize(json!(protocol)).ok()?,
    );
    section
        .eq_ignore_ascii_case("--entryPoints")
        .then(|| GatewayPort {
            name: Some(name.to_owned()),
            ..port
        })
}

pub(super) fn exposing<'a>(service: &'a Service, entry_point: &str) -> Option<&'a ServicePort> {
    service.ports.iter().find(|port| {
        port.name
            .as_deref()
            .is_some_and(|name| name.eq_ignore_ascii_case(entry_point))
    })
}

/// The hosts that clients use, and whether they use node ports there. A load balancer
/// wins over the nodes behind it, even if theirs are the more visible addresses.
fn reach(service: &Service) -> (Vec<Endpoint>, bool) {
    let hosts = |port: Option<u16>, internal: bool| {
        let on_port = service
            .endpoints
            .iter()
            .filter(|endpoint| Some(endpoint.port()) == port);
        let found =
            on_port.filter(|endpoint| (endpoint.visibility == Visibility::Internal) == internal);
        network::distinct(
            found.map(|endpoint| Endpoint::new(endpoint.host.clone()).visible(endpoint.visibility)),
        )
    };
    let Some(port) = exposing(service, "websecure") else {
        return (Vec::new(), false);
    };
    let direct = hosts(Some(port.port), false);
    let on_nodes = direct.is_empty() && port.node_port.is_some();
    let outside = if on_nodes {
        hosts(port.node_port, false)
    } else {
        direct
    };
    (
        if outside.is_empty() {
            hosts(Some(port.port), true)
        } else {
            outside
        },
        on_nodes,
    )
}
