//! The ports that the API server allocates to a Service.

use lodestate_model::{json::items, later};
use serde_json::Value;

/// No two Services of a cluster can have the same one.
pub(super) fn node_ports(service: &Value) -> Vec<u64> {
    items(&service["spec"]["ports"])
        .iter()
        .filter_map(|port| port["nodePort"].as_u64())
        .collect()
}

/// A dry run makes up the node ports that are in neither `live` nor `body`. The real
/// write gets others.
pub(super) fn mark_new_ports(live: &Value, body: &Value, dry_run: &mut Value) {
    let known = [node_ports(live), node_ports(body)].concat();
    let ports = dry_run
        .pointer_mut("/spec/ports")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    for port in ports.filter_map(|port| port.get_mut("nodePort")) {
        if !port.as_u64().is_some_and(|port| known.contains(&port)) {
            *port = later::SHOWN.into();
        }
    }
}
