//! The values of Traefik's chart that follow from the args.

use lodestate_model::{Context, Error, Result};
use serde_json::{Map, Value, json};

use super::{Args, labels, routes};
use crate::{Cluster, ServiceArgs, merge, native::lean};

/// Every Traefik answers to the same controller name, so each is told to serve only the
/// class with its label.
const CLASS_LABEL: &str = "lodestate.dev/gateway-class";
/// With any of these values, the user says where its pods run.
const PLACING: [&str; 6] = [
    "/affinity",
    "/autoscaling/enabled",
    "/deployment/replicas",
    "/hostNetwork",
    "/nodeSelector",
    "/tolerations",
];

pub(super) fn of(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    args: &Args,
    class: &str,
) -> Result<Value> {
    let mut service = json!({});
    ServiceArgs {
        external: Some(args.external),
        ..ServiceArgs::default()
    }
    .apply(cluster, &mut service)?;
    let mut ports = Map::new();
    for (index, port) in args.ports.iter().enumerate() {
        let name = port
            .name
            .clone()
            .unwrap_or_else(|| format!("{}-{}", port.protocol, port.port));
        let entry = lean(json!({
            "port": port.port,
            "protocol": port.protocol.native(),
            "exposedPort": port.service_port.unwrap_or(port.port),
            "nodePort": port.node_port,
            "expose": {"default": true},
        }));
        if ports.insert(name.clone(), entry).is_some() {
            return Err(Error::new(format!("the port `{name}` is listed twice"))
                .at(&format!("ports.{index}")));
        }
    }
    for name in ["web", "websecure"]
        .into_iter()
        .filter(|_| !args.public.trusted_proxies.is_empty())
    {
        let trust = json!({"forwardedHeaders": {"trustedIPs": args.public.trusted_proxies}});
        ports.insert(name.to_owned(), trust);
    }
    let given = |name| args.preset.values.get(name).unwrap_or(&Value::Null);
    let ingresses =
        args.ingresses == Some(true) || given("providers")["kubernetesIngress"]["enabled"] == true;
    let mut values = lean(json!({
        "deployment": lean(json!({"replicas": args.replicas})),
        "service": service,
        "ports": ports,
        // Traefik reports a route as accepted at once, and by default may serve it only 2 s later.
        "additionalArguments": ["--providers.providersThrottleDuration=100ms"],
        "gateway": {"enabled": false},
        "ingressClass": {"enabled": ingresses, "isDefaultClass": false},
        "gatewayClass": {"name": class, "labels": {CLASS_LABEL: class}},
        "providers": {
            "kubernetesGateway": {
                "enabled": true,
                "experimentalChannel": routes::reads_tcp_routes(cx, cluster)?,
                "labelSelector": format!("{CLASS_LABEL}={class}"),
            },
            "kubernetesCRD": {
                "allowExternalNameServices": args.external_names == Some(true),
                "labelSelector": labels::selector(class),
            },
            "kubernetesIngress": {"enabled": ingresses},
        },
    }));
    keep_client_addresses(args, &mut values);
    Ok(values)
}

/// A node keeps the client's address only for a pod of its own, and then drops the
/// connection if it has none. A load balancer checks which nodes have one. Where clients
/// connect to the nodes themselves, each must.
fn keep_client_addresses(args: &Args, values: &mut Value) {
    let given = Value::from(args.preset.values.clone());
    let mut spec = values["service"]["spec"].clone();
    if given["service"]["spec"].is_object() {
        merge(&mut spec, given["service"]["spec"].clone());
    }
    let is_on_nodes = spec["type"] == "NodePort" || spec["externalIPs"].is_array();
    let is_placed = args.replicas.is_some()
        || given["deployment"]["kind"] == "Deployment"
        || PLACING
            .iter()
            .filter_map(|it| given.pointer(it))
            .any(|it| *it != false);
    if is_on_nodes && !is_placed {
        values["deployment"]["kind"] = "DaemonSet".into();
        values["tolerations"] = json!([{"operator": "Exists", "effect": "NoSchedule"}]);
    } else if is_on_nodes || spec["type"] != "LoadBalancer" {
        return;
    }
    values["service"]["spec"]["externalTrafficPolicy"] = "Local".into();
}
