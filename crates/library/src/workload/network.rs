//! A workload's Services and network policy.

use lodestate_model::{Context, Error, Result, unknown};
use serde_json::{Value, json};

use super::WorkloadArgs;
use crate::{
    NetworkPolicy, Selector, Service, ServiceArgs, Slot, merge,
    native::{items, lean, protocol},
};

/// A Service port for each port of the containers that keep running.
pub(super) fn service_ports(pod: &Value) -> Vec<Value> {
    let sidecars = items(&pod["initContainers"])
        .iter()
        .filter(|container| container["restartPolicy"] == "Always");
    let mut ports: Vec<Value> = Vec::new();
    for port in items(&pod["containers"])
        .iter()
        .chain(sidecars)
        .flat_map(|container| items(&container["ports"]))
    {
        let number = &port["containerPort"];
        if ports
            .iter()
            .any(|other| other["port"] == *number && protocol(other) == protocol(port))
        {
            continue;
        }
        // Two containers may give a port the same name, and a Service may not.
        let name = port
            .get("name")
            .filter(|name| ports.iter().all(|other| other["name"] != **name));
        ports.push(lean(
            json!({"name": name, "port": number, "targetPort": number, "protocol": protocol(port)}),
        ));
    }
    ports
}

/// Creates a Service for the pods that have `more_labels` too, on `ports` unless the args
/// have their own.
pub(super) fn service(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    (selector, more_labels): (&Selector, Value),
    ports: &[Value],
    args: &ServiceArgs,
) -> Result<Service> {
    let labels = selector.only_labels().filter(|labels| !labels.is_empty());
    let labels = labels.ok_or_else(|| {
        Error::new("a Service cannot follow this workload's selector, which is not plain labels")
    })?;
    let headless = args
        .native
        .values
        .get("clusterIP")
        .is_some_and(|address| address == "None");
    if ports.is_empty() && !args.has_ports() && !headless {
        return Err(Error::new(
            "the Service has no port: give the container a `port`, or set `service.port`",
        ));
    }
    let ports = if args.has_ports() { &[] } else { ports };
    let mut labels = json!(labels);
    if !args.has_selector() {
        merge(&mut labels, more_labels);
    }
    Service::declare_over(
        cx,
        slot,
        json!({"spec": lean(json!({"selector": labels, "ports": ports}))}),
        args,
    )
}

/// Creates the Service that gives each pod of a StatefulSet its DNS name. Members must
/// find each other before they can be ready.
pub(super) fn headless(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    (selector, more_labels): (&Selector, Value),
    ports: &[Value],
) -> Result<()> {
    let mut labels = json!(selector.only_labels());
    merge(&mut labels, more_labels);
    let mut fields = json!({"spec": lean(json!({
        "type": "ClusterIP", "clusterIP": "None", "publishNotReadyAddresses": true, "selector": labels, "ports": ports,
    }))});
    ServiceArgs::default().apply(slot.cluster(), &mut fields)?;
    slot.declare(cx, fields).map(drop)
}

/// Declares the policy that `networkPolicy` and the containers' `allowedEndpoints` ask
/// for, if they do.
pub(super) fn policy(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    selector: &Selector,
    args: &WorkloadArgs,
) -> Result<()> {
    const ARGUMENT: &str = "networkPolicy";
    let cluster = slot.cluster();
    let written = args
        .network_policy
        .as_ref()
        .map(|args| NetworkPolicy::normalise(cluster, args));
    let mut policy = written
        .transpose()
        .map_err(|error| error.at(ARGUMENT))?
        .map(|policy| policy.under(ARGUMENT));
    for (path, container) in args.main_containers().chain(args.init_containers()) {
        if let Some(endpoints) = &container.allowed_endpoints {
            let policy = policy.get_or_insert_default();
            policy.allow_endpoints(cluster, endpoints, &format!("{path}.allowedEndpoints"))?;
            policy.allow_dns();
        }
    }
    let Some(mut policy) = policy else {
        return Ok(());
    };
    if policy.selector.is_empty() {
        policy.selector = selector.clone();
    }
    if policy.selector.is_empty() {
        return Err(Error::new(
            "the workload's pods have no labels to select them by: set `selector`",
        )
        .at(ARGUMENT));
    }
    policy
        .enforce(
            cx,
            cluster,
            slot.resource().namespace(),
            slot.resource().name(),
        )
        .map(drop)
}

/// Fails if one of a Service's `ports` targets a name that no container of `pod` has.
/// That port would have no endpoints, however healthy the pods.
pub(super) fn check_port_names(pod: &Value, ports: &[Value]) -> Result<()> {
    let containers = ["containers", "initContainers"]
        .iter()
        .flat_map(|it| items(&pod[it]));
    let declared = containers.flat_map(|container| items(&container["ports"]));
    let known = Vec::from_iter(declared.filter_map(|port| port["name"].as_str()));
    let mut targets = ports.iter().filter_map(|port| port["targetPort"].as_str());
    let is_later = |name: &str| name.contains(unknown::TEXT);
    let is_known =
        |name| known.contains(&name) || is_later(name) || known.iter().any(|it| is_later(it));
    targets.find(|name| !is_known(name)).map_or(Ok(()), |name| {
        Err(Error::new(format!(
            "no container has a port named `{name}`: give one that name, or make `targetPort` a number"
        )))
    })
}
